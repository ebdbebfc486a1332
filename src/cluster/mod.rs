//! This module reads objects from a cluster, or from a state file that stands in for one.

mod account;
mod builtin;
mod capabilities;
mod client;
mod connection;
mod discovery;
mod exchange;
mod fingerprint;
mod fleet;
mod grant;
mod handle;
mod identity;
mod kubeconfig;
mod live;
mod mutex;
mod own;
mod page;
mod proxy;
mod resource;
mod selection;
mod selector;
mod server;
mod state_file;
mod token;
mod watch;

pub use crate::engine::{Cause, Offline, Query, ReadError, Reader};
pub use account::Account;
pub use capabilities::DiscoveredCapabilities;
pub use exchange::describe as describe_error;
pub use fingerprint::Fingerprint;
pub use fleet::{Fleet, FleetMember, Registration, digest};
pub use grant::{Grant, roles, service_account};
pub use handle::Cluster;
pub use kubeconfig::find_config;
pub use live::{LiveOptions, LiveReader};
pub use page::Reading;
pub use proxy::proxy_from_environment;
pub use resource::{Catalog, Resource};
pub use selector::Selector;
pub use server::Options;
pub use state_file::{StateFile, defined_by, documents, unwrap_lists};
pub use token::ACCOUNT_NAME;
pub use watch::Observation;

#[cfg(test)]
mod tests;
