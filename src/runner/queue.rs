//! Whose turn it is to render.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

#[derive(Clone, Debug, PartialEq)]
pub struct Claimant {
    pub project: String,
    pub is_trial: bool,
}

/// Hands out a limited number of turns, fairly by project, and to real renders before trials.
#[derive(Clone)]
pub struct Queue(Arc<Mutex<Order<oneshot::Sender<Turn>>>>);

/// The right to render, until it is dropped.
pub struct Turn {
    queue: Queue,
    claimant: Claimant,
}

impl Queue {
    pub fn new(turns: usize) -> Self {
        Self(Arc::new(Mutex::new(Order::new(turns))))
    }

    /// Giving up the wait is safe: a turn that nobody takes is dropped, and so passed on.
    pub async fn turn(&self, claimant: Claimant) -> Option<Turn> {
        let (sender, receiver) = oneshot::channel();
        self.order().wait(claimant, sender);
        self.hand_out();
        receiver.await.ok()
    }

    fn hand_out(&self) {
        loop {
            let Some((claimant, sender)) = self.order().next() else { return };
            if sender.is_closed() {
                self.order().end(&claimant);
            } else {
                drop(sender.send(Turn { queue: self.clone(), claimant }));
            }
        }
    }

    fn order(&self) -> MutexGuard<'_, Order<oneshot::Sender<Turn>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.queue.order().end(&self.claimant);
        self.queue.hand_out();
    }
}

struct Order<T> {
    turns: usize,
    running: Vec<Claimant>,
    /// A line for each claimant, the one that was served longest ago first.
    lines: VecDeque<(Claimant, VecDeque<T>)>,
}

impl<T> Order<T> {
    fn new(turns: usize) -> Self {
        Self { turns: turns.max(1), running: Vec::new(), lines: VecDeque::new() }
    }

    fn wait(&mut self, claimant: Claimant, waiter: T) {
        match self.lines.iter_mut().find(|(other, _)| *other == claimant) {
            Some((_, line)) => line.push_back(waiter),
            None => self.lines.push_back((claimant, [waiter].into())),
        }
    }

    fn next(&mut self) -> Option<(Claimant, T)> {
        let claimants = self.lines.iter().map(|(claimant, _)| claimant).enumerate();
        let allowed = claimants.filter(|(_, claimant)| self.may_start(claimant));
        let (index, _) = allowed.min_by_key(|(_, claimant)| (claimant.is_trial, self.held_by(&claimant.project)))?;
        let (claimant, mut line) = self.lines.remove(index)?;
        let waiter = line.pop_front()?;
        if !line.is_empty() {
            self.lines.push_back((claimant.clone(), line));
        }
        self.running.push(claimant.clone());
        Some((claimant, waiter))
    }

    /// A turn cannot be taken back, so one is always kept from any single project, and half are kept from trials.
    fn may_start(&self, claimant: &Claimant) -> bool {
        let trials = self.running.iter().filter(|running| running.is_trial).count();
        self.running.len() < self.turns
            && self.held_by(&claimant.project) < (self.turns - 1).max(1)
            && (!claimant.is_trial || trials < (self.turns / 2).max(1))
    }

    fn held_by(&self, project: &str) -> usize {
        self.running.iter().filter(|running| running.project == project).count()
    }

    fn end(&mut self, claimant: &Claimant) {
        if let Some(index) = self.running.iter().position(|running| running == claimant) {
            self.running.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a project. In lower case it stands for a trial.
    fn claimant(letter: char) -> Claimant {
        Claimant { project: letter.to_ascii_uppercase().to_string(), is_trial: letter.is_lowercase() }
    }

    fn order(turns: usize, arrivals: &str) -> Order<char> {
        let mut order = Order::new(turns);
        arrivals.chars().for_each(|letter| order.wait(claimant(letter), letter));
        order
    }

    fn started(order: &mut Order<char>) -> String {
        std::iter::from_fn(|| order.next()).map(|(_, letter)| letter).collect()
    }

    #[test]
    fn no_project_gets_every_turn() {
        let mut order = order(4, "AAAAAa");
        assert_eq!(started(&mut order), "AAA");
        order.wait(claimant('B'), 'B');
        assert_eq!(started(&mut order), "B");
    }

    #[test]
    fn projects_take_turns() {
        let mut order = order(1, "AAAABBC");
        let served = std::iter::from_fn(|| order.next().inspect(|(claimant, _)| order.end(claimant)));
        assert_eq!(served.map(|(_, letter)| letter).collect::<String>(), "ABCABAA");
    }

    #[test]
    fn trials_yield_to_real_renders_and_leave_room_for_them() {
        assert_eq!(started(&mut order(4, "abcDEF")), "DEFa");
        assert_eq!(started(&mut order(4, "abcd")), "ab");
    }

    #[tokio::test]
    async fn a_waiter_that_gives_up_costs_no_turn() {
        let queue = Queue::new(1);
        let first = queue.turn(claimant('A')).await;
        assert!(futures::FutureExt::now_or_never(queue.turn(claimant('B'))).is_none());
        drop(first);
        assert!(futures::FutureExt::now_or_never(queue.turn(claimant('C'))).is_some());
    }
}
