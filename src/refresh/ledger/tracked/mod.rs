//! This module tracks one record in the ledger through the states that it can have.
//!
//! [`EntryUsage`] says whether the Application uses the record, [`Trial`] checks it against changes, and
//! [`RecordWriter`] stores it.

mod trial;
mod usage;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use trial::{Trial, TrialCause};
pub use usage::EntryUsage;
pub use writer::RecordWriter;

use super::trial_queue::{Lane, TrialRequest};
use super::watches::ReadChange;
use super::{Action, ReviewContext, TrialVerdict, WatchKey};
use crate::argocd::Digest;
use crate::refresh::record::{Outcome, Read, Reason, Record, RecordKey, RenderId, Staleness, Status, StoredRecord};
use crate::refresh::timing::{ADOPTION_DELAY, SYNC_EFFECT_WINDOW};

/// A Kubernetes Event names at most this many of the objects that changed.
const CHANGES_NAMED: usize = 3;

/// Holds an Application's records by name. Most have one record, and a B-tree makes room for eleven, so they are boxed.
pub type Records = BTreeMap<String, Box<TrackedRecord>>;

pub struct TrackedRecord {
    /// Holds the record as it should be if this replica is its holder, and otherwise as it is stored.
    pub record: Record,
    pub stored: Option<StoredRecord>,
    /// This replica learnt of the render at this time.
    pub arrived: Instant,
    pub usage: EntryUsage,
    /// Names a revision that the entry has moved to while its holder was not there to note the move.
    pub moved_to: Option<Digest>,
    pub writer: RecordWriter,
    trial: Trial,
    output: OutputState,
    /// The record's holder was seen to have gone at this time.
    orphaned_at: Option<Instant>,
}

/// A render's manifests go to Argo CD only when its record would survive this replica.
#[derive(PartialEq)]
enum OutputState {
    HeldBack,
    Released,
}

impl TrackedRecord {
    /// Tracks the record of a render that has just ended on this replica.
    pub fn rendered(record: Record, started: Instant, now: Instant) -> Self {
        let trial = Trial::after_render(started, record.status.failures, now);
        Self { trial, output: OutputState::HeldBack, ..Self::new(record, now) }
    }

    pub fn from_stored(stored: StoredRecord, now: Instant) -> Self {
        let tracked = Self::new(stored.record.clone(), now);
        Self { stored: Some(stored), ..tracked }
    }

