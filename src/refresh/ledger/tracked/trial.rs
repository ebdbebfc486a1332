//! This module decides when one record's source is rendered again as a trial.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::refresh::ledger::pace::back_off;
use crate::refresh::ledger::watches::ReadChange;
use crate::refresh::ledger::{ReviewContext, WatchKey};
use crate::refresh::timing::{
    FIRST_RETRY, LONGEST_FRUITLESS_INTERVAL, LONGEST_TRIAL_INTERVAL, SLOW_RENDER, TRIAL_INTERVAL,
};

/// After a trial, its source rests for this many times as long as the trial took.
const REST_FACTOR: u32 = 4;

pub struct Trial {
    stage: TrialStage,
    checked_at: Option<Instant>,
    /// The last render or trial took this long.
    took: Duration,
    /// No change is tried before this time.
    rests_until: Instant,
    churn: Option<Churn>,
    /// Counts the retries in a row that have got no further.
    retries: u32,
    retry_at: Instant,
}

enum TrialStage {
    Idle,
    /// A change was seen at this moment, too soon after the last trial.
    Deferred(Instant),
    Queued(TrialCause),
    Running(TrialCause, Instant),
}

pub enum TrialCause {
    /// The render was blocked, and may get further now.
    Retry,
    Changes {
        changes: Vec<ReadChange>,
        /// The trial may use any answer that was asked for after this moment, also one for another trial.
        changed_at: Instant,
    },
}

/// Tracks reads that keep changing with no effect on the output. Only these reads are tried less and less often.
struct Churn {
    reads: BTreeSet<Arc<WatchKey>>,
    interval: Duration,
    tried_at: Instant,
}

impl TrialCause {
    pub fn changed_at(&self) -> Option<Instant> {
        match self {
            Self::Retry => None,
            Self::Changes { changed_at, .. } => Some(*changed_at),
        }
    }
}

impl Trial {
    /// Returns the state for a render that another process has made.
    pub fn new(now: Instant) -> Self {
        Self {
            stage: TrialStage::Idle,
            checked_at: None,
            took: Duration::ZERO,
            rests_until: now,
            churn: None,
            retries: 0,
            retry_at: now + FIRST_RETRY,
        }
    }

    pub fn after_render(started: Instant, retries: u32, now: Instant) -> Self {
        let retry_at = now + back_off(FIRST_RETRY, retries);
        Self { checked_at: Some(started), took: now - started, retries, retry_at, ..Self::new(now) }
    }

    pub fn checked_at(&self) -> Option<Instant> {
        self.checked_at
    }

    pub fn is_slow(&self) -> bool {
        self.took > SLOW_RENDER
    }

    pub fn is_retry_due(&self, now: Instant) -> bool {
        now >= self.retry_at
    }

    /// Returns whether a change is waiting for its trial's turn or result.
    pub fn is_pending(&self) -> bool {
        matches!(
            self.stage,
            TrialStage::Queued(TrialCause::Changes { .. }) | TrialStage::Running(TrialCause::Changes { .. }, _)
        )
    }

    /// Returns whether a trial has become due, and so must join the queue.
    pub fn queue_if_due(&mut self, changes: Vec<ReadChange>, is_blocked: bool, review: &mut ReviewContext<'_>) -> bool {
        let deferred_at = match self.stage {
            TrialStage::Idle => None,
            TrialStage::Deferred(seen_at) => Some(seen_at),
            TrialStage::Queued(_) | TrialStage::Running(..) => return false,
        };
        self.stage = match changes.iter().map(|change| change.seen_at).max() {
            Some(seen_at) => self.stage_for(changes, deferred_at.unwrap_or(seen_at), review),
            None if is_blocked && review.has_reached(self.retry_at) => TrialStage::Queued(TrialCause::Retry),
            None => TrialStage::Idle,
        };
        matches!(self.stage, TrialStage::Queued(_))
    }

    fn stage_for(
        &mut self,
        changes: Vec<ReadChange>,
        first_seen_at: Instant,
        review: &mut ReviewContext<'_>,
    ) -> TrialStage {
        self.churn.take_if(|churn| first_seen_at > churn.tried_at + churn.interval * 2);
        let is_churning =
            |change: &&ReadChange| self.churn.as_ref().is_some_and(|churn| churn.reads.contains(&change.key));
        let news_at = changes.iter().filter(|change| !is_churning(change)).map(|change| change.seen_at).max();
        let due_at = match (&self.churn, news_at) {
            (Some(churn), None) => self.rests_until.max(churn.tried_at + churn.interval),
            _ => self.rests_until,
        };
        if !review.has_reached(due_at) {
            return TrialStage::Deferred(first_seen_at);
        }
        // No shared answer is as new as the latest change of a churning read, so that change gets the next trial.
        let changed_at = news_at.map_or(first_seen_at, |news_at| news_at.max(first_seen_at));
        TrialStage::Queued(TrialCause::Changes { changes, changed_at })
    }

    /// Starts the queued trial and returns its cause, or returns `None` if the trial has been cancelled.
    pub fn start(&mut self, now: Instant) -> Option<&TrialCause> {
        match std::mem::replace(&mut self.stage, TrialStage::Idle) {
            TrialStage::Queued(cause) => self.stage = TrialStage::Running(cause, now),
            other => {
                self.stage = other;
                return None;
            }
        }
        let TrialStage::Running(cause, _) = &self.stage else { return None };
        Some(cause)
    }

    pub fn cancel(&mut self) {
        if !matches!(self.stage, TrialStage::Running(..)) {
            self.stage = TrialStage::Idle;
        }
    }

    pub fn discard(&mut self) {
        self.stage = TrialStage::Idle;
    }

    /// Ends the running trial and returns its cause, or returns `None` if no trial was running.
    pub fn end(&mut self, now: Instant) -> Option<TrialCause> {
        let TrialStage::Running(cause, started) = std::mem::replace(&mut self.stage, TrialStage::Idle) else {
            return None;
        };
        // The observation that called for the trial is dealt with, and every later one is not.
        self.checked_at = Some(cause.changed_at().map_or(started, |changed_at| changed_at + Duration::from_nanos(1)));
        self.took = now - started;
        self.rests_until = now + (self.took * REST_FACTOR).clamp(TRIAL_INTERVAL, LONGEST_TRIAL_INTERVAL);
        Some(cause)
    }

    /// Puts off the next trial for the same cause.
    pub fn found_nothing(&mut self, cause: TrialCause, now: Instant) {
        if self.is_retry_due(now) {
            self.retries = self.retries.saturating_add(1);
        }
        self.retry_at = now + back_off(FIRST_RETRY, self.retries);
        if let TrialCause::Changes { changes, .. } = cause {
            let (mut reads, interval) = match self.churn.take() {
                Some(churn) => (churn.reads, LONGEST_FRUITLESS_INTERVAL.min(churn.interval * 2)),
                None => (BTreeSet::new(), TRIAL_INTERVAL),
            };
            reads.extend(changes.into_iter().map(|change| change.key));
            self.churn = Some(Churn { reads, interval, tried_at: now });
        }
    }
}
