//! A row is what `status` says of one Application. The serialised form is the public format of `-o json`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::object::{Match, RequestedObject};
use crate::argocd::{LOCAL_NAME, LOCAL_SERVER, SyncStatus};
use crate::cli::overview::RecordedApplication;
use crate::cluster::Query;
use crate::refresh::{Notice, Record, State};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// Holds the name as the other commands take it.
    #[serde(skip)]
    pub label: String,
    namespace: String,
    name: String,
    project: String,
    pub state: RowState,
    pub reads: Vec<RowRead>,
    /// Counts the further reads that are not recorded, as when a Secret's value names the object.
    pub withheld_reads: usize,
    pub last_refresh: Option<LastRefresh>,
    /// The first of the Application's remembered certificates expires at this time.
    pub expires_at: Option<Timestamp>,
    pub error: Option<String>,
    notices: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum RowState {
    /// Argo CD has not rendered the Application yet.
    Pending,
    /// Argo CD has rendered the Application, but no broker has stored a record of that.
    Unrecorded,
    /// The replica that follows the Application's reads is not alive.
    Unwatched,
    #[serde(untagged)]
    Recorded(State),
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RowRead {
    #[serde(flatten)]
    pub query: Query,
    /// This is absent for the cluster that Argo CD runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// With `--reads`, the object's labels are not known, so the selector may or may not match them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
}

#[derive(Serialize)]
pub struct LastRefresh {
    pub time: Timestamp,
    pub reason: Option<&'static str>,
    pub note: Option<String>,
}

impl Row {
    /// `replicas` names the broker's replicas that are alive.
    pub fn new(recorded: &RecordedApplication, label: String, replicas: &[String]) -> Self {
        let RecordedApplication { application, records } = recorded;
        let error = recorded.error();
        let all_reads = records.iter().flat_map(|record| &record.render.reads);
        Self {
            label,
            namespace: application.namespace().to_owned(),
            name: application.name().to_owned(),
            project: application.project.clone(),
            state: if error.is_some() { RowState::Recorded(State::Failed) } else { state(recorded, replicas) },
            reads: records.iter().flat_map(reads).collect::<BTreeSet<_>>().into_iter().collect(),
            withheld_reads: all_reads.filter(|read| read.public_query().is_none()).count(),
            last_refresh: records.iter().filter_map(last_refresh).max_by_key(|refresh| refresh.time),
            expires_at: records.iter().filter_map(|record| record.render.findings.expires_at).min(),
            error,
            notices: recorded.notices().cloned().collect(),
        }
    }

    pub fn keep_reads_of(&mut self, object: &RequestedObject) {
        self.reads.retain_mut(|read| {
            let found = object.matches(&read.query, read.cluster.is_none());
            read.uncertain = found == Match::Perhaps;
            found != Match::No
        });
    }

    /// Returns whether the Application may read more than is listed. A failed render stops before its later lookups.
    pub fn has_unknown_reads(&self) -> bool {
        self.withheld_reads > 0
            || matches!(self.state, RowState::Pending | RowState::Unrecorded | RowState::Recorded(State::Failed))
    }
}

/// An Application with several sources is `Current` only if all of them are.
fn state(RecordedApplication { application, records }: &RecordedApplication, replicas: &[String]) -> RowState {
    if records.is_empty() {
        let is_rendered = application.status.is_for_spec && application.status.sync != SyncStatus::Unknown;
        return if is_rendered { RowState::Unrecorded } else { RowState::Pending };
    }
    if records.iter().any(|record| record.render.depends_on_cluster() && !replicas.contains(&record.status.holder)) {
        return RowState::Unwatched;
    }
    let mut states = records.iter().map(|record| record.status.state);
    RowState::Recorded(states.find(|state| *state != State::Current).unwrap_or(State::Current))
}

fn reads(record: &Record) -> impl Iterator<Item = RowRead> {
    let cluster = record.render.entry.cluster.clone().filter(|name| ![LOCAL_NAME, LOCAL_SERVER].contains(&&**name));
    let queries = record.render.reads.iter().filter_map(|read| read.public_query());
    queries.map(move |query| RowRead { query: query.clone(), cluster: cluster.clone(), uncertain: false })
}

fn last_refresh(record: &Record) -> Option<LastRefresh> {
    let cause = record.status.last_refresh_cause.as_ref();
    Some(LastRefresh {
        time: record.status.last_refresh?,
        reason: cause.map(|cause| cause.reason.label()),
        note: cause.map(|cause| cause.note.clone()),
    })
}
