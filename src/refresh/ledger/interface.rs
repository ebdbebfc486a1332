//! What goes into the ledger, and what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::argocd::ApplicationName;
use crate::cluster::{Observation, Query};
use crate::refresh::record::{Findings, Read, Record, RecordKey, Render, RenderId, Staleness, Stored};
use crate::refresh::subject::{HardRefresh, Subject};

#[derive(Clone, Debug)]
pub struct Settings {
    /// This replica's name, which is also that of its Lease.
    pub replica: String,
    /// Further reads of a project are polled.
    pub watches_per_project: usize,
    pub refreshes_per_second: u32,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A render for Argo CD has ended on this replica.
    Rendered(Box<Finished>),
    TrialEnded(RecordKey, RenderId, Verdict),
    Observed(Arc<WatchKey>, Observation),
    /// An Application as it is now, or `None` if it is gone.
    Application(ApplicationName, Option<Subject>),
    ApplicationsListed,
    /// A record as the watch on them shows it, or `None` if it is gone.
    Stored(RecordKey, Option<Box<Stored>>),
    RecordsListed,
    /// What the API server has after an [`Action::Save`] or [`Action::Delete`], even if another's write has won.
    Written(RecordKey, Option<Box<Stored>>),
    WriteFailed(RecordKey),
    SyncEnded {
        application: ApplicationName,
        postponed: bool,
    },
    LeaseRenewed(String),
    LeaseGone(String),
    Paused(bool),
    /// The [`Policy`] may now answer otherwise.
    PolicyChanged,
    /// This replica is about to stop.
    Leaving,
}

#[derive(Clone, Debug)]
pub struct Finished {
    pub render: Render,
    pub started: Instant,
    /// The hard refresh that the Application was waiting for when the render was admitted.
    pub hard_refresh: Option<HardRefresh>,
    /// The first lookup that was refused, with the reason.
    pub refusal: Option<String>,
}

/// What rendering a kept source again has shown.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// The same output, from these reads.
    Same { reads: Vec<Read>, findings: Findings },
    /// Another output.
    Different {
        /// The Application's own objects among those that were read.
        own: BTreeSet<String>,
        /// What differs, as [`crate::refresh::Outline::changes`] says it.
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
    Trial(RecordKey, RenderId),
    /// The runner need not keep this render's source any longer.
    Forget(RenderId),
    Refresh(ApplicationName, Staleness),
    /// Start a sync if the Application's policy allows one, and answer with [`Event::SyncEnded`].
    Sync(ApplicationName),
    Notify(ApplicationName, Notice),
    /// Create the record, or replace the given version of it. An urgent write waits for no other.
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

/// Something that an Application's owner should know.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    LookupRefused(String),
    Flapping { change: String, delay: Duration },
    NeedsSelfHeal,
}

/// A query as one account asks it. Applications with the same account share its watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchKey {
    /// `None` is the local cluster.
    pub cluster: Option<String>,
    /// The account's namespace.
    pub namespace: String,
    pub query: Query,
}

/// Says whether the broker would serve a render's lookups if it were asked now.
pub trait Policy {
    fn permits(&self, render: &Render) -> bool;
}

/// This replica's share of the work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub records: usize,
    pub unsaved_records: usize,
    pub open_watches: usize,
    pub polled_watches: usize,
    pub failing_watches: usize,
    /// How long the Application that has waited longest for a trial or a refresh has waited.
    pub longest_wait: Duration,
    pub paused: bool,
}
