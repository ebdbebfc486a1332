//! The queue of trial renders.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::refresh::record::{RecordKey, RenderId};

/// The runner has its own, lower limit. This one keeps the order of those that wait in the ledger's hands.
const AT_ONCE: usize = 4;

/// Each lane runs one trial at a time, so that no tenant, cluster or slow source holds up the others.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Quick { project: String, cluster: Option<String> },
    Slow { cluster: Option<String> },
}

/// A trial's place in the queue. Tickets sort by urgency.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// Whether it is a retry, or about an object that many Applications read.
    pub is_bulk: bool,
    pub queued_at: Instant,
    pub key: RecordKey,
    pub id: RenderId,
    pub lane: Lane,
}

#[derive(Default)]
pub struct TrialQueue {
    waiting: BTreeMap<Lane, BTreeSet<Ticket>>,
    running: BTreeMap<RenderId, Ticket>,
}

impl TrialQueue {
    pub fn queue(&mut self, ticket: Ticket) {
        self.waiting.entry(ticket.lane.clone()).or_default().insert(ticket);
    }

    /// Takes the most urgent ticket that may start now.
    pub fn next(&mut self) -> Option<Ticket> {
        if self.running.len() >= AT_ONCE {
            return None;
        }
        // The lookups of a flood of trials compete with those of real renders, so it gets one turn only.
        let competes = |ticket: &Ticket, running: &Ticket| {
            let is_flood = |ticket: &Ticket| ticket.is_bulk && matches!(ticket.lane, Lane::Quick { cluster: None, .. });
            ticket.lane == running.lane || (is_flood(ticket) && is_flood(running))
        };
        let may_start = |ticket: &Ticket| !self.running.values().any(|running| competes(ticket, running));
        let free = self.waiting.values_mut().filter(|tickets| tickets.first().is_some_and(may_start));
        let tickets = free.min_by(|a, b| a.first().cmp(&b.first()))?;
        let ticket = tickets.pop_first()?;
        if tickets.is_empty() {
            self.waiting.remove(&ticket.lane);
        }
        Some(ticket)
    }

    pub fn started(&mut self, ticket: &Ticket) {
        self.running.insert(ticket.id, ticket.clone());
    }

    pub fn ended(&mut self, id: RenderId) {
        self.running.remove(&id);
    }
}
