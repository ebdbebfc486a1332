//! This module discovers a cluster's version and APIs, as Helm gives them to `.Capabilities`.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join3};
use serde::Deserialize;

use super::ReadError;
use super::account::Account;
use super::client::{self, AccountClient};
use super::discovery::ResourceList;
use super::exchange::{self, JSON, RequestFailure, SMALL_ANSWER};
use super::resource::api_version;
use super::selection::group_version_path;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Clone, Debug, Deserialize)]
pub struct DiscoveredCapabilities {
    #[serde(rename = "gitVersion")]
    pub version: String,
    /// Lists each `group/version` and `group/version/Kind`, sorted.
    #[serde(skip)]
    pub api_versions: Vec<String>,
}

impl DiscoveredCapabilities {
    pub(super) async fn ask(account: &Account) -> Result<Self, ReadError> {
        let client = account.client()?;
        let version = client.fetch("/version", JSON, SMALL_ANSWER);
        let all = try_join3(version, api_versions(&client, "/api"), api_versions(&client, "/apis"));
        let outcome = client::within_deadline(all).await.and_then(|(version, core, groups)| {
            Ok(Self { api_versions: core.union(&groups).cloned().collect(), ..exchange::parse(&version)? })
        });
        outcome.map_err(|failure| client.server.unreachable("ask for the cluster's version and APIs", failure))
    }
}

/// Mirrors the answer to `/api` or `/apis`. Servers before 1.30 name only the versions, in `versions` or `groups`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DiscoveryRoot {
    items: Option<Vec<DiscoveredGroup>>,
    versions: Vec<String>,
    groups: Vec<BareGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DiscoveredGroup {
    metadata: kube::core::ObjectMeta,
    versions: Vec<DiscoveredVersion>,
}

#[derive(Deserialize)]
struct BareGroup {
    name: String,
    versions: Vec<DiscoveredVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DiscoveredVersion {
    version: String,
    resources: Vec<DiscoveredResource>,
    freshness: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DiscoveredResource {
    response_kind: Option<ResponseKind>,
    subresources: Vec<DiscoveredResource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

async fn api_versions(client: &AccountClient, path: &str) -> Result<BTreeSet<String>, RequestFailure> {
    let root: DiscoveryRoot = exchange::parse(&client.fetch(path, AGGREGATED, SMALL_ANSWER).await?)?;
    let Some(groups) = &root.items else { return Ok(ask_one_by_one(client, &root).await) };
    let mut names = BTreeSet::new();
    for group in groups {
        // A stale version belongs to an aggregated API that is down.
        for version in group.versions.iter().filter(|version| version.freshness != "Stale") {
            let name = api_version(group.metadata.name.as_deref().unwrap_or_default(), &version.version);
            let entries = version.resources.iter().flat_map(|entry| entry.subresources.iter().chain([entry]));
            let kinds = entries.filter_map(|entry| entry.response_kind.as_ref()).filter(|kind| !kind.kind.is_empty());
            names.extend(kinds.map(|kind| format!("{name}/{}", kind.kind)));
            names.insert(name);
        }
    }
    Ok(names)
}

async fn ask_one_by_one(client: &AccountClient, root: &DiscoveryRoot) -> BTreeSet<String> {
    let core = root.versions.iter().map(|version| ("", version));
    let grouped =
        root.groups.iter().flat_map(|group| group.versions.iter().map(|entry| (&*group.name, &entry.version)));
    let asking = core.chain(grouped).map(|(group, version)| async move {
        let mut names = vec![api_version(group, version)];
        let answer = client.fetch(&group_version_path(group, version), JSON, SMALL_ANSWER).await;
        if let Ok(ResourceList { group_version, resources }) = answer.and_then(|json| exchange::parse(&json)) {
            names.extend(resources.into_iter().flatten().map(|entry| format!("{group_version}/{}", entry.kind)));
        }
        names
    });
    join_all(asking).await.into_iter().flatten().collect()
}
