//! No text makes the cutting of a Handlebars file into tags, their joining or the layout of their errors panic.
#![no_main]

#[path = "../../src/source/handlebars/compile.rs"]
mod compile;
#[path = "../../src/source/handlebars/expression.rs"]
mod expression;
#[path = "../../src/source/handlebars/tags.rs"]
mod tags;
#[path = "../../src/engine/template/mod.rs"]
mod template;
#[path = "../../src/engine/value/mod.rs"]
mod value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = compile::file("a.hbs", text, 0) {
        assert!(!error.to_string().is_empty());
    }
});

/// Compiling asks only which functions exist.
mod functions {
    pub fn names() -> impl Iterator<Item = &'static str> {
        ["lookup", "quote"].into_iter()
    }

    pub fn signature(name: &str) -> Option<&'static str> {
        names().find(|known| *known == name)
    }
}

mod writer {
    pub const HELPER: &str = "step";
}
