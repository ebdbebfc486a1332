//! The view holds Argo CD's objects as the feeds last saw them. The ledger and admission both decide by it.

use std::collections::BTreeSet;

use super::feeds::{CLUSTER_SECRETS, PROJECTS, REPOSITORY_SECRETS, SETTINGS};
use super::{Options, Refresher};
use crate::argocd::{Application, ApplicationName, ArgoState, CacheScope, LookupTarget};
use crate::cluster::Account;
use crate::refresh::ledger::Policy;
use crate::refresh::record::{Read, Render};
use crate::refresh::timing::REQUEST_TIME;

pub struct ArgoView {
    pub argo: ArgoState,
    /// Lists the kinds that have not been listed yet, or may no longer be listed, as an error would name them.
    pub unknown: BTreeSet<&'static str>,
}

impl ArgoView {
    pub(super) fn new(argo: ArgoState, options: &Options) -> Self {
        let mut unknown = BTreeSet::from([PROJECTS, SETTINGS]);
        if options.uses_cluster_secrets {
            unknown.insert(CLUSTER_SECRETS);
        }
        if options.uses_repository_secrets {
            unknown.insert(REPOSITORY_SECRETS);
        }
        Self { argo, unknown }
    }
}

impl Policy for ArgoView {
    /// A policy that is not known yet is no reason to refresh, because the render could only fail.
    fn permits(&self, Render { entry, reads, .. }: &Render) -> bool {
        if !self.unknown.is_empty() {
            return true;
        }
        let admission = self.argo.admit_lookups(entry, self.argo.applications.get(&entry.application));
        admission
            .is_ok_and(|admission| reads.iter().filter_map(Read::query).all(|query| admission.permits(query).is_ok()))
    }

    fn cache_scope(&self, project: &str) -> Option<CacheScope> {
        if self.unknown.is_empty() { self.argo.cache_scope(project) } else { None }
    }
}

impl Refresher {
    /// Returns a receiver that is woken by each change of the projects, the settings and the clusters.
    pub fn view(&self) -> tokio::sync::watch::Receiver<ArgoView> {
        self.0.view.subscribe()
    }

    /// Returns the service account that lookups for a namespace run as.
    pub fn account(&self, target: &LookupTarget, namespace: &str) -> Account {
        match target {
            LookupTarget::Local => self.0.options.cluster.account(namespace),
            LookupTarget::Remote(member) => member.cluster.account(namespace),
        }
    }

    /// Fetches the Application from the API server, since the view may be behind. An error gives only the cause.
    pub async fn fetch_application(&self, name: &ApplicationName) -> Result<Option<Application>, String> {
        let Some((api, name)) = self.application_api(name) else { return Ok(None) };
        let path = format!("{}/{name}", api.resource_url());
        let fetched = tokio::time::timeout(REQUEST_TIME, self.0.options.cluster.get(&path)).await;
        fetched.unwrap_or_else(|_| Err("timed out".to_owned()))
    }
}
