//! This module renders Handlebars templates, with our functions as helpers.
//!
//! The handlebars crate parses and renders. It does not tell a helper where it was called, prints a map as `[object]`
//! and does not bound recursion, so `annotate` routes the parsed tags concerned through the helpers in `helpers`.

mod annotate;
mod data;
mod file;
mod helpers;
mod partials;
#[cfg(test)]
mod tests;

use ::handlebars::{Context, Template};

use super::error::{Error, Result};
use super::session::{Mentions, Session};
use super::templates::TemplateFile;
use crate::engine::functions;
use crate::engine::value::Map;
use file::HandlebarsFile;
use helpers::FileRenderer;
pub use partials::PartialScope;
use partials::Partials;

/// Renders Handlebars files that share a set of partials.
pub struct Handlebars {
    registry: ::handlebars::Handlebars<'static>,
    /// This holds the partials, and during a render the rendered file too. A file's number is its index here.
    files: Vec<HandlebarsFile>,
    partials: Partials,
    /// The context is kept as JSON from file to file, because the values may be large.
    context: Context,
    /// Only a template that names `Capabilities` gets them, as they may take a call to the cluster.
    needs_capabilities: bool,
}

impl Handlebars {
    pub fn new(scope: PartialScope) -> Self {
        let mut registry = ::handlebars::Handlebars::new();
        registry.set_strict_mode(true);
        registry.register_escape_fn(::handlebars::no_escape);
        Self {
            registry,
            files: Vec::new(),
            partials: Partials::new(scope),
            context: Context::null(),
            needs_capabilities: false,
        }
    }

    pub fn add_partial(&mut self, source: &TemplateFile) -> Result<()> {
        let number = self.files.len();
        let (file, template) = self.compile(source)?;
        self.registry.register_template(&partials::registered_name(number), template);
        self.partials.add(&file.name, number);
        self.files.push(file);
        Ok(())
    }

    /// Renders a file. `context` is what a Go template would get as its dot, and only its `Template` may vary.
    pub fn render(&mut self, session: &mut Session<'_>, source: &TemplateFile, context: &Map) -> Result<Vec<u8>> {
        session.exempt_from_mask(&source.name);
        session.mentions.add(Mentions::of(&source.text));
        self.run(&mut session.context, source, context)
    }

    /// Makes the next render convert its whole context again.
    pub fn forget_context(&mut self) {
        self.context = Context::null();
    }

    fn run(&mut self, state: &mut functions::Context<'_>, source: &TemplateFile, context: &Map) -> Result<Vec<u8>> {
        let (file, template) = self.compile(source)?;
        self.update_context(context).map_err(|problem| Error::at(&source.name, problem))?;
        self.files.push(file);
        let output =
            FileRenderer::new(&self.files, &self.partials, state).run(&self.registry, &template, &self.context);
        self.files.pop();
        output
    }

    fn compile(&mut self, source: &TemplateFile) -> Result<(HandlebarsFile, Template)> {
        let mut file = HandlebarsFile::new(source)?;
        let mut template = file.parse()?;
        file.annotations = annotate::annotate(&mut template, &file, self.files.len())?;
        self.needs_capabilities |= file.annotations.names_capabilities;
        Ok((file, template))
    }

    fn update_context(&mut self, context: &Map) -> Result<(), String> {
        for (name, value) in context.entries() {
            let name = name.to_string();
            let is_needed = match name.as_str() {
                // `.Files` is of no use without its methods, which Handlebars cannot call.
                "Files" => false,
                "Template" => true,
                "Capabilities" if !self.needs_capabilities => false,
                _ => self.context.data().get(&name).is_none(),
            };
            if is_needed {
                self.context.data_mut()[name] = data::to_json(&value)?;
            }
        }
        Ok(())
    }
}
