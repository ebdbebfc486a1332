//! What Argo CD knows of the Application that is being rendered.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Serialize};

use crate::engine::functions::lookup::{ObjectId, Owner};

/// Tells a render which live objects are its Application's, and how that Application stands.
pub trait Tracker: Owner {
    /// This may cost a request, so a render asks only when it needs the answer.
    fn status(&self) -> &ApplicationStatus;
}

/// The default is that of an Application which is not stored anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplicationStatus {
    pub uid: String,
    pub inventory: Inventory,
    /// Whether more than one of its sources gives manifests.
    pub has_several_sources: bool,
    /// Whether a sync of it has ever succeeded.
    pub was_deployed: bool,
    /// Whether a sync is asked for or running.
    pub is_syncing: bool,
    /// Whether this render answers a hard refresh.
    pub is_hard_refresh: bool,
}

/// The objects in an Application's `status.resources`: those in its manifests, and those that it would prune.
///
/// The broker holds one for each of thousands of Applications, so it keeps hashes and no names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    prunable: BTreeSet<u64>,
    hooks: BTreeSet<u64>,
    definitions: BTreeSet<u64>,
}

impl Inventory {
    pub fn add(&mut self, id: &ObjectId) {
        let set = if id.is_definition() { &mut self.definitions } else { &mut self.prunable };
        set.insert(hash(id));
    }

    pub fn add_hook(&mut self, id: &ObjectId) {
        self.hooks.insert(hash(id));
    }

    /// An empty inventory proves nothing: an Application that is made again starts with one, beside its old objects.
    pub fn is_empty(&self) -> bool {
        self.prunable.is_empty() && self.hooks.is_empty() && self.definitions.is_empty()
    }

    /// Whether it lists this object, and not as a hook.
    pub fn has(&self, id: &ObjectId) -> bool {
        self.prunable.contains(&hash(id)) || self.definitions.contains(&hash(id))
    }

    pub fn has_hook(&self, id: &ObjectId) -> bool {
        self.hooks.contains(&hash(id))
    }

    /// Whether Argo CD might prune something if the manifests held only these objects.
    pub fn may_exceed(&self, objects: impl IntoIterator<Item = ObjectId>) -> bool {
        self.is_empty() || !self.prunable.is_subset(&objects.into_iter().map(|id| hash(&id)).collect())
    }
}

/// The broker and the runner are one program, so they hash alike.
fn hash(id: &ObjectId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}
