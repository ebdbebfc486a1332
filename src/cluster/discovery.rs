//! This module finds the resource that serves a kind. It asks about each group version separately, so that a broken one
//! harms no other.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use tokio::time::Instant;

use super::exchange::{self, RequestFailure};
use super::mutex::lock;
use super::resource::Resource;
use super::{Query, selection};

/// A known kind is cached for this long. A removed kind is noticed sooner, by the 404 of its list.
const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Discovery {
    versions: Mutex<HashMap<String, Listing>>,
}

#[derive(Clone)]
struct Listing {
    asked: Instant,
    /// This is `None` if the group version is not served.
    resources: Option<Arc<[Resource]>>,
}

impl Listing {
    fn find(&self, kind: &str) -> Option<&Resource> {
        self.resources.as_deref()?.iter().find(|resource| resource.kind == kind)
    }
}

impl Discovery {
    /// Returns the resource of the query's kind, or `None` if its group version is served without that kind.
    /// A kind's absence is cached for `absence_lifetime` only. `fetch` gets the document at a path.
    pub async fn resource<F: Future<Output = Result<Vec<u8>, RequestFailure>>>(
        &self,
        query: &Query,
        absence_lifetime: Duration,
        fetch: impl FnOnce(String) -> F,
    ) -> Result<Option<Resource>, RequestFailure> {
        let path = selection::version_path(query)?;
        let known = lock(&self.versions).get(&path).cloned().filter(|listing| {
            let lifetime = if listing.find(&query.kind).is_some() { KEPT_FOR } else { absence_lifetime };
            listing.asked.elapsed() < lifetime
        });
        let listing = match known {
            Some(listing) => listing,
            None => {
                let listing = ask(query, fetch(path.clone())).await?;
                let mut versions = lock(&self.versions);
                versions.retain(|_, listing| listing.asked.elapsed() < KEPT_FOR);
                versions.insert(path, listing.clone());
                listing
            }
        };
        if listing.resources.is_none() {
            return Err(selection::unserved(query).into());
        }
        Ok(listing.find(&query.kind).cloned())
    }

    pub fn forget(&self, query: &Query) {
        if let Ok(path) = selection::version_path(query) {
            lock(&self.versions).remove(&path);
        }
    }
}

async fn ask(
    query: &Query,
    document: impl Future<Output = Result<Vec<u8>, RequestFailure>>,
) -> Result<Listing, RequestFailure> {
    let asked = Instant::now();
    let json = match document.await {
        Err(failure) if failure.is(StatusCode::NOT_FOUND) => return Ok(Listing { asked, resources: None }),
        outcome => outcome?,
    };
    let (group, version) = query.group_and_version();
    let resources = exchange::parse::<ResourceList>(&json)?.resources.into_iter().flatten();
    let resources = resources.filter(|entry| !entry.name.contains('/')).map(|entry| {
        let allows = |verb| entry.verbs.iter().flatten().any(|allowed| allowed == verb);
        Resource {
            group: group.to_owned(),
            version: version.to_owned(),
            namespaced: entry.namespaced,
            listable: allows("list"),
            watchable: allows("watch"),
            kind: entry.kind,
            plural: entry.name,
        }
    });
    Ok(Listing { asked, resources: Some(resources.collect()) })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceList {
    pub group_version: String,
    pub resources: Option<Vec<ResourceEntry>>,
}

#[derive(Deserialize)]
pub struct ResourceEntry {
    name: String,
    pub kind: String,
    #[serde(default)]
    namespaced: bool,
    verbs: Option<Vec<String>>,
}
