//! The scheduler decides whose turn it is to render. It treats projects fairly, and runs real renders before trials.
//!
//! Each request holds one of the few workers of Argo CD's controller until it is answered. So a project must not keep
//! many requests waiting behind slow renders: every other Application would wait for a worker.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// A render that has held its turn for this long is slow.
pub const SLOW: Duration = Duration::from_secs(4);
/// A render that must keep its turn while it waits for the network is slow only after this time. Otherwise a burst of
/// quick renders would be refused while all of them wait for the first download of their chart.
const SLOW_WITH_NETWORK: Duration = Duration::from_secs(8);
/// A project's only turn is taken no sooner than this, since many projects may each start a long render at once.
const SLOW_FOR_ONLY_TURN: Duration = Duration::from_secs(8);
/// At most this many renders of one project may wait for the network without a turn, since each still holds a worker.
const MAX_ASIDE: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct TurnRequester {
    pub project: String,
    pub is_trial: bool,
}

/// Identifies a turn. Later turns have higher numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TurnId(u64);

pub struct Scheduler<T> {
    turns: usize,
    last_turn_id: TurnId,
    running: BTreeMap<TurnId, RunningJob<T>>,
    /// Holds the project of each render that has released its turn to wait for the network.
    aside: BTreeMap<TurnId, String>,
    /// Each requester has a line of waiters. The line that was served longest ago comes first.
    lines: VecDeque<(TurnRequester, VecDeque<T>)>,
}

struct RunningJob<T> {
    requester: TurnRequester,
    since: Instant,
    slow_after: Duration,
    is_revoked: bool,
    waiter: T,
}

impl<T> RunningJob<T> {
    fn is_slow(&self, now: Instant) -> bool {
        now.duration_since(self.since) >= self.slow_after
    }
}

impl<T> Scheduler<T> {
    pub fn new(turns: usize) -> Self {
        Self {
            turns: turns.max(1),
            last_turn_id: TurnId(0),
            running: BTreeMap::new(),
            aside: BTreeMap::new(),
            lines: VecDeque::new(),
        }
    }

    pub fn wait(&mut self, requester: TurnRequester, waiter: T) {
        match self.lines.iter_mut().find(|(other, _)| *other == requester) {
            Some((_, line)) => line.push_back(waiter),
            None => self.lines.push_back((requester, [waiter].into())),
        }
    }

    pub fn retain_waiters(&mut self, is_still_there: impl Fn(&T) -> bool) {
        self.lines.retain_mut(|(_, line)| {
            line.retain(&is_still_there);
            !line.is_empty()
        });
    }

    /// Gives a turn to the next waiter, if one may start.
    pub fn next(&mut self, now: Instant) -> Option<(TurnId, &mut T)> {
        let requesters = self.lines.iter().map(|(requester, _)| requester).enumerate();
        let allowed = requesters.filter(|(_, requester)| self.may_start(requester));
        let (index, _) = allowed.min_by_key(|(_, requester)| (requester.is_trial, self.held_by(requester).count()))?;
        let (requester, mut line) = self.lines.remove(index)?;
        let waiter = line.pop_front()?;
        if !line.is_empty() {
            self.lines.push_back((requester.clone(), line));
        }
        self.last_turn_id.0 += 1;
        let job = RunningJob { requester, since: now, slow_after: SLOW, is_revoked: false, waiter };
        Some((self.last_turn_id, &mut self.running.entry(self.last_turn_id).or_insert(job).waiter))
    }

    /// Drops the waiters whose project's turns are held by slow renders. A trial holds no worker, so it may wait.
    pub fn refuse(&mut self, now: Instant) {
        let is_stuck = |requester: &TurnRequester| {
            let slow = self.held_by(requester).filter(|job| job.is_slow(now)).count();
            !requester.is_trial && (slow >= self.share() || (slow > 0 && self.is_jammed(now)))
        };
        let stuck: Vec<_> = self.lines.iter().map(|(requester, _)| requester.clone()).filter(is_stuck).collect();
        self.lines.retain(|(requester, _)| !stuck.contains(requester));
    }

