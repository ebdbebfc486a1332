//! Parsing a Handlebars file, and rewriting it into steps that know their position.

use std::collections::HashMap;
use std::mem;

use ::handlebars::template::{
    ExpressionSpecBuilder, HelperTemplate, Parameter, Subexpression, Template, TemplateElement,
};
use ::handlebars::{TemplateError, TemplateErrorReason};
use serde_json::json;

use super::pieces;
use super::run::{HELPER, STEP};
use crate::source::error::{self, Error};
use crate::source::templates::TemplateFile;
use crate::template::{self, ErrorKind, Site};
use crate::{functions, value};

/// The crate's helpers, which come before functions of the same name.
const OWN_HELPERS: [&str; 16] =
    ["if", "unless", "each", "with", "raw", "log", "eq", "ne", "gt", "gte", "lt", "lte", "and", "or", "not", "len"];

/// The crate recurses without a check, so each level of nesting gets this much stack beforehand.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };

type Result<T> = std::result::Result<T, template::Error>;

/// A parsed file.
pub struct Compiled {
    pub name: String,
    /// The crate knows it, and each block in it, by the file's number.
    pub template: Template,
    pub steps: Vec<Step>,
    number: usize,
    text: String,
    line_starts: Vec<usize>,
    /// Where the piece that is being rewritten starts.
    lines_before: usize,
    pub deepest: usize,
}

pub struct Step {
    pub offset: usize,
    pub action: Action,
}

pub enum Action {
    Print,
    /// Fails if its argument is not defined.
    Require,
    /// Renders its block, which holds one partial.
    Include,
    Call {
        function: String,
        /// Which arguments are calls too. Their results stay ours, as JSON has no times, versions or bytes.
        nested: Vec<bool>,
        is_nested: bool,
    },
}

