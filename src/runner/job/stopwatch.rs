//! The stopwatch tracks where a job's time goes, to distinguish a runaway render from one that was kept waiting.

use std::time::{Duration, Instant};

use super::stop::Stop;

/// The stopwatch is read this often while its job runs.
pub const TICK: Duration = Duration::from_millis(100);
/// A longer gap between two readings means that the runner itself was stalled.
const STALL: Duration = Duration::from_secs(2);
/// If Argo CD's deadline stops a render that has run this long, not counting waits, a retry is unlikely to finish.
const AMPLE_RENDER_TIME: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobActivity {
    Rendering,
    Waiting(Wait),
}

/// Names what a job is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Turn,
    Broker,
    Runner,
}

/// Limits the time that a job may take.
#[derive(Clone, Copy)]
pub struct TimeBudget {
    pub rendering: Duration,
    pub waiting: Duration,
    /// The caller needs its answer by this time.
    pub deadline: Option<Instant>,
}

pub struct Stopwatch {
    budget: TimeBudget,
    activity: JobActivity,
    read_at: Instant,
    rendered: Duration,
    /// Holds the time spent on each kind of [`Wait`], indexed by that enum.
    waited: [Duration; 3],
}

impl Stopwatch {
    pub fn start(budget: TimeBudget, now: Instant) -> Self {
        let activity = JobActivity::Waiting(Wait::Turn);
        Self { budget, activity, read_at: now, rendered: Duration::ZERO, waited: Default::default() }
    }

    pub fn switch(&mut self, activity: JobActivity, now: Instant) {
        let lap = now.duration_since(self.read_at);
        match self.activity {
            _ if lap > STALL => self.waited[Wait::Runner as usize] += lap,
            JobActivity::Rendering => self.rendered += lap,
            JobActivity::Waiting(wait) => self.waited[wait as usize] += lap,
        }
        self.activity = activity;
        self.read_at = now;
    }

    /// Updates the totals, and returns the reason if the job must stop now.
    pub fn read(&mut self, now: Instant) -> Option<Stop> {
        self.switch(self.activity, now);
        let waits = [Wait::Turn, Wait::Broker, Wait::Runner].map(|wait| (wait, self.waited[wait as usize]));
        let waited: Duration = self.waited.iter().sum();
        let (longest, time) = waits.into_iter().max_by_key(|(_, time)| *time)?;
        if self.rendered >= self.budget.rendering {
            return Some(Stop::OutOfTime(self.budget.rendering));
        }
        if waited >= self.budget.waiting {
            return Some(Stop::HeldUp(longest, time));
        }
        if self.budget.deadline.is_none_or(|deadline| now < deadline) {
            return None;
        }
        let has_had_ample_time = self.activity == JobActivity::Rendering && self.rendered >= AMPLE_RENDER_TIME;
        Some(if waited > self.rendered / 10 && !has_had_ample_time {
            Stop::HeldUp(longest, time)
        } else {
            Stop::Deadline { rendered: self.rendered, may_pass_later: self.rendered < AMPLE_RENDER_TIME }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::refresh::Outcome;

    const BROKER: JobActivity = JobActivity::Waiting(Wait::Broker);
    const TURN: JobActivity = JobActivity::Waiting(Wait::Turn);
    const FROZEN: JobActivity = JobActivity::Waiting(Wait::Runner);

    /// Spends the given seconds on each activity in turn, and returns the outcome and the message of the first stop.
    fn stop(limit: u64, deadline: u64, activities: &[(JobActivity, u64)]) -> Option<(Outcome, String)> {
        let mut now = Instant::now();
        let limit = Duration::from_secs(limit);
        let deadline = Some(now + Duration::from_secs(deadline));
        let mut stopwatch = Stopwatch::start(TimeBudget { rendering: limit, waiting: limit, deadline }, now);
        for &(activity, seconds) in activities {
            let (readings, lap) = if activity == FROZEN { (1, seconds) } else { (seconds, 1) };
            if activity != FROZEN {
                stopwatch.switch(activity, now);
            }
            for _ in 0..readings {
                now += Duration::from_secs(lap);
                if let Some(stop) = stopwatch.read(now) {
                    return Some((stop.outcome(), stop.to_string()));
                }
            }
        }
        None
    }

    #[test]
    fn only_a_renders_own_time_makes_it_fail() {
        use JobActivity::Rendering;
        let cases: [(u64, u64, &[_], _, _); 9] = [
            (50, 60, &[(BROKER, 1), (Rendering, 99)], Outcome::Failed, "runaway loop"),
            (120, 60, &[(BROKER, 1), (Rendering, 99)], Outcome::Failed, "Argo CD's deadline"),
            (50, 60, &[(BROKER, 12), (Rendering, 99)], Outcome::Failed, "Argo CD's deadline"),
            (50, 10, &[(Rendering, 99)], Outcome::Blocked, "Argo CD's deadline"),
            (50, 60, &[(Rendering, 1), (BROKER, 99)], Outcome::Blocked, "for the broker"),
            (50, 60, &[(Rendering, 40), (BROKER, 99)], Outcome::Blocked, "for the broker"),
            (50, 60, &[(TURN, 30), (Rendering, 99)], Outcome::Blocked, "for its turn"),
            (50, 60, &[(Rendering, 1), (FROZEN, 55)], Outcome::Blocked, "for the runner"),
            (50, 60, &[(TURN, 99)], Outcome::Blocked, "for its turn"),
        ];
        for (limit, deadline, activities, expected, words) in cases {
            let (outcome, message) = stop(limit, deadline, activities).unwrap();
            assert_eq!(outcome, expected, "{activities:?}");
            assert!(message.contains(words), "{activities:?}: {message}");
            assert_eq!(message.contains("runaway"), outcome == Outcome::Failed, "{message}");
        }
        assert_eq!(stop(20, 60, &[(TURN, 5), (Rendering, 19), (FROZEN, 10)]), None);
    }
}
