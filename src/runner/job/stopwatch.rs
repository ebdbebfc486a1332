//! Where a job's time goes, which tells a runaway render from one that was held up.

use std::time::{Duration, Instant};

use super::stop::Stop;

/// The stopwatch is read this often while its job runs.
pub const TICK: Duration = Duration::from_millis(100);
/// A longer time between two readings means that the runner itself stood still.
const STALL: Duration = Duration::from_secs(2);
/// A render that Argo CD's deadline stops after this much time of its own is unlikely to finish on another day.
const FAIR_CHANCE: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Rendering,
    Waiting(Wait),
}

/// What a job can be held up by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Turn,
    Broker,
    Runner,
}

/// The time that a job may take.
#[derive(Clone, Copy)]
pub struct Budget {
    pub rendering: Duration,
    pub waiting: Duration,
    /// When the caller needs its answer.
    pub deadline: Option<Instant>,
}

pub struct Stopwatch {
    budget: Budget,
    activity: Activity,
    read_at: Instant,
    rendered: Duration,
    /// The time spent on each kind of [`Wait`], which is the index.
    waited: [Duration; 3],
}

impl Stopwatch {
    pub fn start(budget: Budget, now: Instant) -> Self {
        let activity = Activity::Waiting(Wait::Turn);
        Self { budget, activity, read_at: now, rendered: Duration::ZERO, waited: Default::default() }
    }

    pub fn switch(&mut self, activity: Activity, now: Instant) {
        let lap = now.duration_since(self.read_at);
        match self.activity {
            _ if lap > STALL => self.waited[Wait::Runner as usize] += lap,
            Activity::Rendering => self.rendered += lap,
            Activity::Waiting(wait) => self.waited[wait as usize] += lap,
        }
        self.activity = activity;
        self.read_at = now;
    }

    /// Why the job must stop now, if it must.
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
        Some(if waited > self.rendered / 10 {
            Stop::HeldUp(longest, time)
        } else {
            Stop::Deadline { rendered: self.rendered, may_pass_later: self.rendered < FAIR_CHANCE }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::refresh::Outcome;

    const BROKER: Activity = Activity::Waiting(Wait::Broker);
    const TURN: Activity = Activity::Waiting(Wait::Turn);
    const FROZEN: Activity = Activity::Waiting(Wait::Runner);

    /// Spends seconds on each activity in turn, and gives the outcome and the message of the first stop.
    fn stop(limit: u64, deadline: u64, activities: &[(Activity, u64)]) -> Option<(Outcome, String)> {
        let mut now = Instant::now();
        let limit = Duration::from_secs(limit);
        let deadline = Some(now + Duration::from_secs(deadline));
        let mut stopwatch = Stopwatch::start(Budget { rendering: limit, waiting: limit, deadline }, now);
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
        use Activity::Rendering;
        let cases: [(u64, u64, &[_], _, _); 8] = [
            (50, 60, &[(BROKER, 1), (Rendering, 99)], Outcome::Failed, "runaway loop"),
            (120, 60, &[(BROKER, 1), (Rendering, 99)], Outcome::Failed, "Argo CD's deadline"),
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
