//! The state of one render, and what a function sees of it.

use jiff::Timestamp;

use super::lookup::Lookups;
use super::{Draw, Entropy, Result};
use crate::engine::template::{Limits, Site};

/// What the functions of one render share.
pub struct Context<'a> {
    pub limits: Limits,
    pub lookups: Lookups<'a>,
    /// What the source's owner should know of this render, each once.
    pub warnings: Vec<String>,
    pub entropy: &'a mut Entropy,
    /// How often `fail` or `required` has refused to go on.
    pub refusals: usize,
    /// Whether they then give an empty string and no error, as under `helm lint`.
    pub ignores_refusals: bool,
    /// What `argocd` returns.
    pub(super) request: &'a serde_json::Value,
}

impl<'a> Context<'a> {
    pub fn new(entropy: &'a mut Entropy, lookups: Lookups<'a>, request: &'a serde_json::Value, limits: Limits) -> Self {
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

/// One call of a function.
pub struct Call<'a, 'render> {
    pub context: &'a mut Context<'render>,
    pub site: Site<'a>,
}

impl Call<'_, '_> {
    /// The time, which stands still during a render.
    pub fn now(&mut self) -> Timestamp {
        self.context.entropy.now(self.site)
    }

    pub fn draw(&mut self) -> Draw {
        self.context.entropy.draw(self.site)
    }

    /// Refuses, before it is built, a result larger than any output may be.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        Ok(self.context.limits.check_size(bytes)?)
    }
}
