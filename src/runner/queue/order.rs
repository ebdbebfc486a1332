//! Whose turn it is to render: fairly by project, and real renders before trials.
//!
//! Each request holds one of the few workers of Argo CD's controller for as long as it is here. So a project must not
//! keep many requests waiting behind slow renders: every other Application would wait for a worker.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// A render that has held its turn for this long is slow.
pub const SLOW: Duration = Duration::from_secs(4);
/// How many renders of one project may wait for the network without a turn. Each of them holds a worker too.
const MAX_ASIDE: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Claimant {
    pub project: String,
    pub is_trial: bool,
}

/// Names a turn. Later turns have higher numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

pub struct Order<T> {
    turns: usize,
    last_ticket: Ticket,
    running: BTreeMap<Ticket, RunningJob<T>>,
    /// The project of each render that has stepped aside.
    aside: BTreeMap<Ticket, String>,
    /// A line for each claimant, the one that was served longest ago first.
    lines: VecDeque<(Claimant, VecDeque<T>)>,
}

struct RunningJob<T> {
    claimant: Claimant,
    since: Instant,
    is_revoked: bool,
    waiter: T,
}

impl<T> RunningJob<T> {
    fn is_slow(&self, now: Instant) -> bool {
        now.duration_since(self.since) >= SLOW
    }
}

impl<T> Order<T> {
    pub fn new(turns: usize) -> Self {
        Self {
            turns: turns.max(1),
            last_ticket: Ticket(0),
            running: BTreeMap::new(),
            aside: BTreeMap::new(),
            lines: VecDeque::new(),
        }
    }

    pub fn wait(&mut self, claimant: Claimant, waiter: T) {
        match self.lines.iter_mut().find(|(other, _)| *other == claimant) {
            Some((_, line)) => line.push_back(waiter),
            None => self.lines.push_back((claimant, [waiter].into())),
        }
    }

    pub fn retain_waiters(&mut self, is_still_there: impl Fn(&T) -> bool) {
        self.lines.retain_mut(|(_, line)| {
            line.retain(&is_still_there);
            !line.is_empty()
        });
    }

    /// Gives a turn to the next waiter, if one may start.
    pub fn next(&mut self, now: Instant) -> Option<(Ticket, &mut T)> {
        let claimants = self.lines.iter().map(|(claimant, _)| claimant).enumerate();
        let allowed = claimants.filter(|(_, claimant)| self.may_start(claimant));
        let (index, _) = allowed.min_by_key(|(_, claimant)| (claimant.is_trial, self.held_by(claimant).count()))?;
        let (claimant, mut line) = self.lines.remove(index)?;
        let waiter = line.pop_front()?;
        if !line.is_empty() {
            self.lines.push_back((claimant.clone(), line));
        }
        self.last_ticket.0 += 1;
        let job = RunningJob { claimant, since: now, is_revoked: false, waiter };
        Some((self.last_ticket, &mut self.running.entry(self.last_ticket).or_insert(job).waiter))
    }

    /// Drops the waiters whose project's turns are held by slow renders. A trial holds no worker, so it may wait.
    pub fn refuse(&mut self, now: Instant) {
        let is_stuck = |claimant: &Claimant| {
            let slow = self.held_by(claimant).filter(|job| job.is_slow(now)).count();
            !claimant.is_trial && (slow >= self.share() || (slow > 0 && self.is_jammed(now)))
        };
        let stuck: Vec<_> = self.lines.iter().map(|(claimant, _)| claimant.clone()).filter(is_stuck).collect();
        self.lines.retain(|(claimant, _)| !stuck.contains(claimant));
    }

    /// The render that must end, because slow ones hold every turn and a project that has none is waiting.
    ///
    /// It is the latest of the project that holds most. A project's only turn is never taken.
    pub fn revoke(&mut self, now: Instant) -> Option<&T> {
        let is_shut_out = |claimant: &Claimant| !claimant.is_trial && self.held_by(claimant).count() == 0;
        let is_needed = self.is_jammed(now) && self.lines.iter().any(|(claimant, _)| is_shut_out(claimant));
        if !is_needed || self.running.values().any(|job| job.is_revoked) {
            return None;
        }
        let shares = self.running.iter().map(|(ticket, job)| (self.held_by(&job.claimant).count(), *ticket));
        let (_, ticket) = shares.filter(|(held, _)| *held > 1).max()?;
        let job = self.running.get_mut(&ticket)?;
        job.is_revoked = true;
        Some(&job.waiter)
    }

    /// Frees a turn, unless too many renders of its project have stepped aside already.
    pub fn step_aside(&mut self, ticket: Ticket) -> bool {
        let Some(project) = self.running.get(&ticket).map(|job| job.claimant.project.clone()) else {
            return false;
        };
        if self.aside.values().filter(|other| **other == project).count() >= MAX_ASIDE {
            return false;
        }
        self.running.remove(&ticket);
        self.aside.insert(ticket, project);
        true
    }

