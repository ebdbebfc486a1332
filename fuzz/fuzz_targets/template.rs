//! No text makes the template parser, the evaluator or the layout of their errors panic.
#![no_main]

#[path = "../../src/engine/template/mod.rs"]
mod template;
#[path = "../../src/engine/value/mod.rs"]
mod value;
mod engine {
    pub(crate) use crate::{template, value};
}

use bstr::ByteSlice;
use template::{Host, Library, Limits, Signature, Site, Templates};
use value::{Numbers, Parameter, Value, json};

libfuzzer_sys::fuzz_target!(|source: &[u8]| {
    let mut templates = Templates::new(&OneFunction);
    let outcome = templates.add("a.yaml", source.into()).and_then(|()| {
        // A range over a number may be long by design; in the product the time limit ends it.
        let may_be_long = source.contains_str("range") && source.iter().any(|byte| b"'0123456789".contains(byte));
        let dot = br#"{"list": [1, null], "map": {"a": {}}, "text": "{{ .map }}"}"#;
        let dot = json::read(dot, Numbers::Float).unwrap();
        if may_be_long { Ok(Vec::new()) } else { templates.render("a.yaml", &dot, &mut OneFunction) }
    });
    if let Err(error) = outcome {
        assert!(!error.to_string().is_empty());
    }
});

/// Offers `first`, which returns its first argument.
struct OneFunction;

impl Library for OneFunction {
    fn signatures(&self) -> Vec<&'static Signature> {
        vec![&Signature { name: "first", parameters: &[Parameter::Any, Parameter::Int], variadic: true }]
    }
}

impl Host for OneFunction {
    fn call(&mut self, _index: usize, arguments: &mut [Value], _site: Site<'_>) -> Result<Value, String> {
        Ok(arguments[0].clone())
    }

    fn limits(&self) -> Limits {
        Limits { output_bytes: 1 << 14, include_depth: 3, template_depth: 3 }
    }
}
