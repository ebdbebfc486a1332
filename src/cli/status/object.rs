//! Finds the object that `--reads` names, and decides which queries match it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList, ObjectMeta};
use serde::Deserialize;

use crate::cli::argocd::MAX_ANSWER;
use crate::cli::console::Failure;
use crate::cluster::{self, Cluster, Query, Resource, Selector};

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);

/// Holds `KIND/NAME` as the user wrote it.
#[derive(Clone)]
pub struct ObjectName {
    /// This is a kind, its plural or its short name, in lower case.
    kind: String,
    /// Holds what follows the first dot: a group, perhaps after a version.
    group: Option<String>,
    name: String,
}

impl FromStr for ObjectName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').unwrap_or_default();
        if kind.is_empty() || name.is_empty() || name.contains('/') {
            return Err("write KIND/NAME, such as secret/db, and give the namespace with -n");
        }
        let mut parts = kind.splitn(2, '.').map(str::to_lowercase);
        Ok(Self { kind: parts.next().unwrap_or_default(), group: parts.next(), name: name.to_owned() })
    }
}

impl ObjectName {
    fn means(&self, resource: &Resource, short_names: &[String]) -> bool {
        let Resource { group, version, kind, plural, .. } = resource;
        let is_kind = self.kind.eq_ignore_ascii_case(kind) || self.kind == *plural || short_names.contains(&self.kind);
        is_kind && self.group.as_ref().is_none_or(|given| given == group || *given == format!("{version}.{group}"))
    }
}

pub struct RequestedObject {
    /// Without a group, a name such as `certificate` can mean several kinds. All of them count.
    kinds: Vec<CandidateKind>,
    namespace: String,
    name: String,
}

struct CandidateKind {
    resource: Resource,
    /// Holds the object's labels in the local cluster, if it exists there and the user may read it.
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Debug, PartialEq)]
pub enum Match {
    Yes,
    /// The match depends on labels that are not known.
    Perhaps,
    No,
}

impl RequestedObject {
    /// The `recorded` queries tell of kinds that only other clusters serve.
    pub async fn find(
        cluster: &Cluster,
        wanted: &ObjectName,
        namespace: Option<&str>,
        recorded: impl Iterator<Item = &Query>,
    ) -> Result<Self, Failure> {
        let namespace = namespace.map_or_else(|| cluster.client().default_namespace().to_owned(), str::to_owned);
        let mut kinds = Vec::new();
        for resource in served(cluster, wanted).await? {
            let query = Query::new(&resource.api_version(), &resource.kind, &namespace, &wanted.name);
            kinds.push(CandidateKind { labels: labels(cluster, &query).await, resource });
        }
        let recorded: BTreeSet<_> = recorded.map(|query| (&query.api_version, &query.kind)).collect();
        for (api_version, kind) in recorded {
            let resource = Resource::by_convention(api_version, kind, true);
            if wanted.means(&resource, &[]) {
                kinds.push(CandidateKind { resource, labels: None });
            }
        }
        if kinds.is_empty() {
            // To answer that nobody reads a mistyped kind would invite deleting the object.
            let kind = [Some(&*wanted.kind), wanted.group.as_deref()].into_iter().flatten().collect::<Vec<_>>();
            let message = format!("the cluster has no kind {:?}. `kubectl api-resources` lists them.", kind.join("."));
            return Err(Failure::new(message));
        }
        Ok(Self { kinds, namespace, name: wanted.name.clone() })
    }

