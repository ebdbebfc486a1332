//! When to ask Argo CD for one Application's hard refresh, when to ask again, and when to give up.

use std::time::Instant;

use crate::argocd::ApplicationName;
use crate::refresh::ledger::Review;
use crate::refresh::ledger::pace::{Budget, back_off};
use crate::refresh::record::{HardRefresh, Reason, Staleness};
use crate::refresh::snapshot::ApplicationSnapshot;
use crate::refresh::timing::{FIRST_REPEAT, RECORD_DELAY, REFRESH_INTERVAL, RUNNING_REFRESH_PATIENCE};

const BURST: u32 = 5;
/// A request that stays on the Application is repeated so many times. A controller that comes later will still find it.
const REPEATS_OF_PENDING_REQUEST: u32 = 3;
/// After so many refreshes that ended well and reached no replica, another Argo CD must be rendering the Application.
const REFRESHES_WITHOUT_RENDER: u32 = 3;

pub struct Refreshing {
    activity: Activity,
    turn: Turn,
    last_request: Option<(Instant, Staleness)>,
    /// The requests in a row that no render has answered.
    unanswered: u32,
    /// The requests in a row that Argo CD has served without an error, and without a render that we know of.
    served_elsewhere: u32,
    /// The Application's last resource version that had no request for a hard refresh.
    idle_version: u64,
    /// The last such version that showed an error of the plugin's.
    failed_version: u64,
    budget: Budget,
}

/// Whether the Application carries a request for a refresh, whoever made it.
enum Activity {
    Idle { since: Option<Instant> },
    Running { since: Instant, repeats: u32 },
}

/// The Application's place in the queue that all refreshes of this replica go through.
enum Turn {
    None,
    Due(Staleness),
    /// It is still in the queue, but no refresh is due any more.
    Withdrawn,
}

impl Refreshing {
    pub fn new() -> Self {
        Self {
            activity: Activity::Idle { since: None },
            turn: Turn::None,
            last_request: None,
            unanswered: 0,
            served_elsewhere: 0,
            idle_version: 0,
            failed_version: 0,
            budget: Budget::new(BURST, REFRESH_INTERVAL),
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.activity, Activity::Running { .. })
    }

    /// Takes in the Application as it is now, or `None` if it is gone.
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
            (false, true) => self.activity = Activity::Running { since: now, repeats: 0 },
            (true, false) => {
                self.activity = Activity::Idle { since: Some(now) };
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

    /// The reason for the request that is waiting for its render.
    pub fn unanswered_request(&self) -> Option<&Staleness> {
        let (_, staleness) = self.last_request.as_ref()?;
        (self.unanswered > 0).then_some(staleness)
    }

    /// When the last request was made, if Argo CD has finished a refresh since.
    pub fn served_request(&self) -> Option<Instant> {
        let (asked_at, _) = self.last_request.as_ref()?;
        matches!(self.activity, Activity::Idle { since } if since > Some(*asked_at)).then_some(*asked_at)
    }

    /// Whether all signs are that this Argo CD does not reconcile the Application, as on argocd-agent's hub.
    pub fn is_futile(&self, reason: Reason) -> bool {
        reason == Reason::Unrecorded && (self.is_ignored() || self.served_elsewhere >= REFRESHES_WITHOUT_RENDER)
    }

    fn is_ignored(&self) -> bool {
        matches!(self.activity, Activity::Running { repeats, .. } if repeats >= REPEATS_OF_PENDING_REQUEST)
    }

    /// Joins the queue if a refresh is wanted and may be asked for. `wanted` has the earliest time for it.
    pub fn review(&mut self, name: &ApplicationName, wanted: Option<(Instant, Staleness)>, review: &mut Review<'_>) {
        self.withdraw();
        let Some((earliest, staleness)) = wanted else { return self.answered() };
        if review.common.paused || self.is_ignored() || !review.has_reached(self.next_request(earliest)) {
            return;
        }
        if let Turn::None = std::mem::replace(&mut self.turn, Turn::Due(staleness)) {
            review.common.refresh_queue.push_back(name.clone());
        }
    }

    /// Keeps a refresh that has become due from being asked for.
    pub fn withdraw(&mut self) {
        if let Turn::Due(_) = self.turn {
            self.turn = Turn::Withdrawn;
        }
    }

    fn next_request(&self, earliest: Instant) -> Instant {
        let mut moments = vec![self.budget.next()];
        if let Activity::Running { since, .. } = self.activity {
            moments.push(Some(since + RUNNING_REFRESH_PATIENCE));
        }
        if let (Some((asked_at, _)), Some(earlier)) = (&self.last_request, self.unanswered.checked_sub(1)) {
            moments.push(Some(*asked_at + back_off(FIRST_REPEAT, earlier)));
            if let Activity::Idle { since } = self.activity {
                moments.push(since.map(|ended_at| ended_at + RECORD_DELAY));
            }
        }
        moments.into_iter().flatten().fold(earliest, Instant::max)
    }

    /// Takes the Application's turn at the head of the queue, and gives the reason for the refresh if it is still due.
    pub fn ask(&mut self, now: Instant) -> Option<Staleness> {
        let Turn::Due(staleness) = std::mem::replace(&mut self.turn, Turn::None) else { return None };
        if let Activity::Running { repeats, .. } = &mut self.activity {
            *repeats += 1;
        }
        self.last_request = Some((now, staleness.clone()));
        self.unanswered = self.unanswered.saturating_add(1);
        self.budget.spend(now);
        Some(staleness)
    }
}
