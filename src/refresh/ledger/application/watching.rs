//! This module watches what an Application's records have read. The deletion of an own object counts as no change.
//!
//! Argo CD's cache may hold the only copy of a generated password. A refresh while its Secret is absent would lose it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::ApplicationState;
use crate::argocd::OnChange;
use crate::refresh::ledger::ReviewContext;
use crate::refresh::ledger::watches::name_of;
use crate::refresh::record::{Outcome, Reason, Record, RecordKey};
use crate::refresh::timing::LONGEST_SYNC_WAIT;

/// Says why a refresh that is wanted must not be asked for yet.
#[derive(PartialEq)]
pub enum Obstacle {
    /// The Application has Argo CD's annotation `skip-reconcile`.
    NotReconciled,
    /// A running sync is creating or replacing objects that the templates look up.
    Sync,
    /// This own object has been deleted, and only a sync of the cached manifests can bring it back as it was.
    Missing(String),
    /// The watch of an own object has yet to say whether it is there.
    Unobserved,
}

impl ApplicationState {
    /// Watches what the records in use have read, and queues a trial for each record whose reads have changed.
    pub(super) fn watch(&mut self, review: &mut ReviewContext<'_>) {
        let follows_changes = self.snapshot.as_ref().is_some_and(|snapshot| snapshot.on_change != OnChange::Ignore);
        let awaits_sync = self.sync_deadline().is_some_and(|deadline| !review.has_reached(deadline));
        let mut watching = BTreeSet::new();
        for (name, tracked) in &mut self.records {
            if !review.holds(tracked) || !tracked.usage.is_in_use() {
                tracked.cancel_trial();
                continue;
            }
            let render = &tracked.record.render;
            let is_permitted = render.reads.is_empty() || review.policy.permits(render);
            let is_watched = is_permitted && (follows_changes || render.outcome != Outcome::Rendered);

            let common = &mut *review.common;
            let mut changes = Vec::new();
            let mut missing = None;
            let watched = if is_watched { tracked.watch_keys().collect() } else { Vec::new() };
            for (key, read) in watched {
                if watching.insert(Arc::clone(&key)) && !self.watching.contains(&key) {
                    common.watches.join(&key, &self.name, &render.entry.project, &mut common.actions);
                }
                if read.is_own && common.watches.is_empty(&key) {
                    missing = Some(name_of(read, None));
                } else {
                    changes.extend(common.watches.change(&key, read, tracked.checked_at()));
                }
            }
            if !is_permitted && render.outcome != Outcome::Blocked {
                let note = "The Application may no longer read what it was rendered from";
                tracked.mark_stale(Reason::Moved.because(note));
            }
            // Every sync replaces its hooks, and the stored record need not follow that.
            if !awaits_sync {
                tracked.record.status.missing = missing;
                tracked.check(RecordKey { application: self.name.clone(), name: name.clone() }, changes, review);
            }
        }
        for key in self.watching.difference(&watching) {
            review.common.watches.leave(key, &self.name, &mut review.common.actions);
        }
        self.watching = watching;
    }

    /// Returns what holds the refresh back. One refresh renders all sources, so other replicas' records count too.
    pub(super) fn obstacle(&self, reason: Reason, review: &mut ReviewContext<'_>) -> Option<Obstacle> {
        let snapshot = self.snapshot.as_ref()?;
        if snapshot.skips_reconcile {
            return Some(Obstacle::NotReconciled);
        }
        // Waiting would save nothing if the cached manifests are for another place, or an error has replaced them.
        if reason == Reason::Moved || snapshot.shows_our_error {
            return None;
        }
        if self.sync_deadline().is_some_and(|deadline| !review.has_reached(deadline)) {
            return Some(Obstacle::Sync);
        }
        let mut latest = self.in_use().filter(|tracked| !self.has_later_render(&tracked.record));
        if let Some(missing) = latest.find_map(|tracked| tracked.record.status.missing.clone()) {
            return Some(if snapshot.is_syncing { Obstacle::Sync } else { Obstacle::Missing(missing) });
        }
        let mut reads = self.in_use().flat_map(|tracked| tracked.watch_keys());
        if reads.any(|(key, read)| read.is_own && review.common.watches.is_starting(&key)) {
            return Some(Obstacle::Unobserved);
        }
        None
    }

    /// Returns whether the record's source has a newer record, as it does after the cluster's API versions have
    /// changed. An object that only the older record holds has been pruned on purpose, and no sync would bring it back.
    fn has_later_render(&self, record: &Record) -> bool {
        let source_of = |record: &Record| record.status.claim.as_ref().map(|claim| claim.source);
        let mut others = self.in_use().map(|tracked| &tracked.record);
        others
            .any(|other| source_of(other) == source_of(record) && other.render.finished_at > record.render.finished_at)
    }

    /// Returns until when to wait for a running sync, if the templates would see that sync half done.
    pub(super) fn sync_deadline(&self) -> Option<Instant> {
        let since = self.deploying.syncing_since()?;
        let awaits_sync = self.in_use().any(|tracked| tracked.record.render.findings.awaits_sync);
        awaits_sync.then_some(since + LONGEST_SYNC_WAIT)
    }
}
