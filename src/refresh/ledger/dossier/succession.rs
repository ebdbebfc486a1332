//! Which render a record describes, when this replica and others write to it.

use std::time::{Duration, Instant};

use super::Dossier;
use crate::refresh::ledger::tracked::{SLOW, Tracked};
use crate::refresh::ledger::{Action, Common, Finished};
use crate::refresh::record::{Outcome, Reason, Record, RecordKey, Status, Stored};

/// Argo CD caches a render a little after it has ended, so one that starts within this time may overtake it.
const CACHING_TIME: Duration = Duration::from_millis(250);

impl Dossier {
    /// Makes a render of this replica's the record of its entry.
    pub fn rendered(&mut self, finished: Finished, common: &mut Common, now: Instant) {
        let Finished { render, started, refusal, .. } = finished;
        let name = RecordKey::of(&render.entry).name;
        // The runner reports what it is not sure that the broker has seen.
        if self.records.get(&name).is_some_and(|known| known.record.render.id == render.id) {
            return common.actions.push(Action::Release(render.id));
        }

        let status = Status {
            holder: common.replicas.me().to_owned(),
            unconfirmed: self.refreshing.is_running(),
            // The refresh that was asked for may have rendered another entry than the stale one.
            undeployed: self.records.values().find_map(|other| Some(other.record.status.stale.as_ref()?.reason)),
            ..Status::default()
        };
        let mut record = Record { render, status };
        let mut earlier = self.records.remove(&name);
        if let Some(earlier) = &mut earlier {
            let margin = if earlier.is_stale() { Duration::ZERO } else { CACHING_TIME };
            succeed(&mut record, &earlier.record, earlier.arrived + margin >= started);
            self.check_after_failure(&mut record);
            self.replaced(earlier, common);
        }
        record.status.last_refresh =
            record.status.undeployed.map(|_| record.render.finished_at).or(record.status.last_refresh);

        let retries = record.status.failures;
        let mut tracked =
            Tracked::new(record, earlier.as_mut().and_then(|earlier| earlier.stored.take()), retries, now);
        tracked.write = earlier.map(|earlier| earlier.write).unwrap_or_default();
        (tracked.checked, tracked.refusal, tracked.is_awaited) = (Some(started), refusal, true);
        tracked.is_slow = now - started > SLOW;
        self.records.insert(name, tracked);
        self.unsettled_at = now;
    }

    /// Takes in what the API server has after a write, which another's write may have beaten.
    pub fn written(&mut self, key: RecordKey, stored: Option<Box<Stored>>, common: &mut Common, now: Instant) {
        // If the watch has shown the record's end meanwhile, this answer would bring it back for ever.
        if !self.write_ended(&key, false, now) {
            return;
        }
        if let Some((known, answer)) = self.records.get_mut(&key.name).zip(stored.as_deref()) {
            known.allow_for_restore(answer);
        }
        self.stored(key, stored, common, now);
    }

    /// Takes in what the API server has.
    pub fn stored(&mut self, key: RecordKey, stored: Option<Box<Stored>>, common: &mut Common, now: Instant) {
        let Some(stored) = stored.map(|stored| *stored) else { return self.removed(&key, common) };
        let me = common.replicas.me();
        let is_mine = stored.record.status.holder == me;
        let Some(known) = self.records.get_mut(&key.name) else { return self.accept(key, stored, common, now) };
        // The watch may deliver a version after the answer to a later write.
        if known.stored.as_ref().is_some_and(|known| known.version >= stored.version) {
            return;
        }

        let was_mine = known.record.status.holder == me;
        let is_same_render = known.record.render.id == stored.record.render.id;
        if was_mine && !is_same_render && known.is_new() {
            let was_known = known.stored.as_ref().is_some_and(|it| it.record.render.id == stored.record.render.id);
            if !is_mine {
                let after_failure = known.record.status.after_failure;
                succeed(&mut known.record, &stored.record, !was_known);
                known.record.status.after_failure &= after_failure || !was_known;
            }
            known.stored = Some(stored);
        } else if was_mine && is_mine && is_same_render {
            known.stored = Some(stored);
        } else {
            self.accept(key, stored, common, now);
        }
    }

