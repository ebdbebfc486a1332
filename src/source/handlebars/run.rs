//! The one helper that runs the steps of compiled files.

use std::cell::{Cell, RefCell};
use std::io;

use ::handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, Output, PathAndJson, RenderContext, RenderError,
    RenderErrorReason, Renderable, ScopedJson,
};
use serde_json::Value as Json;

use super::compile::{Action, Compiled, Step};
use super::json;
use crate::functions;
use crate::value::Value;

/// Both have a space, so that no template can spell them.
pub const HELPER: &str = "run step";
pub const STEP: &str = "file and step";

/// The functions whose purpose is to deal with what is not defined.
const LENIENT: [&str; 4] = ["default", "coalesce", "empty", "required"];

/// An error names no more of the partials that led to it.
const MAX_CHAIN: usize = 10;

pub struct Runner<'a, 'render> {
    files: &'a [&'a Compiled],
    state: RefCell<&'a mut functions::Context<'render>>,
    /// The results of nested calls, until the call around them takes them.
    results: RefCell<Vec<Value>>,
    max_depth: usize,
    depth: Cell<usize>,
    chain: RefCell<Vec<String>>,
}

impl<'a, 'render> Runner<'a, 'render> {
    pub fn new(files: &'a [&'a Compiled], state: &'a mut functions::Context<'render>, max_depth: usize) -> Self {
        let (results, depth, chain) = Default::default();
        Self { files, state: RefCell::new(state), results, max_depth, depth, chain }
    }

    pub fn as_helper(&self) -> impl HelperDef + Send + Sync {
        StepHelper(Values(self))
    }

    /// After an error, where the partials around it were included, innermost first.
    pub fn into_chain(self) -> Vec<String> {
        self.chain.into_inner()
    }

    fn step(&self, helper: &Helper<'_>) -> Result<(&'a Compiled, &'a Step), RenderError> {
        let find = || {
            let numbers = helper.hash_get(STEP)?.value();
            let number = |index: usize| usize::try_from(numbers.get(index)?.as_u64()?).ok();
            let file = *self.files.get(number(0)?)?;
            Some((file, file.steps.get(number(1)?)?))
        };
        find().ok_or_else(|| RenderErrorReason::HelperNotFound(helper.name().to_owned()).into())
    }

    fn evaluate(&self, helper: &Helper<'_>) -> Result<Json, RenderError> {
        let (file, step) = self.step(helper)?;
        let call = |function: &str, arguments: &[Value]| {
            functions::call(function, arguments, file.site(step.offset), &mut self.state.borrow_mut())
                .map_err(|problem| failure(format!("error calling {function}: {problem}")))
        };
        let as_json = |result: Value| json::from_value(&result).map_err(failure);
        match (&step.action, helper.param(0)) {
            (Action::Call { function, nested, is_nested }, _) => {
                let result = call(function, &self.arguments(function, nested, helper.params())?)?;
                if !is_nested {
                    return as_json(result);
                }
                self.results.borrow_mut().push(result);
                Ok(Json::Null)
            }
            // A field comes before a function, since `{{title}}` and `{{date}}` are likelier to be fields.
            (Action::Print, Some(printed)) => match printed.relative_path() {
                Some(name) if printed.is_value_missing() && takes_nothing(name) => {
                    Ok(text(&as_json(call(name, &[])?)?))
                }
                _ => defined(printed).map(text),
            },
            (Action::Require, Some(required)) => defined(required).map(|_| Json::Null),
            _ => Ok(Json::Null),
        }
    }

    fn arguments(&self, function: &str, nested: &[bool], given: &[PathAndJson<'_>]) -> Result<Vec<Value>, RenderError> {
        let mut arguments = Vec::with_capacity(given.len());
        for (argument, is_nested) in given.iter().zip(nested).rev() {
            arguments.push(match is_nested {
                true => self.results.borrow_mut().pop().unwrap_or(Value::Nil),
                false if LENIENT.contains(&function) => json::to_value(argument.value()),
                false => json::to_value(defined(argument)?),
            });
        }
        arguments.reverse();
        Ok(arguments)
    }

    fn include(&self, file: &Compiled, step: &Step, render: impl FnOnce() -> HelperResult) -> HelperResult {
        let depth = self.depth.get();
        if depth >= self.max_depth {
            return Err(failure(format!("partials nest more than {depth} deep (--max-include-depth)")));
        }
        self.depth.set(depth + 1);
        // Any file may be the one that is included.
        let deepest = self.files.iter().copied().max_by_key(|file| file.deepest).unwrap_or(file);
        let rendered = deepest.with_stack(render);
        self.depth.set(depth);

        let mut chain = self.chain.borrow_mut();
        // An error that has no position yet is about this very tag.
        if rendered.as_ref().is_err_and(|error| error.line_no.is_some()) && chain.len() < MAX_CHAIN {
            chain.push(file.site(step.offset).to_string());
            chain.dedup();
        }
        rendered
    }
}

/// The steps that give a value. The crate writes that out with the indentation of the partial around it.
struct Values<'r, 'a, 'render>(&'r Runner<'a, 'render>);

/// All steps.
struct StepHelper<'r, 'a, 'render>(Values<'r, 'a, 'render>);

// SAFETY: the crate asks this of every helper, for the sake of registries that threads share. This one is registered
// only in the `RenderContext` of one call of `render`, which holds `Rc`s itself and so cannot leave its thread.
#[allow(unsafe_code)]
unsafe impl Send for StepHelper<'_, '_, '_> {}
// SAFETY: as for `Send`.
#[allow(unsafe_code)]
unsafe impl Sync for StepHelper<'_, '_, '_> {}

impl HelperDef for Values<'_, '_, '_> {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        self.0.evaluate(helper).map(ScopedJson::Derived)
    }
}

impl HelperDef for StepHelper<'_, '_, '_> {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        registry: &'reg Handlebars<'reg>,
        context: &'rc Context,
        scope: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        self.0.call_inner(helper, registry, context, scope)
    }

    fn call<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        registry: &'reg Handlebars<'reg>,
        context: &'rc Context,
        scope: &mut RenderContext<'reg, 'rc>,
        output: &mut dyn Output,
    ) -> HelperResult {
        let Some(partial) = helper.template() else { return self.0.call(helper, registry, context, scope, output) };
        let Values(runner) = self.0;
        let (file, step) = runner.step(helper)?;
        runner.include(file, step, || partial.render(registry, context, scope, output))
    }
}

fn takes_nothing(function: &str) -> bool {
    functions::signature(function).is_some_and(|signature| signature.parameters.is_empty())
}

fn defined<'a>(argument: &'a PathAndJson<'_>) -> Result<&'a Json, RenderError> {
    if argument.is_value_missing() {
        Err(RenderError::strict_error(argument.relative_path()))
    } else {
        Ok(argument.value())
    }
}

/// Lists and maps print as JSON, which is YAML too, where the crate would print `[object]`.
fn text(value: &Json) -> Json {
    if value.is_array() || value.is_object() { value.to_string().into() } else { value.clone() }
}

fn failure(message: String) -> RenderError {
    RenderErrorReason::Other(message).into()
}

pub struct BoundedOutput {
    bytes: Vec<u8>,
    limit: usize,
}

impl BoundedOutput {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl Output for BoundedOutput {
    fn write(&mut self, text: &str) -> io::Result<()> {
        if self.bytes.len() + text.len() > self.limit {
            return Err(io::Error::other(format!("the output is larger than {} bytes (--max-output)", self.limit)));
        }
        self.bytes.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
