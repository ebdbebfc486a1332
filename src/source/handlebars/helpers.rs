//! This module renders one file, and provides the helpers that the handlebars crate calls meanwhile.

use std::cell::RefCell;
use std::io;

use ::handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, Output, PathAndJson, RenderContext, RenderError,
    RenderErrorReason, Renderable, ScopedJson, Template,
};
use send_wrapper::SendWrapper;
use serde_json::Value as Json;

use super::annotate::{ANNOTATION, CALL, FIND_PARTIAL, FunctionCall, INCLUDE, PRINT, REQUIRE, ROOT};
use super::data;
use super::file::HandlebarsFile;
use super::partials::{Partials, registered_name};
use crate::engine::functions;
use crate::engine::template::{Site, TemplateLimits};
use crate::engine::value::{self, Numbers, Value, json};
use crate::source::error::Error;

/// These functions accept undefined arguments, since their purpose is to deal with them.
const LENIENT: [&str; 4] = ["default", "coalesce", "empty", "required"];

/// An error names at most this many of the partials that led to it.
const MAX_INCLUDES_SHOWN: usize = 10;

// The crate recurses without a check, so the stack for a file's blocks and for the deepest data is reserved beforehand.
const STACK_PER_BLOCK: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };
const STACK_PER_LEVEL_OF_DATA: usize = if cfg!(debug_assertions) { 2 << 10 } else { 512 };

type Result<T> = std::result::Result<T, RenderError>;

pub struct FileRenderer<'a, 'state> {
    /// The last file is the one to render, and the others are partials.
    files: &'a [HandlebarsFile],
    partials: &'a Partials,
    state: RefCell<&'a mut functions::Context<'state>>,
    limits: TemplateLimits,
    stack_bytes: usize,
    /// This stack holds the results of inner calls until the enclosing call takes them.
    results: RefCell<Vec<Value>>,
    /// These partials are being rendered, outermost first. After a failure, the ones that led to it remain here.
    inclusions: RefCell<Vec<Inclusion<'a>>>,
}

struct Inclusion<'a> {
    site: Site<'a>,
    /// This many blocks and partials enclose the partial's text.
    depth: usize,
    /// An inline partial has no file.
    partial: Option<&'a HandlebarsFile>,
}

impl<'a, 'state> FileRenderer<'a, 'state> {
    pub fn new(files: &'a [HandlebarsFile], partials: &'a Partials, state: &'a mut functions::Context<'state>) -> Self {
        let limits = state.limits;
        let deepest = files.iter().map(|file| file.annotations.depth).max().unwrap_or(0);
        let stack_bytes = (deepest + 16) * STACK_PER_BLOCK + value::DEFAULT_MAX_DEPTH * STACK_PER_LEVEL_OF_DATA;
        let state = RefCell::new(state);
        Self {
            files,
            partials,
            state,
            limits,
            stack_bytes,
            results: RefCell::default(),
            inclusions: RefCell::default(),
        }
    }

    pub fn run(
        &self,
        registry: &Handlebars<'_>,
        template: &Template,
        context: &Context,
    ) -> std::result::Result<Vec<u8>, Error> {
        let mut output = BoundedOutput { bytes: Vec::new(), limits: self.limits };
        let mut scope = RenderContext::new(None);
        // The crate wants helpers that threads could share. Ours never leave this thread, which the wrapper checks.
        scope.register_local_helper(INCLUDE, Box::new(IncludeHelper(SendWrapper::new(self))));
        for name in [PRINT, CALL, REQUIRE, ROOT, FIND_PARTIAL] {
            scope.register_local_helper(name, Box::new(ValueHelper(SendWrapper::new(self))));
        }
        let rendered = self
            .check_depth(self.main().annotations.depth)
            .and_then(|()| self.with_stack(|| template.render(registry, context, &mut scope, &mut output)));
        rendered.map(|()| output.bytes).map_err(|error| self.explain(&error))
    }

