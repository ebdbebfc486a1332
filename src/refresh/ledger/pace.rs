//! This module provides back-off and rate limiting.

use std::time::{Duration, Instant};

use crate::refresh::timing::LONGEST_BACK_OFF;

/// Doubles `first` for each earlier attempt, up to a limit.
pub fn back_off(first: Duration, earlier_attempts: u32) -> Duration {
    first.saturating_mul(1 << earlier_attempts.min(16)).min(LONGEST_BACK_OFF)
}

/// Allows a burst of uses, and from then on one use in each interval.
pub struct RateLimiter {
    burst: u32,
    interval: Duration,
    /// The whole burst is available again at this time.
    full_at: Option<Instant>,
}

impl RateLimiter {
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, full_at: None }
    }

    /// Returns the earliest time for the next use, or `None` if nothing delays it.
    pub fn next(&self) -> Option<Instant> {
        self.full_at?.checked_sub(self.interval * self.burst.saturating_sub(1))
    }

    pub fn spend(&mut self, now: Instant) {
        self.full_at = Some(self.full_at.map_or(now, |full_at| full_at.max(now)) + self.interval);
    }
}