    /// Picks a render to stop if slow renders hold every turn and a project without a turn is waiting.
    ///
    /// The choice is the newest render of the project with the most turns. The oldest render is never stopped, so slow
    /// renders still finish one after another.
    pub fn revoke(&mut self, now: Instant) -> Option<&T> {
        let is_shut_out = |requester: &TurnRequester| !requester.is_trial && self.held_by(requester).count() == 0;
        let is_needed = self.is_jammed(now) && self.lines.iter().any(|(requester, _)| is_shut_out(requester));
        if !is_needed || self.running.len() < 2 || self.running.values().any(|job| job.is_revoked) {
            return None;
        }
        let shares = self.running.iter().map(|(turn_id, job)| (self.held_by(&job.requester).count(), *turn_id));
        let (held, turn_id) = shares.max()?;
        let job = self.running.get_mut(&turn_id)?;
        if held == 1 && now.duration_since(job.since) < SLOW_FOR_ONLY_TURN {
            return None;
        }
        job.is_revoked = true;
        Some(&job.waiter)
    }

    /// Frees a turn, unless too many renders of its project have stepped aside already.
    pub fn step_aside(&mut self, turn_id: TurnId) -> bool {
        let Some(job) = self.running.get_mut(&turn_id) else { return false };
        let project = job.requester.project.clone();
        if self.aside.values().filter(|other| **other == project).count() >= MAX_ASIDE {
            job.slow_after = SLOW_WITH_NETWORK;
            return false;
        }
        self.running.remove(&turn_id);
        self.aside.insert(turn_id, project);
        true
    }

    pub fn end(&mut self, turn_id: TurnId) {
        self.running.remove(&turn_id);
        self.aside.remove(&turn_id);
    }

    /// Trials get at most half of the turns.
    fn may_start(&self, requester: &TurnRequester) -> bool {
        let trials = self.running.values().filter(|job| job.requester.is_trial).count();
        self.running.len() < self.turns
            && self.held_by(requester).count() < self.share()
            && (!requester.is_trial || trials < (self.turns / 2).max(1))
    }

    /// Returns the most turns that one project may hold, which leaves one for the others.
    fn share(&self) -> usize {
        (self.turns - 1).max(1)
    }

    fn is_jammed(&self, now: Instant) -> bool {
        self.running.values().filter(|job| job.is_slow(now)).count() >= self.turns
    }

