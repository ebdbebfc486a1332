//! Working out expressions: paths, our functions, and Handlebars' own helpers.

use std::cmp::Ordering;

use ::handlebars::RenderError;

use super::expression::{Arguments, Call, Expression};
use super::scope::Scopes;
use super::{data, problem};
use crate::engine::functions;
use crate::engine::template::Site;
use crate::engine::value::{self, Numbers, Str, Value, json};

/// The functions whose purpose is to deal with what is not defined.
const LENIENT: [&str; 4] = ["default", "coalesce", "empty", "required"];

type Result<T> = std::result::Result<T, RenderError>;

pub struct Evaluator<'a, 'render> {
    pub scopes: Scopes<'a>,
    pub state: &'a mut functions::Context<'render>,
}

/// The arguments of a helper or a partial, as data.
pub struct Given<'a> {
    /// `None` for one that is not defined.
    pub positional: Vec<Option<Value>>,
    pub named: Vec<(&'a str, Value)>,
}

impl Evaluator<'_, '_> {
    /// What a tag prints.
    pub fn text(&mut self, expression: &Expression, site: Site<'_>) -> Result<String> {
        let printed = match (self.data(expression, site)?, expression) {
            (Some(data), _) => data,
            // A field comes before a function, since `{{title}}` and `{{date}}` are likelier to be fields.
            (None, Expression::Path(path)) if takes_nothing(&path.written) => {
                data::from_value(&self.apply(&path.written, Vec::new(), site)?).map_err(problem)?
            }
            (None, _) => return Err(not_defined(expression)),
        };
        data::to_text(&printed).map_err(problem)
    }

    pub fn given<'a>(&mut self, arguments: &'a Arguments, site: Site<'_>) -> Result<Given<'a>> {
        let positional =
            arguments.positional.iter().map(|argument| self.data(argument, site)).collect::<Result<_>>()?;
        let named = arguments.named.iter().map(|(name, value)| Ok((&**name, self.data(value, site)?.into())));
        Ok(Given { positional, named: named.collect::<Result<_>>()? })
    }

    fn data(&mut self, expression: &Expression, site: Site<'_>) -> Result<Option<Value>> {
        match (self.value(expression, site)?, expression) {
            (Some(result), Expression::Function(_)) => data::from_value(&result).map(Some).map_err(problem),
            (data, _) => Ok(data),
        }
    }

    /// A function's result stays as it is, for the next function: data has no times, versions or bytes.
    fn value(&mut self, expression: &Expression, site: Site<'_>) -> Result<Option<Value>> {
        value::with_stack(|| match expression {
            Expression::Literal(literal) => Ok(Some(literal.clone())),
            Expression::Path(path) => self.scopes.resolve(path),
            Expression::Helper(call) => helper(&call.name, &self.given(&call.arguments, site)?).map(Some),
            Expression::Function(call) => self.function(call, site).map(Some),
        })
    }

    fn function(&mut self, call: &Call, site: Site<'_>) -> Result<Value> {
        let mut arguments = Vec::new();
        for argument in &call.arguments.positional {
            let fallback = LENIENT.contains(&call.name.as_str()).then_some(Value::Nil);
            arguments.push(self.value(argument, site)?.or(fallback).ok_or_else(|| not_defined(argument))?);
        }
        self.apply(&call.name, arguments, site)
    }

    fn apply(&mut self, function: &str, mut arguments: Vec<Value>, site: Site<'_>) -> Result<Value> {
        let failure = |reason: String| problem(format!("error calling {function}: {reason}"));
        data::protect(function, &mut arguments).map_err(|too_deep| failure(too_deep.to_string()))?;
        functions::call(function, &arguments, site, self.state).map_err(failure)
    }
}

/// The value of one of Handlebars' own helpers. Those that are meant to open a block have none.
pub fn helper(name: &str, given: &Given<'_>) -> Result<Value> {
    let argument = |index: usize| {
        let argument = given.positional.get(index).and_then(Option::as_ref);
        argument.ok_or_else(|| missing_argument(name, index))
    };
    let is_true = |argument: &Option<Value>| argument.as_ref().is_some_and(Value::is_true);
    let is_ordered = |test: fn(Ordering) -> bool| Ok(compare(argument(0)?, argument(1)?).is_some_and(test).into());
    match name {
        "eq" => Ok((argument(0)? == argument(1)?).into()),
        "ne" => Ok((argument(0)? != argument(1)?).into()),
        "gt" => is_ordered(Ordering::is_gt),
        "gte" => is_ordered(Ordering::is_ge),
        "lt" => is_ordered(Ordering::is_lt),
        "lte" => is_ordered(Ordering::is_le),
        "and" => Ok(given.positional.iter().all(is_true).into()),
        "or" => Ok(given.positional.iter().any(is_true).into()),
        "not" => Ok((!argument(0)?.is_true()).into()),
        "len" => Ok(Value::Int64(length(argument(0)?) as i64)),
        "lookup" => element(argument(0)?, argument(1)?).ok_or_else(|| RenderError::strict_error(None)),
        _ => Ok(Str::EMPTY.into()),
    }
}

/// A string beside a number counts as the number that it spells. Other mixed pairs have no order.
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |value: &Value| match value {
        Value::String(text) => {
            Some(json::from_serde(&text.to_str()?.parse::<serde_json::Number>().ok()?.into(), Numbers::Whole))
        }
        other => Some(other.clone()),
    };
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        _ => match (number(left)?, number(right)?) {
            (Value::Int64(left), Value::Int64(right)) => Some(left.cmp(&right)),
            (Value::Int64(left), Value::Float(right)) => (left as f64).partial_cmp(&right),
            (Value::Float(left), Value::Int64(right)) => left.partial_cmp(&(right as f64)),
            (Value::Float(left), Value::Float(right)) => left.partial_cmp(&right),
            _ => None,
        },
    }
}

fn length(data: &Value) -> usize {
    match data {
        Value::String(text) => text.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        _ => 0,
    }
}

fn element(collection: &Value, key: &Value) -> Option<Value> {
    match (collection, key) {
        (Value::List(list), Value::Int64(index)) => list.get(usize::try_from(*index).ok()?).cloned(),
        (Value::Map(map), Value::String(key)) => map.get_str(key),
        _ => None,
    }
}

fn takes_nothing(function: &str) -> bool {
    functions::signature(function).is_some_and(|signature| signature.parameters.is_empty())
}

pub fn not_defined(expression: &Expression) -> RenderError {
    RenderError::strict_error(if let Expression::Path(path) = expression { Some(&path.written) } else { None })
}

pub fn missing_argument(helper: &str, index: usize) -> RenderError {
    problem(format!("argument {} of {helper} is missing or not defined", index + 1))
}
