//! What is inside a tag: the crate parses it, and we check its calls.

use std::collections::HashMap;

use ::handlebars::template::{BlockParam, HelperTemplate, Parameter, Template, TemplateElement};
use ::handlebars::{PathSeg, TemplateErrorReason};

use super::tags::{Kind, Mistake, Tag, WHITE_SPACE};
use crate::engine::functions;
use crate::engine::value::{self, Numbers, Value, json};

/// Handlebars' own helpers, which come before functions of the same name.
const HELPERS: [&str; 16] =
    ["if", "unless", "each", "with", "raw", "log", "eq", "ne", "gt", "gte", "lt", "lte", "and", "or", "not", "len"];

pub enum Expression {
    Literal(Value),
    Path(Path),
    /// One of [`HELPERS`], or `lookup` with two arguments.
    Helper(Call),
    Function(Call),
}

pub struct Call {
    pub name: String,
    pub arguments: Arguments,
    /// What `as |item key|` names.
    pub block_parameters: Vec<String>,
}

pub struct Arguments {
    pub positional: Vec<Expression>,
    /// Sorted, so that a replay draws its random values in the same order.
    pub named: Vec<(String, Expression)>,
}

pub struct Path {
    pub written: String,
    pub start: Start,
    pub keys: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Start {
    Root,
    /// The context, this many blocks up.
    Context(usize),
    /// The `@index` and its kin, this many blocks up.
    Loop(usize),
}

/// A partial or a decorator, with what it is given.
pub struct Named {
    pub name: Expression,
    pub arguments: Arguments,
}

/// `{{path}}` or `{{helper argument}}`
pub fn printed(tag: &Tag<'_>) -> Result<Expression, Mistake> {
    let reader = Reader { offset: tag.span.start };
    match reader.parse(tag.body)? {
        TemplateElement::Expression(call) | TemplateElement::HtmlExpression(call) => {
            let is_bare = call.params.is_empty() && call.hash.is_empty();
            if is_bare { reader.expression(&call.name) } else { reader.subexpression(&call) }
        }
        _ => Err(Mistake::invalid(reader.offset)),
    }
}

/// `{{#helper argument}}` or `{{else helper argument}}`
pub fn block(tag: &Tag<'_>) -> Result<Call, Mistake> {
    let reader = Reader { offset: tag.span.start };
    let name = tag.body.split(|it| WHITE_SPACE.contains(&it) || "([{\"'@.".contains(it)).next().unwrap_or_default();
    match reader.parse(&["{{#", tag.body, "}}{{/", name, "}}"].concat())? {
        TemplateElement::HelperBlock(call) if HELPERS.contains(&name) => reader.call(&call),
        _ => Err(Mistake::new(reader.offset, format!("{name} cannot open a block"))
            .with_help(format!("pass it to if, with or each: {{{{#with ({name} ...)}}}}"))),
    }
}

/// `{{> partial argument}}` or `{{* decorator argument}}`, as a block or not.
pub fn named(tag: &Tag<'_>) -> Result<Named, Mistake> {
    let reader = Reader { offset: tag.span.start };
    let opening = if matches!(tag.kind, Kind::Partial | Kind::OpenPartial) { "{{>" } else { "{{*" };
    let (TemplateElement::PartialExpression(call) | TemplateElement::DecoratorExpression(call)) =
        reader.parse(&[opening, tag.body, "}}"].concat())?
    else {
        return Err(Mistake::invalid(reader.offset));
    };
    let name = match call.name.as_name() {
        Some(name) => Expression::Literal(name.into()),
        None => reader.expression(&call.name)?,
    };
    Ok(Named { name, arguments: reader.arguments(&call.params, &call.hash)? })
}

/// Reads the tag at an offset.
struct Reader {
    offset: usize,
}

impl Reader {
    fn parse(&self, tag: &str) -> Result<TemplateElement, Mistake> {
        let template = Template::compile(tag).map_err(|error| match error.reason() {
            TemplateErrorReason::InvalidSyntax(reason) if reason.contains("limit") => Mistake::too_deep(self.offset),
            // The parser's own reason lists the rules of its grammar.
            TemplateErrorReason::InvalidSyntax(_) => Mistake::invalid(self.offset),
            other => Mistake::new(self.offset, other.to_string()),
        })?;
        <[_; 1]>::try_from(template.elements).map(|[element]| element).map_err(|_| Mistake::invalid(self.offset))
    }

