//! All that is known of one Application, and what follows from it.

mod claiming;
mod deploying;
mod succession;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use deploying::Deploying;

use super::coverage::Coverage;
use super::pace::back_off;
use super::refreshing::Refreshing;
use super::tracked::Tracked;
use super::{Action, Notice, Review, Verdict, WatchKey};
use crate::argocd::{ApplicationName, OnChange};
use crate::refresh::record::{Outcome, Reason, RecordKey, RenderId, Staleness, State};
use crate::refresh::subject::Subject;

/// Time for another replica's record to arrive before its absence counts.
const GAP_DELAY: Duration = Duration::from_secs(2);
/// After this any replica adopts an orphan, because its steward may be dead too, with a Lease that has yet to run out.
const STEWARDS_TIME: Duration = Duration::from_secs(2);
/// When Argo CD has cached a render: this long after it if no refresh is running, and at the latest.
const CACHED_AFTER: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(10)];
/// So many self-caused refreshes in a row are flapping.
const FLAPPING: u32 = 3;
/// A loop through a controller or another Application looks like a busy input, so it takes many more.
const FLAPPING_THROUGH_OTHERS: u32 = 100;
const FIRST_FLAPPING_DELAY: Duration = Duration::from_secs(10);

pub struct Dossier {
    name: ApplicationName,
    subject: Option<Subject>,
    /// When the Application's sources, their revisions or their records last changed.
    unsettled_at: Instant,
    pub records: BTreeMap<String, Tracked>,
    watching: BTreeSet<Arc<WatchKey>>,
    pub refreshing: Refreshing,
    deploying: Deploying,
    /// Since when it has been waiting for a trial or a refresh.
    pub waiting_since: Option<Instant>,
    pub alarm: Option<Instant>,
}

