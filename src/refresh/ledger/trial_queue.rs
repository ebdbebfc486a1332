//! This module decides which trial runs next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::refresh::record::{RecordKey, RenderId};

/// The runner has its own, lower limit. This limit lets the ledger keep control of the order of waiting trials.
const AT_ONCE: usize = 4;

/// Each lane runs one trial at a time, so that no tenant, cluster or slow source holds up the others.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Quick { project: String, cluster: Option<String> },
    Slow { cluster: Option<String> },
}

/// Describes a trial that waits or runs. These sort by urgency.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrialRequest {
    /// Says whether the trial is a retry, or is about an object that many Applications read.
    pub is_bulk: bool,
    pub queued_at: Instant,
    pub key: RecordKey,
    pub id: RenderId,
    pub lane: Lane,
}

#[derive(Default)]
pub struct TrialQueue {
    waiting: BTreeMap<Lane, BTreeSet<TrialRequest>>,
    running: BTreeMap<RenderId, TrialRequest>,
}

impl TrialQueue {
    pub fn queue(&mut self, request: TrialRequest) {
        self.waiting.entry(request.lane.clone()).or_default().insert(request);
    }

    /// Takes the most urgent trial that may start now.
    pub fn next(&mut self) -> Option<TrialRequest> {
        if self.running.len() >= AT_ONCE {
            return None;
        }
        // Bulk trials compete with real renders for lookups, so the local cluster's quick lanes run one at a time.
        let competes = |request: &TrialRequest, running: &TrialRequest| {
            let is_local_bulk =
                |request: &TrialRequest| request.is_bulk && matches!(request.lane, Lane::Quick { cluster: None, .. });
            request.lane == running.lane || (is_local_bulk(request) && is_local_bulk(running))
        };
        let may_start = |request: &TrialRequest| !self.running.values().any(|running| competes(request, running));
        let free = self.waiting.values_mut().filter(|requests| requests.first().is_some_and(may_start));
        let requests = free.min_by(|a, b| a.first().cmp(&b.first()))?;
        let request = requests.pop_first()?;
        if requests.is_empty() {
            self.waiting.remove(&request.lane);
        }
        Some(request)
    }

    pub fn started(&mut self, request: &TrialRequest) {
        self.running.insert(request.id, request.clone());
    }

    pub fn ended(&mut self, id: RenderId) {
        self.running.remove(&id);
    }
}
