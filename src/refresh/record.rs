//! A record holds what is known of one entry in Argo CD's manifest cache. It is stored as a `Render` object.
//!
//! Every later release must read what this one stores: add only optional fields, and rename none.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::argocd::{Application, ApplicationName, CacheEntry, Digest};
use crate::cluster::{Fingerprint, Query};
pub use crate::release::Notice;

/// Queries may take half of the 1.5 MiB that etcd allows an object. Fingerprints and the rest need the other half.
const STORED_QUERY_BYTES: usize = 768 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "spec")]
    pub render: Render,
    pub status: Status,
}

/// Describes one render for Argo CD, and what it read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Render {
    pub id: RenderId,
    pub entry: CacheEntry,
    pub finished_at: Timestamp,
    pub outcome: Outcome,
    #[serde(default)]
    pub reads: Vec<Read>,
    #[serde(flatten)]
    pub findings: Findings,
}

/// Holds what a render has found out about its own output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Findings {
    /// The source must be rendered again at this time, even if nothing has changed, to renew a certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renew_at: Option<Timestamp>,
    /// The first of the output's certificates expires at this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// Says why the render failed, with the values of Secrets masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// A sync of the output creates or replaces an object that was looked up.
    #[serde(skip_serializing_if = "is_default")]
    pub awaits_sync: bool,
}

impl Render {
    /// Returns whether it makes no difference to refreshing which of the two renders Argo CD has cached.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        self.entry == other.entry && self.outcome == other.outcome && self.reads == other.reads
    }

    /// Returns whether the two renders agree on their findings, and on which reads are of own objects.
    pub fn has_findings_of(&self, other: &Self) -> bool {
        let own_reads = |render: &'_ Self| render.reads.iter().map(|read| read.is_own).collect::<Vec<_>>();
        self.findings == other.findings && own_reads(self) == own_reads(other)
    }

    /// Returns whether the same request could give another result on another day.
    pub fn depends_on_cluster(&self) -> bool {
        !self.reads.is_empty() || self.outcome == Outcome::Blocked
    }
}

/// Names one render, and the source that the runner keeps for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RenderId(pub Digest);

impl fmt::Display for RenderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Rendered,
    /// The render failed on its files and what it read, so it will fail again until one of those changes.
    Failed,
    /// The render failed for an outside reason, such as a refused lookup or a dead broker, and is worth trying again.
    Blocked,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Read {
    /// The query is absent if there is no room for it, or if it was made from a Secret's value, which is never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    query: Option<Query>,
    /// A query that is not stored is kept here, so only the replica that served it knows it.
    #[serde(skip)]
    withheld: Option<Query>,
    /// This is absent if the lookup failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    /// The lookup found an object of the Application's own, which the output holds too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_own: bool,
}

impl Read {
    pub fn new(query: Query, fingerprint: Option<Fingerprint>) -> Self {
        Self { query: Some(query), withheld: None, fingerprint, is_own: false }
    }

    /// Returns a read whose query is neither stored nor shown.
    pub fn withheld(query: Query, fingerprint: Option<Fingerprint>) -> Self {
        Self { query: None, withheld: Some(query), fingerprint, is_own: false }
    }

    /// Returns the same reads, but withholds the queries that would make their record too large to store.
    pub fn fit_for_storing(reads: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut bytes = 0;
        let fit = |read: Self| {
            bytes += serde_json::to_vec(&read.query).map_or(0, |json| json.len());
            match read.query {
                Some(query) if bytes > STORED_QUERY_BYTES => Self { query: None, withheld: Some(query), ..read },
                _ => read,
            }
        };
        reads.map(fit).collect()
    }

    /// Returns the query to watch, if this replica knows it.
    pub fn query(&self) -> Option<&Query> {
        self.query.as_ref().or(self.withheld.as_ref())
    }

    /// Returns the query, if it may be shown.
    pub fn public_query(&self) -> Option<&Query> {
        self.query.as_ref()
    }
}

/// Reads are compared as they are stored, so that a record equals its own copy from the API server.
impl PartialEq for Read {
    fn eq(&self, other: &Self) -> bool {
        self.query == other.query && self.fingerprint == other.fingerprint && self.is_own == other.is_own
    }
}

