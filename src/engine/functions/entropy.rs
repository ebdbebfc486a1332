//! Functions get all time and randomness from this module, which lets a render be repeated exactly.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use data_encoding::{BASE64, HEXLOWER};
use jiff::Timestamp;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{CallId, Generated, GeneratedKind, Journal, UsedCall};
use crate::engine::template::Site;

/// A call with two possible results is all but sure to give the other within this many tries. Some have only one.
const MAX_TRIES: usize = 64;

/// Holds a frozen clock and a secret seed. Rendering again with the `Entropy` that a render left behind gives the same
/// random values to the same call sites, whatever the other sites do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entropy {
    seed: [u8; 32],
    now: Timestamp,
    tape: SharedWithDraws<Tape>,
    #[serde(skip)]
    usage: BTreeMap<(String, usize), SiteUsage>,
    #[serde(skip)]
    journal: Option<SharedWithDraws<Journal>>,
    #[serde(skip)]
    is_rehearsal: bool,
    #[serde(skip)]
    avoided: Arc<BTreeMap<CallId, String>>,
}

/// Counts the draws and clock reads of one call site during the latest render.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteUsage {
    /// The site is written as `file:line:column`.
    pub site: String,
    pub draws: u64,
    pub clock_reads: u64,
}

/// A draw is the randomness of one function call. It may be kept and used later in the render.
#[derive(Clone)]
pub struct Draw {
    key: [u8; 32],
    tape: Arc<Mutex<Tape>>,
    entry: Option<JournalEntry>,
    /// This is the render's real time, even where the template function `now` gives a remembered one.
    pub now: Timestamp,
    /// A rehearsal's output is only compared and never deployed, so a cheap key or hash will do.
    pub is_rehearsal: bool,
}

#[derive(Clone)]
struct JournalEntry {
    journal: Arc<Mutex<Journal>>,
    id: CallId,
    position: [u8; 32],
    avoided: Option<String>,
}

/// Records results that are slow to make or that no seed can reproduce, such as RSA keys. Keys and values are base64.
type Tape = BTreeMap<String, String>;

/// An `Entropy` shares this state with its draws. A clone of the `Entropy` gets a copy of its own.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
struct SharedWithDraws<T>(Arc<Mutex<T>>);