    pub fn end(&mut self, ticket: Ticket) {
        self.running.remove(&ticket);
        self.aside.remove(&ticket);
    }

    /// Trials get at most half of the turns.
    fn may_start(&self, claimant: &Claimant) -> bool {
        let trials = self.running.values().filter(|job| job.claimant.is_trial).count();
        self.running.len() < self.turns
            && self.held_by(claimant).count() < self.share()
            && (!claimant.is_trial || trials < (self.turns / 2).max(1))
    }

    /// The most turns that one project may hold, which leaves one for the others.
    fn share(&self) -> usize {
        (self.turns - 1).max(1)
    }

    fn is_jammed(&self, now: Instant) -> bool {
        self.running.values().filter(|job| job.is_slow(now)).count() >= self.turns
    }

    /// The turns of the claimant's project.
    fn held_by(&self, claimant: &Claimant) -> impl Iterator<Item = &RunningJob<T>> {
        self.running.values().filter(|job| job.claimant.project == claimant.project)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a project. In lower case it stands for a trial.
    fn arrive(order: &mut Order<char>, letters: &str) {
        for letter in letters.chars() {
            let project = letter.to_ascii_uppercase().to_string();
            order.wait(Claimant { project, is_trial: letter.is_lowercase() }, letter);
        }
    }

    fn order(turns: usize, letters: &str) -> Order<char> {
        let mut order = Order::new(turns);
        arrive(&mut order, letters);
        order
    }

    fn start(order: &mut Order<char>, now: Instant) -> String {
        std::iter::from_fn(|| order.next(now).map(|(_, letter)| *letter)).collect()
    }

    fn waiting_after_refusals(order: &mut Order<char>, now: Instant) -> String {
        order.refuse(now);
        order.lines.iter().flat_map(|(_, line)| line).collect()
    }

    #[test]
    fn no_project_gets_every_turn() {
        let mut order = order(4, "AAAAAa");
        assert_eq!(start(&mut order, Instant::now()), "AAA");
        arrive(&mut order, "B");
        assert_eq!(start(&mut order, Instant::now()), "B");
    }

    #[test]
    fn projects_take_turns() {
        let mut order = order(1, "AAAABBC");
        let mut served = String::new();
        while let Some((ticket, &mut letter)) = order.next(Instant::now()) {
            served.push(letter);
            order.end(ticket);
        }
        assert_eq!(served, "ABCABAA");
    }

    #[test]
    fn trials_yield_to_real_renders_and_leave_room_for_them() {
        assert_eq!(start(&mut order(4, "abcDEF"), Instant::now()), "DEFa");
        assert_eq!(start(&mut order(4, "abcd"), Instant::now()), "ab");
    }

    #[test]
    fn a_project_whose_turns_are_all_slow_is_refused() {
        let now = Instant::now();
        let mut order = order(4, "AAAAAa");
        start(&mut order, now);
        assert_eq!(waiting_after_refusals(&mut order, now + SLOW / 2), "aAA");
        assert_eq!(waiting_after_refusals(&mut order, now + SLOW), "a");
    }

    #[test]
    fn a_long_line_of_quick_renders_is_served_even_beside_slow_ones() {
        let mut now = Instant::now();
        let mut order = order(4, &"A".repeat(152));
        order.next(now);
        order.next(now);
        let mut served = 0;
        while let Some((ticket, _)) = order.next(now) {
            now += SLOW / 2;
            order.refuse(now);
            order.end(ticket);
            served += 1;
        }
        assert_eq!(served, 150);
    }

    #[test]
    fn two_slow_projects_do_not_shut_out_a_third() {
        let now = Instant::now();
        let mut order = order(4, "AAAB");
        start(&mut order, now);
        arrive(&mut order, "ABc");
        assert_eq!(waiting_after_refusals(&mut order, now + SLOW), "c");
        assert_eq!(order.revoke(now + SLOW), None);

        arrive(&mut order, "C");
        assert_eq!(order.revoke(now), None);
        assert_eq!(order.revoke(now + SLOW), Some(&'A'));
        assert_eq!(order.revoke(now + SLOW), None);
        order.end(Ticket(4));
        assert_eq!(start(&mut order, now + SLOW), "C");
    }

    #[test]
    fn a_projects_only_turn_is_never_taken() {
        let now = Instant::now();
        let mut order = order(2, "ABC");
        start(&mut order, now);
        assert_eq!(order.revoke(now + SLOW), None);
    }

    #[test]
    fn only_so_many_renders_of_a_project_step_aside() {
        let mut order = order(4, &"A".repeat(30));
        let mut stepped_aside = 0;
        while let Some((ticket, _)) = order.next(Instant::now()) {
            stepped_aside += usize::from(order.step_aside(ticket));
        }
        assert_eq!((stepped_aside, order.running.len()), (MAX_ASIDE, 3));
    }
}
