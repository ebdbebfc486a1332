//! Why a render failed.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::engine::functions::lookup::Mask;
use crate::engine::template;
use crate::engine::value::TooDeep;

/// What failed, where, and how to fix it, ready to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// The parts of the message that come from the repository, which a mask leaves readable.
    #[serde(skip)]
    public: Vec<String>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<TooDeep> for Error {
    fn from(too_deep: TooDeep) -> Self {
        Self::at("the values", too_deep)
    }
}

impl From<template::Error> for Error {
    fn from(error: template::Error) -> Self {
        Self { message: error.to_string(), public: error.public_phrases() }
    }
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), public: Vec::new() }
    }

    /// An error in a file, parameter or flag.
    pub fn at(place: impl Display, problem: impl Display) -> Self {
        Self::new(format_args!("{place}: {problem}"))
    }

    /// As [`Self::at`], for a place that is certainly not made from a Secret's value.
    pub fn in_file(place: impl Display, problem: impl Display) -> Self {
        Self { public: vec![place.to_string()], ..Self::at(place, problem) }
    }

    /// Adds a line that says what to do.
    pub fn help(self, advice: impl Display) -> Self {
        Self { message: format!("{}\nhelp: {advice}", self.message.trim_end()), ..self }
    }

    /// Adds a line that says what may have led to this.
    pub fn note(self, fact: impl Display) -> Self {
        Self { message: format!("{}\nnote: {fact}", self.message.trim_end()), ..self }
    }

    /// The error without the values of Secrets.
    pub fn masked(&self, mask: &Mask) -> Self {
        Self::new(mask.apply_except(&self.message, &self.public))
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}
