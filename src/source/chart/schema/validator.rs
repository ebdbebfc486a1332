//! This module validates with boon, the Rust counterpart of Helm's JSON Schema validator. It reads no file and no URL.

use std::collections::BTreeSet;

use boon::Format;
use serde_json::{Map as Object, Value as Json, json};
use url::Url;

use crate::engine::functions::regex;
use crate::engine::functions::semver::Version;
use crate::engine::value::{self, Value};

const DRAFTS_HOST: &str = "json-schema.org";
const LOCATION: &str = "file:///values.schema.json";
/// This schema accepts anything, and stands in for every document that is not fetched.
const ANYTHING: &str = "urn:argocd-templating:anything";
const GO_PATTERN: &str = "pattern in Go";

/// These are the formats in which Helm differs from boon. boon's `regex` cannot be replaced, so ours has another name.
const FORMATS: [Format; 4] = [
    Format { name: "idn-email", func: |_| Ok(()) },
    Format { name: "idn-hostname", func: |_| Ok(()) },
    Format { name: GO_PATTERN, func: |value| check_text(value, |text| regex::translate(text.as_bytes()).is_ok()) },
    Format {
        name: "semver",
        func: |value| check_text(value, |text| Version::parse(text).is_ok_and(|version| version.to_string() == text)),
    },
];

pub struct Validation {
    /// This has a line for each value that is wrong.
    pub faults: Option<String>,
    /// The schema refers to these remote documents, which are not fetched.
    pub skipped: BTreeSet<String>,
}

pub fn check(schema: &[u8], values: &Value) -> Result<Validation, String> {
    let mut schema = serde_json::from_slice(schema).map_err(|error| format!("this is not JSON: {error}"))?;
    let values = value::json::to_serde(values).map_err(|error| error.to_string())?;
    let location = Url::parse(LOCATION).map_err(|error| error.to_string())?;
    let mut adapter = Adapter { values: &values, embedded: BTreeSet::new(), skipped: BTreeSet::new() };
    each_schema(&mut schema, &location, &mut |_, base, _| {
        adapter.embedded.insert(base.to_string());
        false
    });
    each_schema(&mut schema, &location, &mut |schema, base, skipped_in| adapter.adapt(schema, base, skipped_in));

    let invalid = |error: boon::CompileError| format!("this is not a valid schema: {error:#}");
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    compiler.use_loader(Box::new(NoLoader));
    FORMATS.into_iter().for_each(|format| compiler.register_format(format));
    compiler.add_resource(ANYTHING, true.into()).map_err(invalid)?;
    compiler.add_resource(LOCATION, schema).map_err(invalid)?;
    let root = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;

    let faults = schemas.validate(&values, root).err().map(|fault| {
        let text = fault.to_string();
        text.split_once('\n').map_or(text.as_str(), |(_heading, list)| list).to_owned()
    });
    Ok(Validation { faults, skipped: adapter.skipped })
}

type Visit<'a> = dyn FnMut(&mut Object<String, Json>, &Url, &[String]) -> bool + 'a;

/// Visits a schema's objects, inner ones first, each with the base URL of its references. Returns whether `json` is
/// marked: an object is marked if `visit` returns true for it, or if it holds a marked one. `visit` is given the keys
/// that hold marked objects.
fn each_schema(json: &mut Json, base: &Url, visit: &mut Visit<'_>) -> bool {
    match json {
        Json::Array(items) => {
            items.iter_mut().map(|item| each_schema(item, base, visit)).filter(|marked| *marked).count() > 0
        }
        Json::Object(schema) => {
            let id = schema.get("$id").or_else(|| schema.get("id")).and_then(Json::as_str);
            let own_base = id.and_then(|id| document_at(base, id));
            let base = own_base.as_ref().unwrap_or(base);
            let mut marked = Vec::new();
            for (key, member) in schema.iter_mut() {
                let holds_marked = match (key.as_str(), member) {
                    ("const" | "enum" | "default" | "examples", _) => false,
                    ("properties" | "patternProperties" | "definitions" | "$defs", Json::Object(named)) => {
                        named.values_mut().map(|inner| each_schema(inner, base, visit)).filter(|marked| *marked).count()
                            > 0
                    }
                    (_, member) => each_schema(member, base, visit),
                };
                if holds_marked {
                    marked.push(key.clone());
                }
            }
            visit(schema, base, &marked) || !marked.is_empty()
        }
        _ => false,
    }
}

