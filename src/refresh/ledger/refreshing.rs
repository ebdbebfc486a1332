//! When to ask Argo CD for one Application's hard refresh, and when to ask again.

use std::time::{Duration, Instant};

use super::Review;
use super::pace::{Budget, back_off};
use crate::argocd::ApplicationName;
use crate::refresh::record::Staleness;

/// Argo CD loses a request that is made during another refresh, so that one is waited for, though not for ever.
const PATIENCE: Duration = Duration::from_secs(10);
/// Time for the record of a refresh that another replica rendered to arrive.
const RECORD_DELAY: Duration = Duration::from_secs(1);
const FIRST_REPEAT: Duration = Duration::from_secs(2);

pub struct Refreshing {
    /// Since when the Application has carried a request for a refresh, whoever made it.
    running_since: Option<Instant>,
    ended_at: Option<Instant>,
    asked_at: Option<Instant>,
    /// Requests in a row that no render has answered.
    unanswered: u32,
    due: Option<Staleness>,
    is_queued: bool,
    budget: Budget,
}

impl Refreshing {
    pub fn new() -> Self {
        let budget = Budget::new(5, Duration::from_secs(1));
        Self { running_since: None, ended_at: None, asked_at: None, unanswered: 0, due: None, is_queued: false, budget }
    }

    pub fn is_running(&self) -> bool {
        self.running_since.is_some()
    }

    pub fn set_running(&mut self, is_running: bool, now: Instant) {
        if is_running {
            self.running_since.get_or_insert(now);
        } else if self.running_since.take().is_some() {
            self.ended_at = Some(now);
        }
    }

    pub fn has_asked(&self) -> bool {
        self.unanswered > 0
    }

    pub fn answered(&mut self) {
        self.unanswered = 0;
    }

    /// When the last request was made, if Argo CD has finished a refresh since.
    pub fn served_request(&self) -> Option<Instant> {
        self.asked_at.filter(|asked_at| !self.is_running() && self.ended_at > Some(*asked_at))
    }

    /// Joins the queue if a refresh is wanted and may be asked for. `wanted` has the earliest time for it.
    pub fn review(&mut self, name: &ApplicationName, wanted: Option<(Instant, Staleness)>, review: &mut Review<'_>) {
        self.due = None;
        let Some((earliest, staleness)) = wanted else { return self.answered() };
        let asked_at = self.asked_at.filter(|_| self.has_asked());
        let repeat = asked_at.map(|asked_at| asked_at + back_off(FIRST_REPEAT, self.unanswered - 1));
        let settled = asked_at.and(self.ended_at).map(|ended_at| ended_at + RECORD_DELAY);
        let given_up = self.running_since.map(|since| since + PATIENCE);
        let moment = [repeat, settled, given_up, self.budget.next()].into_iter().flatten().fold(earliest, Instant::max);
        if !review.common.paused && review.has_reached(moment) {
            self.due = Some(staleness);
            if !std::mem::replace(&mut self.is_queued, true) {
                review.common.refresh_queue.push_back(name.clone());
            }
        }
    }

    /// Called at the head of the queue. Gives the reason for the refresh, if it is still due.
    pub fn ask(&mut self, now: Instant) -> Option<Staleness> {
        self.is_queued = false;
        let staleness = self.due.take()?;
        (self.asked_at, self.unanswered) = (Some(now), self.unanswered.saturating_add(1));
        self.budget.spend(now);
        Some(staleness)
    }
}
