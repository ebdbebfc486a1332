//! Each fuzzer in `fuzz/` calls one of these functions, which panics if it finds a fault.
//!
//! The checks live in the library so that they reach its private parsers, and so that every build keeps them compiling.

use bstr::ByteSlice;

use crate::engine::functions::ocm;
use crate::engine::functions::semver::{Constraint, Version};
use crate::engine::template::{Host, Library, Signature, Site, TemplateLimits, Templates};
use crate::engine::value::{Map, Numbers, Parameter, Value, json};
use crate::engine::yaml;
use crate::source::Glob;
use crate::source::handlebars::{Handlebars, PartialScope};
use crate::source::templates::TemplateFile;
use crate::source::values::assignment::{Syntax, assign, assign_at};

/// The first line is a constraint, and the rest a version, which must compare like its printed form.
pub fn constraint(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (constraint, version) = text.split_once('\n').unwrap_or((&text, "1.2.3"));
    if let (Ok(constraint), Ok(version)) = (Constraint::parse(constraint), Version::parse(version)) {
        let printed = Version::parse(&version.to_string()).unwrap_or_else(|_| version.clone());
        assert_eq!(constraint.matches(&version), constraint.matches(&printed));
    }
}

/// The first line is a pattern, and the rest a path. A match starts with the pattern's prefix, and a pattern
/// without wildcards matches itself alone.
pub fn glob(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (pattern, name) = text.split_once('\n').unwrap_or((&text, "a/b.txt"));
    for glob in [Glob::for_files(pattern), Glob::for_ignoring(pattern)].into_iter().flatten() {
        let matches = glob.matches(name);
        assert!(!matches || name.starts_with(&glob.prefix()));
        if !pattern.contains(['*', '?', '[', '{', '\\']) {
            assert_eq!(matches, pattern == name);
        }
    }
}

/// Checks that a Handlebars file either compiles or gets an error message.
pub fn handlebars(bytes: &[u8]) {
    let file = TemplateFile::new("_a.hbs", bytes.to_vec());
    if let Err(error) = file.and_then(|file| Handlebars::new(PartialScope::Anywhere).add_partial(&file)) {
        assert!(!error.message().is_empty());
    }
}

/// Gives the text to `--set` and the related flags, on empty values and on those that an earlier flag left.
pub fn set(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let values = Map::new();
    let mut read_file = |name: &str| if name.is_empty() { Err("no such file".into()) } else { Ok(name.into()) };
    for syntax in [Syntax::Typed, Syntax::Text, Syntax::Json, Syntax::Literal, Syntax::File(&mut read_file)] {
        if let Err(error) = assign(&values, &text, syntax) {
            assert!(!error.to_string().is_empty());
        }
    }
    _ = assign(&Map::new(), &text, Syntax::Json);
    _ = assign_at(&values, &text, Value::Nil);
}

/// Checks that a Go template either runs or gets an error message, both as in a chart and as in a plain folder.
pub fn template(bytes: &[u8]) {
    run_template(Templates::new(&OneFunction), bytes);
    if let Ok(file) = TemplateFile::new("a.yaml", bytes.to_vec()) {
        run_template(Templates::new(&OneFunction).strict(), &ocm::prepare(&file.text));
    }
}

fn run_template(mut templates: Templates, source: &[u8]) {
    let outcome = templates.add("a.yaml", source.into()).and_then(|()| {
        // A range over a number may be long by design. In the product, the time limit ends it.
        let may_be_long = source.contains_str("range") && source.iter().any(|byte| b"'0123456789".contains(byte));
        let dot = br#"{"list": [1, null], "map": {"a": {}}, "text": "{{ .map }}"}"#;
        let dot = json::read(dot, Numbers::Float).unwrap();
        if may_be_long { Ok(Vec::new()) } else { templates.render("a.yaml", &dot, &mut OneFunction) }
    });
    if let Err(error) = outcome {
        assert!(!error.to_string().is_empty());
    }
}

/// This library has one function, `first`, which returns its first argument.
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

    fn limits(&self) -> TemplateLimits {
        TemplateLimits { output_bytes: 1 << 14, include_depth: 3, template_depth: 3 }
    }
}

/// Checks that `yaml::head` refuses what `yaml::read` refuses, and that what is written reads back as the same data.
pub fn yaml(text: &[u8]) {
    _ = yaml::read_all(text, Numbers::Whole);
    _ = yaml::read_values(text);
    _ = yaml::check_aliases(text, 1, 1 << 10);
    let head = yaml::head(text);
    match yaml::read(text, Numbers::Float) {
        Ok(value) => {
            assert!(head.is_err() || head.is_ok_and(|head| head.empty == value.is_nil()));
            assert_round_trip(&value);
        }
        Err(error) => {
            assert!(head.is_err(), "the quick check accepts what the reader refuses: {error}");
            _ = error.go_message();
        }
    }
    assert_round_trip(&Map::from_iter([(text, vec![Value::from(text)])]).into());
}

fn assert_round_trip(value: &Value) {
    let (Ok(standard), Ok(pretty)) = (yaml::write(value), yaml::write_pretty(value)) else { return };
    let json = json::write(value, json::Style::Compact).unwrap();
    // Helm itself does not read these back: a key `<<`, U+0085, and a tab that starts a block's first line.
    if [r#""\u003c\u003c":"#, "\u{85}", r#""\t"#].into_iter().any(|lossy| json.contains_str(lossy)) {
        return;
    }
    let expected = json::read(&json, Numbers::Float).unwrap();
    for text in [standard, pretty] {
        assert_eq!(yaml::read(&text, Numbers::Float).unwrap(), expected, "{}", text.escape_ascii());
    }
}
