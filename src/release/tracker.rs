//! This module describes what Argo CD knows about the Application that is being rendered.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::functions::lookup::{ObjectId, Ownership};

/// Tells a render which live objects belong to its Application, and what that Application's status is.
pub trait Tracker: Ownership {
    /// Returns the Application's status. This may cost a request, so call it only when the answer is needed.
    fn status(&self) -> &ApplicationStatus;

    /// Returns whether this render generates the same values as the render whose output an unfinished sync applies.
    fn draws_as_unfinished_sync(&self) -> bool {
        false
    }
}

/// The default value describes an Application that is not stored anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplicationStatus {
    pub uid: String,
    pub inventory: Inventory,
    /// This is true if more than one of the Application's sources produces manifests.
    pub has_several_sources: bool,
    /// Each of these release names is used by more than one source that sets `remember`.
    pub shared_memories: BTreeSet<String>,
    /// This is true if a sync of the Application has ever succeeded.
    pub was_deployed: bool,
    /// This is true while a sync is requested or running.
    pub is_syncing: bool,
    /// Lists the revisions of the last sync, if that sync is running or has failed.
    pub unfinished_sync: Vec<String>,
    /// This is true if a hard refresh caused the render.
    pub is_hard_refresh: bool,
}

impl ApplicationStatus {
    /// Returns whether a sync may have applied only part of the manifests.
    pub fn is_half_synced(&self) -> bool {
        self.is_syncing || !self.unfinished_sync.is_empty()
    }

    /// Returns whether a sync of this revision is running or has failed.
    pub fn is_unfinished(&self, revision: &serde_json::Value) -> bool {
        self.unfinished_sync.iter().any(|synced| revision == synced)
    }
}

/// Lists the objects in an Application's `status.resources`: those in its manifests, and those that it would prune.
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

    /// An empty inventory does not prove that nothing is deployed: a recreated Application starts with an empty one.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.hooks.is_empty()
    }

    /// Returns whether the object is listed as an ordinary resource rather than a hook.
    pub fn has(&self, id: &ObjectId) -> bool {
        self.objects.contains(&start_of_line(id))
    }

    pub fn has_hook(&self, id: &ObjectId) -> bool {
        self.hooks.contains(&start_of_line(id))
    }

    /// Returns the objects that Argo CD prunes if the manifests lack them, with their API versions. It prunes no CRD.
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
