//! Implements Sprig's defaults and logic. A value is empty exactly when `if` takes it for false.

use super::{Function, Rest, functions};
use crate::engine::value::Value;

pub static FUNCTIONS: &[Function] = functions! {
    "default" => default,
    "empty" => |value: Value| !value.is_true(),
    "coalesce" => |values: Rest<Value>| values.into_iter().find(Value::is_true),
    "all" => |values: Rest<Value>| values.iter().all(Value::is_true),
    "any" => |values: Rest<Value>| values.iter().any(Value::is_true),
    "ternary" => |if_true: Value, if_false: Value, condition: bool| if condition { if_true } else { if_false },
};

fn default(fallback: Value, given: Rest<Value>) -> Value {
    given.into_iter().next().filter(Value::is_true).unwrap_or(fallback)
}
