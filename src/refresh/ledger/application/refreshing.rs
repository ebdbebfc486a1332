//! This module decides when to ask Argo CD for one Application's hard refresh, when to ask again, and when to give up.

use std::time::Instant;

use crate::argocd::ApplicationName;
use crate::refresh::ledger::ReviewContext;
use crate::refresh::ledger::pace::{RateLimiter, back_off};
use crate::refresh::record::{HardRefresh, Reason, Staleness};
use crate::refresh::snapshot::ApplicationSnapshot;
use crate::refresh::timing::{FIRST_REPEAT, RECORD_DELAY, REFRESH_INTERVAL, RUNNING_REFRESH_WAIT};

const BURST: u32 = 5;
/// A request that stays on the Application is repeated this many times. A later controller will still find it.
const REPEATS_OF_PENDING_REQUEST: u32 = 3;
/// If this many refreshes succeed and reach no replica, another Argo CD must be rendering the Application.
const REFRESHES_WITHOUT_RENDER: u32 = 3;

pub struct Refreshing {
    activity: RefreshActivity,
    queue_state: QueueState,
    last_request: Option<(Instant, Staleness)>,
    /// Counts the requests in a row that no render has answered.
    unanswered: u32,
    /// Counts the requests in a row that Argo CD has served without an error, and without a render that we know of.
    served_elsewhere: u32,
    /// Holds the Application's last resource version that had no request for a hard refresh.
    idle_version: u64,
    /// Holds the last `idle_version` at which the Application showed an error from the plugin.
    failed_version: u64,
    rate_limiter: RateLimiter,
}

/// Says whether the Application carries a request for a refresh, whoever made it.
enum RefreshActivity {
    Idle { since: Option<Instant> },
    Running { since: Instant, repeats: u32 },
}

/// Says whether the Application is in the queue that all refreshes of this replica go through.
enum QueueState {
    None,
    Due(Staleness),
    /// The Application is still in the queue, but no refresh is due any more.
    Withdrawn,
}

impl Refreshing {
    pub fn new() -> Self {
        Self {
            activity: RefreshActivity::Idle { since: None },
            queue_state: QueueState::None,
            last_request: None,
            unanswered: 0,
            served_elsewhere: 0,
            idle_version: 0,
            failed_version: 0,
            rate_limiter: RateLimiter::new(BURST, REFRESH_INTERVAL),
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.activity, RefreshActivity::Running { .. })
    }

    /// Notes the Application as it is now, or `None` if it is gone.
    pub fn observe(&mut self, snapshot: Option<&ApplicationSnapshot>, now: Instant) {
        if let Some(snapshot) = snapshot.filter(|snapshot| !snapshot.is_refreshing_hard) {
            // Versions go back when etcd is restored.
            if snapshot.version < self.idle_version {
                self.failed_version = 0;
            }
            self.idle_version = snapshot.version;
            if snapshot.shows_our_error {
                self.failed_version = snapshot.version;
            }
        }
        match (self.is_running(), snapshot.is_some_and(|snapshot| snapshot.is_refreshing)) {
            (false, true) => self.activity = RefreshActivity::Running { since: now, repeats: 0 },
            (true, false) => {
                self.activity = RefreshActivity::Idle { since: Some(now) };
                if self.unanswered > 0 && snapshot.is_some_and(ApplicationSnapshot::is_compared) {
                    self.served_elsewhere = self.served_elsewhere.saturating_add(1);
                }
            }
            _ => {}
        }
    }

    pub fn has_ended(&self, refresh: HardRefresh) -> bool {
        self.idle_version > refresh.version
    }

    pub fn has_failed(&self, refresh: HardRefresh) -> bool {
        self.failed_version > refresh.version
    }

    /// Notes that some replica has rendered the Application, so this Argo CD does reconcile it.
    pub fn render_seen(&mut self) {
        self.served_elsewhere = 0;
    }

    /// New sources get one more request, in case the Application has come back to this Argo CD.
    pub fn sources_changed(&mut self) {
        self.served_elsewhere = self.served_elsewhere.min(REFRESHES_WITHOUT_RENDER - 1);
    }

    pub fn answered(&mut self) {
        self.unanswered = 0;
    }

    /// Returns the reason for the request that is waiting for its render.
    pub fn unanswered_request(&self) -> Option<&Staleness> {
        let (_, staleness) = self.last_request.as_ref()?;
        (self.unanswered > 0).then_some(staleness)
    }

    /// Returns when the last request was made, if Argo CD has finished a refresh since.
    pub fn served_request(&self) -> Option<Instant> {
        let (asked_at, _) = self.last_request.as_ref()?;
        matches!(self.activity, RefreshActivity::Idle { since } if since > Some(*asked_at)).then_some(*asked_at)
    }

    /// Returns whether this Argo CD appears not to reconcile the Application, as on argocd-agent's hub.
    pub fn is_futile(&self, reason: Reason) -> bool {
        reason == Reason::Unrecorded && (self.is_ignored() || self.served_elsewhere >= REFRESHES_WITHOUT_RENDER)
    }

    fn is_ignored(&self) -> bool {
        matches!(self.activity, RefreshActivity::Running { repeats, .. } if repeats >= REPEATS_OF_PENDING_REQUEST)
    }

    /// Joins the queue if a refresh is wanted and may be asked for. `wanted` has the earliest time for it.
    pub fn review(
        &mut self,
        name: &ApplicationName,
        wanted: Option<(Instant, Staleness)>,
        review: &mut ReviewContext<'_>,
    ) {
        self.withdraw();
        let Some((earliest, staleness)) = wanted else { return self.answered() };
        if review.common.paused || self.is_ignored() || !review.has_reached(self.next_request(earliest)) {
            return;
        }
        if let QueueState::None = std::mem::replace(&mut self.queue_state, QueueState::Due(staleness)) {
            review.common.refresh_queue.push_back(name.clone());
        }
    }

    /// Keeps a refresh that has become due from being asked for.
    pub fn withdraw(&mut self) {
        if let QueueState::Due(_) = self.queue_state {
            self.queue_state = QueueState::Withdrawn;
        }
    }

    fn next_request(&self, earliest: Instant) -> Instant {
        let mut moments = vec![self.rate_limiter.next()];
        if let RefreshActivity::Running { since, .. } = self.activity {
            moments.push(Some(since + RUNNING_REFRESH_WAIT));
        }
        if let (Some((asked_at, _)), Some(earlier)) = (&self.last_request, self.unanswered.checked_sub(1)) {
            moments.push(Some(*asked_at + back_off(FIRST_REPEAT, earlier)));
            if let RefreshActivity::Idle { since } = self.activity {
                moments.push(since.map(|ended_at| ended_at + RECORD_DELAY));
            }
        }
        moments.into_iter().flatten().fold(earliest, Instant::max)
    }

    /// Takes the Application off the head of the queue, and returns the reason for the refresh if it is still due.
    pub fn ask(&mut self, now: Instant) -> Option<Staleness> {
        let QueueState::Due(staleness) = std::mem::replace(&mut self.queue_state, QueueState::None) else {
            return None;
        };
        if let RefreshActivity::Running { repeats, .. } = &mut self.activity {
            *repeats += 1;
        }
        self.last_request = Some((now, staleness.clone()));
        self.unanswered = self.unanswered.saturating_add(1);
        self.rate_limiter.spend(now);
        Some(staleness)
    }
}
