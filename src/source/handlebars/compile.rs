//! Joining a file's texts and tags into a template of the crate's, in which each tag is a numbered step.

use std::collections::HashMap;

use ::handlebars::template::{
    DecoratorTemplate, ExpressionSpec, ExpressionSpecBuilder, HelperTemplate, Parameter, Subexpression, Template,
    TemplateElement,
};
use serde_json::json;

use super::expression::{self, Call, Expression, Named};
use super::tags::{Kind, Mistake, Scanner, Tag, WHITE_SPACE};
use super::writer::HELPER;
use crate::engine::template::{self, ErrorKind, LineBreaks, Site};
use crate::engine::value;

const BLANKS: [char; 2] = [' ', '\t'];
const LINE_BREAKS: [char; 2] = ['\n', '\r'];

/// The template's steps name the file by its `number`.
pub fn file(name: &str, text: &str, number: usize) -> Result<(Compiled, Template), template::Error> {
    let (steps, top, open, trim) = Default::default();
    let mut compiler = Compiler { text, number, steps, top, open, trim };
    compiler.compile().map_err(|Mistake { offset, message, help }| {
        let error = template::Error::new(ErrorKind::Other, Site::new(name, text.as_bytes(), offset), message);
        help.into_iter().fold(error, template::Error::with_help)
    })?;
    let Compiler { steps, top, .. } = compiler;
    Ok((Compiled { name: name.to_owned(), steps, text: text.to_owned(), line_breaks: LineBreaks::new() }, top))
}

/// What we keep of a parsed file.
pub struct Compiled {
    pub name: String,
    pub steps: Vec<Step>,
    text: String,
    line_breaks: LineBreaks,
}

pub struct Step {
    pub offset: usize,
    pub action: Action,
}

pub enum Action {
    Print(Expression),
    Block(Call),
    /// Its block holds the crate's element for one partial.
    Include {
        partial: Named,
        /// The tag took the line break between itself and a further line, so the partial has to end in one.
        needs_line_break: bool,
    },
    /// Makes its block a partial with this name.
    Define(Expression),
    /// As in the crate, it fails only if it is reached.
    UnknownDecorator,
}

impl Compiled {
    pub fn has_final_line_break(&self) -> bool {
        self.text.ends_with('\n')
    }

    pub fn site(&self, offset: usize) -> Site<'_> {
        Site::new(&self.name, self.text.as_bytes(), offset).sharing(&self.line_breaks)
    }
}

struct Compiler<'a> {
    text: &'a str,
    number: usize,
    steps: Vec<Step>,
    top: Template,
    /// The blocks around the present place, outermost first.
    open: Vec<Block>,
    trim: Trim,
}

/// A block whose end is still to come.
struct Block {
    kind: Kind,
    offset: usize,
    /// What the tag that closes it must say.
    name: String,
    step: HelperTemplate,
    /// The crate's element, if this is a partial's block.
    partial: Option<DecoratorTemplate>,
    /// What has been read since it was opened, or since its `else`.
    content: Template,
}

/// What the tags so far take from the start of the next text.
#[derive(Default)]
struct Trim {
    /// After `~}}`.
    white_space: bool,
    /// After a tag that is alone on its line.
    rest_of_line: bool,
}

