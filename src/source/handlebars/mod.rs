//! Handlebars templates, on the handlebars crate, with our functions as helpers.
//!
//! Left to itself the crate takes quadratic time twice: it counts lines from the start of the text for every tag, and it
//! copies the context for every partial and helper. So it parses one tag at a time (`tags`, `compile`), and it holds no
//! data: each tag becomes a numbered step of one helper (`writer`, `run`), which works on our shared values
//! (`evaluate`). The crate walks the templates, includes partials and indents their output.

mod compile;
mod data;
mod evaluate;
mod expression;
mod partials;
mod run;
mod scope;
mod tags;
#[cfg(test)]
mod tests;
mod writer;

use ::handlebars::{RenderError, RenderErrorReason, Template};

use super::error::{Error, Result};
use super::session::Session;
use super::templates::TemplateFile;
use crate::engine::functions;
use crate::engine::value::Map;
use compile::Compiled;
use partials::Partials;
pub use partials::Reach;
use run::Runner;

/// A set of partials, with which to render files.
pub struct Handlebars {
    registry: ::handlebars::Handlebars<'static>,
    partials: Partials,
    /// The context as data. It is kept from file to file, as the values may be large.
    root: Map,
    /// Only a template that names `Capabilities` gets them, as they may take a call to the cluster.
    needs_capabilities: bool,
    /// The partials to warn of, as a line has been joined to their last.
    unended: Vec<String>,
}

impl Handlebars {
    pub fn new(reach: Reach) -> Self {
        let mut registry = ::handlebars::Handlebars::new();
        registry.register_escape_fn(::handlebars::no_escape);
        Self {
            registry,
            partials: Partials::new(reach),
            root: Map::new(),
            needs_capabilities: false,
            unended: Vec::new(),
        }
    }

    pub fn add_partial(&mut self, file: &TemplateFile) -> Result<()> {
        let (partial, template) = self.compile(file)?;
        self.registry.register_template(&partials::registered_name(self.partials.count()), template);
        self.partials.add(partial);
        Ok(())
    }

    /// `context` is what a Go template would get as its dot. Only its `Template` may differ from call to call.
    pub fn render(&mut self, session: &mut Session<'_>, file: &TemplateFile, context: &Map) -> Result<Vec<u8>> {
        let output = self.run(&mut session.context, file, context);
        for partial in std::mem::take(&mut self.unended) {
            session.warn(format!("{partial} has no final newline, so the line after its tag is joined to its last"));
        }
        output
    }

    /// Has the next render read its whole context anew.
    pub fn forget_context(&mut self) {
        self.root = Map::new();
    }

    fn run(&mut self, state: &mut functions::Context<'_>, file: &TemplateFile, context: &Map) -> Result<Vec<u8>> {
        let (main, template) = self.compile(file)?;
        self.update_root(context).map_err(|problem| Error::at(&file.name, problem))?;
        let limits = state.limits;
        let runner = Runner::new(&main, &self.partials, data::map(self.root.clone()), state);
        let output = writer::render(&self.registry, &template, &runner, limits).map_err(|error| runner.explain(&error));
        self.unended.extend(runner.into_unended().into_iter().map(String::from));
        output
    }

    fn compile(&mut self, file: &TemplateFile) -> Result<(Compiled, Template)> {
        let text = str::from_utf8(&file.text)
            .map_err(|_| Error::at(&file.name, "this file is not UTF-8 text").help("save it as UTF-8"))?;
        self.needs_capabilities |= text.contains("Capabilities");
        compile::file(&file.name, text, self.partials.count()).map_err(Error::new)
    }

    fn update_root(&self, context: &Map) -> Result<(), String> {
        for (name, value) in context.entries() {
            let is_needed = match name.as_bytes() {
                // It is of no use without its methods.
                b"Files" => false,
                b"Template" => true,
                b"Capabilities" if !self.needs_capabilities => false,
                _ => !self.root.contains_key(&name),
            };
            if is_needed {
                self.root.insert(name, data::from_value(&value)?);
            }
        }
        Ok(())
    }
}

/// A render's error in our own words.
fn problem(message: impl Into<String>) -> RenderError {
    RenderErrorReason::Other(message.into()).into()
}
