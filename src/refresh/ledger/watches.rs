//! This module tracks the watches that Applications share, and what each has last seen.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::{Action, Summary, WatchKey};
use crate::argocd::ApplicationName;
use crate::cluster::{Cause, Fingerprint, Observation};
use crate::refresh::record::Read;

/// A read that this many Applications share is checked after the others, so that its change does not hold them up.
const POPULAR: usize = 10;

pub struct Watches {
    limit: usize,
    watches: HashMap<Arc<WatchKey>, SharedWatch>,
    quotas: HashMap<String, ProjectQuota>,
}

/// Counts one project's watches against the limit.
#[derive(Default)]
struct ProjectQuota {
    open: usize,
    /// These queries are polled until there is room to watch them.
    waiting: BTreeSet<Arc<WatchKey>>,
}

struct SharedWatch {
    users: BTreeSet<ApplicationName>,
    /// The watch counts against the project of its first user.
    project: String,
    latest: Option<(Instant, Observation)>,
}

/// Shows that a read would now give another answer.
#[derive(Clone, Debug)]
pub struct ReadChange {
    pub key: Arc<WatchKey>,
    /// The object is named as in `ConfigMap shop/settings`.
    pub object: String,
    pub is_unreadable: bool,
    pub is_popular: bool,
    pub seen_at: Instant,
}

impl ReadChange {
    pub fn describe(&self) -> String {
        format!("{} {}", self.object, if self.is_unreadable { "can no longer be read" } else { "changed" })
    }
}

impl Watches {
    pub fn new(limit: usize) -> Self {
        Self { limit, watches: HashMap::new(), quotas: HashMap::new() }
    }

    pub fn join(&mut self, key: &Arc<WatchKey>, user: &ApplicationName, project: &str, actions: &mut Vec<Action>) {
        let watch = self.watches.entry(Arc::clone(key)).or_insert_with(|| {
            let quota = self.quotas.entry(project.to_owned()).or_default();
            let polled = quota.open >= self.limit;
            if polled {
                quota.waiting.insert(Arc::clone(key));
            } else {
                quota.open += 1;
            }
            actions.push(Action::Watch { key: Arc::clone(key), polled });
            SharedWatch { users: BTreeSet::new(), project: project.to_owned(), latest: None }
        });
        watch.users.insert(user.clone());
    }

    pub fn leave(&mut self, key: &Arc<WatchKey>, user: &ApplicationName, actions: &mut Vec<Action>) {
        let Some(watch) = self.watches.get_mut(key) else { return };
        watch.users.remove(user);
        if !watch.users.is_empty() {
            return;
        }
        actions.push(Action::Unwatch(Arc::clone(key)));
        let Some(SharedWatch { project, .. }) = self.watches.remove(key) else { return };
        let Some(quota) = self.quotas.get_mut(&project) else { return };
        if !quota.waiting.remove(key) {
            match quota.waiting.pop_first() {
                Some(key) => actions.extend([Action::Unwatch(Arc::clone(&key)), Action::Watch { key, polled: false }]),
                None => quota.open -= 1,
            }
        }
        if quota.open == 0 && quota.waiting.is_empty() {
            self.quotas.remove(&project);
        }
    }

    /// Notes an observation, and returns the Applications that it concerns.
    pub fn observed(
        &mut self,
        key: &WatchKey,
        observation: Observation,
        now: Instant,
    ) -> impl Iterator<Item = &ApplicationName> {
        let users = self.watches.get_mut(key).map(|watch| {
            watch.latest = Some((now, observation));
            &watch.users
        });
        users.into_iter().flatten()
    }

    /// Returns whether the watch has been opened, and has reported nothing yet.
    pub fn is_starting(&self, key: &WatchKey) -> bool {
        self.watches.get(key).is_some_and(|watch| watch.latest.is_none())
    }

    /// Returns whether the watch last reported that nothing matches its query.
    pub fn is_empty(&self, key: &WatchKey) -> bool {
        let latest = self.watches.get(key).and_then(|watch| watch.latest.as_ref());
        matches!(latest, Some((_, Observation::Seen { fingerprint, .. })) if *fingerprint == Fingerprint::default())
    }

    /// Returns how the watch differs from `read`, which was made at `checked` or later.
    ///
    /// An older observation proves nothing, because the watch may only be behind. It reports again when it catches up.
    pub fn change(&self, key: &WatchKey, read: &Read, checked: Option<Instant>) -> Option<ReadChange> {
        let (key, watch) = self.watches.get_key_value(key)?;
        let (seen_at, observation) = watch.latest.as_ref().filter(|(seen_at, _)| Some(*seen_at) >= checked)?;
        let (object, is_unreadable) = match observation {
            Observation::Seen { fingerprint, changed, .. } if Some(*fingerprint) != read.fingerprint => {
                (changed, false)
            }
            // A cluster that is out of reach has not changed as far as anyone knows, and a render could only fail.
            Observation::Failed(error) if read.fingerprint.is_some() && error.cause != Cause::Unreachable => {
                (&None, true)
            }
            _ => return None,
        };
        let object = name_of(read, object.as_deref());
        let is_popular = watch.users.len() >= POPULAR;
        Some(ReadChange { key: Arc::clone(key), object, is_unreadable, is_popular, seen_at: *seen_at })
    }

    pub fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for watch in self.watches.values() {
            match &watch.latest {
                Some((_, Observation::Failed(_))) => summary.failing_watches += 1,
                Some((_, Observation::Seen { is_polled: true, .. })) => summary.polled_watches += 1,
                _ => summary.open_watches += 1,
            }
        }
        summary
    }
}

/// Names a read for a Kubernetes Event. `object` is the one of its objects that has changed, if that is known.
pub fn name_of(read: &Read, object: Option<&str>) -> String {
    match read.public_query() {
        Some(query) => object.map_or_else(|| query.to_string(), str::to_owned),
        None => "An object whose name is withheld".to_owned(),
    }
}
