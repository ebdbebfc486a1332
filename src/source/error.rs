//! This module defines the error of a failed render.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::engine::functions::lookup::Mask;
use crate::engine::template;
use crate::engine::value::TooDeep;

/// An error is ready to print: it says what failed, where, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// These parts of the message come from the repository, so the mask leaves them readable.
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

    /// Creates an error in a file, parameter or flag.
    pub fn at(place: impl Display, problem: impl Display) -> Self {
        Self::new(format_args!("{place}: {problem}"))
    }

    /// Works like [`Self::at`], but the mask leaves `place` readable, so it must not be made from a Secret's value.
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

    /// Returns the error with the values of Secrets hidden.
    pub fn masked(&self, mask: &Mask) -> Self {
        Self::new(mask.apply_except(&self.message, &self.public))
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}