    /// Returns the running jobs of the requester's project.
    fn held_by(&self, requester: &TurnRequester) -> impl Iterator<Item = &RunningJob<T>> {
        self.running.values().filter(|job| job.requester.project == requester.project)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a project. In lower case it stands for a trial.
    fn arrive(scheduler: &mut Scheduler<char>, letters: &str) {
        for letter in letters.chars() {
            let project = letter.to_ascii_uppercase().to_string();
            scheduler.wait(TurnRequester { project, is_trial: letter.is_lowercase() }, letter);
        }
    }

    fn scheduler(turns: usize, letters: &str) -> Scheduler<char> {
        let mut scheduler = Scheduler::new(turns);
        arrive(&mut scheduler, letters);
        scheduler
    }

    fn start(scheduler: &mut Scheduler<char>, now: Instant) -> String {
        std::iter::from_fn(|| scheduler.next(now).map(|(_, letter)| *letter)).collect()
    }

    fn waiting_after_refusals(scheduler: &mut Scheduler<char>, now: Instant) -> String {
        scheduler.refuse(now);
        scheduler.lines.iter().flat_map(|(_, line)| line).collect()
    }

    #[test]
    fn no_project_gets_every_turn() {
        let mut scheduler = scheduler(4, "AAAAAa");
        assert_eq!(start(&mut scheduler, Instant::now()), "AAA");
        arrive(&mut scheduler, "B");
        assert_eq!(start(&mut scheduler, Instant::now()), "B");
    }

    #[test]
    fn projects_take_turns() {
        let mut scheduler = scheduler(1, "AAAABBC");
        let mut served = String::new();
        while let Some((turn_id, &mut letter)) = scheduler.next(Instant::now()) {
            served.push(letter);
            scheduler.end(turn_id);
        }
        assert_eq!(served, "ABCABAA");
    }

    #[test]
    fn trials_yield_to_real_renders_and_leave_room_for_them() {
        assert_eq!(start(&mut scheduler(4, "abcDEF"), Instant::now()), "DEFa");
        assert_eq!(start(&mut scheduler(4, "abcd"), Instant::now()), "ab");
    }

    #[test]
    fn a_project_whose_turns_are_all_slow_is_refused() {
        let now = Instant::now();
        let mut scheduler = scheduler(4, "AAAAAa");
        start(&mut scheduler, now);
        assert_eq!(waiting_after_refusals(&mut scheduler, now + SLOW / 2), "aAA");
        assert_eq!(waiting_after_refusals(&mut scheduler, now + SLOW), "a");
    }

    #[test]
    fn a_long_line_of_quick_renders_is_served_even_beside_slow_ones() {
        let mut now = Instant::now();
        let mut scheduler = scheduler(4, &"A".repeat(152));
        scheduler.next(now);
        scheduler.next(now);
        let mut served = 0;
        while let Some((turn_id, _)) = scheduler.next(now) {
            now += SLOW / 2;
            scheduler.refuse(now);
            scheduler.end(turn_id);
            served += 1;
        }
        assert_eq!(served, 150);
    }

    #[test]
    fn two_slow_projects_do_not_shut_out_a_third() {
        let now = Instant::now();
        let mut scheduler = scheduler(4, "AAAB");
        start(&mut scheduler, now);
        arrive(&mut scheduler, "ABc");
        assert_eq!(waiting_after_refusals(&mut scheduler, now + SLOW), "c");
        assert_eq!(scheduler.revoke(now + SLOW), None);

        arrive(&mut scheduler, "C");
        assert_eq!(scheduler.revoke(now), None);
        assert_eq!(scheduler.revoke(now + SLOW), Some(&'A'));
        assert_eq!(scheduler.revoke(now + SLOW), None);
        scheduler.end(TurnId(4));
        assert_eq!(start(&mut scheduler, now + SLOW), "C");
    }

    #[test]
    fn projects_with_one_slow_render_each_do_not_shut_out_another() {
        let now = Instant::now();
        let mut scheduler = scheduler(4, "ABCDE");
        start(&mut scheduler, now);
        assert_eq!(scheduler.revoke(now + SLOW), None);
        assert_eq!(scheduler.revoke(now + SLOW_FOR_ONLY_TURN), Some(&'D'));
    }

    #[test]
    fn the_oldest_render_is_never_stopped() {
        let now = Instant::now();
        let mut scheduler = scheduler(1, "AB");
        start(&mut scheduler, now);
        assert_eq!(scheduler.revoke(now + SLOW_FOR_ONLY_TURN), None);
    }

    #[test]
    fn a_burst_may_wait_longer_for_a_download() {
        let now = Instant::now();
        let mut scheduler = scheduler(4, &"A".repeat(MAX_ASIDE + 5));
        while let Some((turn_id, _)) = scheduler.next(now) {
            scheduler.step_aside(turn_id);
        }
        assert_eq!(waiting_after_refusals(&mut scheduler, now + SLOW), "AA");
        assert_eq!(waiting_after_refusals(&mut scheduler, now + SLOW_WITH_NETWORK), "");
    }

    #[test]
    fn only_so_many_renders_of_a_project_step_aside() {
        let mut scheduler = scheduler(4, &"A".repeat(30));
        let mut stepped_aside = 0;
        while let Some((turn_id, _)) = scheduler.next(Instant::now()) {
            stepped_aside += usize::from(scheduler.step_aside(turn_id));
        }
        assert_eq!((stepped_aside, scheduler.running.len()), (MAX_ASIDE, 3));
    }
}
