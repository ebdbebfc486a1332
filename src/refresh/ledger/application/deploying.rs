//! This module decides on the sync after a refresh. Argo CD syncs a revision only once, so new manifests alone deploy
//! nothing.

use std::time::Instant;

use crate::argocd::{ApplicationName, OnChange};
use crate::refresh::ledger::{Action, ReviewContext, Warning};
use crate::refresh::record::{Outcome, Reason, Record, RenderId};
use crate::refresh::snapshot::ApplicationSnapshot;
use crate::refresh::timing::{COMPARISON_TIME, SYNC_RETRY};

#[derive(Default)]
pub struct Deploying {
    activity: SyncActivity,
    attempt: SyncAttempt,
}

/// Says whether the Application is being synced, whoever started the sync.
#[derive(Clone, Copy, Default)]
enum SyncActivity {
    #[default]
    NeverSeenSyncing,
    Syncing {
        since: Instant,
    },
    Synced {
        at: Instant,
    },
}

/// Tracks the broker's attempt to start a sync that deploys the given renders.
#[derive(Default)]
enum SyncAttempt {
    #[default]
    None,
    Running(Vec<RenderId>),
    Done(Vec<RenderId>),
    Postponed(Instant),
}

impl Deploying {
    pub fn observe(&mut self, is_syncing: bool, now: Instant) {
        match (self.syncing_since(), is_syncing) {
            (None, true) => self.activity = SyncActivity::Syncing { since: now },
            (Some(_), false) => self.activity = SyncActivity::Synced { at: now },
            _ => {}
        }
    }

    pub fn syncing_since(&self) -> Option<Instant> {
        match self.activity {
            SyncActivity::Syncing { since } => Some(since),
            _ => None,
        }
    }

    /// Returns the last time at which the Application was syncing.
    pub fn synced_at(&self, now: Instant) -> Option<Instant> {
        match self.activity {
            SyncActivity::NeverSeenSyncing => None,
            SyncActivity::Syncing { .. } => Some(now),
            SyncActivity::Synced { at } => Some(at),
        }
    }

    pub fn sync_ended(&mut self, postponed: bool, now: Instant) {
        self.attempt = match std::mem::take(&mut self.attempt) {
            SyncAttempt::Running(renders) if !postponed => SyncAttempt::Done(renders),
            _ => SyncAttempt::Postponed(now + SYNC_RETRY),
        };
    }

    /// Starts the sync of refreshed records, or says why none will come.
    pub fn review(
        &mut self,
        name: &ApplicationName,
        snapshot: &ApplicationSnapshot,
        mut records: Vec<&mut Record>,
        review: &mut ReviewContext<'_>,
    ) {
        if let SyncAttempt::Done(renders) = &self.attempt {
            let done = records.iter_mut().filter(|record| renders.contains(&record.render.id));
            done.for_each(|record| record.status.undeployed = None);
            self.attempt = SyncAttempt::None;
        }
        // One refresh renders all of an Application's sources, and one sync deploys them.
        if records.iter().any(|record| record.status.unconfirmed) {
            return;
        }
        records.retain(|Record { render, status }| {
            status.stale.is_none() && render.outcome == Outcome::Rendered && status.undeployed.is_some()
        });
        if records.is_empty() || snapshot.skips_reconcile || !self.is_ready(review) {
            return;
        }

        // A change in a hook, or one that self-healing has applied without the hooks, leaves the Application in sync.
        let has_changed = records.iter().any(|record| record.status.undeployed.is_some_and(Reason::changes_output));
        if snapshot.is_automated && snapshot.on_change == OnChange::Sync && (has_changed || snapshot.is_out_of_sync) {
            self.attempt = SyncAttempt::Running(records.iter().map(|record| record.render.id).collect());
            return review.act(Action::Sync(name.clone()));
        }
        if snapshot.is_automated && snapshot.is_out_of_sync && !snapshot.heals_itself {
            review.act(Action::Warn(name.clone(), Warning::NeedsSelfHeal));
        }
        if snapshot.is_under_rolling_sync && snapshot.is_out_of_sync {
            review.act(Action::Warn(name.clone(), Warning::RollingSync));
        }
        records.into_iter().for_each(|record| record.status.undeployed = None);
    }

    fn is_ready(&self, review: &mut ReviewContext<'_>) -> bool {
        let may_attempt = match self.attempt {
            SyncAttempt::Running(_) => false,
            SyncAttempt::Postponed(until) => review.has_reached(until),
            SyncAttempt::None | SyncAttempt::Done(_) => true,
        };
        let is_compared = match self.activity {
            SyncActivity::NeverSeenSyncing => true,
            SyncActivity::Syncing { .. } => false,
            SyncActivity::Synced { at } => review.has_reached(at + COMPARISON_TIME),
        };
        may_attempt && is_compared && !review.common.paused
    }
}