/// Holds what the record's holder has concluded. It is stored so that another replica can carry on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// Names the replica that watches the reads.
    pub holder: String,
    pub state: State,
    /// Counts the reads, for `kubectl get`.
    pub reads: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<Staleness>,
    /// Argo CD may not have cached this render yet, and still have an older one.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed: bool,
    /// A render of the entry has failed, and no hard refresh has succeeded since.
    #[serde(skip_serializing_if = "is_default")]
    pub after_failure: bool,
    /// Says why this render was asked for, until it is decided whether to sync it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undeployed: Option<Reason>,
    /// Says when the render ended that answered the broker's last request for a refresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_refresh: Option<Timestamp>,
    /// Says why the broker last asked for a refresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_refresh_cause: Option<Staleness>,
    /// Counts the blocked renders in a row.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// Counts the refreshes in a row that the Application's own syncs caused.
    #[serde(skip_serializing_if = "is_default")]
    pub self_caused: u32,
    /// Counts the refreshes in a row for changes that came right after a sync, whoever made the changes.
    #[serde(skip_serializing_if = "is_default")]
    pub after_syncs: u32,
    /// Lists the other entries that Argo CD may still have cached for the Application, which nobody watches.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub earlier_entries: BTreeSet<EarlierEntry>,
    /// Names the hard refresh during which the render was made, until Argo CD has shown how that refresh ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hard_refresh: Option<HardRefresh>,
    /// Digests what is in Argo CD's cache key and not in its request, such as the source's `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Digest>,
    /// Names an own object that has been deleted, and that a sync of the cached manifests would bring back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// Lists the reasons of the notices for which the Application has had its Event.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub announced: BTreeSet<String>,
}

impl Status {
    /// Copies the fields that are about the whole Application, and so outlast a cache entry.
    pub fn inherit_history(&mut self, other: &Self) {
        if other.last_refresh > self.last_refresh {
            self.last_refresh = other.last_refresh;
            self.last_refresh_cause.clone_from(&other.last_refresh_cause);
        }
        self.announced.extend(other.announced.iter().cloned());
    }
}

/// Identifies a request for a hard refresh that the API server showed on an Application while a render was running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HardRefresh {
    /// The Application had this resource version while it showed the request.
    pub(super) version: u64,
}

impl HardRefresh {
    pub fn of(application: &Application) -> Option<Self> {
        if application.annotation(Application::REFRESH) != Some("hard") {
            return None;
        }
        Some(Self { version: application.version()? })
    }
}

/// Describes a cache entry that the Application has left. These sort by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EarlierEntry {
    pub rendered_at: Timestamp,
    /// The digest covers the revision, and the source too if the render read nothing.
    pub digest: Digest,
    pub has_read: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Sums up a record for people. No decision rests on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Current,
    Failed,
    Refreshing,
    /// A refresh is needed, but would lose an own object that is absent or being replaced.
    Waiting,
    Flapping,
    Paused,
    Ignored,
    /// The Application does not use the record, which is of a preview, a validation, or a revision that has been left.
    #[default]
    #[serde(other)]
    Standby,
}

/// Ties a record to the source that uses its entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// Digests the Application's UID, project and destination, none of which is in Argo CD's cache key.
    pub placement: Digest,
    pub source: Digest,
    /// This is the render's own revision, unless the entry has moved to another without a render.
    pub revision: String,
}

/// Says why Argo CD must render again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Staleness {
    pub reason: Reason,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// What was read has changed, and so has the output.
    Changed,
    /// A blocked render may now get further.
    Retry,
    /// The Application's UID, project or destination, what its project permits, or the cache key has changed.
    Moved,
    /// Argo CD uses an entry of which there is no record.
    Unrecorded,
    /// A certificate that the source remembers is due for renewal.
    Renewal,
    /// The entry may well be current, but there is no way to tell.
    #[serde(other)]
    Doubt,
}

impl Reason {
    /// `Doubt` is the last variant, so the compiler refuses this list if it lacks one.
    pub const ALL: [Self; Self::Doubt as usize + 1] =
        [Self::Changed, Self::Retry, Self::Moved, Self::Unrecorded, Self::Renewal, Self::Doubt];

    /// Returns the name that metrics and logs use.
    pub fn label(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Retry => "retry",
            Self::Moved => "moved",
            Self::Unrecorded => "unrecorded",
            Self::Renewal => "renewal",
            Self::Doubt => "doubt",
        }
    }

    /// Returns whether the refresh is sure to give other manifests.
    pub fn changes_output(self) -> bool {
        matches!(self, Self::Changed | Self::Renewal)
    }

    pub fn because(self, note: impl Into<String>) -> Staleness {
        Staleness { reason: self, note: note.into() }
    }
}

/// Identifies a record, and the Application that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKey {
    pub application: ApplicationName,
    /// Names the record's `Render` object.
    pub name: String,
}

impl RecordKey {
    /// The key is the same for all renders of one cache entry, whichever replica makes them.
    pub fn of(entry: &CacheEntry) -> Self {
        // A validation may carry a name that Kubernetes would refuse.
        let readable = entry.application.0.split(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit());
        let mut name: String = readable.filter(|word| !word.is_empty()).flat_map(|word| [word, "-"]).collect();
        name.truncate(200);
        Self { application: entry.application.clone(), name: format!("{name}{}", entry.cache_key()) }
    }
}

/// Holds a record as the API server has it, with its resource version.
#[derive(Clone, Debug)]
pub struct StoredRecord {
    pub version: u64,
    pub record: Record,
}