    /// Runs `work` with the stack that any one file needs, up to the next partial.
    fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        stacker::maybe_grow(self.stack_bytes, self.stack_bytes * 2, work)
    }

    fn main(&self) -> &'a HandlebarsFile {
        &self.files[self.files.len() - 1]
    }

    /// Returns the file of an annotated tag, and the tag's index in that file's annotations.
    fn annotation(&self, helper: &Helper<'_>) -> Option<(&'a HandlebarsFile, usize)> {
        let numbers = helper.hash_get(ANNOTATION)?.value();
        let number = |index: usize| usize::try_from(numbers.get(index)?.as_u64()?).ok();
        Some((self.files.get(number(0)?)?, number(1)?))
    }

    fn evaluate(&self, helper: &Helper<'_>, scope: &RenderContext<'_, '_>) -> Result<Json> {
        let call = self.annotation(helper).map(|(file, index)| (file, &file.annotations.calls[index]));
        match (helper.name(), call, &helper.params()[..]) {
            (CALL, Some((file, call)), arguments) => self.call(file, call, arguments),
            (PRINT, Some((file, fallback)), [field]) if field.is_value_missing() => {
                Ok(data::to_text(&self.call(file, fallback, &[])?).into())
            }
            (PRINT, _, [printed]) => Ok(data::to_text(defined(printed)?).into()),
            (REQUIRE, _, [subject]) => defined(subject).map(|_| Json::Null),
            (FIND_PARTIAL, _, [name]) => Ok(self.find_partial(data::to_text(defined(name)?), scope).into()),
            (other, ..) => Err(RenderErrorReason::HelperNotFound(other.to_owned()).into()),
        }
    }

    fn call(&self, file: &HandlebarsFile, call: &FunctionCall, given: &[PathAndJson<'_>]) -> Result<Json> {
        let function = call.function.as_str();
        let mut arguments = Vec::with_capacity(given.len());
        // The last argument's result is on top of the stack.
        for (argument, takes_result) in given.iter().zip(&call.takes_result).rev() {
            arguments.push(if *takes_result {
                self.results.borrow_mut().pop().unwrap_or_default()
            } else if LENIENT.contains(&function) {
                json::from_serde(argument.value(), Numbers::Whole)
            } else {
                json::from_serde(defined(argument)?, Numbers::Whole)
            });
        }
        arguments.reverse();
        let result = functions::call(function, &arguments, file.site(call.offset), &mut self.state.borrow_mut())
            .map_err(|reason| problem(format!("error calling {function}: {reason}")))?;
        if call.feeds_function {
            self.results.borrow_mut().push(result);
            return Ok(Json::Null);
        }
        data::to_json(&result).map_err(problem)
    }

    /// Returns the name by which the crate knows the partial. An inline partial takes precedence over any file.
    fn find_partial(&self, name: String, scope: &RenderContext<'_, '_>) -> String {
        if scope.get_partial(&name).is_some() {
            return name;
        }
        let Some(number) = self.partials.find(&name, &self.main().name) else { return name };
        if let Some(inclusion) = self.inclusions.borrow_mut().last_mut() {
            inclusion.partial = self.files.get(number);
        }
        registered_name(number)
    }

    fn enter_partial(&self, site: Site<'a>, depth_in_file: usize) -> HelperResult {
        let mut inclusions = self.inclusions.borrow_mut();
        let depth = inclusions.last().map_or(0, |outer| outer.depth) + depth_in_file;
        if inclusions.len() >= self.limits.include_depth {
            return Err(problem(format!("partials nest more than {} deep (--max-include-depth)", inclusions.len())));
        }
        self.check_depth(depth)?;
        inclusions.push(Inclusion { site, depth, partial: None });
        Ok(())
    }

    fn check_depth(&self, depth: usize) -> HelperResult {
        let limit = self.limits.template_depth;
        if depth > limit {
            return Err(problem(format!("blocks and partials nest more than {limit} deep (--max-template-depth)")));
        }
        Ok(())
    }

    /// Ends the innermost partial. `joins_lines` says that its output ended mid-line where its tag needed a line break.
    fn leave_partial(&self, joins_lines: bool) {
        let partial = self.inclusions.borrow_mut().pop().and_then(|inclusion| inclusion.partial);
        if let Some(HandlebarsFile { name, text, .. }) = partial
            && joins_lines
            && !text.ends_with('\n')
        {
            let warning = format!("{name} has no final newline, so the line after its tag is joined to its last");
            self.state.borrow_mut().warn(warning);
        }
    }

    /// Converts the error that ended the render, and adds its position and its likely cause.
    fn explain(&self, error: &RenderError) -> Error {
        let number = error.template_name.as_deref().and_then(|number| number.parse::<usize>().ok());
        let file = number.and_then(|number| self.files.get(number)).unwrap_or(self.main());
        let offset = file.offset(error.line_no.unwrap_or(1), error.column_no.unwrap_or(1));

        let inclusions = self.inclusions.borrow();
        let mut sites = vec![file.site(offset)];
        sites.extend(inclusions.iter().rev().map(|inclusion| inclusion.site));
        sites.dedup_by_key(|site| (site.file, site.offset));

        let mut report = file.error(offset, describe(error));
        for site in sites.iter().skip(1).take(MAX_INCLUDES_SHOWN) {
            report = report.included_from(*site);
        }
        if let RenderErrorReason::MissingVariable(_) = error.reason()
            && let Some(query) = self.state.borrow().lookups.last_missing()
        {
            report = report.with_note(format!("an earlier lookup found nothing: {query} was not found"));
        }
        report.into()
    }
}

