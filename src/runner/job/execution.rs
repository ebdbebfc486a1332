//! A job from its place in the queue to the end of its child.

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::broker::BrokerLink;
use super::process::ChildProcess;
use super::stop::Stop;
use super::stopwatch::{Activity, Budget, Stopwatch, TICK, Wait};
use crate::argocd::{CacheEntry, Overridden};
use crate::cluster::ReadError;
use crate::refresh::RenderId;
use crate::runner::Runner;
use crate::runner::child::{Assignment, Call, Conclusion, FromChild};
use crate::runner::queue::{Claimant, Turn};
use crate::sidecar::protocol::Open;

/// A render that waits this long for another cluster or a download lets others have its turn meanwhile.
const SLOW_ANSWER: Duration = Duration::from_millis(100);
/// Turns also bound the container's memory, so a render that holds more than this keeps its turn.
const SMALL_BYTES: usize = 32 << 20;

pub struct Execution<'a> {
    runner: &'a Runner,
    pub identity: Open,
    pub broker: BrokerLink,
    /// Whether the broker has failed a call, which it may answer on another day.
    pub was_hindered: bool,
}

impl<'a> Execution<'a> {
    pub fn new(runner: &'a Runner, id: RenderId, entry: CacheEntry, is_trial: bool) -> Self {
        Self { runner, identity: Open { id, entry, is_trial }, broker: BrokerLink::Unused, was_hindered: false }
    }

    /// Gives the child's conclusion and its manifests.
    pub async fn run(&mut self, assignment: &Assignment, budget: Budget) -> Result<(Conclusion, Vec<u8>), Stop> {
        let stopwatch = SharedStopwatch(Mutex::new(Stopwatch::start(budget, Instant::now())));
        tokio::select! {
            biased;
            ended = self.supervise(assignment, &stopwatch) => ended,
            stop = stopwatch.expired() => Err(stop),
        }
    }

    async fn supervise(
        &mut self,
        assignment: &Assignment,
        stopwatch: &SharedStopwatch,
    ) -> Result<(Conclusion, Vec<u8>), Stop> {
        let mut turn = self.wait_for_turn(stopwatch).await?;
        let start =
            |scratch| ChildProcess::start(&self.runner.program, scratch, assignment.job.limits.source.memory_bytes);
        let mut child = self.runner.store.scratch().and_then(start).map_err(Stop::NotStarted)?;
        child.send(assignment, &[]).await?;

        // A child that ends before its first message could not read the files that may override the request.
        self.identity.entry.overridden = Some(Overridden::Parameters);
        let FromChild::Described(facts) = while_held(&turn, child.receive()).await??.0 else { return Err(confused()) };
        self.identity.entry.learn(facts);

        loop {
            let (call, held_bytes) = match while_held(&turn, child.receive()).await?? {
                (FromChild::Call { call, held_bytes }, _) => (call, held_bytes),
                (FromChild::Concluded(conclusion), manifests) => return Ok((*conclusion, manifests)),
                (FromChild::Described(_), _) => return Err(confused()),
            };
            stopwatch.switch(Activity::Waiting(Wait::Broker));
            let (reply, has_stepped_aside) = self.ask_broker(&call, held_bytes, &turn).await?;
            if has_stepped_aside {
                turn = self.wait_for_turn(stopwatch).await?;
            }
            stopwatch.switch(Activity::Rendering);
            self.was_hindered |= reply.is_err();
            child.send(&reply.as_ref().err(), reply.as_deref().unwrap_or_default()).await?;
        }
    }

    async fn wait_for_turn(&self, stopwatch: &SharedStopwatch) -> Result<Turn, Stop> {
        let project = &self.identity.entry.project;
        stopwatch.switch(Activity::Waiting(Wait::Turn));
        let turn =
            self.runner.queue.turn(Claimant { project: project.clone(), is_trial: self.identity.is_trial }).await;
        stopwatch.switch(Activity::Rendering);
        turn.ok_or_else(|| Stop::Refused { project: project.clone() })
    }

    /// Gives the reply, and whether the turn was given up while waiting for it.
    async fn ask_broker(
        &mut self,
        call: &Call,
        held_bytes: usize,
        turn: &Turn,
    ) -> Result<(Result<Bytes, ReadError>, bool), Stop> {
        let is_far = matches!(call, Call::Download(_)) || self.identity.entry.cluster.is_some();
        let mut reply = pin!(while_held(turn, self.broker.call(&self.runner.sockets, &self.identity, call)));
        if let Ok(reply) = tokio::time::timeout(SLOW_ANSWER, &mut reply).await {
            return Ok((reply?, false));
        }
        let has_stepped_aside = is_far && held_bytes < SMALL_BYTES && turn.step_aside();
        Ok((reply.await?, has_stepped_aside))
    }
}

async fn while_held<T>(turn: &Turn, work: impl Future<Output = T>) -> Result<T, Stop> {
    tokio::select! {
        result = work => Ok(result),
        () = turn.revoked() => Err(Stop::Revoked),
    }
}

fn confused() -> Stop {
    Stop::Crashed("the render's process sent a message out of order".into())
}

/// The stopwatch, which the job switches while its timer reads it.
struct SharedStopwatch(Mutex<Stopwatch>);

impl SharedStopwatch {
    fn switch(&self, activity: Activity) {
        self.lock().switch(activity, Instant::now());
    }

    async fn expired(&self) -> Stop {
        loop {
            tokio::time::sleep(TICK).await;
            if let Some(stop) = self.lock().read(Instant::now()) {
                return stop;
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Stopwatch> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
