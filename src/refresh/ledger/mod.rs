//! The ledger decides on trials, refreshes and syncs. Events and the time go in, and actions come out.
//! Nothing here waits, reads a clock or does I/O.
//!
//! The ledger acts on levels, not on edges. An event only changes what is known and marks the Applications that it
//! touches; each of those is then looked at afresh. So a lost action is made again, and a repeated event is harmless.

mod application;
mod coverage;
mod interface;
mod pace;
mod replicas;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod tracked;
mod trial_queue;
mod watches;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use application::ApplicationState;
pub use interface::{Action, Event, FinishedRender, LedgerSettings, Policy, Summary, TrialVerdict, Warning, WatchKey};
use jiff::Timestamp;
use pace::RateLimiter;
use replicas::LiveReplicas;
use tracked::TrackedRecord;
use trial_queue::TrialQueue;
use watches::Watches;

use super::record::RenderId;
use super::timing::CLOCK_CHECK_INTERVAL;
use crate::argocd::ApplicationName;

/// Holds one replica's knowledge of what Argo CD has cached, and of what has changed since.
pub struct Ledger {
    applications: BTreeMap<ApplicationName, ApplicationState>,
    touched: BTreeSet<ApplicationName>,
    alarms: BTreeSet<(Instant, ApplicationName)>,
    common: CommonState,
}

/// Holds the part of the ledger that all Applications share.
struct CommonState {
    replicas: LiveReplicas,
    watches: Watches,
    trials: TrialQueue,
    refresh_queue: VecDeque<ApplicationName>,
    refresh_limiter: RateLimiter,
    /// Until a kind has been listed, the absence of an object means nothing.
    applications_listed: bool,
    records_listed: bool,
    paused: bool,
    leaving: bool,
    /// Holds the last reading of the wall clock, and when it was taken.
    clock: Option<(Timestamp, Instant)>,
    actions: Vec<Action>,
}

/// Holds what the ledger needs while it decides what to do for one Application.
struct ReviewContext<'a> {
    now: Instant,
    policy: &'a dyn Policy,
    common: &'a mut CommonState,
    alarm: Option<Instant>,
}

impl ReviewContext<'_> {
    /// Returns whether `moment` has come. If not, the Application is reviewed again when it does.
    fn has_reached(&mut self, moment: Instant) -> bool {
        if moment > self.now {
            self.alarm = Some(self.alarm.map_or(moment, |alarm| alarm.min(moment)));
        }
        moment <= self.now
    }

    /// Works like [`Self::has_reached`], for a time on the wall clock.
    fn has_reached_time(&mut self, time: Timestamp) -> bool {
        let Some((reading, read_at)) = self.common.clock else { return false };
        let remaining = Duration::try_from(time.duration_since(reading + (self.now - read_at))).unwrap_or_default();
        self.has_reached(self.now + remaining.min(CLOCK_CHECK_INTERVAL))
    }

    fn holds(&self, tracked: &TrackedRecord) -> bool {
        tracked.record.status.holder == self.common.replicas.me()
    }

    fn act(&mut self, action: Action) {
        self.common.actions.push(action);
    }
}

impl Ledger {
    pub fn new(settings: LedgerSettings) -> Self {
        let rate = settings.refreshes_per_second.max(1);
        let common = CommonState {
            replicas: LiveReplicas::new(settings.replica),
            watches: Watches::new(settings.watches_per_project),
            trials: TrialQueue::default(),
            refresh_queue: VecDeque::new(),
            refresh_limiter: RateLimiter::new(rate, Duration::from_secs(1) / rate),
            applications_listed: false,
            records_listed: false,
            paused: false,
            leaving: false,
            clock: None,
            actions: Vec::new(),
        };
        Self { applications: BTreeMap::new(), touched: BTreeSet::new(), alarms: BTreeSet::new(), common }
    }

    /// Takes note of an event. What follows from it is decided by the next [`Self::decide`].
    pub fn note(&mut self, event: Event, now: Instant) {
        match event {
            Event::Rendered(finished) => {
                let (state, common) = self.touch(&finished.render.entry.application, now);
                state.rendered(*finished, common, now);
            }
            Event::TrialEnded(key, id, verdict) => {
                self.common.trials.ended(id);
                self.touch(&key.application, now).0.trial_ended(&key, id, verdict, now);
            }
            Event::Observed(key, observation) => {
                self.touched.extend(self.common.watches.observed(&key, observation, now).cloned());
            }
            Event::Application(name, snapshot) => self.touch(&name, now).0.observe(snapshot, now),
            Event::Stored(key, stored) => {
                let (state, common) = self.touch(&key.application, now);
                state.stored(key, stored, common, now);
            }
            Event::Written(key, stored) => {
                let (state, common) = self.touch(&key.application, now);
                state.written(key, stored, common, now);
            }
            Event::WriteFailed(key) => self.touch(&key.application, now).0.write_failed(&key, now),
            Event::StoreRestored => {
                self.applications.values_mut().for_each(|state| state.store_restored(&self.common));
                self.touch_all(|_| ());
            }
            Event::Time(time) => self.common.clock = Some((time, now)),
            Event::SyncEnded { application, postponed } => self.touch(&application, now).0.sync_ended(postponed, now),
            Event::LeaseRenewed(replica) => {
                if self.common.replicas.renewed(replica, &mut self.common.actions) {
                    self.touch_all(|_| ());
                }
            }
            Event::LeaseGone(replica) => self.touch_all(|common| common.replicas.gone(&replica)),
            Event::ApplicationsListed => self.touch_all(|common| common.applications_listed = true),
            Event::RecordsListed => self.touch_all(|common| common.records_listed = true),
            Event::Paused(paused) => self.touch_all(|common| common.paused = paused),
            Event::Leaving => self.touch_all(|common| common.leaving = true),
            Event::PolicyChanged => self.touch_all(|_| ()),
        }
    }

