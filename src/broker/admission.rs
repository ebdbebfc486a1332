//! This module decides what one render may read and download. It is the access check of the whole product.
//!
//! The rules are in `argocd::admission`. This file gathers what they need, and refuses if any of that is unknown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Broker;
use super::replaced_hooks::read_awaiting_hook;
use super::shared_answers::SharedAnswers;
use crate::argocd::{Admission, Application, CacheEntry, Permissions, Tracking};
use crate::cluster::{Account, Cause, Query, ReadError, Reading};
use crate::refresh::{ArgoView, HardRefresh, Refresher, RenderId, WatchKey};
use crate::release::ApplicationStatus;

/// A request waits this long for a broker that has only just started.
const STARTING_TIME: Duration = Duration::from_secs(5);
/// A refusal is delayed this long, in case the project has just changed and the watch has yet to report it.
const PROJECT_DELAY: Duration = Duration::from_millis(300);

/// Says what a render may read and download.
pub struct Rights {
    pub source: Result<Permissions, ReadError>,
    pub lookups: Result<ClusterAccess, ReadError>,
    pub tracking: Tracking,
    /// The Application was waiting for this hard refresh when the render was admitted.
    pub hard_refresh: Option<HardRefresh>,
}

/// Lets one render read a cluster, within the limits of its admission.
#[derive(Clone)]
pub struct ClusterAccess {
    admission: Admission,
    account: Account,
    status: Arc<ApplicationStatus>,
    trial: Option<TrialSharing>,
}

#[derive(Clone)]
struct TrialSharing {
    answers: Arc<SharedAnswers>,
    cluster: Option<String>,
    namespace: String,
    /// An answer that was asked for after this moment shows the change that the trial is about.
    changed_at: Instant,
}

impl ClusterAccess {
    pub async fn read(&self, query: &Query, max_bytes: usize) -> Result<Reading, ReadError> {
        self.admission.permits(query)?;
        let read = || self.account.read(query, max_bytes);
        let Some(trial) = &self.trial else { return read_awaiting_hook(&self.status, query, read).await };
        let key = WatchKey { cluster: trial.cluster.clone(), namespace: trial.namespace.clone(), query: query.clone() };
        trial.answers.get_or_read(key, trial.changed_at, max_bytes, read()).await
    }
}

/// Decides what a render may do.
pub async fn admit(broker: &Broker, id: RenderId, entry: &CacheEntry, is_trial: bool) -> Rights {
    let refresher = &broker.refresher;
    let mut view = refresher.view();
    let _ = tokio::time::timeout(STARTING_TIME, view.wait_for(|view| view.unknown.is_empty())).await;
    let application = find_application(refresher, entry, is_trial).await;
    if let Ok(application) = &application {
        let is_admitted = |view: &ArgoView| view.argo.admit_lookups(entry, application.as_ref()).is_ok();
        if !is_admitted(&view.borrow()) {
            refresher.reload_fleet().await;
            let _ = tokio::time::timeout(PROJECT_DELAY, view.wait_for(is_admitted)).await;
        }
    }
    let changed_at = if is_trial { refresher.trial_changed_at(id) } else { None };
    let trial = changed_at.map(|changed_at| TrialSharing {
        answers: Arc::clone(&broker.shared_answers),
        cluster: entry.cluster.clone(),
        namespace: entry.namespace.clone(),
        changed_at,
    });

    let ArgoView { argo, unknown } = &*view.borrow();
    let application = application.and_then(|application| match unknown.first() {
        Some(unlisted) => Err(cannot_list(unlisted)),
        None => Ok(application),
    });
    let application = application.as_ref().map(Option::as_ref).map_err(Clone::clone);
    let admission = application.clone().and_then(|application| argo.admit_lookups(entry, application));
    let stored = application.clone().ok().flatten();
    let hard_refresh = stored.and_then(HardRefresh::of);
    let mut tracking = Tracking::new(&argo.settings, &entry.application.0, stored);
    let is_asked_by_person = hard_refresh.is_some() && stored.is_some_and(|stored| !stored.is_refreshed_by_broker);
    tracking.status.is_hard_refresh = is_asked_by_person && !is_trial;
    Rights {
        hard_refresh,
        source: application.and_then(|_| argo.admit_source(entry)),
        lookups: admission.map(|admission| {
            let account = refresher.account(&admission.target, &entry.namespace);
            ClusterAccess { admission, account, status: Arc::new(tracking.status.clone()), trial }
        }),
        tracking,
    }
}

/// Fetches the Application from the API server, because the controller may render a new spec before our watch has shown
/// it. A trial uses the Application as last seen, because there are many trials.
async fn find_application(
    refresher: &Refresher,
    entry: &CacheEntry,
    is_trial: bool,
) -> Result<Option<Application>, ReadError> {
    let name = &entry.application;
    if is_trial && let Some(seen) = refresher.view().borrow().argo.applications.get(name) {
        return Ok(Some(seen.clone()));
    }
    refresher.fetch_application(name).await.map_err(|cause| {
        let fix = "The API server is unreachable, or the broker lacks the RBAC of manifests/base.";
        ReadError::new(Cause::Unreachable, format!("the broker cannot read the Application {name}: {cause}\n{fix}"))
    })
}

fn cannot_list(what: &str) -> ReadError {
    let fix = "See the broker's log. It needs the API server, and the RBAC of manifests/base.";
    ReadError::new(Cause::Unreachable, format!("the broker cannot list {what}, so it serves nothing\n{fix}"))
}
