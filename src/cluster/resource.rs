//! A resource describes how a cluster serves one kind.

use crate::engine::{Query, ReadError, Reader};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub listable: bool,
    pub watchable: bool,
}

impl Resource {
    /// Returns a resource that is named as Kubernetes names its own: by the English plural of the kind.
    pub fn by_convention(api_version: &str, kind: &str, namespaced: bool) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let inferred = kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(group, version, kind));
        let kube::core::ApiResource { group, version, kind, plural, .. } = inferred;
        Self { group, version, kind, plural, namespaced, listable: true, watchable: true }
    }

    pub fn api_version(&self) -> String {
        api_version(&self.group, &self.version)
    }
}

/// Extends a reader with the knowledge of how its cluster serves each kind.
pub trait Catalog: Reader {
    /// Returns the resource of the query's kind, or `None` if its group version is served without that kind.
    fn resource(&mut self, query: &Query) -> Result<Option<Resource>, ReadError>;
}

pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}
