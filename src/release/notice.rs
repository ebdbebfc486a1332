//! What a source's owner should know about its generated values.

use serde::{Deserialize, Serialize};

/// It gives one Event, and `doctor` repeats it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The Event's reason, such as `UnstableOutput`.
    pub reason: String,
    /// Values of Secrets are masked in it.
    pub message: String,
}

impl Notice {
    pub(super) fn new(reason: &str, message: String) -> Self {
        Self { reason: reason.to_owned(), message }
    }
}
