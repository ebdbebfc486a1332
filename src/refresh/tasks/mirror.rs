//! Following the objects of one kind, as the broker itself.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
/// An Application with its status can take a megabyte.
const PAGE_SIZE: u32 = 100;

pub enum Change<K> {
    /// It is new, or differs from the last one of its name.
    Put(K),
    Gone {
        namespace: String,
        name: String,
    },
    /// What has been reported is now all there is.
    Listed,
    /// RBAC no longer lets us know.
    Forbidden,
}

/// Reports changes for ever, and whatever goes wrong. A relist shows as just the changes that it found.
pub async fn follow<K>(api: Api<K>, config: watcher::Config, mut report: impl FnMut(Change<K>))
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut known = HashMap::new();
    let (mut delay, mut last_error) = (FIRST_RETRY, String::new());
    loop {
        let mut unlisted = HashMap::new();
        let mut events = pin!(watcher(api.clone(), config.clone().page_size(PAGE_SIZE)));
        while let Some(event) = events.next().await {
            let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
            match event {
                Ok(Event::Init) => unlisted.clone_from(&known),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    unlisted.remove(&key(&object));
                    if known.insert(key(&object), object.resource_version()) != Some(object.resource_version()) {
                        report(Change::Put(object));
                    }
                    delay = FIRST_RETRY;
                }
                Ok(Event::Delete(object)) => {
                    let (namespace, name) = key(&object);
                    known.remove(&key(&object));
                    report(Change::Gone { namespace, name });
                }
                Ok(Event::InitDone) => {
                    for (key, _) in std::mem::take(&mut unlisted) {
                        known.remove(&key);
                        report(Change::Gone { namespace: key.0, name: key.1 });
                    }
                    report(Change::Listed);
                    last_error.clear();
                }
                Err(error) => {
                    if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                        tracing::warn!(kind = %K::kind(&()), error = last_error, "cannot follow a kind, and will keep trying");
                    }
                    tokio::time::sleep(delay).await;
                    delay = SLOWEST_RETRY.min(delay * 2);
                    if is_forbidden(&error) {
                        // Starting over gives a new `Listed` when the right is back.
                        report(Change::Forbidden);
                        break;
                    }
                }
            }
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
