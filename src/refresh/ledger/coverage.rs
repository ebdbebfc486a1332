//! Which records describe the cache entries that an Application uses.
//!
//! Argo CD does not say whom it renders for. A render may be a preview or a validation, and an entry may come into use
//! with no render at all. So records are matched with the Application's spec and status, and claimed once they match.

use std::collections::BTreeMap;

use super::tracked::Tracked;
use crate::argocd::Digest;
use crate::refresh::record::{Claim, Outcome, Record};
use crate::refresh::subject::{Slot, Subject};

#[derive(Default)]
pub struct Coverage {
    /// The records in use, by name, each with the claim that it should have.
    pub claims: BTreeMap<String, Claim>,
    /// Whether Argo CD uses an entry of the plugin's that no record describes.
    pub has_gap: bool,
}

impl Coverage {
    pub fn of(subject: &Subject, records: &BTreeMap<String, Tracked>) -> Self {
        let usable = records.iter().filter(|(_, tracked)| !tracked.is_obsolete);
        let records: Vec<_> = usable.map(|(name, tracked)| (name, &tracked.record)).collect();
        let mut coverage = Self::default();
        let mut uncovered = Vec::new();
        for slot in &subject.slots {
            let (in_use, failed) = in_use(slot, &records);
            if in_use.is_empty() && slot.names_plugin {
                uncovered.extend(slot.revision.as_deref().map(|revision| (slot, revision)));
            }
            for (name, record) in in_use.into_iter().chain(failed) {
                coverage.claim(name, subject, slot, revision_of(record));
            }
        }
        for (slot, revision) in uncovered {
            let mut free = records.iter().filter(|(name, _)| !coverage.claims.contains_key(*name));
            let was_cached = records.iter().any(|(_, record)| knows_cached(record, revision));
            match free.find(|(_, record)| !was_cached && carries_over(record, subject, slot)) {
                Some((name, _)) => coverage.claim(name, subject, slot, revision),
                None => coverage.has_gap = true,
            }
        }
        coverage
    }

    fn claim(&mut self, name: &str, subject: &Subject, slot: &Slot, revision: &str) {
        let claim = Claim { placement: subject.placement, source: slot.digest, revision: revision.to_owned() };
        self.claims.entry(name.to_owned()).or_insert(claim);
    }
}

type Named<'a> = (&'a String, &'a Record);

/// The records of the slot's revision, and that of a later one that failed, which Argo CD is slow to show.
///
/// There are several if the cluster's versions have changed, since those are in the cache key and not in the status.
fn in_use<'a>(slot: &Slot, records: &[Named<'a>]) -> (Vec<Named<'a>>, Option<Named<'a>>) {
    let mut matching: Vec<_> = records.iter().copied().filter(|(_, record)| belongs_to(record, slot)).collect();
    let Some(newest) = matching.iter().copied().max_by_key(|(_, record)| record.render.finished_at) else {
        return (matching, None);
    };
    let revision = slot.revision.as_deref().unwrap_or_else(|| revision_of(newest.1));
    matching.retain(|(_, record)| revision_of(record) == revision);
    if matching.iter().any(|(_, record)| record.render.entry.revision == revision) {
        matching.retain(|(_, record)| record.render.entry.revision == revision);
    }
    (matching, Some(newest).filter(|(_, record)| record.render.outcome != Outcome::Rendered))
}

fn belongs_to(record: &Record, slot: &Slot) -> bool {
    let entry = &record.render.entry;
    match &record.status.claim {
        // An override hides the spec's parameters from the request, so only the claim tells two specs apart.
        Some(claim) => claim.source == slot.digest || (entry.overridden.is_none() && slot.describes(entry)),
        // Another target revision marks a preview.
        None => slot.describes(entry) && slot.target_revision == entry.target_revision,
    }
}

/// Whether a record that the slot has left also holds for the entry that it has come to without a render.
fn carries_over(record: &Record, subject: &Subject, slot: &Slot) -> bool {
    let Some(claim) = &record.status.claim else { return false };
    !record.render.depends_on_cluster() || (subject.moves_entries && claim.source == slot.digest)
}

/// Whether the record shows that Argo CD may have cached looked-up data for `revision`.
fn knows_cached(record: &Record, revision: &str) -> bool {
    let digest = Digest::of(&revision);
    record.status.earlier_revisions.iter().any(|earlier| earlier.digest == digest)
        || (record.render.depends_on_cluster() && revision_of(record) == revision)
}

/// The revision under which the record's entry is cached.
pub fn revision_of(record: &Record) -> &str {
    record.status.claim.as_ref().map_or(&record.render.entry.revision, |claim| &claim.revision)
}
