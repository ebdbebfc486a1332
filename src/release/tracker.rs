//! What Argo CD knows of the Application that is being rendered.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::functions::lookup::{ObjectId, Owner};

/// Tells a render which live objects are its Application's, and how that Application stands.
pub trait Tracker: Owner {
    /// This may cost a request, so a render asks only when it needs the answer.
    fn status(&self) -> &ApplicationStatus;

    /// Whether this render draws the same values as the one whose output an unfinished sync applies.
    fn draws_as_unfinished_sync(&self) -> bool {
        false
    }
}

/// The default is that of an Application which is not stored anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplicationStatus {
    pub uid: String,
    pub inventory: Inventory,
    /// Whether more than one of its sources gives manifests.
    pub has_several_sources: bool,
    /// The release names that more than one of its sources with the parameter `remember` have.
    pub shared_memories: BTreeSet<String>,
    /// Whether a sync of it has ever succeeded.
    pub was_deployed: bool,
    /// Whether a sync is asked for or running.
    pub is_syncing: bool,
    /// The revisions of the last sync, if it is running or has failed.
    pub unfinished_sync: Vec<String>,
    /// Whether this render answers a hard refresh.
    pub is_hard_refresh: bool,
}

impl ApplicationStatus {
    /// Whether a sync may have applied only a part of the manifests.
    pub fn is_half_synced(&self) -> bool {
        self.is_syncing || !self.unfinished_sync.is_empty()
    }

    /// Whether the sync that is running or has failed is one of this revision.
    pub fn is_unfinished(&self, revision: &serde_json::Value) -> bool {
        self.unfinished_sync.iter().any(|synced| revision == synced)
    }
}

/// The objects in an Application's `status.resources`: those in its manifests, and those that it would prune.
///
/// The broker holds one for each of thousands of Applications, so it is plain text with a line for each object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// Each line is `group/kind/namespace/name/version`. None of these parts can hold a slash.
    objects: String,
    hooks: String,
}

impl Inventory {
    pub fn add(&mut self, id: &ObjectId, version: &str) {
        self.objects += &format!("{}{version}", start_of_line(id));
    }

    pub fn add_hook(&mut self, id: &ObjectId) {
        self.hooks += &start_of_line(id);
    }

    /// An empty inventory proves nothing: an Application that is made again starts with one, beside its old objects.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.hooks.is_empty()
    }

    /// Whether it lists this object, and not as a hook.
    pub fn has(&self, id: &ObjectId) -> bool {
        self.objects.contains(&start_of_line(id))
    }

    pub fn has_hook(&self, id: &ObjectId) -> bool {
        self.hooks.contains(&start_of_line(id))
    }

    /// The objects that Argo CD prunes if the manifests lack them, with their API versions. It prunes no CRD.
    pub fn prunable(&self) -> impl Iterator<Item = (ObjectId, String)> {
        let entries = self.objects.lines().filter_map(|line| {
            let parts: Vec<_> = line.split('/').map(str::to_owned).collect();
            let [group, kind, namespace, name, version] = parts.try_into().ok()?;
            let api_version = if group.is_empty() { version } else { format!("{group}/{version}") };
            Some((ObjectId { group, kind, namespace, name }, api_version))
        });
        entries.filter(|(id, _)| !id.is_definition())
    }
}

fn start_of_line(ObjectId { group, kind, namespace, name }: &ObjectId) -> String {
    format!("\n{group}/{kind}/{namespace}/{name}/")
}
