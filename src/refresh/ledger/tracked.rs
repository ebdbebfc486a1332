//! One record in the ledger: checking it by trials, and keeping its stored copy in step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pace::back_off;
use super::trials::{Lane, Ticket};
use super::watches::Change;
use super::{Action, Review, Verdict, WatchKey};
use crate::argocd::Digest;
use crate::refresh::record::{Outcome, Read, Reason, Record, RecordKey, RenderId, Staleness, Status, Stored};

/// The least time after a trial that found nothing, so that an object that changes all the time costs little.
const TRIAL_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_TRIAL_INTERVAL: Duration = Duration::from_secs(15);
/// Sources that take longer than this are tried apart from the others.
pub const SLOW: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// New fingerprints are stored at most so often. An adopter of older ones refreshes, which is safe.
const FINGERPRINT_INTERVAL: Duration = Duration::from_secs(30);
const WRITE_RETRY: Duration = Duration::from_secs(2);
/// A change that is seen during a sync or so soon after it may be that sync's doing.
const SYNC_ECHO: Duration = Duration::from_millis(1500);

pub struct Tracked {
    /// As it should be if this replica holds it, and else as it is stored.
    pub record: Record,
    pub stored: Option<Stored>,
    /// When this replica learnt of the render.
    pub arrived: Instant,
    /// When its holder was seen to have gone.
    pub orphaned_at: Option<Instant>,
    /// Since when the Application has not used it.
    pub unused_since: Option<Instant>,
    /// This replica has seen it in use, without a break, since it came to the revision that it claims.
    pub is_followed: bool,
    /// A revision that its entry has moved to while its holder was not there to note that.
    pub moved_to: Option<Digest>,
    /// It is known not to be in use, whatever it matches.
    pub is_obsolete: bool,
    /// `generate` is waiting for it to be stored.
    pub is_awaited: bool,
    /// A refused lookup that the Application has not been told of.
    pub refusal: Option<String>,
    /// The start of the last render or trial on this replica.
    pub checked: Option<Instant>,
    pub is_slow: bool,
    trial: Trial,
    trial_after: Instant,
    retries: u32,
    retry_at: Instant,
    pub write: Write,
}

/// Each holds the change that called for the trial, or `None` for a retry.
enum Trial {
    Idle,
    Queued(Option<Change>),
    Running(Option<Change>, Instant),
}

/// Belongs to the object, and so outlasts one render.
#[derive(Clone, Copy, Default)]
pub struct Write {
    pub is_running: bool,
    /// The version that the latest write named.
    replaces: Option<u64>,
    failures: u32,
    retry_at: Option<Instant>,
    fingerprints_at: Option<Instant>,
}

impl Tracked {
    pub fn new(record: Record, stored: Option<Stored>, retries: u32, now: Instant) -> Self {
        Self {
            record,
            stored,
            arrived: now,
            orphaned_at: None,
            unused_since: None,
            is_followed: false,
            moved_to: None,
            is_obsolete: false,
            is_awaited: false,
            refusal: None,
            checked: None,
            is_slow: false,
            trial: Trial::Idle,
            trial_after: now,
            retries,
            retry_at: now + back_off(FIRST_RETRY, retries),
            write: Write::default(),
        }
    }

    /// Keeps the first reason, which is the one that has waited longest.
    pub fn mark_stale(&mut self, staleness: Staleness) {
        self.record.status.stale.get_or_insert(staleness);
    }

    pub fn is_stale(&self) -> bool {
        self.record.status.stale.is_some()
    }

