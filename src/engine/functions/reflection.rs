//! Implements Sprig's functions on the types and the structure of values.

use super::{Function, Result, functions};
use crate::engine::value::{Str, Value};

pub static FUNCTIONS: &[Function] = functions! {
    "kindOf" => |value: Value| value.kind(),
    "kindIs" => |kind: Str, value: Value| kind == value.kind(),
    "typeOf" => |value: Value| value.type_name(),
    "typeIs" => |name: Str, value: Value| name == value.type_name(),
    "typeIsLike" => is_type_or_pointer_to_it,
    "deepEqual" => |left: Value, right: Value| left.deep_equal(&right),
    "deepCopy" | "mustDeepCopy" => deep_copy,
};

fn is_type_or_pointer_to_it(name: Str, value: Value) -> bool {
    name == value.type_name() || value.type_name().strip_prefix('*').is_some_and(|pointee| name == pointee)
}

fn deep_copy(value: Value) -> Result<Value> {
    if value.is_nil() {
        return Err("cannot copy nil; give a missing value a default first, as in `default dict`".into());
    }
    Ok(value.deep_copy()?)
}