struct ValueHelper<'r, 'a, 'state>(SendWrapper<&'r FileRenderer<'a, 'state>>);

impl HelperDef for ValueHelper<'_, '_, '_> {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        context: &'rc Context,
        scope: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>> {
        if helper.name() == ROOT {
            return Ok(ScopedJson::Context(context.data(), Vec::new()));
        }
        self.0.evaluate(helper, scope).map(ScopedJson::Derived)
    }
}

struct IncludeHelper<'r, 'a, 'state>(SendWrapper<&'r FileRenderer<'a, 'state>>);

impl HelperDef for IncludeHelper<'_, '_, '_> {
    fn call<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        registry: &'reg Handlebars<'reg>,
        context: &'rc Context,
        scope: &mut RenderContext<'reg, 'rc>,
        output: &mut dyn Output,
    ) -> HelperResult {
        let renderer = *self.0;
        let (Some((file, index)), Some(tag)) = (renderer.annotation(helper), helper.template()) else { return Ok(()) };
        let include = &file.annotations.includes[index];
        renderer.enter_partial(file.site(include.offset), include.depth)?;
        renderer.with_stack(|| tag.render(registry, context, scope, output))?;
        let ends_mid_line = scope.get_content_produced() && !scope.get_trailine_newline();
        renderer.leave_partial(include.needs_line_break && ends_mid_line);
        Ok(())
    }
}

struct BoundedOutput {
    bytes: Vec<u8>,
    limits: TemplateLimits,
}

impl Output for BoundedOutput {
    fn write(&mut self, text: &str) -> io::Result<()> {
        self.limits.check_size(self.bytes.len() + text.len()).map_err(io::Error::other)?;
        self.bytes.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// Fails if an argument is undefined. The crate's strict mode does not check the arguments of our helpers.
fn defined<'j>(argument: &'j PathAndJson<'_>) -> Result<&'j Json> {
    if argument.is_value_missing() {
        return Err(RenderError::strict_error(argument.relative_path()));
    }
    Ok(argument.value())
}

fn problem(message: String) -> RenderError {
    RenderErrorReason::Other(message).into()
}

fn describe(error: &RenderError) -> String {
    match error.reason() {
        RenderErrorReason::MissingVariable(Some(path)) => format!("{path} is not defined"),
        RenderErrorReason::MissingVariable(None) => "there is no such key or index".to_owned(),
        RenderErrorReason::InvalidJsonIndex(key) => format!("this looks for the key {key:?} in a list"),
        RenderErrorReason::ParamNotFoundForIndex(helper, _) | RenderErrorReason::ParamNotFoundForName(helper, _) => {
            format!("an argument of {helper} is missing or not defined")
        }
        RenderErrorReason::PartialNotFound(name) => format!("there is no partial {name:?}: add the file _{name}.hbs"),
        RenderErrorReason::PartialBlockNotFound => "this partial needs a block: include it with {{#> ...}}".to_owned(),
        RenderErrorReason::DecoratorNotFound(_) => {
            "the only decorator is {{#*inline \"name\"}}...{{/inline}}".to_owned()
        }
        RenderErrorReason::IOError(error) => error.to_string(),
        other => other.to_string(),
    }
}
