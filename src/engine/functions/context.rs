//! Defines the state of one render, and the view of it that a function gets.

use jiff::Timestamp;

use super::lookup::Lookups;
use super::{Draw, Entropy, Result};
use crate::engine::template::{Site, TemplateLimits};

/// All function calls of one render share this state.
pub struct Context<'a> {
    pub limits: TemplateLimits,
    pub lookups: Lookups<'a>,
    /// These warnings go to the source's owner. None is listed twice.
    pub warnings: Vec<String>,
    pub entropy: &'a mut Entropy,
    /// Counts the calls of `fail`, and those of `required` with a missing value.
    pub refusals: usize,
    /// Makes `fail` and `required` give an empty string instead of an error, as under `helm lint`. A missing value that
    /// is passed for a string then counts as a refusal too.
    pub ignores_refusals: bool,
    /// The template function `argocd` returns this value.
    pub(super) request: &'a serde_json::Value,
}

impl<'a> Context<'a> {
    pub fn new(
        entropy: &'a mut Entropy,
        lookups: Lookups<'a>,
        request: &'a serde_json::Value,
        limits: TemplateLimits,
    ) -> Self {
        entropy.rewind();
        Self { limits, lookups, warnings: Vec::new(), entropy, request, refusals: 0, ignores_refusals: false }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Prepares to render the same templates again, with the same random values.
    pub fn rewind(&mut self) {
        self.entropy.rewind();
        self.refusals = 0;
        self.lookups.has_failed = false;
    }
}

/// Gives a function the render's state, and the site that it is called from.
pub struct Call<'a, 'render> {
    pub context: &'a mut Context<'render>,
    pub site: Site<'a>,
}

impl Call<'_, '_> {
    /// Returns the time, which stands still during a render.
    pub fn now(&mut self) -> Timestamp {
        self.context.entropy.now(self.site)
    }

    pub fn draw(&mut self) -> Draw {
        self.context.entropy.draw(self.site)
    }

    /// Fails if a result of this size would exceed the output limit. Call it before building the result.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        Ok(self.context.limits.check_size(bytes)?)
    }
}
