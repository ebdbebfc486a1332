//! Running the steps of a compiled file, as the crate comes to them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use ::handlebars::{HelperResult, RenderError, RenderErrorReason};

use super::compile::{Action, Compiled, Step};
use super::evaluate::{self, Evaluator, Given};
use super::expression::{Call, Named};
use super::partials::{Partials, registered_name};
use super::scope::{Scope, Scopes, Turn};
use super::writer::Writer;
use super::{data, problem};
use crate::engine::functions;
use crate::engine::template::{self, ErrorKind, Site};
use crate::engine::value::{Map, Value};
use crate::source::error::Error;

/// An error names no more of the partials that led to it.
const MAX_INCLUDES_SHOWN: usize = 10;

pub struct Runner<'a, 'render> {
    main: &'a Compiled,
    partials: &'a Partials,
    evaluator: RefCell<Evaluator<'a, 'render>>,
    /// How many partials are being rendered.
    includes: Cell<usize>,
    /// How many steps are under way. The stack that they take is not counted as the render's memory.
    depth: Cell<usize>,
    /// After a failure, its tag, and then those that included its partial, innermost first.
    sites: RefCell<Vec<Site<'a>>>,
    unended: RefCell<BTreeSet<&'a str>>,
}

impl<'a, 'render> Runner<'a, 'render> {
    pub fn new(
        main: &'a Compiled,
        partials: &'a Partials,
        root: Value,
        state: &'a mut functions::Context<'render>,
    ) -> Self {
        let evaluator = RefCell::new(Evaluator { scopes: Scopes::new(root), state });
        Self {
            main,
            partials,
            evaluator,
            includes: Cell::default(),
            depth: Cell::default(),
            sites: RefCell::default(),
            unended: RefCell::default(),
        }
    }

    /// Runs a step of the file with this number.
    pub fn run(&self, file: usize, step: usize, writer: &mut Writer<'_, '_, '_>) -> HelperResult {
        let file = self.partials.numbered(file).unwrap_or(self.main);
        let step = file.steps.get(step).ok_or_else(|| problem("there is no such step"))?;
        let site = file.site(step.offset);
        let text = |expression| self.evaluator.borrow_mut().text(expression, site);
        let depth = self.depth.replace(self.depth.get() + 1);
        let outcome = match &step.action {
            _ if depth >= self.evaluator.borrow().state.limits.template_depth => {
                Err(problem(format!("blocks and partials nest more than {depth} deep (--max-template-depth)")))
            }
            Action::Print(expression) => text(expression).and_then(|text| writer.print(text)),
            Action::Block(call) => self.block(call, site, writer),
            Action::Include { partial, needs_line_break } => self.include(partial, site, writer).map(|file| {
                let is_joined = *needs_line_break && writer.is_within_line();
                let unended = file.filter(|file| is_joined && !file.has_final_line_break());
                self.unended.borrow_mut().extend(unended.map(|file| file.name.as_str()));
            }),
            Action::Define(name) => text(name).map(|name| writer.define_inline(name)),
            Action::UnknownDecorator => Err(problem("the only decorator is {{#*inline \"name\"}}...{{/inline}}")),
        };
        self.depth.set(depth);
        outcome.inspect_err(|_| self.note_failure(step, site))
    }

    /// The error that ended the render, with its place and its likely cause.
    pub fn explain(&self, error: &RenderError) -> Error {
        let sites = self.sites.borrow();
        let Some((site, includes)) = sites.split_first() else { return Error::at(&self.main.name, describe(error)) };
        let mut report = template::Error::new(ErrorKind::Other, *site, describe(error));
        for include in includes {
            report = report.with_note(format!("included from {include}"));
        }
        if let RenderErrorReason::MissingVariable(_) = error.reason()
            && let Some(query) = self.evaluator.borrow().state.lookups.last_missing()
        {
            report = report.with_note(format!("an earlier lookup found nothing: {query} was not found"));
        }
        Error::new(report)
    }

