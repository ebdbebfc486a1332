//! This module merges the renders of one cache entry into its record, which this replica and others write to.

use std::time::{Duration, Instant};

use super::ApplicationState;
use crate::refresh::ledger::tracked::TrackedRecord;
use crate::refresh::ledger::{Action, CommonState, FinishedRender};
use crate::refresh::record::{Outcome, Reason, Record, RecordKey, Status, StoredRecord};
use crate::refresh::timing::CACHING_TIME;

impl ApplicationState {
    /// Makes a render that has ended on this replica the record of its cache entry.
    pub fn rendered(&mut self, finished: FinishedRender, common: &mut CommonState, now: Instant) {
        let FinishedRender { render, started, hard_refresh, refusal } = finished;
        let name = RecordKey::of(&render.entry).name;
        // A render can arrive twice, because the runner reports it again if unsure that the broker has seen it.
        if self.records.get(&name).is_some_and(|known| known.record.render.id == render.id) {
            return common.actions.push(Action::Release(render.id));
        }

        // The refresh that was asked for may have rendered another entry than the stale one.
        let stale = self.records.values().find_map(|other| other.record.status.stale.as_ref());
        let mut status = Status {
            holder: common.replicas.me().to_owned(),
            unconfirmed: self.refreshing.is_running(),
            undeployed: stale.map(|staleness| staleness.reason),
            hard_refresh,
            ..Status::default()
        };
        if let Some(cause) = stale.or(self.refreshing.unanswered_request()) {
            status.last_refresh = Some(render.finished_at);
            status.last_refresh_cause = Some(cause.clone());
        }
        if self.has_gap && hard_refresh.is_none() && !render.reads.is_empty() && self.keeps_previews_apart() {
            status.stale = Some(Reason::Doubt.because("A preview may stand in for manifests that have no record"));
        }
        let mut record = Record { render, status };
        let earlier = self.records.remove(&name);
        if let Some(earlier) = &earlier {
            let margin = if earlier.is_stale() { Duration::ZERO } else { CACHING_TIME };
            self.merge(&mut record, &earlier.record, earlier.arrived + margin >= started);
        }

        let mut tracked = TrackedRecord::rendered(record, started, now);
        if let Some(mut earlier) = earlier {
            tracked.stored = earlier.stored.take();
            self.replace(*earlier, &mut tracked, common);
        }
        self.refusals.remove(&name);
        self.refusals.extend(refusal.map(|refusal| (name.clone(), refusal)));
        self.records.insert(name, Box::new(tracked));
        self.refreshing.render_seen();
        self.unsettled_at = now;
    }

    /// Applies what the API server has after a write. Another replica's write may have won.
    pub fn written(
        &mut self,
        key: RecordKey,
        stored: Option<Box<StoredRecord>>,
        common: &mut CommonState,
        now: Instant,
    ) {
        // If the watch has meanwhile shown that the record is deleted, this answer would bring it back for ever.
        let Some(known) = self.records.get_mut(&key.name).filter(|known| known.writer.is_running()) else { return };
        // An answer that is older than what the write named shows that etcd was restored.
        if stored.as_ref().is_some_and(|answer| Some(answer.version) < known.writer.replaces()) {
            forget_stored_copy(known, common);
        }
        known.writer.answered();
        self.stored(key, stored, common, now);
    }

    pub fn write_failed(&mut self, key: &RecordKey, now: Instant) {
        if let Some(known) = self.records.get_mut(&key.name).filter(|known| known.writer.is_running()) {
            known.writer.failed(now);
        }
    }

    /// Notes that etcd has gone back to a snapshot. Argo CD's cache has not, so what is in memory is the better record.
    pub fn store_restored(&mut self, common: &CommonState) {
        for tracked in self.records.values_mut() {
            forget_stored_copy(tracked, common);
        }
    }

    /// Applies the record as the API server has it, or its deletion.
    pub fn stored(
        &mut self,
        key: RecordKey,
        stored: Option<Box<StoredRecord>>,
        common: &mut CommonState,
        now: Instant,
    ) {
        let Some(stored) = stored.map(|stored| *stored) else { return self.removed(&key, common) };
        let Some(mut known) = self.records.remove(&key.name) else {
            return self.accept(key, stored, None, common, now);
        };
        let me = common.replicas.me();
        let is_mine = stored.record.status.holder == me;
        let was_mine = known.record.status.holder == me;
        let is_same_render = known.record.render.id == stored.record.render.id;
        if known.stored.as_ref().is_some_and(|known| known.version >= stored.version) {
            // The watch has delivered this version after the answer to a later write.
        } else if was_mine && !is_same_render && known.is_new() {
            let was_known = known.stored.as_ref().is_some_and(|it| it.record.render.id == stored.record.render.id);
            if !is_mine {
                self.merge(&mut known.record, &stored.record, !was_known);
            }
            known.stored = Some(stored);
        } else if was_mine && is_mine && is_same_render {
            known.stored = Some(stored);
        } else {
            return self.accept(key, stored, Some(*known), common, now);
        }
        self.records.insert(key.name, known);
    }

    fn removed(&mut self, key: &RecordKey, common: &mut CommonState) {
        let Some(known) = self.records.get_mut(&key.name) else { return };
        if known.is_new() {
            known.stored = None;
        } else if let Some(mut known) = self.records.remove(&key.name) {
            retire(&mut known, common);
        }
    }

