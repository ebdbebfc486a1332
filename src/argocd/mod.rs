//! This module models what Argo CD sends and stores, and the decisions that it makes. Nothing here talks to a server.

mod admission;
mod application;
mod archive;
mod cache_key;
mod cluster_secret;
mod cron;
mod digest;
mod entry;
mod lenient;
pub mod native;
mod patterns;
mod project;
mod repository_secret;
mod request;
mod resource_filter;
mod settings;
mod source;
mod state;
mod sync;
mod tracking;
mod windows;

pub use admission::Admission;
pub use application::{Application, Destination, OnChange, SyncStatus};
pub use archive::Archive;
pub use cache_key::CacheScope;
pub use cluster_secret::ClusterSecret;
pub use digest::Digest;
pub use entry::{ApplicationName, CacheEntry, FileFacts, Overridden};
use lenient::{from_json, or_empty};
pub use project::{AppProject, Permissions};
pub use repository_secret::RepositorySecrets;
pub use request::{RenderRequest, without_vendor_suffix};
pub use resource_filter::ResourceFilter;
pub use settings::ArgoSettings;
pub use source::Source;
pub use state::{ArgoState, LookupTarget};
pub use sync::NoSync;
pub use tracking::Tracking;

/// A source asks for this plugin by this name.
pub const PLUGIN_NAME: &str = "argocd-templating-v1.0";
/// The broker writes to Applications under this name.
pub const FIELD_MANAGER: &str = "argocd-templating";
/// Argo CD uses this URL for the cluster that it runs in.
pub const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
/// Argo CD uses this name for the cluster that it runs in, unless a cluster Secret gives that cluster another.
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
