//! Implements the functions that Go's text/template has built in. Its `slice` is missing, because Sprig's replaces it.

mod compare;
mod escape;

pub use escape::query as query_escaped;

use super::{ErrorKind, Signature, TemplateLimits};
use crate::engine::value::{Parameter, Value, fmt};

macro_rules! builtins {
    ($($variant:ident: $name:literal ($($parameter:ident),*) $variadic:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Builtin {
            $($variant),*
        }

        impl Builtin {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn signature(self) -> &'static Signature {
                static SIGNATURES: &[Signature] =
                    &[$(Signature { name: $name, parameters: &[$(Parameter::$parameter),*], variadic: $variadic }),*];
                &SIGNATURES[self as usize]
            }
        }
    };
}

// Each row gives the name, the parameters, and whether the last of them takes any number of arguments.
builtins! {
    And: "and" (Any, Any) true,
    Or: "or" (Any, Any) true,
    Not: "not" (Any) false,
    Eq: "eq" (Any, Any, Any) true,
    Ne: "ne" (Any, Any) false,
    Lt: "lt" (Any, Any) false,
    Le: "le" (Any, Any) false,
    Gt: "gt" (Any, Any) false,
    Ge: "ge" (Any, Any) false,
    Len: "len" (Any) false,
    Index: "index" (Any, Any) true,
    Call: "call" (Any, Any) true,
    Print: "print" (Any) true,
    Println: "println" (Any) true,
    Printf: "printf" (String, Any) true,
    Html: "html" (Any) true,
    Js: "js" (Any) true,
    Urlquery: "urlquery" (Any) true,
    Include: "include" (String, Any) false,
    Tpl: "tpl" (String, Any) false,
}

pub struct BuiltinError {
    pub kind: ErrorKind,
    pub message: String,
}

type Result<T> = std::result::Result<T, Box<BuiltinError>>;

impl Builtin {
    pub fn name(self) -> &'static str {
        self.signature().name
    }

    /// Returns the builtin of this name, if it can be applied outside a running template.
    pub fn standalone(name: &str) -> Option<Self> {
        let needs_template = |builtin| matches!(builtin, Self::And | Self::Or | Self::Call | Self::Include | Self::Tpl);
        Self::ALL.iter().copied().find(|builtin| builtin.name() == name && !needs_template(*builtin))
    }

    /// Applies the builtin to arguments that fit its signature.
    pub fn apply(self, arguments: &[Value], limits: &TemplateLimits) -> Result<Value> {
        Ok(match (self, arguments) {
            (Self::Not, [value]) => Value::Bool(!value.is_true()),
            (Self::Eq, [value, candidates @ ..]) => compare::equals_any(value, candidates)?.into(),
            (Self::Ne, [left, right]) => Value::Bool(!compare::equal(left, right)?),
            (Self::Lt, [left, right]) => compare::order(left, right)?.is_some_and(|order| order.is_lt()).into(),
            (Self::Le, [left, right]) => compare::order(left, right)?.is_some_and(|order| order.is_le()).into(),
            (Self::Gt, [left, right]) => compare::order(left, right)?.is_none_or(|order| order.is_gt()).into(),
            (Self::Ge, [left, right]) => compare::order(left, right)?.is_none_or(|order| order.is_ge()).into(),
            (Self::Len, [value]) => Value::Int(length(value)? as i64),
            (Self::Index, [Value::Nil, ..]) => return Err(BuiltinError::new(ErrorKind::Nil, "index of untyped nil")),
            (Self::Index, [value, keys @ ..]) => {
                keys.iter().try_fold(value.clone(), |value, key| index(&value, key))?
            }
            _ => {
                let text = self.format(arguments, limits.output_bytes)?;
                limits.check_size(text.len()).map_err(|message| BuiltinError::new(ErrorKind::Limit, message))?;
                text.into()
            }
        })
    }

    fn format(self, arguments: &[Value], limit: usize) -> Result<Vec<u8>> {
        Ok(match (self, arguments) {
            (Self::Printf, [Value::String(format), values @ ..]) => fmt::sprintf(format, values, limit)?,
            (Self::Print, _) => fmt::sprint(arguments, limit)?,
            (Self::Println, _) => fmt::sprintln(arguments, limit)?,
            (Self::Html, _) => escape::html(&text_to_escape(arguments, limit)?),
            (Self::Js, _) => escape::javascript(&text_to_escape(arguments, limit)?),
            (Self::Urlquery, _) => escape::query(&text_to_escape(arguments, limit)?),
            _ => return Err(BuiltinError::new(ErrorKind::Function, "no value in a template is a function")),
        })
    }
}

fn text_to_escape(arguments: &[Value], limit: usize) -> Result<Vec<u8>> {
    let shown = arguments.iter().map(|value| if value.is_nil() { "<no value>".into() } else { value.clone() });
    Ok(fmt::sprint(&shown.collect::<Vec<_>>(), limit)?)
}

fn length(value: &Value) -> Result<usize> {
    match value {
        Value::String(string) => Ok(string.len()),
        Value::Bytes(bytes) => Ok(bytes.len()),
        Value::List(list) => Ok(list.len()),
        Value::Map(map) => Ok(map.len()),
        Value::Nil => Err(BuiltinError::new(ErrorKind::Nil, "len of nil pointer")),
        _ => Err(BuiltinError::about(value, format!("len of type {}", value.type_name()))),
    }
}

fn index(container: &Value, key: &Value) -> Result<Value> {
    let position = |length: usize| {
        let wrong_type = || BuiltinError::about(key, format!("cannot index slice/array with type {}", key.type_name()));
        let position = key.as_integer().ok_or_else(wrong_type)?;
        let in_range = usize::try_from(position).ok().filter(|position| *position < length);
        in_range
            .ok_or_else(|| BuiltinError::about(key, format!("index out of range: {position}, with length {length}")))
    };
    match (container, key) {
        (Value::Map(map), Value::String(key)) => Ok(map.get_str(key).unwrap_or_else(|| map.go_type().element.zero())),
        (Value::Map(_), _) => {
            Err(BuiltinError::about(key, format!("value has type {}; should be string", key.type_name())))
        }
        (Value::List(list), _) => Ok(list[position(list.len())?].clone()),
        (Value::String(string), _) => Ok(Value::Byte(string[position(string.len())?])),
        (Value::Bytes(bytes), _) => Ok(Value::Byte(bytes[position(bytes.len())?])),
        (Value::Nil, _) => Err(BuiltinError::new(ErrorKind::Nil, "index of nil pointer")),
        _ => Err(BuiltinError::about(container, format!("can't index item of type {}", container.type_name()))),
    }
}

impl BuiltinError {
    #[cold]
    fn new(kind: ErrorKind, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { kind, message: message.into() })
    }

    fn about(culprit: &Value, message: String) -> Box<Self> {
        Self::new(if culprit.is_nil() { ErrorKind::Nil } else { ErrorKind::Function }, message)
    }
}

impl From<fmt::FormatError> for Box<BuiltinError> {
    fn from(error: fmt::FormatError) -> Self {
        BuiltinError::new(ErrorKind::Limit, error.to_string())
    }
}
