//! Handlebars templates, on the handlebars crate, with our functions as helpers.
//!
//! The crate tells a helper nothing of where it was called, and does not bound recursion. So `compile` rewrites each
//! template to run its expressions, calls and partials as numbered steps of one helper, which is in `run`.

mod compile;
mod json;
mod pieces;
mod run;

use std::cell::RefCell;
use std::path::Path;

use ::handlebars::{Context, RenderContext, RenderError, RenderErrorReason, Renderable};

use super::error::{Error, Result};
use super::session::Session;
use super::templates::TemplateFile;
use crate::value::Map;
use compile::Compiled;
use run::{BoundedOutput, Runner};

/// A set of partials, with which to render files.
pub struct Handlebars {
    registry: ::handlebars::Handlebars<'static>,
    partials: Vec<Compiled>,
    /// The context as JSON. It is kept from file to file, as the values may be large.
    context: RefCell<Context>,
}

impl Handlebars {
    pub fn new(partials: &[TemplateFile]) -> Result<Self> {
        let mut registry = ::handlebars::Handlebars::new();
        registry.set_strict_mode(true);
        registry.register_escape_fn(::handlebars::no_escape);
        let partials = partials.iter().enumerate().map(|(number, file)| Compiled::new(file, number));
        let context = RefCell::new(Context::from(serde_json::json!({})));
        Ok(Self { registry, partials: partials.collect::<Result<_>>()?, context })
    }

    /// `context` is what a Go template would get as its dot. Only its `Template` may differ from call to call.
    pub fn render(&self, session: &mut Session<'_>, file: &TemplateFile, context: &Map) -> Result<Vec<u8>> {
        let main = Compiled::new(file, self.partials.len())?;
        let files: Vec<&Compiled> = self.partials.iter().chain([&main]).collect();
        self.update_context(context, &files).map_err(|problem| Error::at(&file.name, problem))?;
        let context = self.context.borrow();
        let limits = session.inputs.limits;

        let mut output = BoundedOutput::new(limits.output_bytes);
        let runner = Runner::new(&files, &mut session.context, limits.include_depth);
        let mut scope = RenderContext::new(None);
        scope.register_local_helper(run::HELPER, Box::new(runner.as_helper()));
        for partial in nearest_last(&self.partials, &file.name) {
            for name in partial_names(&partial.name) {
                if let Some(block) = scope.block_mut() {
                    block.set_local_partial(name, &partial.template);
                }
            }
        }
        let rendered = main.with_stack(|| main.template.render(&self.registry, &context, &mut scope, &mut output));
        drop(scope);
        let chain = runner.into_chain();

        let Err(error) = rendered else { return Ok(output.into_bytes()) };
        let culprit = error.template_name.as_deref().and_then(|number| files.get(number.parse::<usize>().ok()?));
        let culprit = culprit.copied().unwrap_or(&main);
        let offset = culprit.offset(error.line_no.unwrap_or(1), error.column_no.unwrap_or(1));
        let mut report = culprit.error(offset, &describe(&error));
        for site in chain {
            report = report.with_note(format!("included from {site}"));
        }
        if let (RenderErrorReason::MissingVariable(_), Some(query)) =
            (error.reason(), session.context.lookups.last_missing())
        {
            report = report.with_note(format!("an earlier lookup found nothing: {query} was not found"));
        }
        Err(Error::new(report))
    }

    fn update_context(&self, given: &Map, files: &[&Compiled]) -> Result<(), String> {
        let mut context = self.context.borrow_mut();
        for (name, value) in given.entries() {
            let is_needed = |name: &&str| match *name {
                // It is of no use without its methods.
                "Files" => false,
                "Template" => true,
                _ if context.data().get(name).is_some() => false,
                // It may take a call to the cluster.
                "Capabilities" => files.iter().any(|file| file.mentions(name)),
                _ => true,
            };
            if let Some(name) = name.to_str().filter(is_needed) {
                context.data_mut()[name] = json::from_value(&value)?;
            }
        }
        Ok(())
    }
}

/// Where two partials have one name, the one that shares more folders with the file wins, then the shallower.
fn nearest_last<'a>(partials: &'a [Compiled], file: &str) -> Vec<&'a Compiled> {
    let mut partials: Vec<_> = partials.iter().collect();
    partials.sort_by_key(|partial| {
        let shared = partial.name.split('/').zip(file.split('/')).take_while(|(ours, theirs)| ours == theirs).count();
        (shared, std::cmp::Reverse(partial.name.matches('/').count()))
    });
    partials
}

/// `a/_b.hbs` is `b`, `_b` and `_b.hbs`, each also with `a/` before it.
fn partial_names(file: &str) -> Vec<String> {
    let (folder, name) = file.split_at(file.rfind('/').map_or(0, |slash| slash + 1));
    let stem = Path::new(name).file_stem().and_then(|stem| stem.to_str()).unwrap_or(name);
    let starts = [0].into_iter().chain(folder.match_indices('/').map(|(slash, _)| slash + 1));
    let names = [name, stem, stem.strip_prefix('_').unwrap_or(stem)];
    starts.flat_map(|start| names.map(|name| [&folder[start..], name].concat())).collect()
}

fn describe(error: &RenderError) -> String {
    match error.reason() {
        RenderErrorReason::MissingVariable(Some(path)) => format!("{path} is not defined"),
        RenderErrorReason::MissingVariable(None) => "there is no such key or index".to_owned(),
        RenderErrorReason::PartialNotFound(name) => format!("there is no partial {name:?}: add the file _{name}.hbs"),
        RenderErrorReason::ParamNotFoundForIndex(helper, index) => {
            format!("argument {} of {helper} is missing or not defined", index + 1)
        }
        RenderErrorReason::IOError(error) => error.to_string(),
        other => other.to_string(),
    }
}
