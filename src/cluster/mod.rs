//! Reading objects from a cluster, or from what stands in for one.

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
mod own;
mod page;
mod resource;
mod selection;
mod selector;
mod server;
mod state_file;
mod token;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::engine::{Cause, Offline, Query, ReadError, Reader};
pub use account::Account;
pub use capabilities::Capabilities;
pub use exchange::describe as describe_error;
pub use fingerprint::Fingerprint;
pub use fleet::{Fleet, Member, Registration, digest};
pub use grant::{Grant, roles, service_account};
pub use handle::Cluster;
pub use kubeconfig::find_config;
pub use live::{LiveOptions, LiveReader};
pub use page::Reading;
pub use resource::Resource;
pub use selector::Selector;
pub use server::Options;
pub use state_file::{StateFile, defined_by, documents, unwrap_lists};

/// The service account that lookups run as, in the destination namespace.
pub const ACCOUNT_NAME: &str = "argocd-templating";

/// A reader that also knows how its cluster serves each kind.
pub trait Catalog: Reader {
    /// The resource of the query's kind, or `None` if its group version is served without it.
    fn resource(&mut self, query: &Query) -> Result<Option<Resource>, ReadError>;
}

/// What a watch has to tell about its query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The matching objects as they are now.
    Seen {
        fingerprint: Fingerprint,
        /// The object whose change led to this, where it is known: `ConfigMap shop/settings`.
        changed: Option<String>,
        /// No watch is open, so the next change will be seen only by the next list.
        is_polled: bool,
    },
    /// The query cannot be answered at present. The watch keeps trying.
    Failed(ReadError),
}

/// No lock in this module guards anything that a panic could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
