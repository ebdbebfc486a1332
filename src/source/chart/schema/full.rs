//! All of JSON Schema, by the Rust counterpart of Helm's validator. It reads no file and asks no host.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map as Object, Value as Json};
use url::Url;

use crate::functions::regex;
use crate::value::{self, Value};

const LOCATION: &str = "file:///values.schema.json";
/// Stands in for every document that is not fetched.
const ANYTHING: &str = "urn:argocd-templating:anything";
const DRAFTS_HOST: &str = "json-schema.org";

pub struct Verdict {
    /// A line for each value that is wrong.
    pub faults: Option<String>,
    /// The remote documents that the schema refers to.
    pub skipped: BTreeSet<String>,
}

pub fn check(schema: &[u8], values: &Value) -> Result<Verdict, String> {
    let schema = Json::deserialize(&mut serde_json::Deserializer::from_slice(schema));
    let mut schema = schema.map_err(|error| format!("this is not JSON: {error}"))?;
    let location = Url::parse(LOCATION).map_err(|error| error.to_string())?;
    let mut adapter = Adapter::default();
    each_schema(&mut schema, &location, &mut |_, base, _| {
        adapter.embedded.insert(base.to_string());
        false
    });
    each_schema(&mut schema, &location, &mut |schema, base, skipped_in| adapter.adapt(schema, base, skipped_in));

    let invalid = |error: boon::CompileError| format!("this is not a valid schema: {error:#}");
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.use_loader(Box::new(NoLoader));
    compiler.add_resource(ANYTHING, true.into()).map_err(invalid)?;
    compiler.add_resource(LOCATION, schema).map_err(invalid)?;
    let root = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;

    let values = value::json::to_serde(values).map_err(|error| error.to_string())?;
    let faults = schemas.validate(&values, root).err().map(|fault| {
        let text = fault.to_string();
        text.split_once('\n').map_or(text.as_str(), |(_heading, list)| list).to_owned()
    });
    Ok(Verdict { faults, skipped: adapter.skipped })
}

type Visit<'a> = dyn FnMut(&mut Object<String, Json>, &Url, &[String]) -> bool + 'a;

/// Visits a schema's objects, inner ones first, each with the URL that its references start from. An object is marked
/// if `visit` says so or if it holds a marked one, and `visit` is told under which keys it does.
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
                marked.extend(holds_marked.then(|| key.clone()));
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

#[derive(Default)]
struct Adapter {
    /// The URLs that parts of the schema itself go by.
    embedded: BTreeSet<String>,
    skipped: BTreeSet<String>,
}

impl Adapter {
    /// Returns whether the schema refers to a skipped document.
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
        // A skipped part accepts everything, which under these keywords would refuse good values.
        for keyword in skipped_in.iter().filter(|keyword| matches!(keyword.as_str(), "not" | "if" | "oneOf")) {
            schema.remove(keyword);
        }
        if schema.get("$schema").is_some_and(|draft| self.skip(base, draft)) {
            schema.remove("$schema");
        }
        let reference = schema.get_mut("$ref").filter(|reference| self.skip(base, reference));
        reference.map(|reference| *reference = ANYTHING.into()).is_some()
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

/// Helm reads patterns as Go does. One that Rust reads too is left alone, so that messages quote it as it was written.
fn translate(pattern: &mut String) {
    if regex_syntax::parse(pattern).is_err()
        && let Ok(translation) = regex::translate(pattern.as_bytes())
    {
        *pattern = translation.pattern;
    }
}

struct NoLoader;

impl boon::UrlLoader for NoLoader {
    fn load(&self, _: &str) -> Result<Json, Box<dyn std::error::Error>> {
        Err("a schema cannot refer to another file; move that part under $defs".into())
    }
}
