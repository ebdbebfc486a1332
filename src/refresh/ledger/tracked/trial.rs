//! When one record's source is rendered again on trial.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::refresh::ledger::pace::back_off;
use crate::refresh::ledger::watches::Change;
use crate::refresh::ledger::{Review, WatchKey};
use crate::refresh::timing::{
    FIRST_RETRY, LONGEST_FRUITLESS_INTERVAL, LONGEST_TRIAL_INTERVAL, SLOW_RENDER, TRIAL_INTERVAL,
};

/// After a trial, its source rests for this many times as long as the trial took.
const REST_FACTOR: u32 = 4;

pub struct Trial {
    stage: Stage,
    checked_at: Option<Instant>,
    /// How long the last render or trial took.
    took: Duration,
    /// No change is tried before this.
    rests_until: Instant,
    churn: Option<Churn>,
    /// The retries in a row that have got no further.
    retries: u32,
    retry_at: Instant,
}

enum Stage {
    Idle,
    /// A change was seen at this moment, too soon after the last trial.
    Deferred(Instant),
    Queued(Cause),
    Running(Cause, Instant),
}

pub enum Cause {
    /// The render was blocked, and may get further now.
    Retry,
    Changes {
        changes: Vec<Change>,
        /// The trial may use any answer that was asked for after this moment, also one for another trial.
        changed_at: Instant,
    },
}

/// Reads that keep changing with no effect on the output. They are tried less and less often, and other reads are not.
struct Churn {
    reads: BTreeSet<Arc<WatchKey>>,
    interval: Duration,
    tried_at: Instant,
}

impl Cause {
    pub fn changed_at(&self) -> Option<Instant> {
        match self {
            Self::Retry => None,
            Self::Changes { changed_at, .. } => Some(*changed_at),
        }
    }
}

impl Trial {
    /// The state for a render that another process has made.
    pub fn new(now: Instant) -> Self {
        Self {
            stage: Stage::Idle,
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

    /// Whether a change is waiting for its trial's turn or result.
    pub fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Queued(Cause::Changes { .. }) | Stage::Running(Cause::Changes { .. }, _))
    }

    /// Says whether a trial has become due, and so must join the queue.
    pub fn queue_if_due(&mut self, changes: Vec<Change>, is_blocked: bool, review: &mut Review<'_>) -> bool {
        let deferred_at = match self.stage {
            Stage::Idle => None,
            Stage::Deferred(seen_at) => Some(seen_at),
            Stage::Queued(_) | Stage::Running(..) => return false,
        };
        self.stage = match changes.iter().map(|change| change.seen_at).max() {
            Some(seen_at) => self.stage_for(changes, deferred_at.unwrap_or(seen_at), review),
            None if is_blocked && review.has_reached(self.retry_at) => Stage::Queued(Cause::Retry),
            None => Stage::Idle,
        };
        matches!(self.stage, Stage::Queued(_))
    }

    fn stage_for(&mut self, changes: Vec<Change>, first_seen_at: Instant, review: &mut Review<'_>) -> Stage {
        self.churn.take_if(|churn| first_seen_at > churn.tried_at + churn.interval * 2);
        let is_churning = |change: &&Change| self.churn.as_ref().is_some_and(|churn| churn.reads.contains(&change.key));
        let news_at = changes.iter().filter(|change| !is_churning(change)).map(|change| change.seen_at).max();
        let due_at = match (&self.churn, news_at) {
            (Some(churn), None) => self.rests_until.max(churn.tried_at + churn.interval),
            _ => self.rests_until,
        };
        if !review.has_reached(due_at) {
            return Stage::Deferred(first_seen_at);
        }
        // No shared answer is as new as the latest change of a read that never rests. That change gets the next trial.
        let changed_at = news_at.map_or(first_seen_at, |news_at| news_at.max(first_seen_at));
        Stage::Queued(Cause::Changes { changes, changed_at })
    }

    /// Gives the cause of the trial, or `None` if it has been cancelled.
    pub fn start(&mut self, now: Instant) -> Option<&Cause> {
        match std::mem::replace(&mut self.stage, Stage::Idle) {
            Stage::Queued(cause) => self.stage = Stage::Running(cause, now),
            other => {
                self.stage = other;
                return None;
            }
        }
        let Stage::Running(cause, _) = &self.stage else { return None };
        Some(cause)
    }

    pub fn cancel(&mut self) {
        if !matches!(self.stage, Stage::Running(..)) {
            self.stage = Stage::Idle;
        }
    }

    pub fn discard(&mut self) {
        self.stage = Stage::Idle;
    }

    /// Gives the cause of the trial that was running, if one was.
    pub fn end(&mut self, now: Instant) -> Option<Cause> {
        let Stage::Running(cause, started) = std::mem::replace(&mut self.stage, Stage::Idle) else { return None };
        // The observation that called for the trial is dealt with, and every later one is not.
        self.checked_at = Some(cause.changed_at().map_or(started, |changed_at| changed_at + Duration::from_nanos(1)));
        self.took = now - started;
        self.rests_until = now + (self.took * REST_FACTOR).clamp(TRIAL_INTERVAL, LONGEST_TRIAL_INTERVAL);
        Some(cause)
    }

    /// Puts off the next trial for the same cause.
    pub fn found_nothing(&mut self, cause: Cause, now: Instant) {
        if self.is_retry_due(now) {
            self.retries = self.retries.saturating_add(1);
        }
        self.retry_at = now + back_off(FIRST_RETRY, self.retries);
        if let Cause::Changes { changes, .. } = cause {
            let (mut reads, interval) = match self.churn.take() {
                Some(churn) => (churn.reads, LONGEST_FRUITLESS_INTERVAL.min(churn.interval * 2)),
                None => (BTreeSet::new(), TRIAL_INTERVAL),
            };
            reads.extend(changes.into_iter().map(|change| change.key));
            self.churn = Some(Churn { reads, interval, tried_at: now });
        }
    }
}