    /// `is_local` says whether the query goes to the cluster that Argo CD runs in.
    pub fn matches(&self, query: &Query, is_local: bool) -> Match {
        let is_of_query = |kind: &&CandidateKind| {
            kind.resource.kind == query.kind && kind.resource.group == query.group_and_version().0
        };
        let Some(CandidateKind { resource, labels }) = self.kinds.iter().find(is_of_query) else { return Match::No };
        let is_in_namespace = !resource.namespaced || ["", &self.namespace].contains(&&*query.namespace);
        if !is_in_namespace || !["", &self.name].contains(&&*query.name) {
            return Match::No;
        }
        match (Selector::parse(&query.selector), labels) {
            _ if query.selector.is_empty() => Match::Yes,
            (Err(_), _) => Match::No,
            (Ok(selector), Some(labels)) if is_local => {
                if selector.matches(|key| labels.get(key).map(String::as_str)) {
                    Match::Yes
                } else {
                    Match::No
                }
            }
            (Ok(_), _) => Match::Perhaps,
        }
    }
}

impl fmt::Display for RequestedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(CandidateKind { resource, .. }) = self.kinds.first() else { return f.write_str(&self.name) };
        let namespace = if resource.namespaced { &self.namespace } else { "" };
        Query::new("", &resource.kind, namespace, &self.name).fmt(f)
    }
}

/// Returns the resources of the cluster that the user's word for the kind means.
async fn served(cluster: &Cluster, wanted: &ObjectName) -> Result<Vec<Resource>, Failure> {
    let client = cluster.client();
    let groups = tokio::time::timeout(DISCOVERY_TIMEOUT, client.list_api_groups()).await?;
    let groups = groups.map_err(|error| Failure::new(cluster::describe_error(&error)))?.groups;
    let versions = groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
    let ask = async |version: String| match &*version {
        "v1" => client.list_core_api_resources(&version).await,
        _ => client.list_api_group_resources(&version).await,
    };
    let questions = ["v1".to_owned()].into_iter().chain(versions);
    let answers = questions.map(|version| tokio::time::timeout(DISCOVERY_TIMEOUT, ask(version)));
    let mut served = Vec::new();
    // An aggregated API that is down must not keep the others from being found.
    for APIResourceList { group_version, resources } in
        futures::future::join_all(answers).await.into_iter().flatten().flatten()
    {
        for APIResource { name, kind, namespaced, short_names, .. } in resources {
            let resource = Resource { plural: name, ..Resource::by_convention(&group_version, &kind, namespaced) };
            let is_subresource = resource.plural.contains('/');
            if !is_subresource && wanted.means(&resource, &short_names.unwrap_or_default()) {
                served.push(resource);
            }
        }
    }
    Ok(served)
}

async fn labels(cluster: &Cluster, query: &Query) -> Option<BTreeMap<String, String>> {
    #[derive(Deserialize)]
    struct Labelled {
        metadata: ObjectMeta,
    }
    let json = cluster.own_account().read(query, MAX_ANSWER).await.ok()?.json?;
    Some(serde_json::from_slice::<Labelled>(&json).ok()?.metadata.labels.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_written_as_for_kubectl() {
        let resource = Resource::by_convention("apps/v1", "Deployment", true);
        let means = |text: &str| text.parse::<ObjectName>().map(|name| name.means(&resource, &["deploy".into()])).ok();
        for text in ["Deployment/a", "deployments/a", "deploy/a", "deployment.apps/a", "deployments.v1.apps/a.b"] {
            assert_eq!(means(text), Some(true), "{text}");
        }
        assert_eq!(["secret/a", "deployment.other.example/a"].map(means), [Some(false); 2]);
        assert_eq!(["deployment", "deployment/", "/a", "deployment/shop/a"].map(means), [None; 4]);
    }

    #[test]
    fn the_local_objects_labels_say_nothing_of_another_cluster() {
        let labels = Some([("tier".to_owned(), "web".to_owned())].into());
        let kinds = vec![CandidateKind { resource: Resource::by_convention("v1", "Secret", true), labels }];
        let object = RequestedObject { kinds, namespace: "shop".into(), name: "db".into() };
        let query = Query::new("v1", "Secret", "shop", "").with_selector("tier=data");
        assert_eq!([true, false].map(|is_local| object.matches(&query, is_local)), [Match::No, Match::Perhaps]);
    }
}
