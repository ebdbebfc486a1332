//! This module holds all that is known of one Application, and decides what to do for it.

mod claiming;
mod deploying;
mod merging;
mod refreshing;
mod watching;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use deploying::Deploying;
use refreshing::Refreshing;
use watching::Obstacle;

use super::coverage::Coverage;
use super::pace::back_off;
use super::tracked::{EntryUsage, Records, TrackedRecord};
use super::{Action, ReviewContext, TrialVerdict, Warning, WatchKey};
use crate::argocd::{ApplicationName, CacheScope, OnChange};
use crate::refresh::record::{Outcome, Reason, RecordKey, RenderId, Staleness, State};
use crate::refresh::snapshot::ApplicationSnapshot;
use crate::refresh::timing::{CACHING_TIME, FIRST_FLAPPING_DELAY, GAP_DELAY, LONGEST_CACHING_TIME, RENEWAL_RETRY};

/// An Application is flapping after this many self-caused refreshes in a row.
const FLAPPING: u32 = 3;
/// A loop through a controller or another Application looks like a busy input, so it takes many more refreshes.
const FLAPPING_THROUGH_OTHERS: u32 = 100;

pub struct ApplicationState {
    name: ApplicationName,
    /// This is `None` if the Application does not exist.
    snapshot: Option<ApplicationSnapshot>,
    /// This is `None` while the Application's project or Argo CD's settings are not known.
    scope: Option<CacheScope>,
    /// The Application's sources, their revisions or their records last changed at this time.
    unsettled_at: Instant,
    /// Says whether the last review found a cache entry in use that no record describes.
    has_gap: bool,
    pub records: Records,
    watching: BTreeSet<Arc<WatchKey>>,
    pub refreshing: Refreshing,
    deploying: Deploying,
    /// Holds refused lookups by record name. One is announced only if the Application turns out to use its record.
    refusals: BTreeMap<String, String>,
    obstacle: Option<Obstacle>,
    /// The Application has been waiting for a trial or a refresh since this time.
    pub waiting_since: Option<Instant>,
    pub alarm: Option<Instant>,
}