impl Compiled {
    pub fn new(file: &TemplateFile, number: usize) -> error::Result<Self> {
        let text = String::from_utf8(file.text.to_vec())
            .map_err(|_| Error::at(&file.name, "this file is not UTF-8 text").help("save it as UTF-8"))?;
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(newline, _)| newline + 1)).collect();
        let (name, (template, steps, lines_before, deepest)) = (file.name.clone(), Default::default());
        let mut compiled = Self { name, template, steps, number, text, line_starts, lines_before, deepest };
        if let Some(offset) = pieces::find_too_deep(&compiled.text, value::max_depth()) {
            return Err(Error::new(compiled.too_deep(offset)));
        }
        compiled.template = compiled.block_of(Vec::new());
        for mut piece in pieces::parse(&compiled.text).map_err(|error| Error::new(compiled.syntax_error(&error)))? {
            compiled.lines_before = piece.lines_before;
            compiled.block(&mut piece.template, 0, 0).map_err(Error::new)?;
            compiled.template.elements.append(&mut piece.template.elements);
            compiled.template.mapping.append(&mut piece.template.mapping);
        }
        Ok(compiled)
    }

    /// Runs `work` on a stack that is enough to render this file, partials apart.
    pub fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        let needed = (self.deepest + 16) * STACK_PER_LEVEL;
        stacker::maybe_grow(needed, needed * 4, work)
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.text.contains(word)
    }

    pub fn site(&self, offset: usize) -> Site<'_> {
        Site::new(&self.name, self.text.as_bytes(), offset)
    }

    pub fn error(&self, offset: usize, message: &str) -> template::Error {
        template::Error::new(ErrorKind::Other, self.site(offset), message)
    }

    /// Both count from 1, and the column counts characters.
    pub fn offset(&self, line: usize, column: usize) -> usize {
        let start = self.line_starts.get(line.saturating_sub(1)).copied().unwrap_or(self.text.len());
        let within = self.text[start..].char_indices().nth(column.saturating_sub(1));
        within.map_or(self.text.len(), |(offset, _)| start + offset)
    }

    fn syntax_error(&self, error: &TemplateError) -> template::Error {
        let (line, column) = error.pos().unwrap_or((1, 1));
        let offset = self.offset(line, column);
        match error.reason() {
            TemplateErrorReason::InvalidSyntax(reason) if reason.contains("limit") => self.too_deep(offset),
            // The parser's own reason lists the rules of its grammar.
            TemplateErrorReason::InvalidSyntax(_) if offset >= self.text.trim_end().len() => {
                self.error(offset, "the file ends inside a Handlebars block or expression")
            }
            TemplateErrorReason::InvalidSyntax(_) => self
                .error(offset, "this is not valid Handlebars")
                .with_help("write \\{{ for braces that are meant for another system"),
            other => self.error(offset, &other.to_string()),
        }
    }

    fn too_deep(&self, offset: usize) -> template::Error {
        self.error(offset, &format!("this nests more than {} levels deep (--max-depth)", value::max_depth()))
    }

    fn descend(&mut self, offset: usize, depth: usize) -> Result<usize> {
        self.deepest = self.deepest.max(depth);
        if depth < value::max_depth() { Ok(depth + 1) } else { Err(self.too_deep(offset)) }
    }

    fn block(&mut self, block: &mut Template, outer_offset: usize, depth: usize) -> Result<()> {
        let depth = self.descend(outer_offset, depth)?;
        block.name = Some(self.number.to_string());
        for position in &mut block.mapping {
            position.0 += self.lines_before;
        }
        for (index, element) in block.elements.iter_mut().enumerate() {
            let offset = block.mapping.get(index).map_or(outer_offset, |at| self.offset(at.0, at.1));
            value::with_stack(|| self.element(element, offset, depth))?;
        }
        Ok(())
    }

    fn element(&mut self, element: &mut TemplateElement, offset: usize, depth: usize) -> Result<()> {
        match element {
            TemplateElement::Expression(call) | TemplateElement::HtmlExpression(call) => {
                let (name, parameters, hash) =
                    (call.name.clone(), mem::take(&mut call.params), mem::take(&mut call.hash));
                let mut printed = if parameters.is_empty() && hash.is_empty() {
                    name
                } else {
                    Parameter::Subexpression(Subexpression::new(name, parameters, hash))
                };
                self.parameter(&mut printed, offset, depth, false)?;
                call.params = vec![printed];
                self.make_step(call, offset, Action::Print);
            }
            TemplateElement::HelperBlock(call) => self.helper_block(call, offset, depth)?,
            TemplateElement::PartialExpression(call)
            | TemplateElement::PartialBlock(call)
            | TemplateElement::DecoratorExpression(call)
            | TemplateElement::DecoratorBlock(call) => {
                for parameter in [&mut call.name].into_iter().chain(&mut call.params).chain(call.hash.values_mut()) {
                    self.parameter(parameter, offset, depth, false)?;
                }
                if let Some(block) = &mut call.template {
                    self.block(block, offset, depth)?;
                }
            }
            _ => {}
        }
        if matches!(element, TemplateElement::PartialExpression(_) | TemplateElement::PartialBlock(_)) {
            let mut include = self.new_step(offset, Action::Include, Vec::new())?;
            include.block = true;
            include.template =
                Some(self.block_of(vec![mem::replace(element, TemplateElement::Comment(String::new()))]));
            *element = TemplateElement::HelperBlock(include);
        }
        Ok(())
    }

    fn helper_block(&mut self, call: &mut HelperTemplate, offset: usize, depth: usize) -> Result<()> {
        let name = call.name.as_name().unwrap_or_default().to_owned();
        if !OWN_HELPERS.contains(&name.as_str()) {
            let error = self.error(offset, &format!("{name} cannot open a block"));
            return Err(error.with_help(format!("pass it to if, with or each: {{{{#with ({name} ...)}}}}")));
        }
        for parameter in call.params.iter_mut().chain(call.hash.values_mut()) {
            self.parameter(parameter, offset, depth, false)?;
        }
        for block in call.template.iter_mut().chain(&mut call.inverse) {
            self.block(block, offset, depth)?;
        }
        // With no `else`, the crate's strict mode takes an empty value for an undefined one.
        if call.inverse.is_none() && (name == "with" || name == "each") {
            let mut otherwise = Vec::new();
            if let Some(path @ Parameter::Path(_)) = call.params.first() {
                otherwise.push(TemplateElement::Expression(self.new_step(
                    offset,
                    Action::Require,
                    vec![path.clone()],
                )?));
            }
            call.inverse = Some(self.block_of(otherwise));
        }
        Ok(())
    }

    /// Returns whether the parameter is a call of one of our functions.
    fn parameter(&mut self, parameter: &mut Parameter, offset: usize, depth: usize, is_nested: bool) -> Result<bool> {
        let Parameter::Subexpression(subexpression) = parameter else { return Ok(false) };
        let TemplateElement::Expression(call) = subexpression.element.as_mut() else { return Ok(false) };
        let depth = self.descend(offset, depth)?;
        let function = call.name.as_name().unwrap_or_default().to_owned();
        let is_ours = !OWN_HELPERS.contains(&function.as_str()) && (function != "lookup" || call.params.len() != 2);
        let mut nested = Vec::new();
        for argument in call.params.iter_mut().chain(call.hash.values_mut()) {
            nested.push(value::with_stack(|| self.parameter(argument, offset, depth, is_ours))?);
        }
        if is_ours {
            self.check_call(&function, call, offset)?;
            self.make_step(call, offset, Action::Call { function, nested, is_nested });
        }
        Ok(is_ours)
    }

    fn check_call(&self, function: &str, call: &HelperTemplate, offset: usize) -> Result<()> {
        if functions::signature(function).is_none() {
            let error = self.error(offset, &format!("there is no helper {function:?}"));
            let likeness = |name: &&str| (strsim::jaro_winkler(name, function) * 100.0) as u8;
            let nearest = functions::names().chain(OWN_HELPERS).max_by_key(likeness).filter(|name| likeness(name) > 85);
            Err(nearest.into_iter().fold(error, |error, name| error.with_help(format!("did you mean {name}?"))))
        } else if !call.hash.is_empty() {
            Err(self.error(offset, &format!("{function} takes no named arguments")))
        } else if function == "lookup" && call.params.len() < 4 {
            Err(self.error(offset, "lookup takes a value and a key, or an apiVersion, a kind, a namespace and a name"))
        } else {
            Ok(())
        }
    }

    fn make_step(&mut self, call: &mut HelperTemplate, offset: usize, action: Action) {
        call.name = Parameter::Name(HELPER.to_owned());
        call.hash = HashMap::from([(STEP.to_owned(), Parameter::Literal(json!([self.number, self.steps.len()])))]);
        self.steps.push(Step { offset, action });
    }

    fn new_step(&mut self, offset: usize, action: Action, parameters: Vec<Parameter>) -> Result<Box<HelperTemplate>> {
        let mut expression = ExpressionSpecBuilder::default();
        expression.name(Parameter::Name(String::new())).params(parameters).hash(HashMap::new());
        let expression = expression.omit_pre_ws(false).omit_pro_ws(false).build();
        let expression = expression.map_err(|error| self.error(offset, &error.to_string()))?;
        let mut call = Box::new(HelperTemplate::new(expression, false, false));
        self.make_step(&mut call, offset, action);
        Ok(call)
    }

    fn block_of(&self, elements: Vec<TemplateElement>) -> Template {
        let mut block = Template::new();
        block.name = Some(self.number.to_string());
        block.elements = elements;
        block
    }
}
