//! What Argo CD sends and stores, and the decisions that it makes from them. Nothing here talks to a server.

mod admission;
mod application;
mod cluster_secret;
mod cron;
mod digest;
mod directory;
mod entry;
mod patterns;
mod project;
mod request;
mod settings;
mod source;
mod sync;
mod tracking;
mod windows;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

pub use admission::Admission;
pub use application::{Application, Destination, OnChange, SyncStatus};
pub use cluster_secret::ClusterSecret;
pub use digest::Digest;
pub use directory::{Directory, Place};
pub use entry::{ApplicationName, Entry, Overridden};
pub use project::{AppProject, Permissions};
pub use request::Request;
pub use settings::Settings;
pub use source::Source;
pub use sync::NoSync;
pub use tracking::Tracking;

/// The name by which a source asks for this plugin.
pub const PLUGIN_NAME: &str = "argocd-templating-v1.0";
/// Argo CD's URL for the cluster that it runs in.
pub const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
/// Argo CD's name for that cluster, unless a cluster Secret gives it another.
pub const LOCAL_NAME: &str = "in-cluster";

/// Gives one of Argo CD's kinds what kube needs to list and watch it.
macro_rules! argo_resource {
    ($kind:ident, $plural:literal) => {
        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = "argoproj.io/v1alpha1";
            const GROUP: &'static str = "argoproj.io";
            const KIND: &'static str = stringify!($kind);
            const VERSION: &'static str = "v1alpha1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = kube::core::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}

argo_resource!(Application, "applications");
argo_resource!(AppProject, "appprojects");

/// One malformed object must not stop the list or watch that carries it. It is taken as empty, which permits nothing.
fn or_empty<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(from_json(Json::deserialize(deserializer)?).unwrap_or_default())
}

/// As in Go, null is the same as absent.
fn from_json<T: DeserializeOwned>(mut json: Json) -> Result<T, serde_json::Error> {
    let mut pending = vec![&mut json];
    while let Some(value) = pending.pop() {
        match value {
            Json::Array(items) => pending.extend(items),
            Json::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                pending.extend(fields.values_mut());
            }
            _ => {}
        }
    }
    serde_json::from_value(json)
}
