//! These types are the ledger's inputs and outputs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::argocd::{ApplicationName, CacheScope};
use crate::cluster::{Observation, Query};
use crate::refresh::record::{
    Findings, HardRefresh, Notice, Read, Record, RecordKey, Render, RenderId, Staleness, StoredRecord,
};
use crate::refresh::snapshot::ApplicationSnapshot;

#[derive(Clone, Debug)]
pub struct LedgerSettings {
    /// Names this replica, and also its Lease.
    pub replica: String,
    /// A project's reads beyond this number are polled.
    pub watches_per_project: usize,
    pub refreshes_per_second: u32,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A render for Argo CD has ended on this replica.
    Rendered(Box<FinishedRender>),
    TrialEnded(RecordKey, RenderId, TrialVerdict),
    Observed(Arc<WatchKey>, Observation),
    /// Gives an Application as it is now, or `None` if it is gone.
    Application(ApplicationName, Option<ApplicationSnapshot>),
    ApplicationsListed,
    /// Gives a record as the watch on `Render` objects shows it, or `None` if it is gone.
    Stored(RecordKey, Option<Box<StoredRecord>>),
    RecordsListed,
    /// etcd has gone back to a snapshot. All objects are about to be reported again, some with lower versions.
    StoreRestored,
    /// Gives the present time on the wall clock.
    Time(Timestamp),
    /// Gives what the API server has after an [`Action::Save`] or [`Action::Delete`], even if another write has won.
    Written(RecordKey, Option<Box<StoredRecord>>),
    WriteFailed(RecordKey),
    SyncEnded {
        application: ApplicationName,
        postponed: bool,
    },
    LeaseRenewed(String),
    LeaseGone(String),
    Paused(bool),
    /// The [`Policy`] may now give different answers.
    PolicyChanged,
    /// This replica is about to stop.
    Leaving,
}

#[derive(Clone, Debug)]
pub struct FinishedRender {
    pub render: Render,
    pub started: Instant,
    /// The Application was waiting for this hard refresh when the render was admitted.
    pub hard_refresh: Option<HardRefresh>,
    /// Names the first lookup that was refused, with the reason.
    pub refusal: Option<String>,
}

/// Says what a trial of a kept source has shown.
#[derive(Clone, Debug)]
pub enum TrialVerdict {
    /// The output is the same, and came from these reads.
    Same { reads: Vec<Read>, findings: Findings },
    /// The output has changed.
    Different {
        /// Names the Application's own objects among those that were read.
        own: BTreeSet<String>,
        /// Says what differs, in the words of [`crate::refresh::Outline::changes`].
        fields: Vec<String>,
    },
    /// The source is not kept, or the trial broke down.
    Unknown,
}

#[derive(Clone, Debug)]
pub enum Action {
    Watch {
        key: Arc<WatchKey>,
        polled: bool,
    },
    Unwatch(Arc<WatchKey>),
    /// Render the kept source again, and answer with [`Event::TrialEnded`].
    Trial {
        key: RecordKey,
        id: RenderId,
        /// If this is given, the trial may use any answer to its account that was asked for later.
        changed_at: Option<Instant>,
    },
    /// The runner need not keep this render's source any longer.
    Forget(RenderId),
    Refresh(ApplicationName, Staleness),
    /// Start a sync if the Application's policy allows one, and answer with [`Event::SyncEnded`].
    Sync(ApplicationName),
    Warn(ApplicationName, Warning),
    /// Create the record, or replace the given version of it. An urgent write waits for no other write.
    Save {
        key: RecordKey,
        record: Box<Record>,
        version: Option<u64>,
        urgent: bool,
    },
    Delete {
        key: RecordKey,
        version: u64,
    },
    /// The render's record would survive this replica, so its output may go to Argo CD.
    Release(RenderId),
    DeleteLease(String),
}

/// Tells an Application's owner of a problem, by way of a Kubernetes Event.
#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    LookupRefused(String),
    Flapping {
        change: String,
        delay: Duration,
    },
    NeedsSelfHeal,
    RollingSync,
    RefreshHeld {
        change: String,
        missing: String,
    },
    /// A render has advice about its source.
    Notice(Notice),
}

/// Identifies a query as one account asks it. Applications with the same account share its watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchKey {
    /// `None` is the local cluster.
    pub cluster: Option<String>,
    /// The account lives in this namespace.
    pub namespace: String,
    pub query: Query,
}

/// Tells the ledger what it needs to know of Argo CD's projects and settings.
pub trait Policy {
    /// Returns whether the broker would serve the render's lookups if it were asked now.
    fn permits(&self, render: &Render) -> bool;
    /// Returns `None` while the project or the settings are not known.
    fn cache_scope(&self, project: &str) -> Option<CacheScope>;
}

/// Sums up this replica's share of the work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub records: usize,
    pub unsaved_records: usize,
    pub open_watches: usize,
    pub polled_watches: usize,
    pub failing_watches: usize,
    /// Gives the longest time for which any Application has now been waiting for a trial or a refresh.
    pub longest_wait: Duration,
    pub paused: bool,
    /// Says when the first certificate expires among the manifests that Applications use.
    pub nearest_expiry: Option<Timestamp>,
}
