//! This module runs a job, from its wait in the queue to the end of its child process.

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::broker::BrokerLink;
use super::process::ChildProcess;
use super::stop::Stop;
use super::stopwatch::{JobActivity, Stopwatch, TICK, TimeBudget, Wait};
use crate::argocd::{CacheEntry, Overridden};
use crate::cluster::ReadError;
use crate::refresh::RenderId;
use crate::runner::Runner;
use crate::runner::child::{BrokerCall, ChildAssignment, Conclusion, FromChild};
use crate::runner::queue::{Turn, TurnRequester};
use crate::sidecar::protocol::OpenRequest;

/// A render that waits this long for another cluster or a download gives up its turn while it waits.
const SLOW_ANSWER: Duration = Duration::from_millis(100);
/// Turns also bound the container's memory, so a render that holds more than this keeps its turn.
const SMALL_BYTES: usize = 32 << 20;

pub struct Execution<'a> {
    runner: &'a Runner,
    pub identity: OpenRequest,
    pub broker: BrokerLink,
    /// This is true if a call to the broker has failed. The same call may succeed later.
    pub has_failed_call: bool,
}

impl<'a> Execution<'a> {
    pub fn new(runner: &'a Runner, id: RenderId, entry: CacheEntry, is_trial: bool) -> Self {
        Self {
            runner,
            identity: OpenRequest { id, entry, is_trial },
            broker: BrokerLink::Unused,
            has_failed_call: false,
        }
    }

    /// Runs the job, and returns the child's conclusion and its manifests.
    pub async fn run(
        &mut self,
        assignment: &ChildAssignment,
        budget: TimeBudget,
    ) -> Result<(Conclusion, Vec<u8>), Stop> {
        let stopwatch = SharedStopwatch(Mutex::new(Stopwatch::start(budget, Instant::now())));
        tokio::select! {
            biased;
            ended = self.supervise(assignment, &stopwatch) => ended,
            stop = stopwatch.expired() => Err(stop),
        }
    }

    async fn supervise(
        &mut self,
        assignment: &ChildAssignment,
        stopwatch: &SharedStopwatch,
    ) -> Result<(Conclusion, Vec<u8>), Stop> {
        let mut turn = self.wait_for_turn(stopwatch).await?;
        let start =
            |scratch| ChildProcess::start(&self.runner.program, scratch, assignment.job.limits.source.memory_bytes);
        let mut child = self.runner.store.scratch().and_then(start).map_err(Stop::NotStarted)?;
        child.send(assignment, &[]).await?;

        // A child that ends before its first message could not read the files that may override the request.
        self.identity.entry.overridden = Some(Overridden::Parameters);
        let FromChild::Described(facts) = while_held(&turn, child.receive()).await??.0 else {
            return Err(out_of_order());
        };
        self.identity.entry.add_file_facts(facts);

        loop {
            let (call, held_bytes) = match while_held(&turn, child.receive()).await?? {
                (FromChild::Call { call, held_bytes }, _) => (call, held_bytes),
                (FromChild::Concluded(conclusion), manifests) => return Ok((*conclusion, manifests)),
                (FromChild::Described(_), _) => return Err(out_of_order()),
            };
            stopwatch.switch(JobActivity::Waiting(Wait::Broker));
            let (reply, has_stepped_aside) = self.ask_broker(&call, held_bytes, &turn).await?;
            if has_stepped_aside {
                turn = self.wait_for_turn(stopwatch).await?;
            }
            stopwatch.switch(JobActivity::Rendering);
            self.has_failed_call |= reply.is_err();
            child.send(&reply.as_ref().err(), reply.as_deref().unwrap_or_default()).await?;
        }
    }

    async fn wait_for_turn(&self, stopwatch: &SharedStopwatch) -> Result<Turn, Stop> {
        let project = &self.identity.entry.project;
        stopwatch.switch(JobActivity::Waiting(Wait::Turn));
        let turn =
            self.runner.queue.turn(TurnRequester { project: project.clone(), is_trial: self.identity.is_trial }).await;
        stopwatch.switch(JobActivity::Rendering);
        turn.ok_or_else(|| Stop::Refused { project: project.clone() })
    }

    /// Returns the broker's reply, and whether the job gave up its turn while waiting.
    async fn ask_broker(
        &mut self,
        call: &BrokerCall,
        held_bytes: usize,
        turn: &Turn,
    ) -> Result<(Result<Bytes, ReadError>, bool), Stop> {
        let is_far = matches!(call, BrokerCall::Download(_)) || self.identity.entry.cluster.is_some();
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

fn out_of_order() -> Stop {
    Stop::Crashed("the render's process sent a message out of order".into())
}

/// Shares a stopwatch between the job, which switches its activity, and the timer, which reads it.
struct SharedStopwatch(Mutex<Stopwatch>);

impl SharedStopwatch {
    fn switch(&self, activity: JobActivity) {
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