impl Dossier {
    pub fn new(name: ApplicationName, now: Instant) -> Self {
        Self {
            name,
            subject: None,
            unsettled_at: now,
            records: BTreeMap::new(),
            watching: BTreeSet::new(),
            refreshing: Refreshing::new(),
            deploying: Deploying::default(),
            waiting_since: None,
            alarm: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.subject.is_none() && self.records.is_empty()
    }

    pub fn application_is(&mut self, subject: Option<Subject>, now: Instant) {
        self.refreshing.set_running(subject.as_ref().is_some_and(|subject| subject.is_refreshing), now);
        self.deploying.set_syncing(subject.as_ref().is_some_and(|subject| subject.is_syncing), now);
        match (&self.subject, &subject) {
            (Some(_), None) => self.records.values_mut().for_each(|tracked| tracked.is_obsolete = true),
            (Some(old), Some(new)) if old.slots == new.slots && old.shows_our_error == new.shows_our_error => {}
            _ => self.unsettled_at = now,
        }
        self.subject = subject;
    }

    pub fn trial_ended(&mut self, key: &RecordKey, id: RenderId, verdict: Verdict, now: Instant) {
        if let Some(tracked) = self.records.get_mut(&key.name).filter(|tracked| tracked.record.render.id == id) {
            tracked.trial_ended(verdict, self.deploying.synced_at(now), now);
        }
    }

    /// Says whether the write was still being waited for.
    pub fn write_ended(&mut self, key: &RecordKey, failed: bool, now: Instant) -> bool {
        let tracked = self.records.get_mut(&key.name).filter(|tracked| tracked.write.is_running);
        tracked.map(|tracked| tracked.write_ended(failed, now)).is_some()
    }

    pub fn sync_ended(&mut self, postponed: bool, now: Instant) {
        self.deploying.sync_ended(postponed, now);
    }

    /// Decides all that is to be done for the Application now.
    pub fn review(&mut self, review: &mut Review<'_>) {
        let coverage = self.coverage(review);
        self.claim(&coverage, review);
        self.watch(review);
        self.confirm(review);
        let wanted = self.wanted_refresh(&coverage, review);
        let is_waiting = wanted.is_some() || self.records.values().any(Tracked::awaits_trial);
        self.waiting_since = is_waiting.then(|| self.waiting_since.unwrap_or(review.now));
        self.refreshing.review(&self.name, wanted, review);
        if let Some(subject) = self.subject.as_ref().filter(|_| !self.refreshing.is_running()) {
            let in_use = held_in_use(&mut self.records, review).map(|(_, tracked)| &mut tracked.record).collect();
            self.deploying.review(&self.name, subject, in_use, review);
        }
        self.store(&coverage, review);
    }

    /// Watches what the records in use have read, and has those tried whose reads have changed.
    fn watch(&mut self, review: &mut Review<'_>) {
        let follows_changes = self.subject.as_ref().is_some_and(|subject| subject.on_change != OnChange::Ignore);
        let mut watching = BTreeSet::new();
        for (name, tracked) in &mut self.records {
            if !review.holds(tracked) || tracked.unused_since.is_some() {
                tracked.cancel_trial();
                continue;
            }
            let render = &tracked.record.render;
            let is_blocked = render.outcome == Outcome::Blocked;
            let is_permitted = render.reads.is_empty() || review.policy.permits(render);
            let mut change = None;
            for (key, read) in tracked
                .watch_keys()
                .filter(|_| is_permitted && (follows_changes || render.outcome != Outcome::Rendered))
            {
                let common = &mut *review.common;
                if !self.watching.contains(&key) {
                    common.watches.join(&key, &self.name, &render.entry.project, &mut common.actions);
                }
                change = change.or_else(|| common.watches.change(&key, read, tracked.checked));
                watching.insert(key);
            }
            if !is_permitted && !is_blocked {
                tracked
                    .mark_stale(Reason::Moved.because("The Application may no longer read what it was rendered from"));
            }
            if let Some(refusal) = tracked.refusal.take() {
                review.act(Action::Notify(self.name.clone(), Notice::LookupRefused(refusal)));
            }
            tracked.check(&RecordKey { application: self.name.clone(), name: name.clone() }, change, review);
        }
        for key in self.watching.difference(&watching) {
            review.common.watches.leave(key, &self.name, &mut review.common.actions);
        }
        self.watching = watching;
    }

    fn confirm(&mut self, review: &mut Review<'_>) {
        let delay = CACHED_AFTER[usize::from(self.refreshing.is_running())];
        for tracked in self.records.values_mut() {
            if review.holds(tracked) && tracked.record.status.unconfirmed && !tracked.is_awaited {
                tracked.record.status.unconfirmed = !review.has_reached(tracked.arrived + delay);
            }
        }
    }

    /// The most pressing reason for a refresh, and the earliest time for it.
    fn wanted_refresh(&mut self, coverage: &Coverage, review: &mut Review<'_>) -> Option<(Instant, Staleness)> {
        let mut wanted = Vec::new();
        let stale: Vec<_> = held_in_use(&mut self.records, review).collect();
        for (_, tracked) in stale {
            let status = &tracked.record.status;
            let Some(staleness) = &status.stale else { continue };
            let delay = flapping_delay(tracked);
            if let Some(delay) = delay.filter(|_| !matches!(status.state, State::Flapping | State::Paused)) {
                let notice = Notice::Flapping { change: staleness.note.clone(), delay };
                review.act(Action::Notify(self.name.clone(), notice));
            }
            wanted.push((tracked.arrived + delay.unwrap_or_default(), staleness.clone()));
        }

        let shows_our_error = self.subject.as_ref().is_some_and(|subject| subject.shows_our_error);
        let explains_error =
            |tracked: &Tracked| tracked.unused_since.is_none() && tracked.record.render.outcome != Outcome::Rendered;
        let note = if coverage.has_gap {
            Some("Argo CD uses manifests from its cache, and nothing says what they were rendered from")
        } else if shows_our_error && !self.records.values().any(explains_error) {
            Some("The last render failed without leaving a record")
        } else {
            None
        };
        let note = note.filter(|_| review.common.records_listed && review.common.replicas.is_steward_of(&self.name));
        wanted.extend(note.map(|note| (self.unsettled_at + GAP_DELAY, Reason::Unrecorded.because(note))));
        wanted.into_iter().min_by_key(|(earliest, _)| *earliest)
    }

    /// Saves, deletes or adopts each record.
    fn store(&mut self, coverage: &Coverage, review: &mut Review<'_>) {
        let on_change = self.subject.as_ref().map(|subject| subject.on_change);
        let expired = self.expired(coverage, review);
        self.records.retain(|name, tracked| {
            let key = RecordKey { application: self.name.clone(), name: name.clone() };
            if !review.holds(tracked) {
                let is_orphan = review.common.replicas.has_gone(&tracked.record.status.holder);
                tracked.orphaned_at = is_orphan.then(|| tracked.orphaned_at.unwrap_or(review.now));
                let wait =
                    if review.common.replicas.is_steward_of(&self.name) { Duration::ZERO } else { STEWARDS_TIME };
                if !review.common.leaving && tracked.orphaned_at.is_some_and(|at| review.has_reached(at + wait)) {
                    tracked.adopt(&key, review);
                }
            } else if expired.contains(name) {
                if tracked.delete(&key, review) {
                    succession::let_go(tracked, review.common);
                    return false;
                }
            } else {
                if review.common.applications_listed {
                    tracked.record.status.state = state(tracked, on_change, review.common.paused);
                }
                tracked.record.status.reads = tracked.record.render.reads.len();
                tracked.save(&key, review);
            }
            true
        });
    }
}

fn held_in_use<'a>(
    records: &'a mut BTreeMap<String, Tracked>,
    review: &Review<'_>,
) -> impl Iterator<Item = (&'a String, &'a mut Tracked)> {
    records.iter_mut().filter(|(_, tracked)| review.holds(tracked) && tracked.unused_since.is_none())
}

fn flapping_delay(tracked: &Tracked) -> Option<Duration> {
    let status = &tracked.record.status;
    status.stale.as_ref().filter(|staleness| matches!(staleness.reason, Reason::Changed | Reason::Doubt))?;
    let excess =
        status.self_caused.checked_sub(FLAPPING).max(status.after_syncs.checked_sub(FLAPPING_THROUGH_OTHERS))?;
    Some(back_off(FIRST_FLAPPING_DELAY, excess))
}

fn state(tracked: &Tracked, on_change: Option<OnChange>, paused: bool) -> State {
    match tracked.record.status.stale {
        _ if tracked.unused_since.is_some() => State::Standby,
        Some(_) if paused => State::Paused,
        Some(_) if flapping_delay(tracked).is_some() => State::Flapping,
        Some(_) => State::Refreshing,
        None if tracked.record.render.outcome != Outcome::Rendered => State::Failed,
        None if on_change == Some(OnChange::Ignore) => State::Ignored,
        None => State::Current,
    }
}
