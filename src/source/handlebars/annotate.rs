//! This module checks the calls in a parsed template, and routes its tags through our helpers.
//!
//! | Written | Rendered as |
//! |---|---|
//! | `{{name}}` | `{{PRINT name}}` |
//! | `{{upper name}}` | `{{PRINT (CALL name)}}` |
//! | `{{> labels}}` | `{{#INCLUDE}}{{> (FIND_PARTIAL "labels")}}{{/INCLUDE}}` |
//! | `{{#with @root}}` | `{{#with (ROOT)}}`, as the crate knows `@root` only at the start of a longer path |
//! | `{{#each list}}…{{/each}}` | `{{#each list}}…{{else}}{{REQUIRE list}}{{/each}}` |
//!
//! `CALL` and `INCLUDE` get the named argument [`ANNOTATION`], by which they find what was written and where.

use std::collections::HashMap;
use std::mem;

use ::handlebars::Path;
use ::handlebars::template::{DecoratorTemplate, HelperTemplate, Parameter, Subexpression, Template, TemplateElement};
use serde_json::json;

use super::file::HandlebarsFile;
use crate::engine::{functions, template, value};

// These names have a space, so that no template can spell them.
pub const PRINT: &str = "our print";
pub const CALL: &str = "our call";
pub const REQUIRE: &str = "our require";
pub const ROOT: &str = "our root";
pub const INCLUDE: &str = "our include";
pub const FIND_PARTIAL: &str = "our partial";
/// This argument holds the number of a file, and an index into that file's [`Annotations`].
pub const ANNOTATION: &str = "our annotation";

/// These helpers of the handlebars crate take precedence over our functions of the same name.
const BUILT_IN: [&str; 16] =
    ["if", "unless", "each", "with", "raw", "log", "eq", "ne", "gt", "gte", "lt", "lte", "and", "or", "not", "len"];

type Result<T> = std::result::Result<T, template::Error>;

#[derive(Default)]
pub struct Annotations {
    pub calls: Vec<FunctionCall>,
    pub includes: Vec<Include>,
    /// The file's blocks and subexpressions nest this deep.
    pub depth: usize,
    pub names_capabilities: bool,
}

/// This describes a call of one of our functions.
pub struct FunctionCall {
    pub function: String,
    pub offset: usize,
    /// This says for each argument whether it is the result of another function.
    pub takes_result: Vec<bool>,
    /// If set, the result goes straight to another function and bypasses JSON, which has no times or bytes.
    pub feeds_function: bool,
}

/// This describes a tag that includes a partial.
pub struct Include {
    pub offset: usize,
    /// The tag stands in this many blocks of its file, counting itself.
    pub depth: usize,
    /// The tag consumed the line break before a further line, so the partial has to end in one.
    pub needs_line_break: bool,
}

/// Rewrites a template's tags. Each block is named after the file's `number`, which the crate reports with each error.
pub fn annotate(template: &mut Template, file: &HandlebarsFile, number: usize) -> Result<Annotations> {
    let mut annotator = Annotator { file, number, found: Annotations::default() };
    annotator.block(template, TagPosition { offset: 0, depth: 0 })?;
    Ok(annotator.found)
}

struct Annotator<'a> {
    file: &'a HandlebarsFile,
    number: usize,
    found: Annotations,
}

/// This holds the start of a tag, and the number of blocks and subexpressions around the part being visited.
#[derive(Clone, Copy)]
struct TagPosition {
    offset: usize,
    depth: usize,
}

