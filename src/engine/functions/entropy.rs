//! The one seam for the clock and for randomness, which lets a render be repeated exactly.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use data_encoding::BASE64;
use jiff::Timestamp;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::engine::template::Site;

/// A frozen clock and a secret seed. Rendering again with the `Entropy` that a render left behind gives the same
/// random values to the same call sites, whatever the other sites do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entropy {
    seed: [u8; 32],
    now: Timestamp,
    tape: Tape,
    #[serde(skip)]
    usage: BTreeMap<(String, usize), Usage>,
}

/// What one call site took during the latest render.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    /// `file:line:column`
    pub site: String,
    pub draws: u64,
    pub clock_reads: u64,
}

/// The randomness of one call. It may be kept and used later in the render.
#[derive(Clone)]
pub struct Draw {
    key: [u8; 32],
    recordings: Arc<Mutex<Recordings>>,
}

/// Results that no seed can reproduce, such as RSA keys. Keys and values are in base64.
type Recordings = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Tape(Arc<Mutex<Recordings>>);

impl Entropy {
    /// The present time and a new seed.
    ///
    /// # Panics
    /// If the system has no source of randomness: any fallback would make passwords guessable.
    pub fn fresh() -> Self {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).expect("the system gives no random numbers");
        Self::new(seed, Timestamp::now())
    }

    pub fn new(seed: [u8; 32], now: Timestamp) -> Self {
        Self { seed, now, tape: Tape::default(), usage: BTreeMap::new() }
    }

    /// The call sites that drew or read the clock, by file and position.
    pub fn usage(&self) -> impl Iterator<Item = &Usage> {
        self.usage.values()
    }

    pub(super) fn rewind(&mut self) {
        self.usage.clear();
    }

    pub(super) fn now(&mut self, site: Site<'_>) -> Timestamp {
        self.usage_at(site).clock_reads += 1;
        self.now
    }

    pub(super) fn draw(&mut self, site: Site<'_>) -> Draw {
        let usage = self.usage_at(site);
        usage.draws += 1;
        let (offset, occurrence) = ((site.offset as u64).to_le_bytes(), usage.draws.to_le_bytes());
        let key = digest(&[&self.seed, site.file.as_bytes(), &offset, &occurrence]);
        Draw { key, recordings: self.tape.0.clone() }
    }

    fn usage_at(&mut self, site: Site<'_>) -> &mut Usage {
        let unused = || Usage { site: site.to_string(), draws: 0, clock_reads: 0 };
        self.usage.entry((site.file.into(), site.offset)).or_insert_with(unused)
    }
}

impl Draw {
    /// A cryptographically strong stream, the same each time it is asked for.
    pub fn rng(&self) -> ChaCha20Rng {
        ChaCha20Rng::from_seed(self.key)
    }

    /// What `make` gave when this call last had these `arguments`, or else what it gives now.
    pub fn remember<E>(&self, arguments: &[u8], make: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        let key = BASE64.encode(&digest(&[&self.key, arguments]));
        let recorded = lock(&self.recordings).get(&key).and_then(|text| BASE64.decode(text.as_bytes()).ok());
        if let Some(recorded) = recorded {
            return Ok(recorded);
        }
        let made = make()?;
        lock(&self.recordings).insert(key, BASE64.encode(&made));
        Ok(made)
    }
}

/// A clone records on a tape of its own.
impl Clone for Tape {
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

fn lock(recordings: &Mutex<Recordings>) -> MutexGuard<'_, Recordings> {
    recordings.lock().unwrap_or_else(PoisonError::into_inner)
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
    fn a_result_is_remembered_for_the_same_arguments_only() {
        let remember = |entropy: &mut Entropy, arguments: &[u8], made: u8| {
            entropy.draw(site(0)).remember(arguments, || Ok::<_, ()>(vec![made])).unwrap()
        };
        let mut entropy = Entropy::fresh();
        remember(&mut entropy, b"rsa", 1);
        assert_eq!(remember(&mut stored(&entropy), b"rsa", 2), [1]);
        assert_eq!(remember(&mut stored(&entropy), b"ecdsa", 3), [3]);
    }

    #[test]
    fn usage_is_counted_by_site() {
        let mut entropy = Entropy::fresh();
        entropy.draw(site(2));
        entropy.draw(site(2));
        entropy.now(site(2));
        let expected = Usage { site: "secret.yaml:2:1".into(), draws: 2, clock_reads: 1 };
        assert_eq!(entropy.usage().collect::<Vec<_>>(), [&expected]);
    }
}