    /// Replaces what was `known` of a record with its stored copy.
    fn accept(
        &mut self,
        key: RecordKey,
        stored: StoredRecord,
        known: Option<TrackedRecord>,
        common: &mut CommonState,
        now: Instant,
    ) {
        let mut tracked = TrackedRecord::from_stored(stored, now);
        match known {
            Some(mut known) if known.record.render.id == tracked.record.render.id => {
                tracked.arrived = known.arrived;
                tracked.writer = known.writer;
                tracked.moved_to = known.moved_to;
                tracked.usage = known.usage;
                retire(&mut known, common);
            }
            known => {
                if let Some(known) = known {
                    self.replace(known, &mut tracked, common);
                }
                self.refreshing.render_seen();
                self.unsettled_at = now;
            }
        }

        // The record was adopted, or this replica has restarted. What only the earlier holder knew is lost.
        if tracked.record.status.holder == common.replicas.me() && tracked.record.render.depends_on_cluster() {
            if tracked.record.status.unconfirmed {
                tracked.mark_stale(Reason::Doubt.because("A replica stopped just as it had rendered the Application"));
            }
            if tracked.record.render.reads.iter().any(|read| read.query().is_none()) {
                tracked.mark_stale(Reason::Doubt.because("A replica stopped that alone knew one of the lookups"));
            }
        }
        self.records.insert(key.name, Box::new(tracked));
    }

    fn replace(&mut self, mut earlier: TrackedRecord, later: &mut TrackedRecord, common: &mut CommonState) {
        if earlier.is_stale() && (!later.is_stale() || later.record.status.hard_refresh.is_some()) {
            self.refreshing.answered();
        }
        later.writer = earlier.writer;
        retire(&mut earlier, common);
    }

    fn keeps_previews_apart(&self) -> bool {
        self.snapshot.is_some() && self.scope.is_none_or(|scope| scope.keeps_previews_apart)
    }

    /// Carries over what outlasts one render of an entry. If the two `overlap`, Argo CD may have cached either.
    fn merge(&self, record: &mut Record, earlier: &Record, overlap: bool) {
        let Record { render, status } = record;
        let before = &earlier.status;
        let differs = !render.is_equivalent_to(&earlier.render);
        // The controller renders a source once for each request, so a second render during one is someone else's.
        let is_hard_refresh = status.hard_refresh.is_some()
            && before.hard_refresh.is_none_or(|refresh| self.refreshing.has_ended(refresh));
        status.after_failure =
            !is_hard_refresh && (before.after_failure || earlier.render.outcome != Outcome::Rendered);

        // Only a hard refresh is sure to replace what the controller uses. After a failure, Argo CD answers ordinary
        // requests with the last good manifests and cancels their renders, and a preview may have an entry of its own.
        if !is_hard_refresh && !render.reads.is_empty() && render.outcome != Outcome::Blocked {
            if let Some(staleness) = &before.stale {
                status.stale.get_or_insert_with(|| staleness.clone());
            } else if status.after_failure && render.outcome == Outcome::Rendered {
                status.stale.get_or_insert(Reason::Retry.because("A render has succeeded after a failure"));
            } else if differs && !status.after_failure && self.keeps_previews_apart() {
                status.stale.get_or_insert(Reason::Doubt.because("A preview may have read newer data than was cached"));
            }
        }
        if overlap && (differs || before.stale.is_some()) {
            status.stale.get_or_insert(Reason::Doubt.because("Two renders ran at once and read different data"));
        }

        status.unconfirmed |= differs || before.unconfirmed || before.stale.is_some();
        if before.undeployed.is_some_and(Reason::changes_output) {
            status.undeployed = before.undeployed;
        } else {
            let stale_for = before.stale.as_ref().map(|staleness| staleness.reason);
            status.undeployed = stale_for.or(before.undeployed).or(status.undeployed);
        }
        if let Some(cause) = &before.stale {
            status.last_refresh = Some(render.finished_at);
            status.last_refresh_cause = Some(cause.clone());
        }
        status.inherit_history(before);
        status.hard_refresh = status.hard_refresh.or(before.hard_refresh);
        status.variant = before.variant.or(status.variant);
        status.self_caused = before.self_caused;
        status.after_syncs = before.after_syncs;
        status.earlier_entries.clone_from(&before.earlier_entries);
        let both_blocked = render.outcome == Outcome::Blocked && earlier.render.outcome == Outcome::Blocked;
        status.failures = if both_blocked { before.failures.saturating_add(1) } else { 0 };
    }
}

/// Releases the render's output and, if this replica holds the record, has the runner forget the render's source.
pub fn retire(tracked: &mut TrackedRecord, common: &mut CommonState) {
    tracked.release(&mut common.actions);
    if tracked.record.status.holder == common.replicas.me() {
        common.actions.push(Action::Forget(tracked.record.render.id));
    }
}

/// Makes this replica write its own record anew. Another's record is replaced by whatever the API server shows next.
fn forget_stored_copy(tracked: &mut TrackedRecord, common: &CommonState) {
    if tracked.record.status.holder == common.replicas.me() {
        tracked.stored = None;
    } else {
        tracked.forget_version();
    }
}