    fn expression(&self, parameter: &Parameter) -> Result<Expression, Mistake> {
        match parameter {
            Parameter::Literal(literal) => Ok(Expression::Literal(json::from_serde(literal, Numbers::Whole))),
            Parameter::Path(path) => Ok(Expression::Path(path.into())),
            Parameter::Subexpression(inner) if let TemplateElement::Expression(call) = inner.as_element() => {
                value::with_stack(|| self.subexpression(call))
            }
            _ => Err(Mistake::invalid(self.offset)),
        }
    }

    fn subexpression(&self, call: &HelperTemplate) -> Result<Expression, Mistake> {
        let call = self.call(call)?;
        let (name, count) = (call.name.as_str(), call.arguments.positional.len());
        let refuse = |message: &str| Err(Mistake::new(self.offset, message));
        if HELPERS.contains(&name) || (name == "lookup" && count == 2) {
            Ok(Expression::Helper(call))
        } else if functions::signature(name).is_none() {
            Err(self.unknown_helper(name))
        } else if !call.arguments.named.is_empty() {
            refuse(&format!("{name} takes no named arguments"))
        } else if name == "lookup" && count < 4 {
            refuse("lookup takes a value and a key, or an apiVersion, a kind, a namespace and a name")
        } else {
            Ok(Expression::Function(call))
        }
    }

    fn call(&self, call: &HelperTemplate) -> Result<Call, Mistake> {
        let block_parameters = match &call.block_param {
            Some(BlockParam::Single(item)) => vec![item],
            Some(BlockParam::Pair((item, key))) => vec![item, key],
            _ => Vec::new(),
        };
        let name_of = |parameter: &Parameter| parameter.as_name().unwrap_or_default().to_owned();
        Ok(Call {
            name: name_of(&call.name),
            arguments: self.arguments(&call.params, &call.hash)?,
            block_parameters: block_parameters.into_iter().map(name_of).collect(),
        })
    }

    fn arguments(&self, positional: &[Parameter], named: &HashMap<String, Parameter>) -> Result<Arguments, Mistake> {
        let mut named: Vec<_> = named.iter().collect();
        named.sort_by_key(|(name, _)| *name);
        let named = named.into_iter().map(|(name, parameter)| Ok((name.clone(), self.expression(parameter)?)));
        Ok(Arguments {
            positional: positional.iter().map(|parameter| self.expression(parameter)).collect::<Result<_, _>>()?,
            named: named.collect::<Result<_, _>>()?,
        })
    }

    fn unknown_helper(&self, name: &str) -> Mistake {
        let likeness = |known: &&str| (strsim::jaro_winkler(known, name) * 100.0) as u8;
        let nearest = functions::names().chain(HELPERS).max_by_key(likeness).filter(|known| likeness(known) > 85);
        let help = nearest.map(|nearest| format!("did you mean {nearest}?"));
        Mistake { help, ..Mistake::new(self.offset, format!("there is no helper {name:?}")) }
    }
}

impl From<&::handlebars::Path> for Path {
    fn from(path: &::handlebars::Path) -> Self {
        let (written, start, keys) = match path {
            ::handlebars::Path::Local((_, _, written)) if written == "@root" => (written, Start::Root, Vec::new()),
            ::handlebars::Path::Local((up, name, written)) => (written, Start::Loop(*up), vec![name.clone()]),
            ::handlebars::Path::Relative((segments, written)) => {
                let key = |segment: &PathSeg| if let PathSeg::Named(key) = segment { Some(key.clone()) } else { None };
                let keys: Vec<String> = segments.iter().filter_map(key).collect();
                // The crate does not tell its other segments apart for us: they are one `@root`, or each a `..`.
                let is_root = written.trim_start_matches("this").trim_start_matches(['.', '/']).starts_with("@root");
                (written, if is_root { Start::Root } else { Start::Context(segments.len() - keys.len()) }, keys)
            }
        };
        Self { written: written.clone(), start, keys }
    }
}
