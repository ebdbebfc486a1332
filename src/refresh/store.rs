//! Replicas share these objects through the API server: `Render`s, Leases, and the ConfigMap that pauses them.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

use super::record::{Record, RecordKey, StoredRecord};

/// Selects the replicas' Leases in Argo CD's namespace.
pub const LEASE_SELECTOR: &str = "app.kubernetes.io/name=argocd-templating";
/// A Lease lists in this annotation which of `landlock` and `seccomp` confine its replica's renders.
pub const SANDBOX_ANNOTATION: &str = "argocd-templating.io/sandbox";
/// This ConfigMap in Argo CD's namespace is the switch that pauses refreshing.
pub const PAUSE_CONFIG_MAP: &str = "argocd-templating";

pub fn is_paused(config_map: &ConfigMap) -> bool {
    let paused = config_map.data.as_ref().and_then(|data| data.get("paused"));
    paused.is_some_and(|paused| paused.trim().eq_ignore_ascii_case("true"))
}

/// Wraps a record as a Kubernetes object.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RenderObject {
    api_version: String,
    kind: String,
    pub metadata: ObjectMeta,
    /// This is `None` if the record cannot be read, because one unreadable object must not fail the whole list.
    #[serde(flatten, deserialize_with = "if_readable")]
    pub record: Option<Record>,
}

impl RenderObject {
    pub(super) fn new(key: &RecordKey, record: Record, version: Option<u64>) -> Self {
        use k8s_openapi::Resource;
        let resource_version = version.map(|version| version.to_string());
        let metadata = ObjectMeta { name: Some(key.name.clone()), resource_version, ..ObjectMeta::default() };
        Self { api_version: Self::API_VERSION.into(), kind: Self::KIND.into(), metadata, record: Some(record) }
    }

    pub(super) fn into_stored(self) -> Option<(RecordKey, StoredRecord)> {
        let record = self.record?;
        let version = self.metadata.resource_version?.parse().ok()?;
        let key = RecordKey { application: record.render.entry.application.clone(), name: self.metadata.name? };
        Some((key, StoredRecord { version, record }))
    }
}

fn if_readable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Record>, D::Error> {
    Ok(serde_json::from_value(Json::deserialize(deserializer)?).ok())
}

impl k8s_openapi::Resource for RenderObject {
    const API_VERSION: &'static str = "argocd-templating.io/v1alpha1";
    const GROUP: &'static str = "argocd-templating.io";
    const KIND: &'static str = "Render";
    const VERSION: &'static str = "v1alpha1";
    const URL_PATH_SEGMENT: &'static str = "renders";
    type Scope = k8s_openapi::NamespaceResourceScope;
}

impl k8s_openapi::Metadata for RenderObject {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = include_str!("../../tests/cases/formats/render-v1alpha1.yaml");

    #[test]
    fn a_released_object_opens_whole_and_keeps_its_name() {
        let released: Json = serde_yaml::from_str(RELEASED).unwrap();
        let (key, stored) = RenderObject::deserialize(&released).unwrap().into_stored().unwrap();
        assert_eq!(key, RecordKey::of(&stored.record.render.entry));
        assert_eq!(
            serde_json::to_value(RenderObject::new(&key, stored.record, Some(stored.version))).unwrap(),
            released
        );
    }

    #[test]
    fn an_unreadable_object_does_not_fail_its_list() {
        let broken: Json = serde_yaml::from_str(&RELEASED.replace("outcome: Blocked", "outcome: 3")).unwrap();
        assert!(RenderObject::deserialize(&broken).unwrap().record.is_none());
    }
}
