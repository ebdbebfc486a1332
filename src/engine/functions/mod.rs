//! Templates call these functions: Sprig's, Helm's and those that read the cluster. Each family has a file or folder.

mod case;
mod cast;
pub mod certificates;
mod context;
mod crypto;
mod dates;
mod defaults;
mod dicts;
mod durations;
mod encoding;
mod entropy;
mod formats;
mod helm;
mod journal;
mod layout;
mod lists;
pub mod lookup;
mod merge;
mod numbers;
pub mod ocm;
mod paths;
mod random;
mod reflection;
pub mod regex;
mod runes;
pub mod semver;
mod sequences;
mod strings;
mod typed;
mod urls;

use std::sync::LazyLock;

pub use context::{Call, Context};
pub use durations::Duration as GoDuration;
pub use entropy::{Draw, Entropy, SiteUsage};
pub use journal::{CallId, Generated, GeneratedKind, Journal, UsedCall};
use typed::functions;
pub use typed::{Argument, Function, FunctionError, Int64, Rest, Result};

use crate::engine::template::{self, Builtin, Signature, Site};
use crate::engine::value::{Parameter, Value};

#[rustfmt::skip]
static FAMILIES: &[&[Function]] = &[
    case::FUNCTIONS,
    cast::FUNCTIONS,
    certificates::FUNCTIONS,
    crypto::FUNCTIONS,
    dates::FUNCTIONS,
    defaults::FUNCTIONS,
    dicts::FUNCTIONS,
    durations::FUNCTIONS,
    encoding::FUNCTIONS,
    formats::FUNCTIONS,
    helm::FUNCTIONS,
    layout::FUNCTIONS,
    lists::FUNCTIONS,
    lookup::FUNCTIONS,
    merge::FUNCTIONS,
    numbers::FUNCTIONS,
    ocm::FUNCTIONS,
    paths::FUNCTIONS,
    random::FUNCTIONS,
    reflection::FUNCTIONS,
    regex::FUNCTIONS,
    semver::FUNCTIONS,
    sequences::FUNCTIONS,
    strings::FUNCTIONS,
    urls::FUNCTIONS,
];

static FUNCTIONS: LazyLock<Vec<&Function>> = LazyLock::new(|| FAMILIES.iter().copied().flatten().collect());

/// Gives the parser the signatures of the functions of all families.
pub struct AllFunctions;

impl template::Library for AllFunctions {
    fn signatures(&self) -> Vec<&'static Signature> {
        FUNCTIONS.iter().map(|function| &function.signature).collect()
    }
}

impl template::Host for Context<'_> {
    fn call(&mut self, index: usize, arguments: &mut [Value], site: Site<'_>) -> Result<Value, String> {
        (FUNCTIONS[index].body)(&mut Call { context: self, site }, arguments)
    }

    fn limits(&self) -> template::TemplateLimits {
        self.limits
    }

    fn excuse_missing_string(&mut self) -> bool {
        self.refusals += usize::from(self.ignores_refusals);
        self.ignores_refusals
    }

    fn wants_trail(&self) -> bool {
        self.entropy.has_journal()
    }
}

/// Lists the names that [`call`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    let builtins = Builtin::ALL.iter().map(|builtin| builtin.name()).filter(|name| Builtin::standalone(name).is_some());
    FUNCTIONS.iter().map(|function| function.signature.name).chain(builtins)
}

/// Returns the signature of a function that [`call`] knows.
pub fn signature(name: &str) -> Option<&'static Signature> {
    Builtin::standalone(name).map(Builtin::signature).or_else(|| find(name).map(|function| &function.signature))
}

fn find(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().copied().find(|function| function.signature.name == name)
}

/// Calls a function from outside a Go template. Numbers adapt to their parameters, as literals do inside one.
pub fn call(name: &str, arguments: &[Value], site: Site<'_>, context: &mut Context) -> Result<Value, String> {
    let adapted = |signature: &Signature| -> Result<Vec<Value>, String> {
        signature.check_count(arguments.len())?;
        arguments.iter().enumerate().map(|(position, value)| adapt(value, signature.parameter(position))).collect()
    };
    if let Some(builtin) = Builtin::standalone(name) {
        return builtin.apply(&adapted(builtin.signature())?, &context.limits).map_err(|error| error.message);
    }
    let function = find(name).ok_or_else(|| format!("function {name:?} not defined"))?;
    (function.body)(&mut Call { context, site }, &mut adapted(&function.signature)?)
}

fn adapt(value: &Value, parameter: Parameter) -> Result<Value, String> {
    let integer = match *value {
        Value::Int(number) | Value::Int64(number) => Some(number),
        Value::Float(number) => Some(number as i64).filter(|whole| *whole as f64 == number),
        _ => None,
    };
    let adapted = match parameter {
        _ if parameter.accepts(value) => Some(value.clone()),
        _ if value.is_nil() => parameter.nil(),
        Parameter::Int => integer.map(Value::Int),
        Parameter::Int64 | Parameter::Uint32 | Parameter::NamedInteger(_) => integer.map(Value::Int64),
        Parameter::Float => integer.map(|number| Value::Float(number as f64)),
        _ => None,
    };
    adapted
        .ok_or_else(|| format!("wrong type for value; expected {}; got {}", parameter.type_name(), value.type_name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_functions_share_a_name() {
        assert_eq!(names().collect::<std::collections::HashSet<_>>().len(), names().count());
    }
}