    /// The files that ended within a line, where the tag that included them needed a line break.
    pub fn into_unended(self) -> BTreeSet<&'a str> {
        self.unended.into_inner()
    }

    fn block(&self, call: &'a Call, site: Site<'_>, writer: &mut Writer<'_, '_, '_>) -> HelperResult {
        let given = self.evaluator.borrow_mut().given(&call.arguments, site)?;
        let name = call.name.as_str();
        let subject = || given.positional.first().ok_or_else(|| evaluate::missing_argument(name, 0));
        match name {
            "raw" => writer.branch(true),
            "log" => Ok(()),
            "if" | "unless" => writer.branch(holds(subject()?.as_ref(), &given) == (name == "if")),
            "each" | "with" => match (subject()?, call.arguments.positional.first()) {
                (Some(subject), _) if name == "with" && subject.is_true() => self.with(call, subject, writer),
                (Some(subject @ (Value::List(_) | Value::Map(_))), _) if subject.is_true() => {
                    self.each(call, subject, writer)
                }
                (None, Some(path)) if !writer.has_else() => Err(evaluate::not_defined(path)),
                _ => writer.branch(false),
            },
            _ => match evaluate::helper(name, &given)? {
                Value::Bool(holds) => writer.branch(holds),
                other => writer.print(data::to_text(&other).map_err(problem)?),
            },
        }
    }

    fn with(&self, call: &'a Call, subject: &Value, writer: &mut Writer<'_, '_, '_>) -> HelperResult {
        let parameters = call.block_parameters.iter().map(String::as_str).zip([subject.clone()]).collect();
        let turn = self.evaluator.borrow().scopes.current().turn.clone();
        writer.in_block(|writer| self.within(Scope { context: subject.clone(), parameters, turn }, writer))
    }

    fn each(&self, call: &'a Call, subject: &Value, writer: &mut Writer<'_, '_, '_>) -> HelperResult {
        let entries: Vec<(Option<Value>, Value)> = match subject {
            Value::Map(map) => map.entries().into_iter().map(|(key, value)| (Some(key.into()), value)).collect(),
            _ => subject.as_list().into_iter().flatten().map(|item| (None, item.clone())).collect(),
        };
        let count = entries.len();
        writer.in_block(|writer| {
            entries.into_iter().enumerate().try_for_each(|(index, (key, context))| {
                let turn = Turn { index, is_last: index + 1 == count, key };
                let names = call.block_parameters.iter().map(String::as_str);
                let parameters = names.zip([context.clone(), turn.place()]).collect();
                self.within(Scope { context, parameters, turn: Some(turn) }, writer)
            })
        })
    }

    /// Returns the partial's file, if it has one.
    fn include(
        &self,
        partial: &'a Named,
        site: Site<'_>,
        writer: &mut Writer<'_, '_, '_>,
    ) -> Result<Option<&'a Compiled>, RenderError> {
        let name = self.evaluator.borrow_mut().text(&partial.name, site)?;
        let given = self.evaluator.borrow_mut().given(&partial.arguments, site)?;
        let depth = self.includes.get();
        if depth >= self.evaluator.borrow().state.limits.include_depth {
            return Err(problem(format!("partials nest more than {depth} deep (--max-include-depth)")));
        }
        let scope = (name != "@partial-block").then(|| partial_scope(self.evaluator.borrow().scopes.current(), given));
        let number = self.partials.find(&name, &self.main.name).filter(|_| !writer.has_inline(&name));
        writer.choose_partial(number.map_or(name, registered_name));
        self.includes.set(depth + 1);
        let rendered = match scope {
            Some(scope) => self.within(scope, writer),
            None => writer.branch(true),
        };
        self.includes.set(depth);
        rendered.map(|()| self.partials.numbered(number?))
    }

    /// Renders the step's block in a scope.
    fn within(&self, scope: Scope<'a>, writer: &mut Writer<'_, '_, '_>) -> HelperResult {
        self.evaluator.borrow_mut().scopes.push(scope);
        let rendered = writer.branch(true);
        self.evaluator.borrow_mut().scopes.pop();
        rendered
    }

    fn note_failure(&self, step: &Step, site: Site<'a>) {
        let mut sites = self.sites.borrow_mut();
        let is_shown = sites.last().is_none_or(|last| {
            let is_repeated = (last.file, last.offset) == (site.file, site.offset);
            matches!(step.action, Action::Include { .. }) && !is_repeated && sites.len() <= MAX_INCLUDES_SHOWN
        });
        if is_shown {
            sites.push(site);
        }
    }
}

/// Whether `if` takes its first branch.
fn holds(subject: Option<&Value>, given: &Given<'_>) -> bool {
    let includes_zero = given.named.contains(&("includeZero", Value::Bool(true)));
    subject.is_some_and(|it| it.is_true() || (includes_zero && matches!(it, Value::Int64(_) | Value::Float(_))))
}

/// Named arguments are added to a partial's context. A list or a string then becomes a map by its indexes.
fn partial_scope<'a>(outer: &Scope<'_>, given: Given<'a>) -> Scope<'a> {
    let mut context = given.positional.into_iter().next().map_or_else(|| outer.context.clone(), Value::from);
    if !given.named.is_empty() {
        let indexes = (0_usize..).map(|index| index.to_string());
        let fields: Map = match &context {
            Value::Map(map) => map.shallow_copy(),
            Value::List(list) => indexes.zip(list.iter().cloned()).collect(),
            Value::String(text) => indexes.zip(text.to_string_lossy().chars().map(String::from)).collect(),
            _ => Map::new(),
        };
        for (name, value) in &given.named {
            fields.insert(*name, value.clone());
        }
        context = data::map(fields);
    }
    Scope { context, parameters: given.named, turn: outer.turn.clone() }
}

fn describe(error: &RenderError) -> String {
    match error.reason() {
        RenderErrorReason::MissingVariable(Some(path)) => format!("{path} is not defined"),
        RenderErrorReason::MissingVariable(None) => "there is no such key or index".to_owned(),
        RenderErrorReason::PartialNotFound(name) => format!("there is no partial {name:?}: add the file _{name}.hbs"),
        RenderErrorReason::PartialBlockNotFound => "this partial needs a block: include it with {{#> ...}}".to_owned(),
        RenderErrorReason::IOError(error) => error.to_string(),
        other => other.to_string(),
    }
}