impl Entropy {
    /// Takes the present time and a new seed.
    ///
    /// # Panics
    /// Panics if the system has no source of randomness, because any fallback would make passwords guessable.
    pub fn fresh() -> Self {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).expect("the system gives no random numbers");
        Self::new(seed, Timestamp::now())
    }

    pub fn new(seed: [u8; 32], now: Timestamp) -> Self {
        Self {
            seed,
            now,
            tape: SharedWithDraws::default(),
            usage: BTreeMap::new(),
            journal: None,
            is_rehearsal: false,
            avoided: Arc::default(),
        }
    }

    /// Makes the entropy for one pass of a render with `remember`. It shares the seed and the recorded results.
    pub fn with_journal(&self, journal: Journal) -> Self {
        Self {
            tape: SharedWithDraws(self.tape.0.clone()),
            journal: Some(SharedWithDraws(Arc::new(Mutex::new(journal)))),
            is_rehearsal: self.is_rehearsal,
            avoided: self.avoided.clone(),
            ..Self::new(self.seed, self.now)
        }
    }

    /// Makes an entropy that has the same time and the same recorded results, but draws other random values.
    pub fn reseeded(&self, seed: [u8; 32]) -> Self {
        Self { tape: SharedWithDraws(self.tape.0.clone()), ..Self::new(seed, self.now) }
    }

    /// Makes the entropy for a rehearsal, which shows what would change with other random values, at another time.
    pub fn rehearsal(&self, now: Timestamp) -> Self {
        Self { is_rehearsal: true, ..Self::new(digest(&[&self.seed, b"rehearsal"]), now) }
    }

    /// Keeps these calls from drawing the same values again, as a call for a single digit often would.
    pub fn avoiding(self, used: &[UsedCall]) -> Self {
        let avoided = used.iter().map(|used| (used.id.clone(), used.generated.value.clone()));
        Self { avoided: Arc::new(avoided.collect()), ..self }
    }

    pub fn time(&self) -> Timestamp {
        self.now
    }

    /// Lists the call sites that drew or read the clock, sorted by file and position.
    pub fn usage(&self) -> impl Iterator<Item = &SiteUsage> {
        self.usage.values()
    }

    /// Returns the calls that the journal has noted, in the order of first use.
    pub fn used(&self) -> Vec<UsedCall> {
        self.journal.as_ref().map(|journal| lock(&journal.0).used().to_vec()).unwrap_or_default()
    }

    /// Draws randomness for a purpose outside any template.
    pub fn draw_for(&self, purpose: &[u8]) -> Draw {
        self.draw_with(digest(&[&self.seed, purpose]), None)
    }

    pub(super) fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    pub(super) fn rewind(&mut self) {
        self.usage.clear();
        if let Some(journal) = &self.journal {
            lock(&journal.0).rewind();
        }
    }

    pub(super) fn now(&mut self, site: Site<'_>) -> Timestamp {
        self.usage_at(site).clock_reads += 1;
        self.journal.as_ref().map_or(self.now, |journal| lock(&journal.0).clock)
    }

    pub(super) fn draw(&mut self, site: Site<'_>) -> Draw {
        let usage = self.usage_at(site);
        usage.draws += 1;
        let occurrence = usage.draws.to_le_bytes();
        let Some(SharedWithDraws(journal)) = &self.journal else {
            let offset = (site.offset as u64).to_le_bytes();
            return self.draw_with(digest(&[&self.seed, site.file.as_bytes(), &offset, &occurrence]), None);
        };
        let (id, position) = lock(journal).enter(site);
        let key = digest(&[&self.seed, id.address.as_bytes(), &id.turn.to_le_bytes()]);
        let avoided = self.avoided.get(&id).cloned();
        self.draw_with(key, Some(JournalEntry { journal: journal.clone(), id, position, avoided }))
    }

    fn draw_with(&self, key: [u8; 32], entry: Option<JournalEntry>) -> Draw {
        Draw { key, tape: self.tape.0.clone(), entry, now: self.now, is_rehearsal: self.is_rehearsal }
    }

    fn usage_at(&mut self, site: Site<'_>) -> &mut SiteUsage {
        let unused = || SiteUsage { site: site.to_string(), draws: 0, clock_reads: 0 };
        self.usage.entry((site.file.into(), site.offset)).or_insert_with(unused)
    }
}

impl Draw {
    /// Returns a cryptographically strong generator, which gives the same stream each time it is asked for.
    pub fn rng(&self) -> ChaCha20Rng {
        ChaCha20Rng::from_seed(self.key)
    }

    /// Returns the text that `make` draws. If this call is to avoid that text, in upper or lower case, it draws again.
    pub fn text(&self, make: impl Fn(&mut ChaCha20Rng) -> String) -> String {
        let avoided = self.entry.as_ref().and_then(|entry| entry.avoided.as_deref());
        let mut rng = self.rng();
        let mut text = make(&mut rng);
        for _ in 1..MAX_TRIES {
            if !avoided.is_some_and(|avoided| avoided.eq_ignore_ascii_case(&text)) {
                break;
            }
            text = make(&mut rng);
        }
        text
    }

    /// Returns the recorded result for this call and these `arguments`. If there is none, runs `make` and records it.
    pub fn record_or_replay<E>(
        &self,
        arguments: &[u8],
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let key = BASE64.encode(&digest(&[&self.key, arguments]));
        let recorded = lock(&self.tape).get(&key).and_then(|text| BASE64.decode(text.as_bytes()).ok());
        if let Some(recorded) = recorded {
            return Ok(recorded);
        }
        let made = make()?;
        lock(&self.tape).insert(key, BASE64.encode(&made));
        Ok(made)
    }

    /// Returns the value that the memory offers to this call, if it is of this kind.
    pub fn offered(&self, kind: GeneratedKind) -> Option<Generated> {
        let JournalEntry { journal, id, .. } = self.entry.as_ref()?;
        lock(journal).offer(id).filter(|offered| offered.kind == kind).cloned()
    }

