//! Describes the Go types of lists, maps and parameters.

use super::{Map, Method, Str, Value};

/// Describes the Go type of a list or a map. Higher layers declare their own, such as `common.Values`, as statics.
pub struct Type {
    /// `%T` prints this name.
    pub name: &'static str,
    pub element: Element,
    pub methods: &'static [Method],
}

/// The element type of a list or a map decides what a missing key gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Any,
    String,
    Int,
    Bytes,
}

impl Type {
    pub const LIST: Self = Self::plain("[]interface {}", Element::Any);
    pub const STRINGS: Self = Self::plain("[]string", Element::String);
    pub const INTS: Self = Self::plain("[]int", Element::Int);
    pub const MAP: Self = Self::plain("map[string]interface {}", Element::Any);
    pub const STRING_MAP: Self = Self::plain("map[string]string", Element::String);

    /// Makes a type without methods.
    pub const fn plain(name: &'static str, element: Element) -> Self {
        Self { name, element, methods: &[] }
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Element {
    pub fn zero(self) -> Value {
        match self {
            Self::Any => Value::Nil,
            Self::String => Str::default().into(),
            Self::Int => Value::Int(0),
            Self::Bytes => Value::bytes(Str::default()),
        }
    }
}

/// Names the Go type of a function's or a method's parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// Stands for `interface {}`.
    Any,
    Bool,
    Int,
    Int64,
    Uint32,
    Float,
    String,
    /// Stands for `[]interface {}`.
    List,
    /// Stands for `map[string]interface {}`, and accepts named types made from it.
    Map,
    /// Accepts an [`Object`](super::Object) with this type name.
    Object(&'static str),
    /// Accepts an [`Object`](super::Object) with this type name that wraps an integer. An integer literal fits too, and
    /// arrives as an `Int64`.
    NamedInteger(&'static str),
}

impl Parameter {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Int64 => "int64",
            Self::Uint32 => "uint32",
            Self::Float => "float64",
            Self::String => "string",
            Self::List => Type::LIST.name,
            Self::Map => Type::MAP.name,
            Self::Object(name) | Self::NamedInteger(name) => name,
        }
    }

    /// Tells whether Go could assign the value to a parameter of this type.
    #[inline]
    pub fn accepts(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Any, _)
            | (Self::Bool, Value::Bool(_))
            | (Self::Int, Value::Int(_))
            | (Self::Int64, Value::Int64(_))
            | (Self::Float, Value::Float(_))
            | (Self::String, Value::String(_)) => true,
            (Self::List, Value::List(list)) => *list.go_type() == Type::LIST,
            (Self::Map, Value::Map(map)) => map.go_type().element == Element::Any,
            (Self::Object(name) | Self::NamedInteger(name), Value::Object(object)) => {
                let given = object.type_name();
                given == name || given.strip_prefix('*') == Some(name)
            }
            _ => false,
        }
    }

    /// Returns what an untyped nil becomes, if the type can be nil.
    pub fn nil(self) -> Option<Value> {
        match self {
            Self::Any => Some(Value::Nil),
            Self::List => Some(super::List::nil().into()),
            Self::Map => Some(Map::nil().into()),
            _ => None,
        }
    }
}
