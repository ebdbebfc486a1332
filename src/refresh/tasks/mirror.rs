//! This module follows the objects of one kind, with the broker's own credentials.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Instant;

use futures::{Stream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::Refresher;
use crate::refresh::timing::{FIRST_RELIST, SLOWEST_RELIST, STEADY_WATCH};

/// An Application with its status can take a megabyte.
const PAGE_SIZE: u32 = 100;

pub enum MirrorChange<K> {
    /// The object is new, or differs from the last one of its name.
    Put(K),
    Gone {
        namespace: String,
        name: String,
    },
    /// A list has ended, so every object that exists has now been reported.
    Listed,
    /// RBAC no longer lets the broker list or watch the kind.
    Forbidden,
}

/// Holds the resource version of each object that has been reported, by its namespace and name.
type Versions = HashMap<(String, String), Option<String>>;

impl Refresher {
    /// Reports changes for ever, and whatever goes wrong. A relist shows as just the changes that it found.
    pub(super) async fn follow<K>(&self, api: Api<K>, config: watcher::Config, mut report: impl FnMut(MirrorChange<K>))
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let mut restores = self.0.restores.subscribe();
        let mut known = Versions::new();
        let mut delay = FIRST_RELIST;
        let mut last_error = String::new();
        loop {
            let started = Instant::now();
            let events = watcher(api.clone(), config.clone().page_size(PAGE_SIZE));
            let error = tokio::select! {
                error = report_until_error(events, &mut known, &mut report) => error,
                _ = restores.changed() => {
                    // The restored cluster hands out the same versions again, for other contents.
                    known.values_mut().for_each(|version| *version = None);
                    continue;
                }
            };
            if started.elapsed() > STEADY_WATCH {
                delay = FIRST_RELIST;
                last_error.clear();
            }
            if error.to_string() != last_error {
                last_error = error.to_string();
                tracing::warn!(kind = %K::kind(&()), error = last_error, "cannot follow a kind, and will keep trying");
            }
            tokio::time::sleep(delay).await;
            delay = SLOWEST_RELIST.min(delay * 2);
            if is_forbidden(&error) {
                report(MirrorChange::Forbidden);
            }
        }
    }
}

/// Stops at the first error. The watcher could go on, but the server may have been restored and not know our version.
async fn report_until_error<K: ResourceExt>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    known: &mut Versions,
    report: &mut impl FnMut(MirrorChange<K>),
) -> watcher::Error {
    let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
    let mut unlisted = Versions::new();
    let mut events = pin!(events.fuse());
    loop {
        match events.select_next_some().await {
            Ok(Event::Init) => unlisted.clone_from(known),
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                unlisted.remove(&key(&object));
                if known.insert(key(&object), object.resource_version()) != Some(object.resource_version()) {
                    report(MirrorChange::Put(object));
                }
            }
            Ok(Event::Delete(object)) => {
                let (namespace, name) = key(&object);
                known.remove(&key(&object));
                report(MirrorChange::Gone { namespace, name });
            }
            Ok(Event::InitDone) => {
                for (key, _) in std::mem::take(&mut unlisted) {
                    known.remove(&key);
                    report(MirrorChange::Gone { namespace: key.0, name: key.1 });
                }
                report(MirrorChange::Listed);
            }
            Err(error) => return error,
        }
    }
}

fn is_forbidden(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => status.code == 403,
        _ => false,
    }
}
