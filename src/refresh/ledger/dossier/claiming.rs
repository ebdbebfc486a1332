//! A record's life with its Application: coming into use, moving with it, and being let go.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Dossier;
use crate::argocd::Digest;
use crate::refresh::ledger::Review;
use crate::refresh::ledger::coverage::{Coverage, earlier_entry};
use crate::refresh::ledger::tracked::Tracked;
use crate::refresh::record::{Claim, EarlierEntry, Reason};
use crate::refresh::subject::Subject;

/// How long a record outlasts its use. To drop one early is safe: if its entry is used again, that is a gap.
const KEEP_LEFT: Duration = Duration::from_secs(5);
const KEEP_UNCLAIMED: Duration = Duration::from_secs(60);
const KEEP_WITHOUT_APPLICATION: Duration = Duration::from_secs(20);
/// For one whose entry no record in use remembers yet.
const KEEP_UNREMEMBERED: Duration = Duration::from_secs(600);
const EARLIER_ENTRIES: usize = 50;

impl Dossier {
    pub(super) fn coverage(&mut self, review: &Review<'_>) -> Coverage {
        let Some(subject) = &self.subject else { return Coverage::default() };
        let coverage = Coverage::of(subject, &self.records);
        let Some(asked_at) = self.refreshing.served_request() else { return coverage };

        // A refresh that rendered another entry for the same source has shown that the stale one is not in use.
        let source = |name: &String| coverage.claims.get(name).map(|claim| claim.source);
        let rendered = self.records.iter().filter(|(_, tracked)| tracked.arrived > asked_at);
        let rendered: Vec<_> = rendered.filter_map(|(name, _)| source(name)).collect();
        for (name, tracked) in &mut self.records {
            let was_passed_over = tracked.arrived <= asked_at && source(name).is_some_and(|it| rendered.contains(&it));
            tracked.is_obsolete |= was_passed_over && tracked.is_stale() && review.holds(tracked);
        }
        Coverage::of(subject, &self.records)
    }

    /// Claims the records in use, and lets them remember what the others leave in Argo CD's cache.
    pub(super) fn claim(&mut self, coverage: &Coverage, review: &Review<'_>) {
        let earlier = self.earlier_entries(coverage);
        for (name, tracked) in &mut self.records {
            let claim = coverage.claims.get(name);
            let is_moving = claim.is_some_and(|claim| moves(tracked, claim));
            tracked.unused_since = claim.is_none().then(|| tracked.unused_since.unwrap_or(review.now));
            if let Some((claim, subject)) = claim.zip(self.subject.as_ref()).filter(|_| review.holds(tracked)) {
                if let Some(note) = displacement(tracked, claim, subject) {
                    tracked.mark_stale(Reason::Moved.because(note));
                }
                // Unseen, the Application may have been at an earlier entry, and that one may have moved instead.
                if is_moving && subject.moves_entries && !tracked.is_followed && earlier.iter().any(|it| it.has_read) {
                    tracked.mark_stale(Reason::Doubt.because("The Application came to its revision unobserved"));
                }
                tracked.record.status.claim = Some(claim.clone());
                tracked.record.status.earlier_entries.clone_from(&earlier);
            }
            if let Some(claim) = claim {
                tracked.moved_to = moves(tracked, claim).then(|| Digest::of(&claim.revision));
            }
            tracked.is_followed = claim.is_some_and(|claim| tracked.is_followed || !moves(tracked, claim));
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
                earlier.extend(tracked.moved_to.filter(|_| !is_quiet).map(|digest| EarlierEntry { digest, ..entry }));
            }
        }
        while earlier.len() > EARLIER_ENTRIES {
            earlier.pop_first();
        }
        earlier
    }

    /// The names of the records that this replica should delete.
    pub(super) fn expired(&self, coverage: &Coverage, review: &mut Review<'_>) -> BTreeSet<String> {
        let in_use = || self.records.values().filter(|tracked| tracked.unused_since.is_none());
        let mut has_expired = |tracked: &Tracked| {
            let Some(unused_since) = tracked.unused_since else { return false };
            let entry = earlier_entry(&tracked.record);
            let remembers = |other: &Tracked| {
                let known = other.stored.as_ref().map_or(&other.record, |it| &it.record).status.earlier_entries.iter();
                known.len() == EARLIER_ENTRIES || known.into_iter().any(|known| *known == entry)
            };
            let keep = match (&tracked.record.status.claim, &self.subject) {
                _ if tracked.is_obsolete => Duration::ZERO,
                _ if coverage.has_gap || !in_use().all(remembers) => KEEP_UNREMEMBERED,
                (Some(_), _) => KEEP_LEFT,
                (None, Some(_)) => KEEP_UNCLAIMED,
                (None, None) => KEEP_WITHOUT_APPLICATION,
            };
            review.common.applications_listed && review.holds(tracked) && review.has_reached(unused_since + keep)
        };
        self.records.iter().filter(|(_, tracked)| has_expired(tracked)).map(|(name, _)| name.clone()).collect()
    }
}

fn moves(tracked: &Tracked, claim: &Claim) -> bool {
    tracked.record.status.claim.as_ref().is_some_and(|earlier| earlier.revision != claim.revision)
}

/// Says what has changed that Argo CD's cache key leaves out.
fn displacement(tracked: &Tracked, claim: &Claim, subject: &Subject) -> Option<&'static str> {
    let (render, status) = (&tracked.record.render, &tracked.record.status);
    if !render.depends_on_cluster() {
        None
    } else if render.entry.project != subject.project {
        Some("The Application has another project")
    } else if status.claim.as_ref().is_some_and(|earlier| earlier.placement != claim.placement) {
        Some("The Application has another destination, or was made anew")
    } else {
        None
    }
}
