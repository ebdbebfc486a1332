//! A notice tells a source's owner about a problem, such as generated values that change at every render.

use serde::{Deserialize, Serialize};

/// Each notice becomes one Event, and `doctor` repeats it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// This becomes the Event's reason, such as `UnstableOutput`.
    pub reason: String,
    /// Values from Secrets are masked in the message.
    pub message: String,
}

impl Notice {
    pub(super) fn new(reason: &str, message: String) -> Self {
        Self { reason: reason.to_owned(), message }
    }
}
