//! Implements Helm's own functions, and `argocd`. `include` and `tpl` are builtins of the `template` module.

use super::{Call, Function, Result, functions};
use crate::engine::value::{Numbers, Str, Value, json};

pub static FUNCTIONS: &[Function] = functions! {
    "required" => required,
    "fail" => fail,
    // Templates may not reach the network. Helm does not resolve names either, unless it is told to.
    "getHostByName" => |_name: Str| "",
    "argocd" => argocd,
};

fn required(call: &mut Call, message: Str, value: Value) -> Result<Value> {
    let missing = value.is_nil() || value.as_string().is_some_and(|string| string.is_empty());
    if missing { fail(call, message) } else { Ok(value) }
}

fn fail(call: &mut Call, message: Str) -> Result<Value> {
    call.context.refusals += 1;
    if call.context.ignores_refusals { Ok("".into()) } else { Err(message.to_string().into()) }
}

fn argocd(call: &mut Call) -> Value {
    json::from_serde(call.context.request, Numbers::Whole)
}