    pub fn is_saved(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.record == self.record)
    }

    /// Whether the stored copy, if any, is of an earlier render.
    pub fn is_new(&self) -> bool {
        self.stored.as_ref().is_none_or(|stored| stored.record.render.id != self.record.render.id)
    }

    pub fn awaits_trial(&self) -> bool {
        matches!(self.trial, Trial::Queued(Some(_)) | Trial::Running(Some(_), _))
    }

    pub fn watch_keys(&self) -> impl Iterator<Item = (Arc<WatchKey>, &Read)> {
        let entry = &self.record.render.entry;
        self.record.render.reads.iter().filter_map(|read| {
            let query = read.query()?.clone();
            let key = WatchKey { cluster: entry.cluster.clone(), namespace: entry.namespace.clone(), query };
            Some((Arc::new(key), read))
        })
    }

    /// Queues a trial if a read has changed or a retry is due.
    pub fn check(&mut self, key: &RecordKey, change: Option<Change>, review: &mut Review<'_>) {
        if self.is_stale() || !matches!(self.trial, Trial::Idle) {
            return;
        }
        let is_due = match change {
            Some(_) => review.has_reached(self.trial_after),
            None => self.record.render.outcome == Outcome::Blocked && review.has_reached(self.retry_at),
        };
        if is_due {
            let entry = &self.record.render.entry;
            review.common.trials.queue(Ticket {
                is_bulk: change.as_ref().is_none_or(|change| change.is_popular),
                queued_at: review.now,
                key: key.clone(),
                id: self.record.render.id,
                lane: if self.is_slow {
                    Lane::Slow(entry.cluster.clone())
                } else {
                    Lane::Quick(entry.project.clone(), entry.cluster.clone())
                },
            });
            self.trial = Trial::Queued(change);
        }
    }

    /// Says whether the trial is still wanted.
    pub fn start_trial(&mut self, id: RenderId, now: Instant) -> bool {
        match &mut self.trial {
            Trial::Queued(change) if self.record.render.id == id => {
                self.trial = Trial::Running(change.take(), now);
                true
            }
            _ => false,
        }
    }

    pub fn cancel_trial(&mut self) {
        if matches!(self.trial, Trial::Queued(_)) {
            self.trial = Trial::Idle;
        }
    }

    /// `synced_at` is the last time at which the Application was known to be syncing.
    pub fn trial_ended(&mut self, verdict: Verdict, synced_at: Option<Instant>, now: Instant) {
        let Trial::Running(change, started) = std::mem::replace(&mut self.trial, Trial::Idle) else { return };
        self.checked = Some(started);
        self.is_slow = now - started > SLOW;
        // A source that is slow to render is tried less often, in proportion.
        self.trial_after = now + ((now - started) * 4).clamp(TRIAL_INTERVAL, LONGEST_TRIAL_INTERVAL);
        let is_blocked = self.record.render.outcome == Outcome::Blocked;
        match (verdict, change) {
            (Verdict::Same { reads, findings }, _) => {
                self.record.render.findings = findings;
                self.record.render.reads = reads;
                self.retries = self.retries.saturating_add(u32::from(now >= self.retry_at));
                self.retry_at = now + back_off(FIRST_RETRY, self.retries);
            }
            // A failed read differs from any watch, so without a trial only the back-off keeps this from looping.
            (Verdict::Unknown, _) if is_blocked && now < self.retry_at => {}
            (_, None) => self.mark_stale(Reason::Retry.because("The last render failed, and may now get further")),
            (verdict, Some(change)) => {
                let (reason, may_be_own) = match verdict {
                    Verdict::Different { own, .. } => (Reason::Changed, own.contains(&change.object)),
                    _ => (Reason::Doubt, true),
                };
                let follows_sync = synced_at.is_some_and(|synced_at| change.seen_at <= synced_at + SYNC_ECHO);
                let Status { self_caused, after_syncs, .. } = &mut self.record.status;
                *self_caused = if may_be_own && follows_sync { self_caused.saturating_add(1) } else { 0 };
                *after_syncs = if follows_sync { after_syncs.saturating_add(1) } else { 0 };
                self.mark_stale(reason.because(change.describe()));
            }
        }
    }

    /// Stores the record if it has changed, and lets a waiting `generate` go on once that is safe.
    pub fn save(&mut self, key: &RecordKey, review: &mut Review<'_>) {
        let stored = self.stored.as_ref().map(|stored| &stored.record);
        let is_covered = stored.is_some_and(|stored| stored.render.is_equivalent_to(&self.record.render));
        // A store that fails must not hold up every render. The record still works from memory.
        if self.is_awaited && (is_covered || !self.is_new() || self.write.retry_at.is_some()) {
            self.is_awaited = false;
            review.act(Action::Release(self.record.render.id));
        }
        if self.is_saved() || !self.may_write(review) {
            return;
        }
        if !self.is_new() && stored.is_some_and(|stored| stored.status == self.record.status) {
            let is_due = |last: Instant| review.common.leaving || review.has_reached(last + FINGERPRINT_INTERVAL);
            if !self.write.fingerprints_at.is_none_or(is_due) {
                return;
            }
            self.write.fingerprints_at = Some(review.now);
        }
        self.start_saving(key, self.record.clone(), self.is_awaited || self.is_stale(), review);
    }

    /// Takes the record over. It is this replica's only when the write has won.
    pub fn adopt(&mut self, key: &RecordKey, review: &mut Review<'_>) {
        if self.may_write(review) {
            let mut record = self.record.clone();
            record.status.holder = review.common.replicas.me().to_owned();
            self.start_saving(key, record, false, review);
        }
    }

    /// Deletes the stored copy, and says whether there is nothing left to wait for.
    pub fn delete(&mut self, key: &RecordKey, review: &mut Review<'_>) -> bool {
        let Some(version) = self.stored.as_ref().map(|stored| stored.version) else { return !self.write.is_running };
        if self.may_write(review) {
            (self.write.is_running, self.write.replaces) = (true, Some(version));
            review.act(Action::Delete { key: key.clone(), version });
        }
        false
    }

    pub fn write_ended(&mut self, failed: bool, now: Instant) {
        self.write.is_running = false;
        self.write.retry_at = failed.then(|| now + back_off(WRITE_RETRY, self.write.failures.min(4)));
        self.write.failures = if failed { self.write.failures.saturating_add(1) } else { 0 };
    }

    /// An answer older than what the write named shows that etcd was restored. Ignored as a late one, it would have
    /// the same write refused for ever.
    pub fn allow_for_restore(&mut self, answer: &Stored) {
        if let Some(stored) = self.stored.as_mut().filter(|_| Some(answer.version) < self.write.replaces) {
            stored.version = 0;
        }
    }

    fn may_write(&self, review: &mut Review<'_>) -> bool {
        !self.write.is_running && self.write.retry_at.is_none_or(|moment| review.has_reached(moment))
    }

    fn start_saving(&mut self, key: &RecordKey, record: Record, urgent: bool, review: &mut Review<'_>) {
        let version = self.stored.as_ref().map(|stored| stored.version);
        (self.write.is_running, self.write.replaces) = (true, version);
        review.act(Action::Save { key: key.clone(), record: Box::new(record), version, urgent });
    }
}
