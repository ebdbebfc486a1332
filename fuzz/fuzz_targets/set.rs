//! No text makes `--set` or one of its kin panic, on empty values or on those that an earlier flag left.
#![no_main]

#[path = "../../src/source/values/assignment.rs"]
mod assignment;
#[path = "../../src/engine/value/mod.rs"]
mod value;
mod engine {
    pub(crate) use crate::{value};
}

use assignment::{Syntax, assign, assign_at};
use value::{Map, Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let values = Map::new();
    let mut read_file = |name: &str| if name.is_empty() { Err("no such file".into()) } else { Ok(name.into()) };
    for syntax in [Syntax::Typed, Syntax::Text, Syntax::Json, Syntax::Literal, Syntax::File(&mut read_file)] {
        if let Err(error) = assign(&values, &text, syntax) {
            assert!(!error.to_string().is_empty());
        }
    }
    let _ = assign(&Map::new(), &text, Syntax::Json);
    let _ = assign_at(&values, &text, Value::Nil);
});