    fn new(record: Record, now: Instant) -> Self {
        Self {
            record,
            stored: None,
            arrived: now,
            usage: EntryUsage::Assumed,
            moved_to: None,
            writer: RecordWriter::default(),
            trial: Trial::new(now),
            output: OutputState::Released,
            orphaned_at: None,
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

    /// Returns whether this render has yet to be stored: the stored copy is absent, or is of an earlier render.
    pub fn is_new(&self) -> bool {
        self.stored.as_ref().is_none_or(|stored| stored.record.render.id != self.record.render.id)
    }

    pub fn is_held_back(&self) -> bool {
        self.output == OutputState::HeldBack
    }

    /// Lets the render's manifests go to Argo CD, if they are still waiting.
    pub fn release(&mut self, actions: &mut Vec<Action>) {
        if std::mem::replace(&mut self.output, OutputState::Released) == OutputState::HeldBack {
            actions.push(Action::Release(self.record.render.id));
        }
    }

    pub fn watch_keys(&self) -> impl Iterator<Item = (Arc<WatchKey>, &Read)> {
        let entry = &self.record.render.entry;
        self.record.render.reads.iter().filter_map(|read| {
            let query = read.query()?.clone();
            let key = WatchKey { cluster: entry.cluster.clone(), namespace: entry.namespace.clone(), query };
            Some((Arc::new(key), read))
        })
    }

    /// Returns the moment before which the reads are known to reflect every observation.
    pub fn checked_at(&self) -> Option<Instant> {
        self.trial.checked_at()
    }

    pub fn awaits_trial(&self) -> bool {
        self.trial.is_pending()
    }

    /// Queues a trial if a read has changed or a retry is due.
    pub fn check(&mut self, key: RecordKey, changes: Vec<ReadChange>, review: &mut ReviewContext<'_>) {
        if self.is_stale() {
            return;
        }
        let render = &self.record.render;
        let is_bulk = changes.iter().all(|change| change.is_popular);
        if self.trial.queue_if_due(changes, render.outcome == Outcome::Blocked, review) {
            let cluster = render.entry.cluster.clone();
            let lane = if self.trial.is_slow() {
                Lane::Slow { cluster }
            } else {
                Lane::Quick { project: render.entry.project.clone(), cluster }
            };
            review.common.trials.queue(TrialRequest { is_bulk, queued_at: review.now, key, id: render.id, lane });
        }
    }

    /// Returns the action that starts a queued trial, if the trial is still wanted.
    pub fn start_trial(&mut self, key: &RecordKey, id: RenderId, now: Instant) -> Option<Action> {
        if self.record.render.id != id {
            return None;
        }
        let changed_at = self.trial.start(now)?.changed_at();
        Some(Action::Trial { key: key.clone(), id, changed_at })
    }

    pub fn cancel_trial(&mut self) {
        self.trial.cancel();
    }

    /// Ends the running trial without its verdict, so that its changes are tried again.
    pub fn discard_trial(&mut self) {
        self.trial.discard();
    }

    /// Applies a trial's verdict. `synced_at` is the last time at which the Application was known to be syncing.
    pub fn trial_ended(&mut self, verdict: TrialVerdict, synced_at: Option<Instant>, now: Instant) {
        let Some(cause) = self.trial.end(now) else { return };
        let is_blocked = self.record.render.outcome == Outcome::Blocked;
        match (verdict, cause) {
            (TrialVerdict::Same { reads, findings }, cause) => {
                self.record.render.findings = findings;
                self.record.render.reads = reads;
                self.trial.found_nothing(cause, now);
            }
            // A failed read differs from any watch, so without a trial only the back-off keeps this from looping.
            (TrialVerdict::Unknown, _) if is_blocked && !self.trial.is_retry_due(now) => {}
            (_, TrialCause::Retry) => {
                self.mark_stale(Reason::Retry.because("The last render failed, and may now get further"));
            }
            (TrialVerdict::Different { own, fields }, TrialCause::Changes { changes, .. }) => {
                self.count_self_caused(&changes, |change| own.contains(&change.object), synced_at);
                self.mark_stale(Reason::Changed.because(describe(&changes, &fields)));
            }
            (TrialVerdict::Unknown, TrialCause::Changes { changes, .. }) => {
                self.count_self_caused(&changes, |_| true, synced_at);
                self.mark_stale(Reason::Doubt.because(describe(&changes, &[])));
            }
        }
    }

    /// Counts the refreshes in a row that the Application's own syncs may have caused.
    fn count_self_caused(
        &mut self,
        changes: &[ReadChange],
        may_be_own: impl Fn(&ReadChange) -> bool,
        synced_at: Option<Instant>,
    ) {
        let follows_sync =
            |change: &ReadChange| synced_at.is_some_and(|synced_at| change.seen_at <= synced_at + SYNC_EFFECT_WINDOW);
        let Status { self_caused, after_syncs, .. } = &mut self.record.status;
        let is_self_caused = changes.iter().all(|change| follows_sync(change) && may_be_own(change));
        *self_caused = if is_self_caused { self_caused.saturating_add(1) } else { 0 };
        *after_syncs = if changes.iter().all(follows_sync) { after_syncs.saturating_add(1) } else { 0 };
    }

    /// Stores the record if it has changed, and releases the render's manifests once that is safe.
    pub fn save(&mut self, key: &RecordKey, review: &mut ReviewContext<'_>) {
        let stored = self.stored.as_ref().map(|stored| &stored.record);
        let is_covered = stored.is_some_and(|stored| stored.render.is_equivalent_to(&self.record.render));
        let differs_only_in_reads = !self.is_new()
            && stored.is_some_and(|stored| {
                stored.status == self.record.status && stored.render.has_findings_of(&self.record.render)
            });
        // A store that fails must not hold up every render. The record still works from memory.
        if is_covered || !self.is_new() || self.writer.is_failing() {
            self.release(&mut review.common.actions);
        }
        if self.is_saved() || !self.writer.is_ready(review) {
            return;
        }
        if !differs_only_in_reads || self.writer.take_fingerprint_turn(review) {
            self.start_saving(key, self.record.clone(), self.is_held_back() || self.is_stale(), review);
        }
    }

    /// Takes the record over if its holder has gone. It is this replica's only when the write has won.
    pub fn adopt_if_orphaned(&mut self, key: &RecordKey, review: &mut ReviewContext<'_>) {
        let replicas = &review.common.replicas;
        if !replicas.has_gone(&self.record.status.holder) {
            self.orphaned_at = None;
            return;
        }
        let orphaned_at = *self.orphaned_at.get_or_insert(review.now);
        let delay = if replicas.is_assigned(&key.application) { Duration::ZERO } else { ADOPTION_DELAY };
        if !review.common.leaving && review.has_reached(orphaned_at + delay) && self.writer.is_ready(review) {
            let mut record = self.record.clone();
            record.status.holder = review.common.replicas.me().to_owned();
            self.start_saving(key, record, false, review);
        }
    }

    /// Deletes the stored copy, and returns whether there is nothing left to wait for.
    pub fn delete(&mut self, key: &RecordKey, review: &mut ReviewContext<'_>) -> bool {
        let Some(version) = self.stored_version() else { return !self.writer.is_running() };
        if self.writer.is_ready(review) {
            self.writer.start(Some(version));
            review.act(Action::Delete { key: key.clone(), version });
        }
        false
    }

    /// Makes the next version that the API server shows count as newer than the known one, whatever its number.
    pub fn forget_version(&mut self) {
        if let Some(stored) = &mut self.stored {
            stored.version = 0;
        }
    }

    fn stored_version(&self) -> Option<u64> {
        self.stored.as_ref().map(|stored| stored.version)
    }

    fn start_saving(&mut self, key: &RecordKey, record: Record, urgent: bool, review: &mut ReviewContext<'_>) {
        let version = self.stored_version();
        self.writer.start(version);
        review.act(Action::Save { key: key.clone(), record: Box::new(record), version, urgent });
    }
}

/// Writes a note such as `ConfigMap shop/settings changed. In the output: ConfigMap shop/site data.zone`.
fn describe(changes: &[ReadChange], fields: &[String]) -> String {
    let mut inputs: Vec<_> = changes.iter().map(ReadChange::describe).collect();
    inputs.sort();
    inputs.dedup();
    let mut note = inputs[..inputs.len().min(CHANGES_NAMED)].join(", ");
    if inputs.len() > CHANGES_NAMED {
        note += &format!(" (and {} more)", inputs.len() - CHANGES_NAMED);
    }
    if !fields.is_empty() {
        note += &format!(". In the output: {}", fields.join("; "));
    }
    note
}
