//! Defines where a lookup's answer comes from, and the ways in which a read can fail.

use serde::{Deserialize, Serialize};

use super::Query;

/// Answers a render's lookups.
pub trait Reader {
    /// Returns the JSON of the object or list as Helm's `lookup` gives it. `None` means "not found" and nothing else.
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError>;

    /// Returns an object that [`Self::read`] has not found because this reader withholds it from templates.
    fn read_withheld(&mut self, _: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        Ok(None)
    }
}

/// Finds nothing, as `helm template` does.
pub struct Offline;

impl Reader for Offline {
    fn read(&mut self, _: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        Ok(None)
    }
}

/// Reports a failed read. An object that is not found is an answer, and not a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ReadError {
    pub cause: Cause,
    /// The message says what failed, why, and how to fix it.
    pub message: String,
}

impl ReadError {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// RBAC does not allow the read, or the minting of a token for it.
    Forbidden,
    /// The service account that would read does not exist.
    NoAccount,
    /// The cluster serves no such kind.
    UnknownKind,
    /// No answer came, or none in time.
    Unreachable,
    /// The answer is over the size limit.
    TooLarge,
    /// The query is invalid, so no cluster could answer it.
    BadQuery,
    /// Our own policy does not allow the read.
    Refused,
}

impl Cause {
    /// Returns the label that metrics use for this cause.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Forbidden => "forbidden",
            Self::NoAccount => "no_account",
            Self::UnknownKind => "unknown_kind",
            Self::Unreachable => "unreachable",
            Self::TooLarge => "too_large",
            Self::BadQuery => "bad_query",
            Self::Refused => "refused",
        }
    }
}
