//! Why a render failed.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::engine::value::TooDeep;

/// What failed, where, and how to fix it, ready to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<TooDeep> for Error {
    fn from(too_deep: TooDeep) -> Self {
        Self::at("the values", too_deep)
    }
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string() }
    }

    /// An error in a file, parameter or flag.
    pub fn at(place: impl Display, problem: impl Display) -> Self {
        Self::new(format_args!("{place}: {problem}"))
    }

    /// Adds a line that says what to do.
    pub fn help(self, advice: impl Display) -> Self {
        Self::new(format_args!("{}\nhelp: {advice}", self.message.trim_end()))
    }

    /// Adds a line that says what may have led to this.
    pub fn note(self, fact: impl Display) -> Self {
        Self::new(format_args!("{}\nnote: {fact}", self.message.trim_end()))
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}
