//! This module claims the records that an Application uses, moves them to new revisions, and expires the others.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ApplicationState;
use crate::argocd::{CacheScope, Digest};
use crate::refresh::ledger::ReviewContext;
use crate::refresh::ledger::coverage::{Coverage, earlier_entry};
use crate::refresh::ledger::tracked::{EntryUsage, TrackedRecord};
use crate::refresh::record::{Claim, EarlierEntry, Reason, Record, Staleness, Status};
use crate::refresh::snapshot::ApplicationSnapshot;
use crate::refresh::timing::{KEEP_LEFT, KEEP_UNCLAIMED, KEEP_UNREMEMBERED, KEEP_WITHOUT_APPLICATION};

const EARLIER_ENTRIES: usize = 50;

impl ApplicationState {
    pub(super) fn coverage(&mut self, review: &ReviewContext<'_>) -> Coverage {
        let Some(snapshot) = &self.snapshot else { return Coverage::default() };
        let coverage = Coverage::of(snapshot, &self.records);
        let Some(asked_at) = self.refreshing.served_request() else { return coverage };

        // A refresh that rendered another entry for the same source has shown that the stale one is not in use.
        let source = |name: &String| coverage.claims.get(name).map(|claim| claim.source);
        let answers = |Record { render, status }: &Record| status.hard_refresh.is_some() || render.reads.is_empty();
        let rendered =
            self.records.iter().filter(|(_, tracked)| tracked.arrived > asked_at && answers(&tracked.record));
        let rendered: Vec<_> = rendered.filter_map(|(name, _)| source(name)).collect();
        for (name, tracked) in &mut self.records {
            let was_passed_over = tracked.arrived <= asked_at && source(name).is_some_and(|it| rendered.contains(&it));
            if was_passed_over && tracked.is_stale() && review.holds(tracked) {
                tracked.usage = EntryUsage::Obsolete;
            }
        }
        Coverage::of(snapshot, &self.records)
    }

    /// Claims the records in use, and notes in them which entries the other records leave in Argo CD's cache.
    pub(super) fn claim(&mut self, coverage: &Coverage, review: &ReviewContext<'_>) {
        let earlier = self.earlier_entries(coverage);
        let mut history = Status::default();
        for tracked in self.records.values() {
            history.inherit_history(&tracked.record.status);
        }
        for (name, tracked) in &mut self.records {
            let (Some(claim), Some(snapshot)) = (coverage.claims.get(name), &self.snapshot) else {
                tracked.usage.unmatched(review.now);
                continue;
            };
            if review.holds(tracked) {
                let variant = self.scope.map(|scope| Digest::of(&(coverage.variants.get(name), scope.digest)));
                let staleness = staleness_from_move(tracked, claim, variant, snapshot)
                    .or_else(|| staleness_from_doubt(tracked, claim, &earlier, snapshot, self.scope));
                if let Some(staleness) = staleness {
                    tracked.mark_stale(staleness);
                }
                let status = &mut tracked.record.status;
                status.claim = Some(claim.clone());
                status.variant = variant.or(status.variant);
                status.earlier_entries.clone_from(&earlier);
                status.inherit_history(&history);
            }
            if moves(tracked, claim) {
                tracked.moved_to = Some(Digest::of(&claim.revision));
                tracked.usage.matched_elsewhere();
            } else {
                tracked.moved_to = None;
                tracked.usage.matched();
            }
        }
    }

    fn earlier_entries(&self, coverage: &Coverage) -> BTreeSet<EarlierEntry> {
        let mut earlier = BTreeSet::new();
        for (name, tracked) in &self.records {
            earlier.extend(&tracked.record.status.earlier_entries);
            // A moved entry is gone from its old revision, but that it read nothing there is still worth knowing.
            let is_quiet = !tracked.record.render.depends_on_cluster();
            let is_left = coverage.claims.get(name).is_none_or(|claim| is_quiet && moves(tracked, claim));
            if is_left {
                let entry = earlier_entry(&tracked.record);
                earlier.insert(entry);
                if !is_quiet {
                    earlier.extend(tracked.moved_to.map(|digest| EarlierEntry { digest, ..entry }));
                }
            }
        }
        while earlier.len() > EARLIER_ENTRIES {
            earlier.pop_first();
        }
        earlier
    }