    /// Returns all the actions that are due now.
    pub fn decide(&mut self, now: Instant, policy: &dyn Policy) -> Vec<Action> {
        while self.alarms.first().is_some_and(|(moment, _)| *moment <= now) {
            self.touched.extend(self.alarms.pop_first().map(|(_, name)| name));
        }
        self.review_touched(now, policy);
        self.start_trials(now);
        self.start_refreshes(now);
        self.review_touched(now, policy);
        std::mem::take(&mut self.common.actions)
    }

    /// Returns when [`Self::decide`] must next be called even if no event comes.
    pub fn next_alarm(&self) -> Option<Instant> {
        let refresh = self.common.refresh_queue.front().and(self.common.refresh_limiter.next());
        self.alarms.first().map(|(moment, _)| *moment).into_iter().chain(refresh).min()
    }

    /// Returns the renders whose sources the runner should keep, or `None` until the records have been listed.
    pub fn held_renders(&self) -> Option<Vec<RenderId>> {
        self.common.records_listed.then(|| self.held().map(|tracked| tracked.record.render.id).collect())
    }

    pub fn summary(&self, now: Instant) -> Summary {
        let waiting_since = self.applications.values().filter_map(|state| state.waiting_since).min();
        let in_use = self.held().filter(|tracked| tracked.usage.is_in_use());
        Summary {
            records: self.held().count(),
            unsaved_records: self.held().filter(|tracked| !tracked.is_saved()).count(),
            longest_wait: waiting_since.map(|since| now - since).unwrap_or_default(),
            paused: self.common.paused,
            nearest_expiry: in_use.filter_map(|tracked| tracked.record.render.findings.expires_at).min(),
            ..self.common.watches.summary()
        }
    }

    fn held(&self) -> impl Iterator<Item = &TrackedRecord> {
        let records = self.applications.values().flat_map(|state| state.records.values().map(Box::as_ref));
        records.filter(|tracked| tracked.record.status.holder == self.common.replicas.me())
    }

    fn touch(&mut self, name: &ApplicationName, now: Instant) -> (&mut ApplicationState, &mut CommonState) {
        self.touched.insert(name.clone());
        (
            self.applications.entry(name.clone()).or_insert_with(|| ApplicationState::new(name.clone(), now)),
            &mut self.common,
        )
    }

    fn touch_all(&mut self, change: impl FnOnce(&mut CommonState)) {
        change(&mut self.common);
        self.touched.extend(self.applications.keys().cloned());
    }

    fn review_touched(&mut self, now: Instant, policy: &dyn Policy) {
        while let Some(name) = self.touched.pop_first() {
            let Some(state) = self.applications.get_mut(&name) else { continue };
            let mut review = ReviewContext { now, policy, common: &mut self.common, alarm: None };
            state.review(&mut review);
            if let Some(earlier) = std::mem::replace(&mut state.alarm, review.alarm) {
                self.alarms.remove(&(earlier, name.clone()));
            }
            if state.is_empty() {
                self.applications.remove(&name);
            } else if let Some(moment) = review.alarm {
                self.alarms.insert((moment, name));
            }
        }
    }

    fn start_trials(&mut self, now: Instant) {
        while let Some(request) = self.common.trials.next() {
            let state = self.applications.get_mut(&request.key.application);
            let tracked = state.and_then(|state| state.records.get_mut(&request.key.name));
            if let Some(action) = tracked.and_then(|tracked| tracked.start_trial(&request.key, request.id, now)) {
                self.common.trials.started(&request);
                self.common.actions.push(action);
            }
        }
    }

    fn start_refreshes(&mut self, now: Instant) {
        while self.common.refresh_limiter.next().is_none_or(|moment| moment <= now)
            && let Some(name) = self.common.refresh_queue.pop_front()
        {
            if let Some(staleness) = self.applications.get_mut(&name).and_then(|state| state.refreshing.ask(now)) {
                self.common.refresh_limiter.spend(now);
                self.common.actions.push(Action::Refresh(name.clone(), staleness));
                self.touched.insert(name);
            }
        }
    }
}
