//! This module works out which records describe the cache entries that an Application uses.
//!
//! Argo CD does not say whom it renders for. A render may be a preview or a validation, and an entry may come into use
//! with no render at all. So records are matched with the Application's spec and status, and claimed once they match.

use std::collections::BTreeMap;

use super::tracked::{EntryUsage, Records};
use crate::argocd::{CacheEntry, Digest};
use crate::refresh::record::{Claim, EarlierEntry, Outcome, Record, Render};
use crate::refresh::snapshot::{ApplicationSnapshot, SourceSnapshot};
use crate::refresh::timing::CACHE_LIFETIME;

const ENTRIES_OF_A_REVISION: usize = 2;

#[derive(Default)]
pub struct Coverage {
    /// Maps the name of each record in use to the claim that it should have.
    pub claims: BTreeMap<String, Claim>,
    /// Maps the name of each record in use to the [`SourceSnapshot::variant`] of the source that uses it.
    pub variants: BTreeMap<String, Digest>,
    /// Says whether Argo CD uses one of the plugin's cache entries that no record describes.
    pub has_gap: bool,
}

type Named<'a> = (&'a String, &'a Record);

impl Coverage {
    pub fn of(snapshot: &ApplicationSnapshot, records: &Records) -> Self {
        let usable = records.iter().filter(|(_, tracked)| tracked.usage != EntryUsage::Obsolete);
        let records: Vec<_> = usable.map(|(name, tracked)| (name, &tracked.record)).collect();
        let mut coverage = Self::default();
        let mut unrendered = Vec::new();
        for source in &snapshot.sources {
            let own: Vec<_> = records.iter().copied().filter(|(_, record)| belongs_to(record, source)).collect();
            let newest = own.iter().copied().max_by_key(|(_, record)| record.render.finished_at);
            let mut in_use = own.clone();
            in_use.retain(|(_, record)| match &source.revision {
                Some(revision) => is_at(&record.render.entry, revision),
                None => newest.is_some_and(|(_, newest)| revision_of(record) == revision_of(newest)),
            });
            if let Some(revision) = source.revision.as_deref()
                && in_use.is_empty()
            {
                unrendered.push((source, revision));
            }
            for (name, record) in in_use.iter().filter(|(_, record)| !is_superseded(record, &in_use)) {
                let revision =
                    if source.revision.is_some() { &record.render.entry.revision } else { revision_of(record) };
                coverage.claim(name, snapshot, source, revision);
            }
            // Argo CD goes on showing the old revision for some minutes after a new one has failed.
            if let Some((name, failed)) = newest.filter(|(_, record)| record.render.outcome != Outcome::Rendered) {
                coverage.claim(name, snapshot, source, revision_of(failed));
            }
        }
        for (source, revision) in unrendered {
            let is_free = |(name, _): &Named<'_>| !coverage.claims.contains_key(*name);
            match transferable_record(snapshot, source, revision, &records).filter(is_free) {
                Some((name, _)) => coverage.claim(name, snapshot, source, revision),
                None => coverage.has_gap |= source.names_plugin,
            }
        }
        coverage
    }

    fn claim(&mut self, name: &str, snapshot: &ApplicationSnapshot, source: &SourceSnapshot, revision: &str) {
        let claim = Claim { placement: snapshot.placement, source: source.digest, revision: revision.to_owned() };
        self.claims.entry(name.to_owned()).or_insert(claim);
        self.variants.entry(name.to_owned()).or_insert(source.variant);
    }
}

/// After a cache hit, the status shows a short SHA as the spec has it.
fn is_at(entry: &CacheEntry, revision: &str) -> bool {
    entry.revision == revision || (entry.target_revision == revision && entry.revision.starts_with(revision))
}

/// The cluster's API versions are in the cache key and not in the status, so one revision can have several entries.
/// The newest is nearly always the one in use, but a validation may see other versions than the controller.
fn is_superseded(record: &Record, others: &[Named<'_>]) -> bool {
    let render = &record.render;
    let entry = &record.render.entry;
    let is_later = |other: &&Render| {
        other.finished_at > render.finished_at
            && (other.entry.env, other.entry.parameters) == (entry.env, entry.parameters)
    };
    let later: Vec<_> = others.iter().map(|(_, other)| &other.render).filter(is_later).collect();
    let has_expired = later.iter().any(|other| other.finished_at > render.finished_at + CACHE_LIFETIME);
    let kept_entries = if render.depends_on_cluster() { ENTRIES_OF_A_REVISION } else { 1 };
    has_expired || later.len() >= kept_entries
}

fn belongs_to(record: &Record, source: &SourceSnapshot) -> bool {
    let entry = &record.render.entry;
    // Argo CD caches a chart once for `1.*` and once for `1.2.3`, but a record describes only the later render.
    if !source.chart.is_empty() && source.target_revision != entry.target_revision && record.render.depends_on_cluster()
    {
        return false;
    }
    match &record.status.claim {
        // An override hides the spec's parameters from the request, so only the claim tells two specs apart.
        Some(claim) => claim.source == source.digest || (entry.overridden.is_none() && source.describes(entry)),
        // Another target revision marks a preview.
        None => source.describes(entry) && source.target_revision == entry.target_revision,
    }
}

/// Finds a record that is certain to also describe `revision`, at which the source has arrived without a render.
fn transferable_record<'a>(
    snapshot: &ApplicationSnapshot,
    source: &SourceSnapshot,
    revision: &str,
    records: &[Named<'a>],
) -> Option<Named<'a>> {
    let left_behind = |(_, record): &Named<'a>| {
        let has_moved_here = record.render.entry.revision != revision && revision_of(record) == revision;
        record.status.earlier_entries.iter().copied().chain((!has_moved_here).then(|| earlier_entry(record)))
    };
    let known: Vec<_> = records.iter().flat_map(left_behind).map(|entry| entry.digest).collect();
    if known.contains(&Digest::of(&revision)) {
        return None;
    }

    let mut own = Vec::new();
    if snapshot.moves_entries {
        own.extend(records.iter().copied().filter(|(_, record)| belongs_to(record, source)));
    }
    if own.iter().any(|(_, record)| record.render.depends_on_cluster()) {
        // If there are several records, any of them may be the one whose entry has moved.
        let [(name, only)] = own[..] else { return None };
        return only.status.claim.is_some().then_some((name, only));
    }
    let reads_nothing = known.contains(&Digest::of(&(revision, &source.namespace, source.location, source.parameters)));
    let is_at_home = |(_, record): &Named<'a>| record.render.entry.location() == source.location;
    let candidates = own.into_iter().chain(records.iter().copied().filter(|it| reads_nothing && is_at_home(it)));
    let quiet = candidates.filter(|(_, record)| record.status.claim.is_some() && !record.render.depends_on_cluster());
    quiet.max_by_key(|(_, record)| record.render.finished_at)
}

/// Returns what to remember of a record that is not in use.
///
/// Any doubt about a revision calls for a refresh, but only the very same source can be known to read nothing.
pub fn earlier_entry(record: &Record) -> EarlierEntry {
    let entry = &record.render.entry;
    let revision = revision_of(record);
    let digest = if record.render.depends_on_cluster() {
        Digest::of(&revision)
    } else {
        Digest::of(&(revision, &entry.namespace, entry.location(), entry.parameters))
    };
    EarlierEntry { rendered_at: record.render.finished_at, digest, has_read: record.render.depends_on_cluster() }
}

/// Returns the revision under which the record's entry is cached.
fn revision_of(record: &Record) -> &str {
    record.status.claim.as_ref().map_or(&record.render.entry.revision, |claim| &claim.revision)
}
