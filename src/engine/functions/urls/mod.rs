//! Implements Sprig's `urlParse` and `urlJoin`.

mod escaping;
mod url;

use self::url::Url;
use super::{Function, Result, functions};
use crate::engine::value::{Map, Str, Value};

pub static FUNCTIONS: &[Function] = functions! {
    "urlParse" => parse,
    "urlJoin" => join,
};

/// The error does not quote the URL, which may hold a password.
fn parse(text: Str) -> Result<Map> {
    let url = Url::parse(&text).map_err(|problem| format!("unable to parse url: {problem}"))?;
    Ok(Map::from_iter([
        ("hostname", url.hostname().to_vec()),
        ("scheme", url.scheme),
        ("opaque", url.opaque),
        ("userinfo", url.userinfo.unwrap_or_default()),
        ("host", url.host),
        ("path", url.path),
        ("query", url.query),
        ("fragment", url.fragment),
    ]))
}

fn join(parts: Map) -> Result<Vec<u8>> {
    let part = |key| match parts.get(key) {
        None => Ok(Vec::new()),
        Some(Value::String(text)) => Ok(text.into_vec()),
        Some(other) => Err(format!("the {key} key must hold a string; got {}", other.type_name())),
    };
    let url = Url {
        scheme: part("scheme")?,
        opaque: part("opaque")?,
        userinfo: read_userinfo(&part("userinfo")?)?,
        host: part("host")?,
        path: part("path")?,
        query: part("query")?,
        fragment: part("fragment")?,
    };
    Ok(url.to_bytes())
}

/// Reads `name:password`. Sprig parses it as part of a whole URL, and so loses one that holds a `/`, a `?` or a `#`.
fn read_userinfo(text: &[u8]) -> Result<Option<Vec<u8>>> {
    if text.is_empty() {
        return Ok(None);
    }
    let url = Url::parse(&[b"proto://", text, b"@host"].concat());
    Ok(url.map_err(|problem| format!("unable to parse userinfo: {problem}"))?.userinfo)
}