    /// Returns the names of the records that this replica should delete.
    pub(super) fn expired(&self, coverage: &Coverage, review: &mut ReviewContext<'_>) -> BTreeSet<String> {
        let mut has_expired = |tracked: &TrackedRecord| {
            if !review.common.applications_listed || !review.holds(tracked) {
                return false;
            }
            match tracked.usage {
                EntryUsage::Assumed | EntryUsage::Followed => false,
                EntryUsage::Unused { since } => review.has_reached(since + self.time_to_keep(tracked, coverage)),
                EntryUsage::Obsolete => true,
            }
        };
        self.records.iter().filter(|(_, tracked)| has_expired(tracked)).map(|(name, _)| name.clone()).collect()
    }

    fn time_to_keep(&self, unused: &TrackedRecord, coverage: &Coverage) -> Duration {
        let entry = earlier_entry(&unused.record);
        let remembers = |other: &TrackedRecord| {
            let known = &other.stored.as_ref().map_or(&other.record, |stored| &stored.record).status.earlier_entries;
            known.len() == EARLIER_ENTRIES || known.contains(&entry)
        };
        match (&unused.record.status.claim, &self.snapshot) {
            _ if coverage.has_gap || !self.in_use().all(remembers) => KEEP_UNREMEMBERED,
            (Some(_), _) => KEEP_LEFT,
            (None, Some(_)) => KEEP_UNCLAIMED,
            (None, None) => KEEP_WITHOUT_APPLICATION,
        }
    }
}

fn moves(tracked: &TrackedRecord, claim: &Claim) -> bool {
    tracked.record.status.claim.as_ref().is_some_and(|earlier| earlier.revision != claim.revision)
}

/// Finds a change that is in Argo CD's cache key and not in the request, or that is in neither.
fn staleness_from_move(
    tracked: &TrackedRecord,
    claim: &Claim,
    variant: Option<Digest>,
    snapshot: &ApplicationSnapshot,
) -> Option<Staleness> {
    let render = &tracked.record.render;
    let status = &tracked.record.status;
    let note = if !render.depends_on_cluster() {
        return None;
    } else if render.entry.project != snapshot.project {
        "The Application has another project"
    } else if status.claim.as_ref().is_some_and(|earlier| earlier.placement != claim.placement) {
        "The Application has another destination, or was made anew"
    } else if status.variant.zip(variant).is_some_and(|(earlier, present)| earlier != present) {
        "The source or Argo CD's settings have changed, so it may use manifests that it cached earlier"
    } else {
        return None;
    };
    Some(Reason::Moved.because(note))
}

/// Finds a way in which Argo CD may be using one of the `earlier` entries in place of the record's.
fn staleness_from_doubt(
    tracked: &TrackedRecord,
    claim: &Claim,
    earlier: &BTreeSet<EarlierEntry>,
    snapshot: &ApplicationSnapshot,
    scope: Option<CacheScope>,
) -> Option<Staleness> {
    let render = &tracked.record.render;
    let status = &tracked.record.status;
    let has_moved_unobserved = snapshot.moves_entries && moves(tracked, claim) && tracked.usage != EntryUsage::Followed;
    if has_moved_unobserved && earlier.iter().any(|entry| entry.has_read) {
        return Some(Reason::Doubt.because("The Application came to its revision unobserved"));
    }
    let may_be_preview = scope.is_some_and(|scope| scope.keeps_previews_apart)
        && status.claim.is_none()
        && status.hard_refresh.is_none()
        && render.depends_on_cluster();
    let revision = Digest::of(&claim.revision);
    if may_be_preview && earlier.iter().any(|entry| entry.digest == revision && entry.rendered_at < render.finished_at)
    {
        return Some(Reason::Doubt.because("The Application has returned to a revision that was previewed meanwhile"));
    }
    None
}
