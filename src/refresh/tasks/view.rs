//! Admitting requests by what the feeds have seen.

use std::collections::BTreeSet;
use std::time::Duration;

use super::feeds::{CLUSTER_SECRETS, PROJECTS, SETTINGS};
use super::{REQUEST_TIME, Refresher};
use crate::argocd::{Admission, Application, Directory, Entry, Permissions, Place, Tracking};
use crate::cluster::{Account, Cause, ReadError};
use crate::refresh::ledger::Policy;
use crate::refresh::record::{Read, Render};

/// How long a request waits for a broker that has only just started.
const STARTING_TIME: Duration = Duration::from_secs(5);
/// How long a refusal waits for word of a project that has only just been changed.
const PROJECT_DELAY: Duration = Duration::from_millis(300);

pub struct View {
    pub directory: Directory,
    /// What has not been listed yet, or may be listed no longer.
    pub unknown: BTreeSet<&'static str>,
}

/// What a render may do.
pub struct Verdicts {
    pub source: Result<Permissions, ReadError>,
    pub lookups: Result<(Admission, Account), ReadError>,
    pub tracking: Tracking,
}

impl View {
    pub fn new(directory: Directory, uses_cluster_secrets: bool) -> Self {
        let unknown = [PROJECTS, SETTINGS].into_iter().chain(uses_cluster_secrets.then_some(CLUSTER_SECRETS));
        Self { directory, unknown: unknown.collect() }
    }
}

impl Policy for View {
    /// What is not known is no reason to refresh: the render could only fail.
    fn permits(&self, render: &Render) -> bool {
        let application = self.directory.applications.get(&render.entry.application);
        !self.unknown.is_empty()
            || self.directory.admit_lookups(&render.entry, application).is_ok_and(|admission| {
                render.reads.iter().filter_map(Read::query).all(|query| admission.permits(query).is_ok())
            })
    }
}

impl Refresher {
    /// Decides what a render may do. A trial goes by the Application as last seen, because there are many trials.
    pub async fn admit(&self, entry: &Entry, is_trial: bool) -> Verdicts {
        let mut view = self.0.view.subscribe();
        let _ = tokio::time::timeout(STARTING_TIME, view.wait_for(|view| view.unknown.is_empty())).await;
        let seen = view.borrow().directory.applications.get(&entry.application).filter(|_| is_trial).cloned();
        let application = match seen {
            Some(seen) => Ok(Some(seen)),
            None => self.fetch_application(entry).await,
        };
        if let Ok(application) = &application {
            let is_admitted = |view: &View| view.directory.admit_lookups(entry, application.as_ref()).is_ok();
            if !is_admitted(&view.borrow()) {
                self.reload_fleet().await;
                let _ = tokio::time::timeout(PROJECT_DELAY, view.wait_for(is_admitted)).await;
            }
        }

        let View { directory, unknown } = &*view.borrow();
        let application =
            application.and_then(|application| unknown.first().map_or(Ok(application), |it| Err(blind(it))));
        // A source that is only a `ref` deploys nothing.
        let sources = application.iter().flatten().flat_map(|application| &application.sources);
        let has_several_sources =
            sources.filter(|source| !source.path.is_empty() || !source.chart.is_empty()).count() > 1;
        let application = application.as_ref().map_err(Clone::clone);
        let admission =
            application.clone().and_then(|application| directory.admit_lookups(entry, application.as_ref()));
        Verdicts {
            source: application.and_then(|_| directory.admit_source(entry)),
            lookups: admission.map(|admission| {
                let account = self.account(&admission.place, &entry.namespace);
                (admission, account)
            }),
            tracking: Tracking::new(&directory.settings, &entry.application.0, has_several_sources),
        }
    }

    pub(super) fn account(&self, place: &Place, namespace: &str) -> Account {
        match place {
            Place::Local => self.0.options.cluster.account(namespace),
            Place::Remote(member) => member.cluster.account(namespace),
        }
    }

    /// The controller may render a new spec before our watch has shown it, and the destination is only there.
    async fn fetch_application(&self, entry: &Entry) -> Result<Option<Application>, ReadError> {
        let Some((api, name)) = self.application_api(&entry.application) else { return Ok(None) };
        let path = format!("{}/{name}", api.resource_url());
        let fetched = tokio::time::timeout(REQUEST_TIME, self.0.options.cluster.get(&path)).await;
        fetched.unwrap_or_else(|_| Err("timed out".to_owned())).map_err(|cause| {
            let fix = "The API server is unreachable, or the broker lacks the RBAC of manifests/base.";
            ReadError::new(Cause::Unreachable, format!("the broker cannot read the Application {name}: {cause}\n{fix}"))
        })
    }
}

fn blind(what: &str) -> ReadError {
    let fix = "See the broker's log. It needs the API server, and the RBAC of manifests/base.";
    ReadError::new(Cause::Unreachable, format!("the broker cannot list {what}, so it serves nothing\n{fix}"))
}