impl Compiler<'_> {
    fn compile(&mut self) -> Result<(), Mistake> {
        let mut scanner = Scanner::new(self.text);
        self.add_text(&scanner.text());
        while let Some(tag) = scanner.tag()? {
            self.add_tag(&tag)?;
            self.add_text(&if tag.kind == Kind::OpenRaw { scanner.raw_text() } else { scanner.text() });
        }
        let unclosed = self.open.iter().rfind(|block| block.kind != Kind::Else);
        unclosed.map_or(Ok(()), |block| Err(Mistake::unfinished(block.offset)))
    }

    fn add_text(&mut self, text: &str) {
        if text.is_empty() || (self.trim.white_space && text.trim_start_matches(WHITE_SPACE).is_empty()) {
            return;
        }
        let kept = if self.trim.white_space {
            text.trim_start()
        } else if self.trim.rest_of_line {
            let rest = text.trim_start_matches(BLANKS);
            rest.strip_prefix("\r\n").or_else(|| rest.strip_prefix('\n')).unwrap_or(rest)
        } else {
            text
        };
        self.trim.rest_of_line = false;
        self.push(TemplateElement::RawString(kept.to_owned()));
    }

    fn add_tag(&mut self, tag: &Tag<'_>) -> Result<(), Mistake> {
        let starts_line = self.trim_around(tag) && !tag.trims_before;
        match tag.kind {
            Kind::Comment => self.push(TemplateElement::Comment(String::new())),
            Kind::Print => {
                let step = self.step(tag, Action::Print(expression::printed(tag)?), false)?;
                self.push(TemplateElement::HelperBlock(step.into()));
            }
            Kind::Partial => {
                let block = self.partial_block(tag, starts_line)?;
                self.finish(block);
            }
            Kind::OpenPartial => self.partial_block(tag, starts_line).and_then(|block| self.enter(block))?,
            Kind::OpenHelper | Kind::OpenRaw => self.open_helper(tag, starts_line)?,
            Kind::Decorator | Kind::OpenDecorator => self.add_decorator(tag)?,
            Kind::Else => self.open_else(tag, starts_line)?,
            Kind::Close => self.close(tag)?,
        }
        Ok(())
    }

    /// Returns whether the tag is alone on its line, which then gives no output of its own.
    fn trim_around(&mut self, tag: &Tag<'_>) -> bool {
        let before = self.text[..tag.span.start].trim_end_matches(BLANKS);
        let after = &self.text[tag.span.end..];
        let is_alone = tag.kind != Kind::Print
            && (before.is_empty() || before.ends_with(LINE_BREAKS))
            && (after.is_empty() || after.trim_start_matches(BLANKS).starts_with(LINE_BREAKS));
        if let Some(TemplateElement::RawString(text)) = self.content().elements.last_mut() {
            if tag.trims_before {
                text.truncate(text.trim_end().len());
            } else if is_alone {
                text.truncate(text.trim_end_matches(BLANKS).len());
            }
        }
        if tag.kind != Kind::Comment {
            self.trim.white_space = tag.trims_after;
        }
        if tag.kind != Kind::Print {
            self.trim.rest_of_line = is_alone;
        }
        is_alone
    }

    fn open_helper(&mut self, tag: &Tag<'_>, starts_line: bool) -> Result<(), Mistake> {
        let call = expression::block(tag)?;
        let name = call.name.clone();
        let step = self.step(tag, Action::Block(call), starts_line)?;
        self.enter(Block::new(tag, name, step))
    }

    /// `{{else if x}}` opens a block in the `else`, and the two share their end.
    fn open_else(&mut self, tag: &Tag<'_>, starts_line: bool) -> Result<(), Mistake> {
        let may_have_else = |block: &&mut Block| matches!(block.kind, Kind::OpenHelper | Kind::Else);
        let Some(block) = self.open.last_mut().filter(may_have_else).filter(|it| it.step.template.is_none()) else {
            return Err(Mistake::new(tag.span.start, "no block that takes an else is open here"));
        };
        block.step.template = Some(std::mem::take(&mut block.content));
        if tag.body.is_empty() { Ok(()) } else { self.open_helper(tag, starts_line) }
    }

    fn add_decorator(&mut self, tag: &Tag<'_>) -> Result<(), Mistake> {
        let decorator = expression::named(tag)?;
        let (name, has_block) = (literal_name(&decorator).to_owned(), tag.kind == Kind::OpenDecorator);
        let partial = decorator.arguments.positional.into_iter().next().filter(|_| has_block && name == "inline");
        let step = self.step(tag, partial.map_or(Action::UnknownDecorator, Action::Define), false)?;
        let block = Block::new(tag, name, step);
        if has_block {
            return self.enter(block);
        }
        self.finish(block);
        Ok(())
    }

    fn partial_block(&mut self, tag: &Tag<'_>, starts_line: bool) -> Result<Block, Mistake> {
        // The step works out the name, and hands it to the crate through this call.
        let handed_over = Subexpression::new(Parameter::Name(HELPER.to_owned()), Vec::new(), HashMap::new());
        let mut partial =
            DecoratorTemplate::new(call(tag, Parameter::Subexpression(handed_over), Vec::new())?, starts_line);
        if tag.kind == Kind::Partial && !tag.trims_before {
            let before = &self.text[..tag.span.start];
            let indent = &before[before.trim_end_matches(BLANKS).len()..];
            partial.indent = (!indent.is_empty()).then(|| indent.to_owned());
        }
        let included = expression::named(tag)?;
        let name = literal_name(&included).to_owned();
        let next_line = || self.text[tag.span.end..].lines().nth(1).unwrap_or_default();
        let needs_line_break = tag.kind == Kind::Partial && starts_line && !tag.trims_after && !next_line().is_empty();
        let step = self.step(tag, Action::Include { partial: included, needs_line_break }, false)?;
        Ok(Block { partial: Some(partial), ..Block::new(tag, name, step) })
    }

    fn enter(&mut self, block: Block) -> Result<(), Mistake> {
        if self.open.len() >= value::max_depth() {
            return Err(Mistake::too_deep(block.offset));
        }
        self.open.push(block);
        Ok(())
    }

    fn close(&mut self, tag: &Tag<'_>) -> Result<(), Mistake> {
        while let Some(chained) = self.open.pop_if(|block| block.kind == Kind::Else) {
            self.finish(chained);
        }
        let block = self.open.pop().ok_or_else(|| Mistake::new(tag.span.start, "this closes no block"))?;
        let needs_name = matches!(block.kind, Kind::OpenHelper | Kind::OpenRaw);
        if tag.body != block.name && (needs_name || !tag.body.is_empty()) {
            let problem = format!("{:?} was opened, but {:?} is closing", block.name, tag.body);
            return Err(Mistake::new(tag.span.start, problem));
        }
        self.finish(block);
        Ok(())
    }

    fn finish(&mut self, block: Block) {
        let Block { kind, mut step, partial, content, .. } = block;
        match partial {
            Some(mut partial) => {
                partial.template = (kind == Kind::OpenPartial).then_some(content);
                step.template.insert(Template::new()).elements.push(TemplateElement::PartialBlock(partial.into()));
            }
            None if step.template.is_none() => step.template = Some(content),
            None => step.inverse = Some(content),
        }
        self.push(TemplateElement::HelperBlock(step.into()));
    }

    /// The crate indents a block's first line as a partial around it is indented only if the block `starts_line`.
    fn step(&mut self, tag: &Tag<'_>, action: Action, starts_line: bool) -> Result<HelperTemplate, Mistake> {
        let numbers = [self.number, self.steps.len()].map(|number| Parameter::Literal(json!(number)));
        self.steps.push(Step { offset: tag.span.start, action });
        Ok(HelperTemplate::new(call(tag, Parameter::Name(HELPER.to_owned()), numbers.into())?, true, starts_line))
    }

    fn push(&mut self, element: TemplateElement) {
        self.content().elements.push(element);
    }

    fn content(&mut self) -> &mut Template {
        self.open.last_mut().map_or(&mut self.top, |block| &mut block.content)
    }
}

impl Block {
    fn new(tag: &Tag<'_>, name: String, step: HelperTemplate) -> Self {
        Self { kind: tag.kind, offset: tag.span.start, name, step, partial: None, content: Template::new() }
    }
}

fn call(tag: &Tag<'_>, name: Parameter, parameters: Vec<Parameter>) -> Result<ExpressionSpec, Mistake> {
    let mut call = ExpressionSpecBuilder::default();
    call.name(name).params(parameters).hash(HashMap::new()).omit_pre_ws(false).omit_pro_ws(false);
    call.build().map_err(|error| Mistake::new(tag.span.start, error.to_string()))
}

fn literal_name(named: &Named) -> &str {
    if let Expression::Literal(name) = &named.name { name.as_str().unwrap_or_default() } else { "" }
}