impl ApplicationState {
    pub fn new(name: ApplicationName, now: Instant) -> Self {
        Self {
            name,
            snapshot: None,
            scope: None,
            unsettled_at: now,
            has_gap: false,
            records: BTreeMap::new(),
            watching: BTreeSet::new(),
            refreshing: Refreshing::new(),
            deploying: Deploying::default(),
            refusals: BTreeMap::new(),
            obstacle: None,
            waiting_since: None,
            alarm: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.snapshot.is_none() && self.records.is_empty()
    }

    /// Notes the Application as it is now, or `None` if it is gone.
    pub fn observe(&mut self, snapshot: Option<ApplicationSnapshot>, now: Instant) {
        self.refreshing.observe(snapshot.as_ref(), now);
        self.deploying.observe(snapshot.as_ref().is_some_and(|snapshot| snapshot.is_syncing), now);
        match (&self.snapshot, &snapshot) {
            (Some(_), None) => self.records.values_mut().for_each(|tracked| tracked.usage = EntryUsage::Obsolete),
            (Some(old), Some(new)) if old.sources == new.sources && old.shows_our_error == new.shows_our_error => {}
            _ => {
                self.unsettled_at = now;
                self.refreshing.sources_changed();
            }
        }
        self.snapshot = snapshot;
    }

    pub fn trial_ended(&mut self, key: &RecordKey, id: RenderId, verdict: TrialVerdict, now: Instant) {
        let is_sync_half_done = self.sync_deadline().is_some_and(|deadline| now < deadline);
        let Some(tracked) = self.records.get_mut(&key.name).filter(|tracked| tracked.record.render.id == id) else {
            return;
        };
        if is_sync_half_done && !matches!(verdict, TrialVerdict::Same { .. }) {
            tracked.discard_trial();
        } else {
            tracked.trial_ended(verdict, self.deploying.synced_at(now), now);
        }
    }

    pub fn sync_ended(&mut self, postponed: bool, now: Instant) {
        self.deploying.sync_ended(postponed, now);
    }

    /// Decides all that is to be done for the Application now.
    pub fn review(&mut self, review: &mut ReviewContext<'_>) {
        self.scope = self.snapshot.as_ref().and_then(|snapshot| review.policy.cache_scope(&snapshot.project));
        let coverage = self.coverage(review);
        self.has_gap = coverage.has_gap;
        self.claim(&coverage, review);
        self.watch(review);
        self.confirm(review);
        self.renew(review);
        self.announce(review);

        let wanted = self.wanted_refresh(&coverage, review);
        let obstacle = wanted.as_ref().and_then(|(_, staleness)| self.obstacle(staleness.reason, review));
        let is_waiting = (wanted.is_some() && obstacle != Some(Obstacle::NotReconciled))
            || self.records.values().any(|tracked| tracked.awaits_trial());
        self.waiting_since = is_waiting.then(|| self.waiting_since.unwrap_or(review.now));
        self.refresh(wanted, obstacle, review);

        if let Some(snapshot) = &self.snapshot
            && !self.refreshing.is_running()
        {
            let in_use = held_in_use(&mut self.records, review).map(|tracked| &mut tracked.record).collect();
            self.deploying.review(&self.name, snapshot, in_use, review);
        }
        self.store(&coverage, review);
    }

    pub fn in_use(&self) -> impl Iterator<Item = &TrackedRecord> {
        self.records.values().map(Box::as_ref).filter(|tracked| tracked.usage.is_in_use())
    }

    /// Notes which renders Argo CD has cached by now. The Application's status outranks the outcome that we saw.
    fn confirm(&mut self, review: &mut ReviewContext<'_>) {
        let delay = if self.refreshing.is_running() { LONGEST_CACHING_TIME } else { CACHING_TIME };
        let is_error_explained = self.is_error_explained();
        for tracked in self.records.values_mut() {
            if !review.holds(tracked) || tracked.is_held_back() {
                continue;
            }
            let status = &mut tracked.record.status;
            if status.unconfirmed {
                status.unconfirmed = !review.has_reached(tracked.arrived + delay);
            }
            let Some(refresh) = status.hard_refresh.filter(|refresh| self.refreshing.has_ended(*refresh)) else {
                continue;
            };
            if !status.unconfirmed {
                status.hard_refresh = None;
            }
            // The next ordinary comparison would hide the error, and show the manifests from before the refresh.
            if self.refreshing.has_failed(refresh) && !is_error_explained {
                tracked.mark_stale(Reason::Retry.because("The last render succeeded, but Argo CD shows an error"));
            }
        }
    }

    fn is_error_explained(&self) -> bool {
        self.in_use().any(|tracked| tracked.record.render.outcome != Outcome::Rendered)
    }

    /// Marks the records stale whose certificates are due for renewal.
    fn renew(&mut self, review: &mut ReviewContext<'_>) {
        let in_use: Vec<_> = held_in_use(&mut self.records, review).collect();
        for tracked in in_use {
            let render = &tracked.record.render;
            let Some(mut renew_at) = render.findings.renew_at else { continue };
            if renew_at <= render.finished_at {
                renew_at = render.finished_at + RENEWAL_RETRY;
            }
            if review.has_reached_time(renew_at) {
                tracked.mark_stale(Reason::Renewal.because("A certificate is due for renewal"));
            }
        }
    }

    /// Tells the Application's owner of refused lookups, and once of each kind of notice.
    fn announce(&mut self, review: &mut ReviewContext<'_>) {
        let mut warnings = Vec::new();
        self.refusals.retain(|name, refusal| match self.records.get(name) {
            Some(tracked) if tracked.usage.is_in_use() => {
                warnings.push(Warning::LookupRefused(refusal.clone()));
                false
            }
            tracked => tracked.is_some(),
        });
        for tracked in held_in_use(&mut self.records, review) {
            let notices = tracked.record.render.findings.notices.iter();
            let announced = &mut tracked.record.status.announced;
            let news: Vec<_> = notices.filter(|notice| !announced.contains(&notice.reason)).cloned().collect();
            announced.extend(news.iter().map(|notice| notice.reason.clone()));
            warnings.extend(news.into_iter().map(Warning::Notice));
        }
        for warning in warnings {
            review.act(Action::Warn(self.name.clone(), warning));
        }
    }

    /// Returns the most pressing reason for a refresh, and the earliest time for that refresh.
    fn wanted_refresh(&mut self, coverage: &Coverage, review: &mut ReviewContext<'_>) -> Option<(Instant, Staleness)> {
        let mut wanted = Vec::new();
        let in_use: Vec<_> = held_in_use(&mut self.records, review).collect();
        for tracked in in_use {
            let status = &tracked.record.status;
            let Some(staleness) = &status.stale else { continue };
            let delay = flapping_delay(tracked);
            if let Some(delay) = delay
                && matches!(status.state, State::Current | State::Refreshing | State::Failed | State::Standby)
            {
                let warning = Warning::Flapping { change: staleness.note.clone(), delay };
                review.act(Action::Warn(self.name.clone(), warning));
            }
            wanted.push((tracked.arrived + delay.unwrap_or_default(), staleness.clone()));
        }

        let is_responsible = review.common.records_listed && review.common.replicas.is_assigned(&self.name);
        if is_responsible && !self.refreshing.is_futile(Reason::Unrecorded) {
            let note = if coverage.has_gap {
                Some("Argo CD uses manifests from its cache, and nothing says what they were rendered from")
            } else if self.shows_unexplained_error() {
                Some("The last render failed without leaving a record")
            } else {
                None
            };
            wanted.extend(note.map(|note| (self.unsettled_at + GAP_DELAY, Reason::Unrecorded.because(note))));
        }
        wanted.into_iter().min_by_key(|(earliest, _)| *earliest)
    }

    fn shows_unexplained_error(&self) -> bool {
        self.snapshot.as_ref().is_some_and(|snapshot| snapshot.shows_our_error) && !self.is_error_explained()
    }

    fn refresh(
        &mut self,
        wanted: Option<(Instant, Staleness)>,
        obstacle: Option<Obstacle>,
        review: &mut ReviewContext<'_>,
    ) {
        if let (Some(Obstacle::Missing(object)), Some((_, staleness))) = (&obstacle, &wanted)
            && obstacle != self.obstacle
        {
            let warning = Warning::RefreshHeld { change: staleness.note.clone(), missing: object.clone() };
            review.act(Action::Warn(self.name.clone(), warning));
        }
        match obstacle {
            Some(_) => self.refreshing.withdraw(),
            None => self.refreshing.review(&self.name, wanted, review),
        }
        self.obstacle = obstacle;
    }

    /// Saves, deletes or adopts each record.
    fn store(&mut self, coverage: &Coverage, review: &mut ReviewContext<'_>) {
        let expired = self.expired(coverage, review);
        let states: Vec<_> = self.records.values().map(|tracked| self.state(tracked, review.common.paused)).collect();
        for (tracked, state) in self.records.values_mut().zip(states) {
            if review.holds(tracked) && review.common.applications_listed {
                tracked.record.status.state = state;
            }
        }
        self.records.retain(|name, tracked| {
            let key = RecordKey { application: self.name.clone(), name: name.clone() };
            if !review.holds(tracked) {
                tracked.adopt_if_orphaned(&key, review);
            } else if !expired.contains(name) {
                tracked.record.status.reads = tracked.record.render.reads.len();
                tracked.save(&key, review);
            } else if tracked.delete(&key, review) {
                merging::retire(tracked, review.common);
                return false;
            }
            true
        });
    }

    fn state(&self, tracked: &TrackedRecord, paused: bool) -> State {
        let Some(snapshot) = &self.snapshot else { return State::Standby };
        match tracked.record.status.stale {
            _ if !tracked.usage.is_in_use() => State::Standby,
            _ if snapshot.skips_reconcile => State::Ignored,
            Some(_) if paused => State::Paused,
            Some(_) if flapping_delay(tracked).is_some() => State::Flapping,
            Some(_) if self.obstacle.is_some() => State::Waiting,
            Some(_) => State::Refreshing,
            None if tracked.record.render.outcome != Outcome::Rendered => State::Failed,
            None if self.shows_unexplained_error() => State::Refreshing,
            None if snapshot.on_change == OnChange::Ignore => State::Ignored,
            None => State::Current,
        }
    }
}

fn held_in_use<'a>(
    records: &'a mut Records,
    review: &ReviewContext<'_>,
) -> impl Iterator<Item = &'a mut TrackedRecord> {
    records.values_mut().map(Box::as_mut).filter(|tracked| review.holds(tracked) && tracked.usage.is_in_use())
}

fn flapping_delay(tracked: &TrackedRecord) -> Option<Duration> {
    let status = &tracked.record.status;
    if !matches!(status.stale.as_ref()?.reason, Reason::Changed | Reason::Doubt) {
        return None;
    }
    let excess =
        status.self_caused.checked_sub(FLAPPING).max(status.after_syncs.checked_sub(FLAPPING_THROUGH_OTHERS))?;
    Some(back_off(FIRST_FLAPPING_DELAY, excess))
}