impl Annotator<'_> {
    fn block(&mut self, block: &mut Template, around: TagPosition) -> Result<()> {
        block.name = Some(self.number.to_string());
        for (index, element) in block.elements.iter_mut().enumerate() {
            // The crate keeps no position for `{{else if …}}`, which therefore gets that of its first `if`.
            let offset = block.mapping.get(index).map_or(around.offset, |at| self.file.offset(at.0, at.1));
            value::with_stack(|| self.element(element, TagPosition { offset, ..around }))?;
        }
        Ok(())
    }

    fn element(&mut self, element: &mut TemplateElement, position: TagPosition) -> Result<()> {
        match element {
            TemplateElement::Expression(tag) | TemplateElement::HtmlExpression(tag) => self.printed(tag, position),
            TemplateElement::HelperBlock(tag) => self.helper_block(tag, position),
            TemplateElement::DecoratorExpression(tag) | TemplateElement::DecoratorBlock(tag) => {
                self.parts(tag, position)
            }
            TemplateElement::PartialExpression(tag) | TemplateElement::PartialBlock(tag) => {
                self.parts(tag, position)?;
                let name = tag.name.as_name().map_or_else(|| tag.name.clone(), |name| Parameter::Literal(name.into()));
                tag.name = Parameter::Subexpression(helper(FIND_PARTIAL, vec![name]));
                let needs_line_break = tag.template.is_none() && takes_line_break(&self.file.text, position.offset);
                self.wrap_include(
                    element,
                    Include { offset: position.offset, depth: position.depth + 1, needs_line_break },
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn printed(&mut self, tag: &mut HelperTemplate, position: TagPosition) -> Result<()> {
        let name = mem::replace(&mut tag.name, Parameter::Name(PRINT.to_owned()));
        let mut printed = if tag.params.is_empty() && tag.hash.is_empty() {
            name
        } else {
            Parameter::Subexpression(Subexpression::new(name, mem::take(&mut tag.params), mem::take(&mut tag.hash)))
        };
        self.parameter(&mut printed, position, false)?;
        // A bare name such as `{{now}}` falls back on the function if there is no such field.
        if let Some(name) = printed.as_name()
            && functions::signature(name).is_some_and(|signature| signature.parameters.is_empty())
        {
            let function = name.to_owned();
            self.add_call(
                tag,
                FunctionCall { function, offset: position.offset, takes_result: vec![], feeds_function: false },
            );
        }
        tag.params = vec![printed];
        Ok(())
    }

    fn helper_block(&mut self, tag: &mut HelperTemplate, position: TagPosition) -> Result<()> {
        let name = tag.name.as_name().unwrap_or_default().to_owned();
        if !BUILT_IN.contains(&name.as_str()) {
            let error = self.file.error(position.offset, format!("{name} cannot open a block"));
            return Err(error.with_help(format!("pass it to if, with or each: {{{{#with ({name} ...)}}}}")));
        }
        self.arguments(&mut tag.params, &mut tag.hash, position, false)?;
        let inside = self.descend(position)?;
        for block in tag.template.iter_mut().chain(&mut tag.inverse) {
            self.block(block, inside)?;
        }
        // Without an `else`, the crate's strict mode fails on an empty value, and not only on an undefined one.
        if tag.inverse.is_none() && (name == "each" || name == "with") {
            let otherwise = tag.inverse.insert(Template::new());
            if let Some(path @ Parameter::Path(_)) = tag.params.first() {
                otherwise.elements.push(*helper(REQUIRE, vec![path.clone()]).element);
            }
        }
        Ok(())
    }

    /// Visits the name, the arguments and the block of a partial's or a decorator's tag.
    fn parts(&mut self, tag: &mut DecoratorTemplate, position: TagPosition) -> Result<()> {
        self.parameter(&mut tag.name, position, false)?;
        self.arguments(&mut tag.params, &mut tag.hash, position, false)?;
        if let Some(block) = &mut tag.template {
            let inside = self.descend(position)?;
            self.block(block, inside)?;
        }
        Ok(())
    }

    fn wrap_include(&mut self, element: &mut TemplateElement, include: Include) {
        let TemplateElement::Expression(mut wrapper) = *helper(INCLUDE, Vec::new()).element else { return };
        wrapper.hash.insert(ANNOTATION.into(), Parameter::Literal(json!([self.number, self.found.includes.len()])));
        self.found.includes.push(include);
        let partial = mem::replace(element, TemplateElement::Comment(String::new()));
        wrapper.template.insert(Template::new()).elements.push(partial);
        *element = TemplateElement::HelperBlock(wrapper);
    }

    /// Returns, for each positional argument, whether it calls one of our functions.
    fn arguments(
        &mut self,
        positional: &mut [Parameter],
        named: &mut HashMap<String, Parameter>,
        position: TagPosition,
        of_function: bool,
    ) -> Result<Vec<bool>> {
        // The crate evaluates named arguments in no fixed order. Random values are drawn by position, so each argument
        // gets a position of its own, or a replay could swap two values.
        let mut named: Vec<_> = named.iter_mut().collect();
        named.sort_by_key(|(name, _)| *name);
        for (offset, (_, argument)) in (position.offset..).zip(named) {
            self.parameter(argument, TagPosition { offset, ..position }, false)?;
        }
        positional.iter_mut().map(|argument| self.parameter(argument, position, of_function)).collect()
    }

    /// Returns whether the parameter calls one of our functions.
    fn parameter(&mut self, parameter: &mut Parameter, position: TagPosition, feeds_function: bool) -> Result<bool> {
        let written = match parameter {
            Parameter::Subexpression(inner) => {
                let TemplateElement::Expression(call) = &mut *inner.element else { return Ok(false) };
                return value::with_stack(|| self.subexpression(call, position, feeds_function));
            }
            Parameter::Path(Path::Local((_, _, written))) if written == "@root" => {
                *parameter = Parameter::Subexpression(helper(ROOT, Vec::new()));
                None
            }
            Parameter::Literal(literal) => literal.as_str(),
            _ => parameter.as_name(),
        };
        self.found.names_capabilities |= written.is_some_and(|text| text.contains("Capabilities"));
        Ok(false)
    }

    fn subexpression(
        &mut self,
        call: &mut HelperTemplate,
        position: TagPosition,
        feeds_function: bool,
    ) -> Result<bool> {
        let function = call.name.as_name().unwrap_or_default().to_owned();
        let is_built_in = BUILT_IN.contains(&function.as_str()) || (function == "lookup" && call.params.len() == 2);
        let inside = self.descend(position)?;
        let takes_result = self.arguments(&mut call.params, &mut call.hash, inside, !is_built_in)?;
        if is_built_in {
            return Ok(false);
        }
        self.check_call(&function, call, position.offset)?;
        call.name = Parameter::Name(CALL.to_owned());
        self.add_call(call, FunctionCall { function, offset: position.offset, takes_result, feeds_function });
        Ok(true)
    }

    fn check_call(&self, function: &str, call: &HelperTemplate, offset: usize) -> Result<()> {
        if functions::signature(function).is_none() {
            let error = self.file.error(offset, format!("there is no helper {function:?}"));
            let known = functions::names().chain(BUILT_IN).map(str::as_bytes);
            Err(match template::nearest(function.as_bytes(), known) {
                Some(nearest) => error.with_help(format!("did you mean {nearest}?")),
                None => error,
            })
        } else if !call.hash.is_empty() {
            Err(self.file.error(offset, format!("{function} takes no named arguments")))
        } else if function == "lookup" && call.params.len() < 4 {
            let usage = "lookup takes a value and a key, or an apiVersion, a kind, a namespace and a name";
            Err(self.file.error(offset, usage))
        } else {
            Ok(())
        }
    }

    fn add_call(&mut self, tag: &mut HelperTemplate, call: FunctionCall) {
        tag.hash.insert(ANNOTATION.into(), Parameter::Literal(json!([self.number, self.found.calls.len()])));
        self.found.calls.push(call);
    }

    fn descend(&mut self, position: TagPosition) -> Result<TagPosition> {
        if position.depth >= value::max_depth() {
            return Err(self.file.too_deep(position.offset));
        }
        self.found.depth = self.found.depth.max(position.depth + 1);
        Ok(TagPosition { depth: position.depth + 1, ..position })
    }
}

fn helper(name: &str, arguments: Vec<Parameter>) -> Subexpression {
    Subexpression::new(Parameter::Name(name.to_owned()), arguments, HashMap::new())
}

/// Returns whether the tag at `offset` is alone on its line, trims nothing itself, and has a line with text after it.
fn takes_line_break(text: &str, offset: usize) -> bool {
    let (before, from_tag) = text.split_at(offset);
    let before = before.trim_end_matches([' ', '\t']);
    let Some((tag, after)) = from_tag.split_once("}}") else { return false };
    let next_line = after.trim_start_matches([' ', '\t']).strip_prefix('\n').and_then(|rest| rest.lines().next());
    let trims = tag.starts_with("{{~") || tag.ends_with('~');
    (before.is_empty() || before.ends_with('\n')) && !trims && next_line.is_some_and(|line| !line.is_empty())
}
