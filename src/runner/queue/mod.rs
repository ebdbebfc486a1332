//! Waiting for a turn to render. The rules are in `order`.

mod order;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use order::{Claimant, SLOW};
use order::{Order, Ticket};
use tokio::sync::{Notify, oneshot};

/// Renders turn slow with no event, so those who wait look again this often.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Queue(Arc<Mutex<Order<Waiter>>>);

/// A waiter whose sender is dropped has been refused.
struct Waiter {
    turn: Option<oneshot::Sender<Turn>>,
    revoked: Arc<Notify>,
}

/// The right to render, until it is dropped.
pub struct Turn {
    queue: Queue,
    ticket: Ticket,
    revoked: Arc<Notify>,
}

impl Queue {
    pub fn new(turns: usize) -> Self {
        Self(Arc::new(Mutex::new(Order::new(turns))))
    }

    /// Gives `None` if the project's turns are held by slow renders.
    ///
    /// Giving up the wait is safe: a turn that nobody takes is dropped, and so passed on.
    pub async fn turn(&self, claimant: Claimant) -> Option<Turn> {
        let (sender, mut receiver) = oneshot::channel();
        self.order().wait(claimant, Waiter { turn: Some(sender), revoked: Arc::default() });
        loop {
            self.review();
            if let Ok(turn) = tokio::time::timeout(REVIEW_INTERVAL, &mut receiver).await {
                return turn.ok();
            }
        }
    }

    fn review(&self) {
        let now = Instant::now();
        let mut order = self.order();
        order.retain_waiters(|waiter| waiter.turn.as_ref().is_some_and(|sender| !sender.is_closed()));
        let mut granted = Vec::new();
        while let Some((ticket, waiter)) = order.next(now) {
            let turn = Turn { queue: self.clone(), ticket, revoked: Arc::clone(&waiter.revoked) };
            granted.push((waiter.turn.take(), turn));
        }
        order.refuse(now);
        if let Some(waiter) = order.revoke(now) {
            waiter.revoked.notify_one();
        }
        // A turn that is not taken is dropped, which needs the lock.
        drop(order);
        for (sender, turn) in granted {
            drop(sender.map(|sender| sender.send(turn)));
        }
    }

    fn order(&self) -> MutexGuard<'_, Order<Waiter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn {
    /// Ends when another project needs this turn.
    pub async fn revoked(&self) {
        self.revoked.notified().await;
    }

    /// Lets another render have the turn, and says whether it has. This render then needs a new turn to go on.
    pub fn step_aside(&self) -> bool {
        let has_stepped_aside = self.queue.order().step_aside(self.ticket);
        self.queue.review();
        has_stepped_aside
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.queue.order().end(self.ticket);
        self.queue.review();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_waiter_that_gives_up_costs_no_turn() {
        let claimant = |project: &str| Claimant { project: project.into(), is_trial: false };
        let queue = Queue::new(1);
        let first = queue.turn(claimant("a")).await;
        assert!(queue.turn(claimant("b")).now_or_never().is_none());
        drop(first);
        assert!(queue.turn(claimant("c")).now_or_never().flatten().is_some());
    }
}
