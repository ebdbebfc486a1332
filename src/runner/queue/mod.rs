//! The queue makes jobs wait for a turn to render. The rules are in `scheduler`.

mod scheduler;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use scheduler::{SLOW, TurnRequester};
use scheduler::{Scheduler, TurnId};
use tokio::sync::{Notify, oneshot};

/// No event signals that a render has become slow, so waiting jobs check the queue this often.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Queue(Arc<Mutex<Scheduler<Waiter>>>);

/// A waiter whose sender is dropped has been refused.
struct Waiter {
    turn: Option<oneshot::Sender<Turn>>,
    revoked: Arc<Notify>,
}

/// Grants the right to render until it is dropped.
pub struct Turn {
    queue: Queue,
    turn_id: TurnId,
    revoked: Arc<Notify>,
}

impl Queue {
    pub fn new(turns: usize) -> Self {
        Self(Arc::new(Mutex::new(Scheduler::new(turns))))
    }

    /// Waits for a turn. Returns `None` if the project's turns are held by slow renders.
    ///
    /// Cancelling the wait is safe: a turn that nobody takes is dropped, and so passed on.
    pub async fn turn(&self, requester: TurnRequester) -> Option<Turn> {
        let (sender, mut receiver) = oneshot::channel();
        self.scheduler().wait(requester, Waiter { turn: Some(sender), revoked: Arc::default() });
        loop {
            self.review();
            if let Ok(turn) = tokio::time::timeout(REVIEW_INTERVAL, &mut receiver).await {
                return turn.ok();
            }
        }
    }

    fn review(&self) {
        let now = Instant::now();
        let mut scheduler = self.scheduler();
        scheduler.retain_waiters(|waiter| waiter.turn.as_ref().is_some_and(|sender| !sender.is_closed()));
        let mut granted = Vec::new();
        while let Some((turn_id, waiter)) = scheduler.next(now) {
            let turn = Turn { queue: self.clone(), turn_id, revoked: Arc::clone(&waiter.revoked) };
            granted.push((waiter.turn.take(), turn));
        }
        scheduler.refuse(now);
        if let Some(waiter) = scheduler.revoke(now) {
            waiter.revoked.notify_one();
        }
        // A turn that is not taken is dropped, which needs the lock.
        drop(scheduler);
        for (sender, turn) in granted {
            drop(sender.map(|sender| sender.send(turn)));
        }
    }

    fn scheduler(&self) -> MutexGuard<'_, Scheduler<Waiter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn {
    /// Completes when another project needs this turn.
    pub async fn revoked(&self) {
        self.revoked.notified().await;
    }

    /// Tries to release the turn, and returns whether it did. If so, the render needs a new turn to continue.
    pub fn step_aside(&self) -> bool {
        let has_stepped_aside = self.queue.scheduler().step_aside(self.turn_id);
        self.queue.review();
        has_stepped_aside
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.queue.scheduler().end(self.turn_id);
        self.queue.review();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_waiter_that_gives_up_costs_no_turn() {
        let requester = |project: &str| TurnRequester { project: project.into(), is_trial: false };
        let queue = Queue::new(1);
        let first = queue.turn(requester("a")).await;
        assert!(queue.turn(requester("b")).now_or_never().is_none());
        drop(first);
        assert!(queue.turn(requester("c")).now_or_never().flatten().is_some());
    }
}