    /// Tells the memory, if there is one, what this call gave.
    pub fn note(&self, generated: &Generated) {
        if let Some(JournalEntry { journal, id, position, .. }) = &self.entry {
            lock(journal).note(UsedCall { id: id.clone(), position: *position, generated: generated.clone() });
        }
    }

    /// Returns the remembered value if it `suits` this call, or else a new one.
    pub fn value<E>(
        &self,
        kind: GeneratedKind,
        suits: impl FnOnce(&str) -> bool,
        make: impl FnOnce() -> Result<String, E>,
    ) -> Result<String, E> {
        let generated = match self.offered(kind) {
            Some(offered) if suits(&offered.value) => offered,
            _ => Generated::new(kind, make()?),
        };
        self.note(&generated);
        Ok(generated.value)
    }

    /// Returns the remembered value if it was made from these `arguments`, or else a new one. A value that was taken
    /// over from a cluster has no digest of its arguments, so `verify` decides.
    pub fn derived<E>(
        &self,
        kind: GeneratedKind,
        arguments: &[&[u8]],
        verify: impl FnOnce(&str) -> bool,
        make: impl FnOnce() -> Result<String, E>,
    ) -> Result<String, E> {
        let made_from = Some(HEXLOWER.encode(&digest(arguments)[..16]));
        let value = match self.offered(kind) {
            Some(offered) if offered.made_from == made_from => offered.value,
            Some(offered) if offered.made_from.is_none() && verify(&offered.value) => offered.value,
            _ => make()?,
        };
        let generated = Generated { made_from, ..Generated::new(kind, value) };
        self.note(&generated);
        Ok(generated.value)
    }
}

impl<T: Clone> Clone for SharedWithDraws<T> {
    fn clone(&self) -> Self {
        Self(Arc::new(Mutex::new(lock(&self.0).clone())))
    }
}

/// Shows nothing: the seed and the tape are as secret as the passwords made from them.
impl std::fmt::Debug for Entropy {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Entropy").finish_non_exhaustive()
    }
}

fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(offset: usize) -> Site<'static> {
        Site::new("secret.yaml", b"a\nb", offset)
    }

    fn stored(entropy: &Entropy) -> Entropy {
        serde_json::from_str(&serde_json::to_string(entropy).unwrap()).unwrap()
    }

    #[test]
    fn seeds_sites_and_occurrences_all_draw_differently() {
        let mut entropy = Entropy::fresh();
        let first = entropy.draw(site(0)).key;
        for other in [entropy.draw(site(0)), entropy.draw(site(2)), Entropy::fresh().draw(site(0))] {
            assert_ne!(first, other.key);
        }
    }

    #[test]
    fn a_replay_draws_the_same_whatever_other_sites_do() {
        let mut entropy = Entropy::fresh();
        let first = (entropy.draw(site(0)).key, entropy.now(site(0)));
        let mut replay = stored(&entropy);
        replay.draw(site(2));
        assert_eq!((replay.draw(site(0)).key, replay.now(site(0))), first);
    }

    #[test]
    fn a_result_is_played_back_for_the_same_arguments_only() {
        let run = |entropy: &mut Entropy, arguments: &[u8], made: u8| {
            entropy.draw(site(0)).record_or_replay(arguments, || Ok::<_, ()>(vec![made])).unwrap()
        };
        let mut entropy = Entropy::fresh();
        run(&mut entropy, b"rsa", 1);
        assert_eq!(run(&mut stored(&entropy), b"rsa", 2), [1]);
        assert_eq!(run(&mut stored(&entropy), b"ecdsa", 3), [3]);
    }

    #[test]
    fn usage_is_counted_by_site() {
        let mut entropy = Entropy::fresh();
        entropy.draw(site(2));
        entropy.draw(site(2));
        entropy.now(site(2));
        let expected = SiteUsage { site: "secret.yaml:2:1".into(), draws: 2, clock_reads: 1 };
        assert_eq!(entropy.usage().collect::<Vec<_>>(), [&expected]);
    }
}