    fn removed(&mut self, key: &RecordKey, common: &mut Common) {
        let Some(known) = self.records.get_mut(&key.name) else { return };
        if known.is_new() {
            known.stored = None;
        } else if let Some(mut known) = self.records.remove(&key.name) {
            let_go(&mut known, common);
        }
    }

    /// Replaces what was known of a record with its stored copy.
    fn accept(&mut self, key: RecordKey, stored: Stored, common: &mut Common, now: Instant) {
        let mut tracked = Tracked::new(stored.record.clone(), Some(stored), 0, now);
        match self.records.remove(&key.name) {
            Some(mut known) if known.record.render.id == tracked.record.render.id => {
                (tracked.arrived, tracked.write, tracked.moved_to) = (known.arrived, known.write, known.moved_to);
                (tracked.unused_since, tracked.is_followed) = (known.unused_since, known.is_followed);
                let_go(&mut known, common);
            }
            Some(mut known) => {
                tracked.write = known.write;
                self.replaced(&mut known, common);
                self.unsettled_at = now;
            }
            None => self.unsettled_at = now,
        }

        // It was adopted, or this replica has restarted. What only the earlier holder knew is lost.
        if tracked.record.status.holder == common.replicas.me() && tracked.record.render.depends_on_cluster() {
            if tracked.record.status.unconfirmed {
                tracked.mark_stale(Reason::Doubt.because("A replica stopped just as it had rendered the Application"));
            }
            if tracked.record.render.reads.iter().any(|read| read.query().is_none()) {
                tracked.mark_stale(Reason::Doubt.because("A replica stopped that alone knew one of the lookups"));
            }
        }
        self.records.insert(key.name, tracked);
    }

    /// After a failure, Argo CD answers ordinary requests with the entry's last good manifests. It runs the plugin for
    /// them too, but does not wait for it. So only a hard refresh is sure to have cached its render.
    fn check_after_failure(&self, record: &mut Record) {
        if record.render.outcome != Outcome::Rendered || !record.status.after_failure {
            return;
        }
        if self.subject.as_ref().is_some_and(|subject| subject.is_refreshing_hard) || self.refreshing.has_asked() {
            record.status.after_failure = false;
        } else if record.render.depends_on_cluster() {
            record.status.stale.get_or_insert(Reason::Retry.because("A render has succeeded after a failure"));
        }
    }

    fn replaced(&mut self, earlier: &mut Tracked, common: &mut Common) {
        if earlier.is_stale() {
            self.refreshing.answered();
        }
        let_go(earlier, common);
    }
}

/// Ends what this replica does for a render.
pub fn let_go(tracked: &mut Tracked, common: &mut Common) {
    let id = tracked.record.render.id;
    if std::mem::take(&mut tracked.is_awaited) {
        common.actions.push(Action::Release(id));
    }
    if tracked.record.status.holder == common.replicas.me() {
        common.actions.push(Action::Forget(id));
    }
}

/// Carries over what outlasts one render of an entry. If the two `overlap`, Argo CD may have cached either.
fn succeed(record: &mut Record, earlier: &Record, overlap: bool) {
    let differs = !record.render.is_equivalent_to(&earlier.render);
    let (status, before) = (&mut record.status, &earlier.status);
    if overlap && (differs || before.stale.is_some()) {
        status.stale.get_or_insert(Reason::Doubt.because("Two renders ran at once and read different data"));
    }
    status.unconfirmed |= differs || before.unconfirmed || before.stale.is_some();
    status.undeployed = before.undeployed.filter(|reason| *reason == Reason::Changed).or_else(|| {
        before.stale.as_ref().map(|staleness| staleness.reason).or(before.undeployed).or(status.undeployed)
    });
    status.last_refresh = status.last_refresh.max(before.last_refresh);
    status.after_failure = before.after_failure || earlier.render.outcome != Outcome::Rendered;
    (status.self_caused, status.after_syncs) = (before.self_caused, before.after_syncs);
    status.earlier_entries.clone_from(&before.earlier_entries);
    let both_blocked = record.render.outcome == Outcome::Blocked && earlier.render.outcome == Outcome::Blocked;
    status.failures = if both_blocked { before.failures.saturating_add(1) } else { 0 };
}
