//! The rig runs a real control plane and a real Argo CD, as plain processes that end with the test process.
//!
//! Take the cheapest that will do:
//!
//! | Call | Gives | For |
//! |---|---|---|
//! | [`Cluster::shared`] | an API server | commands that read a cluster |
//! | [`Argo::shared`] | Argo CD with the plugin, on a cluster of its own | tests that keep to their tenants |
//! | [`Argo::exclusive`] | the same, with no other test running on it | faults, flags, counters |
//! | [`Cluster::start`], [`Argo::start`] | a new one | spokes; changes that cannot be undone |
//!
//! There is no kubelet: pods never run, and a deleted namespace stays Terminating. The clusters that Argo CD deploys
//! to have a garbage collector. After a failure the logs are kept, and the failure says where.

mod application;
mod argo;
mod cluster;
mod control_plane;
mod etcd;
mod network;
mod process;
mod project;
mod repository;
mod scratch;
mod sidecar;
mod tenant;
mod tools;
mod wait;

pub use application::{Application, ApplicationBuilder, PLUGIN};
pub use argo::{Argo, SharedArgo};
pub use cluster::Cluster;
pub use etcd::Etcd;
pub use network::{FileServer, Link};
pub use process::{Outcome, Process, documents, run};
pub use project::Project;
pub use repository::Repository;
pub use scratch::{folder, free_port, project_file, unique, write_files};
pub use sidecar::{Sidecar, SidecarOptions};
pub use tenant::{Grant, Granted, Tenant};
pub use tools::{command, plugin};
pub use wait::{block_on, eventually, eventually_equal, eventually_within, holds_for};
