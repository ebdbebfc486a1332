//! The crate's side of a render: the one helper that it calls, and the output.

use std::cell::Cell;
use std::io;

use ::handlebars::{
    BlockContext, Context, Handlebars, Helper, HelperDef, HelperResult, Output, RenderContext, RenderError, Renderable,
    ScopedJson, Template,
};

use super::run::Runner;
use crate::engine::template::Limits;
use crate::engine::value;

/// No template can call it, as it has a space. Its arguments are the numbers of a file and of a step.
pub const HELPER: &str = "run step";

pub fn render(
    registry: &Handlebars<'_>,
    template: &Template,
    runner: &Runner<'_, '_>,
    limits: Limits,
) -> Result<Vec<u8>, RenderError> {
    let (no_data, mut output) = (Context::null(), BoundedOutput { bytes: Vec::new(), limits });
    let mut walk = RenderContext::new(None);
    walk.register_local_helper(HELPER, Box::new(StepHelper { runner, handover: Handover::default() }));
    template.render(registry, &no_data, &mut walk, &mut output)?;
    Ok(output.bytes)
}

/// What a step can have the crate do.
pub struct Writer<'w, 'reg, 'rc> {
    step: &'w Helper<'rc>,
    registry: &'reg Handlebars<'reg>,
    context: &'rc Context,
    walk: &'w mut RenderContext<'reg, 'rc>,
    output: &'w mut dyn Output,
    handover: &'w Handover,
}

impl Writer<'_, '_, '_> {
    /// Writes a text, indented as the partials around it are.
    pub fn print(&mut self, text: String) -> HelperResult {
        self.handover.0.set(text);
        self.handover.call(self.step, self.registry, self.context, self.walk, self.output)
    }

    /// Renders the step's block if a condition holds, and otherwise its `else`.
    pub fn branch(&mut self, holds: bool) -> HelperResult {
        let block = if holds { self.step.template() } else { self.step.inverse() };
        block.map_or(Ok(()), |block| block.render(self.registry, self.context, self.walk, self.output))
    }

    pub fn is_within_line(&self) -> bool {
        self.walk.get_content_produced() && !self.walk.get_trailine_newline()
    }

    pub fn has_else(&self) -> bool {
        self.step.inverse().is_some()
    }

    /// The inline partials that `work` defines end with it.
    pub fn in_block(&mut self, work: impl FnOnce(&mut Self) -> HelperResult) -> HelperResult {
        self.walk.push_block(BlockContext::new());
        let outcome = work(self);
        self.walk.pop_block();
        outcome
    }

    /// Makes the step's block a partial.
    pub fn define_inline(&mut self, name: String) {
        if let Some((block, partial)) = self.walk.block_mut().zip(self.step.template()) {
            block.set_local_partial(name, partial);
        }
    }

    pub fn has_inline(&self, name: &str) -> bool {
        self.walk.get_partial(name).is_some()
    }

    /// Names the partial that the step's block includes.
    pub fn choose_partial(&mut self, name: String) {
        self.handover.0.set(name);
    }
}

struct StepHelper<'r, 'a, 'render> {
    runner: &'r Runner<'a, 'render>,
    handover: Handover,
}

// SAFETY: the crate asks this of every helper, for the sake of registries that threads share. This one is registered
// only in the `RenderContext` of one call of `render`, which holds `Rc`s itself and so cannot leave its thread.
#[allow(unsafe_code)]
unsafe impl Send for StepHelper<'_, '_, '_> {}
// SAFETY: as for `Send`.
#[allow(unsafe_code)]
unsafe impl Sync for StepHelper<'_, '_, '_> {}

impl HelperDef for StepHelper<'_, '_, '_> {
    fn call<'reg: 'rc, 'rc>(
        &self,
        step: &Helper<'rc>,
        registry: &'reg Handlebars<'reg>,
        context: &'rc Context,
        walk: &mut RenderContext<'reg, 'rc>,
        output: &mut dyn Output,
    ) -> HelperResult {
        let number = |index| step.param(index).and_then(|number| number.value().as_u64()).unwrap_or_default() as usize;
        let mut writer = Writer { step, registry, context, walk, output, handover: &self.handover };
        value::with_stack(|| self.runner.run(number(0), number(1), &mut writer))
    }

    /// The crate asks for a partial's name.
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        step: &Helper<'rc>,
        registry: &'reg Handlebars<'reg>,
        context: &'rc Context,
        walk: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        self.handover.call_inner(step, registry, context, walk)
    }
}

/// A text on its way to the crate, which takes one only as a helper's result.
#[derive(Default)]
struct Handover(Cell<String>);

impl HelperDef for Handover {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        _: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        Ok(ScopedJson::Derived(self.0.take().into()))
    }
}

struct BoundedOutput {
    bytes: Vec<u8>,
    limits: Limits,
}

impl Output for BoundedOutput {
    fn write(&mut self, text: &str) -> io::Result<()> {
        self.limits.check_size(self.bytes.len() + text.len()).map_err(io::Error::other)?;
        self.bytes.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
