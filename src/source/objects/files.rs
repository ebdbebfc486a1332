//! This module implements `.Files`, a map from names to bytes that has methods.

use bstr::ByteSlice;
use data_encoding::BASE64;

use super::{receiver, string_argument};
use crate::engine::value::{Element, List, Map, Method, Parameter, Str, Type, Value};
use crate::engine::yaml;
use crate::source::glob::Glob;

pub static FILES: Type = Type {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Method { name: "Get", parameters: NAME, call: |files, name| Ok(get(files, name).unwrap_or_default().into()) },
        Method {
            name: "GetBytes",
            parameters: NAME,
            call: |files, name| Ok(Value::bytes(get(files, name).unwrap_or_default())),
        },
        Method { name: "Glob", parameters: NAME, call: glob },
        Method { name: "Lines", parameters: NAME, call: lines },
        Method { name: "AsConfig", parameters: &[], call: |files, _| Ok(as_data(files, |content| content)) },
        Method {
            name: "AsSecrets",
            parameters: &[],
            call: |files, _| Ok(as_data(files, |content| BASE64.encode(&content).into())),
        },
    ],
};

const NAME: &[Parameter] = &[Parameter::String];

pub fn without_byte_order_mark(content: Str) -> Str {
    content.strip_prefix("\u{FEFF}".as_bytes()).map_or_else(|| content.clone(), |rest| content.share(rest))
}

fn content(file: Value) -> Option<Str> {
    if let Value::Bytes(content) = file { Some(Str::clone(&content)) } else { None }
}

fn get(files: &Value, arguments: &[Value]) -> Option<Str> {
    content(receiver(files).get(string_argument(arguments))?)
}

/// As in Helm, a pattern that is not valid matches every file.
fn glob(files: &Value, arguments: &[Value]) -> Result<Value, String> {
    let files = receiver(files);
    let Some(glob) = string_argument(arguments).to_str().and_then(Glob::for_files) else {
        return Ok(files.shallow_copy().into());
    };
    let mut names = files.keys_with_prefix(glob.prefix().as_bytes());
    names.retain(|name| glob.matches(&name.to_string_lossy()));
    let entries = names.into_iter().filter_map(|name| files.get_str(&name).map(|content| (name, content)));
    Ok(Map::from_iter(entries).with_type(&FILES).into())
}

fn lines(files: &Value, arguments: &[Value]) -> Result<Value, String> {
    let Some(content) = get(files, arguments) else { return Ok(List::of_strings(Vec::<Str>::new()).into()) };
    if content.is_empty() {
        return Err(format!("{} is empty, and Helm cannot take an empty file's lines", string_argument(arguments)));
    }
    let text = content.strip_suffix(b"\n").unwrap_or(&content);
    Ok(List::of_strings(text.split_str("\n").map(|line| content.share(line))).into())
}

/// Writes the `data` of a ConfigMap or Secret, with the files' base names as keys.
fn as_data(files: &Value, encode: fn(Str) -> Str) -> Value {
    let entries = receiver(files).entries().into_iter().filter_map(|(name, file)| {
        let base_name = name.rsplit_str("/").next().map(|base_name| name.share(base_name))?;
        Some((base_name, encode(content(file)?)))
    });
    let mut text = yaml::write(&Map::from_iter(entries).into()).unwrap_or_default();
    text.pop();
    text.into()
}
