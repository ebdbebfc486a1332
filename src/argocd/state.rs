//! Holds Argo CD's objects as last seen, and the clusters that they name.

use std::collections::{BTreeMap, HashMap};

use super::{
    AppProject, Application, ApplicationName, ArgoSettings, CacheScope, ClusterSecret, Destination, Permissions,
};
use super::{LOCAL_NAME, LOCAL_SERVER, RepositorySecrets};
use crate::cluster::{Fleet, FleetMember, ReadError};

pub struct ArgoState {
    /// Argo CD runs in this namespace.
    pub namespace: String,
    pub applications: HashMap<ApplicationName, Application>,
    pub projects: HashMap<String, AppProject>,
    pub settings: ArgoSettings,
    /// This is empty unless the administrator has opted in to using Argo CD's cluster Secrets.
    cluster_secrets: BTreeMap<String, ClusterSecret>,
    pub repository_secrets: RepositorySecrets,
    /// Lists further names and URLs by which Argo CD knows the local cluster.
    pub local_names: Vec<String>,
    pub fleet: Fleet,
}

/// Names a cluster that lookups can read.
#[derive(Clone)]
pub enum LookupTarget {
    Local,
    Remote(FleetMember),
}

impl ArgoState {
    pub fn new(namespace: String, local_names: Vec<String>, fleet: Fleet) -> Self {
        Self {
            namespace,
            applications: HashMap::new(),
            projects: HashMap::new(),
            settings: ArgoSettings::default(),
            cluster_secrets: BTreeMap::new(),
            repository_secrets: RepositorySecrets::default(),
            local_names,
            fleet,
        }
    }

    /// Stores the cluster Secret under `name`, or forgets that name if `secret` is `None`.
    pub fn put_cluster_secret(&mut self, name: String, secret: Option<ClusterSecret>) {
        match secret.as_ref().and_then(ClusterSecret::registration) {
            Some(registration) => self.fleet.register(registration),
            None => self.fleet.unregister(&name),
        }
        match secret {
            Some(secret) => self.cluster_secrets.insert(name, secret),
            None => self.cluster_secrets.remove(&name),
        };
    }

    pub fn permissions(&self, project: &str) -> Option<Permissions> {
        let find = |name: &str| self.projects.get(name);
        let permissions = find(project)?.permissions(&self.settings, find, self.cluster_secrets.values());
        Some(permissions.with_repositories(self.repository_secrets.urls_scoped_to(project)))
    }

    pub fn cache_scope(&self, project: &str) -> Option<CacheScope> {
        Some(CacheScope::new(&self.settings, self.projects.get(project)?))
    }

    /// Finds the cluster of that name or server URL, if there are credentials for it.
    pub fn find(&self, cluster: &str) -> Result<Option<LookupTarget>, ReadError> {
        if self.local_aliases().any(|alias| alias.trim_end_matches('/') == cluster.trim_end_matches('/')) {
            return Ok(Some(LookupTarget::Local));
        }
        Ok(self.fleet.find(cluster)?.map(LookupTarget::Remote))
    }

    /// Lists each way in which a project may name a namespace of the cluster.
    pub(super) fn destinations(&self, target: &LookupTarget, namespace: &str) -> Vec<Destination> {
        let destination = |name: &str, server: &str| Destination {
            name: name.into(),
            server: server.into(),
            namespace: namespace.into(),
        };
        match target {
            LookupTarget::Remote(member) => vec![destination(&member.name, &member.server)],
            LookupTarget::Local => {
                let (servers, names): (Vec<_>, Vec<_>) = self.local_aliases().partition(|alias| alias.contains("://"));
                servers.iter().flat_map(|server| names.iter().map(|name| destination(name, server))).collect()
            }
        }
    }

    fn local_aliases(&self) -> impl Iterator<Item = &str> {
        let secrets = self.cluster_secrets.values();
        let renamed = secrets.clone().filter(|secret| secret.server == LOCAL_SERVER && !secret.name.is_empty());
        // Nothing keeps an administrator from giving the usual name to another cluster.
        let is_taken = secrets.clone().any(|secret| secret.name == LOCAL_NAME);
        let given = self.local_names.iter().chain(renamed.map(|secret| &secret.name)).map(String::as_str);
        given.chain([LOCAL_SERVER]).chain((!is_taken).then_some(LOCAL_NAME))
    }
}

impl PartialEq for LookupTarget {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Local, Self::Local) => true,
            (Self::Remote(one), Self::Remote(other)) => one.server == other.server,
            _ => false,
        }
    }
}
