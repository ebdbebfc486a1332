//! Reading objects from a cluster, or from what stands in for one.

mod error;
mod fingerprint;
mod query;

pub use error::{Cause, ReadError};
pub use fingerprint::Fingerprint;
pub use query::Query;

/// Answers a render's lookups.
pub trait Reader {
    /// The JSON of the object or list as Helm's `lookup` gives it. `None` means "not found" and nothing else.
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError>;
}

/// Finds nothing, as `helm template` does.
pub struct Offline;

impl Reader for Offline {
    fn read(&mut self, _: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        Ok(None)
    }
}

/// What a watch has to tell about its query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The matching objects as they are now.
    Seen {
        fingerprint: Fingerprint,
        /// The object whose change led to this, where it is known: `ConfigMap shop/settings`.
        changed: Option<String>,
    },
    /// The query cannot be answered at present. The watch keeps trying.
    Failed(ReadError),
}
