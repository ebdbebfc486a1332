//! This module tracks which replicas are alive, and which of them looks after an Application that has no holder.

use std::collections::BTreeMap;

use super::Action;
use crate::argocd::{ApplicationName, Digest};

/// Another replica is dead once this one has renewed its own Lease this many times and the other has not.
///
/// Counting renewals trusts no clock, and an API server that is down for everyone makes nobody look dead.
const MISSED_RENEWALS: u32 = 4;

pub struct LiveReplicas {
    me: String,
    missed_renewals: BTreeMap<String, u32>,
}

impl LiveReplicas {
    pub fn new(me: String) -> Self {
        Self { me, missed_renewals: BTreeMap::new() }
    }

    pub fn me(&self) -> &str {
        &self.me
    }

    /// Notes a renewal, and returns whether the replica is new. Deleting a dead replica's Lease tells all the others.
    pub fn renewed(&mut self, replica: String, actions: &mut Vec<Action>) -> bool {
        if replica == self.me {
            for (other, missed) in self.missed_renewals.iter_mut().filter(|(other, _)| **other != self.me) {
                *missed += 1;
                if *missed >= MISSED_RENEWALS {
                    actions.push(Action::DeleteLease(other.clone()));
                }
            }
        }
        self.missed_renewals.insert(replica, 0).is_none()
    }

    pub fn gone(&mut self, replica: &str) {
        self.missed_renewals.remove(replica);
    }

    /// A replica that cannot see its own Lease cannot judge the others'.
    pub fn has_gone(&self, replica: &str) -> bool {
        self.missed_renewals.contains_key(&self.me) && !self.missed_renewals.contains_key(replica)
    }

    /// Returns whether this replica is the one to act for `application`. All replicas agree on that without a leader.
    pub fn is_assigned(&self, application: &ApplicationName) -> bool {
        let rank = |replica: &String| Digest::of(&(replica, application));
        let mine = rank(&self.me);
        self.missed_renewals.keys().all(|replica| rank(replica) <= mine)
    }
}