fn document_at(base: &Url, reference: &str) -> Option<Url> {
    let mut url = base.join(reference).ok()?;
    url.set_fragment(None);
    Some(url)
}

/// Rewrites a schema so that boon judges as Helm does.
struct Adapter<'a> {
    values: &'a Json,
    /// These URLs identify parts of the schema itself.
    embedded: BTreeSet<String>,
    skipped: BTreeSet<String>,
}

impl Adapter<'_> {
    /// Rewrites one object of the schema, and returns whether it refers to a skipped document.
    fn adapt(&mut self, schema: &mut Object<String, Json>, base: &Url, skipped_in: &[String]) -> bool {
        if let Some(Json::String(pattern)) = schema.get_mut("pattern") {
            translate(pattern);
        }
        if let Some(Json::Object(by_pattern)) = schema.get_mut("patternProperties") {
            for (mut pattern, inner) in std::mem::take(by_pattern) {
                translate(&mut pattern);
                by_pattern.insert(pattern, inner);
            }
        }
        if let Some(format) = schema.get_mut("format").filter(|format| **format == "regex") {
            *format = GO_PATTERN.into();
        }
        self.allow_decimal_multiples(schema);
        // A skipped part accepts everything, which under these keywords would refuse good values.
        for keyword in skipped_in.iter().filter(|keyword| matches!(keyword.as_str(), "not" | "if" | "oneOf")) {
            schema.remove(keyword);
        }
        if schema.get("$schema").is_some_and(|draft| self.skip(base, draft)) {
            schema.remove("$schema");
        }
        let Some(reference) = schema.get_mut("$ref") else { return false };
        let is_skipped = self.skip(base, reference);
        if is_skipped {
            *reference = ANYTHING.into();
        }
        is_skipped
    }

    /// Works around boon's float division, by which 0.3 is not a multiple of 0.1. The values that are multiples in
    /// decimal are allowed through an `enum`.
    fn allow_decimal_multiples(&self, schema: &mut Object<String, Json>) {
        let factor = schema.get("multipleOf").and_then(Json::as_f64).filter(|factor| factor.fract() > 0.0);
        let Some(factor) = factor else { return };
        let mut pending = vec![self.values];
        let mut multiples = Vec::new();
        while let Some(value) = pending.pop() {
            match (value, value.as_f64().map(|number| number / factor)) {
                (Json::Array(items), _) => pending.extend(items),
                (Json::Object(members), _) => pending.extend(members.values()),
                (_, Some(times)) if (times - times.round()).abs() < 1e-9 => multiples.push(value),
                _ => {}
            }
        }
        multiples.sort_by_key(|number| number.as_f64().map(f64::to_bits));
        multiples.dedup_by_key(|number| number.as_f64());
        if !multiples.is_empty()
            && let Json::Array(all) = schema.entry("allOf").or_insert(json!([]))
        {
            all.push(json!({"anyOf": [{"multipleOf": factor}, {"enum": multiples}]}));
            schema.remove("multipleOf");
        }
    }

    fn skip(&mut self, base: &Url, reference: &Json) -> bool {
        let Some(url) = reference.as_str().and_then(|reference| document_at(base, reference)) else { return false };
        let is_draft =
            url.host_str() == Some(DRAFTS_HOST) && (url.path().ends_with("/schema") || url.path().contains("/meta/"));
        let is_remote =
            matches!(url.scheme(), "http" | "https" | "urn") && !is_draft && !self.embedded.contains(url.as_str());
        if is_remote {
            self.skipped.insert(url.into());
        }
        is_remote
    }
}

/// Translates a pattern from Go's syntax, which Helm uses. A pattern that Rust can parse is left alone, so that
/// messages quote it as it was written.
fn translate(pattern: &mut String) {
    if regex_syntax::parse(pattern).is_err()
        && let Ok(translation) = regex::translate(pattern.as_bytes())
    {
        *pattern = translation.pattern;
    }
}

fn check_text(value: &Json, is_valid: fn(&str) -> bool) -> Result<(), Box<dyn std::error::Error>> {
    if value.as_str().is_none_or(is_valid) { Ok(()) } else { Err("it is malformed".into()) }
}

struct NoLoader;

impl boon::UrlLoader for NoLoader {
    fn load(&self, _: &str) -> Result<Json, Box<dyn std::error::Error>> {
        Err("a schema cannot refer to another file; move that part under $defs".into())
    }
}
