//! The state of one render, and what a function sees of it.

use jiff::Timestamp;

use super::lookup::Lookups;
use super::{Chance, Draw, Result};
use crate::engine::template::{Limits, Site};

/// What the functions of one render share.
pub struct Context<'a> {
    pub limits: Limits,
    pub lookups: Lookups<'a>,
    pub(super) chance: &'a mut Chance,
    /// What `argocd` returns.
    pub(super) request: &'a serde_json::Value,
}

impl<'a> Context<'a> {
    pub fn new(chance: &'a mut Chance, lookups: Lookups<'a>, request: &'a serde_json::Value, limits: Limits) -> Self {
        chance.rewind();
        Self { limits, lookups, chance, request }
    }

    /// Prepares to render the same templates again, with the same random values.
    pub fn rewind(&mut self) {
        self.chance.rewind();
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
        self.context.chance.now(self.site)
    }

    pub fn draw(&mut self) -> Draw {
        self.context.chance.draw(self.site)
    }

    /// Refuses, before it is built, a result larger than any output may be.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        Ok(self.context.limits.check_size(bytes)?)
    }
}
