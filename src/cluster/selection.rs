//! This module turns a query into the objects that it selects, and into the URL that lists them.
//!
//! All text from a template passes through here, and is escaped so that it stays one path segment or one value.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use super::resource::Resource;
use super::selector::Selector;
use super::{Cause, Query, ReadError};

/// The limit is far above any name or selector that a cluster holds, and low enough to fit a URL when escaped.
const LONGEST_ARGUMENT: usize = 8192;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Holds a query that has been checked against the resource of its kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectSelection {
    pub resource: Resource,
    /// This is empty for all namespaces, and for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
    selector: String,
}

impl ObjectSelection {
    /// Returns `None` if the query can match nothing, whatever objects there are.
    pub fn new(query: &Query, resource: Option<Resource>) -> Result<Option<Self>, ReadError> {
        let Some(resource) = resource else { return Ok(None) };
        // As in Helm, a cluster-scoped kind ignores the namespace, and a name of a namespaced kind needs one.
        let namespace = if resource.namespaced { query.namespace.as_str() } else { "" };
        check_segment(query, "namespace", namespace)?;
        check_segment(query, "name", &query.name)?;
        check_length("selector", &query.selector)?;
        Selector::parse(&query.selector).map_err(|reason| bad_query(query, &reason))?;
        if !resource.listable {
            return Err(bad_query(query, &format!("the cluster cannot list {}", resource.plural)));
        }
        if resource.namespaced && namespace.is_empty() && !query.name.is_empty() {
            return Ok(None);
        }
        let name = query.name.clone();
        let selector = query.selector.clone();
        Ok(Some(Self { resource, namespace: namespace.to_owned(), name, selector }))
    }

    /// Returns the path and query string of a list or a watch, with those of the `parameters` that are not empty.
    pub fn url(&self, parameters: &[(&str, &str)]) -> String {
        let mut url = group_version_path(&self.resource.group, &self.resource.version);
        if !self.namespace.is_empty() {
            write!(url, "/namespaces/{}", escape(&self.namespace)).ok();
        }
        write!(url, "/{}", escape(&self.resource.plural)).ok();
        let by_name = if self.name.is_empty() { String::new() } else { field_selector(&self.name) };
        let selectors = [("fieldSelector", by_name.as_str()), ("labelSelector", self.selector.as_str())];
        let mut separator = '?';
        for (key, value) in selectors.iter().chain(parameters).filter(|(_, value)| !value.is_empty()) {
            write!(url, "{separator}{key}={}", escape(value)).ok();
            separator = '&';
        }
        url
    }

    /// An aggregated API may ignore a field selector, so names are compared here too.
    pub fn matches_name(&self, name: &str) -> bool {
        self.name.is_empty() || self.name == name
    }
}

/// Returns the path of the discovery document for the query's group version.
pub fn version_path(query: &Query) -> Result<String, ReadError> {
    let (group, version) = query.group_and_version();
    if version.is_empty() {
        return Err(bad_query(query, "it has no apiVersion. Give one such as \"v1\" or \"apps/v1\""));
    }
    check_length("kind", &query.kind)?;
    check_segment(query, "API group", group)?;
    check_segment(query, "API version", version)?;
    Ok(group_version_path(group, version))
}

pub fn group_version_path(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", escape(version)),
        _ => format!("/apis/{}/{}", escape(group), escape(version)),
    }
}

pub fn unserved(query: &Query) -> ReadError {
    let api_version = &query.api_version;
    ReadError::new(
        Cause::UnknownKind,
        format!(
            "cannot look up {query}: the cluster does not serve {api_version:?}. Check the apiVersion, install its \
             CustomResourceDefinition, or guard the lookup with `if .Capabilities.APIVersions.Has {api_version:?}`."
        ),
    )
}

pub fn too_large(query: &Query, max_bytes: usize) -> ReadError {
    ReadError::new(
        Cause::TooLarge,
        format!(
            "the answer to the lookup of {query} is over the limit of {max_bytes} bytes. \
             Narrow it by namespace, name or labels, or raise --max-answer."
        ),
    )
}

pub fn bad_query(query: &Query, reason: &str) -> ReadError {
    ReadError::new(Cause::BadQuery, format!("cannot look up {query}: {reason}"))
}

/// Applies Kubernetes' rule for anything that becomes part of a path.
fn check_segment(query: &Query, what: &str, text: &str) -> Result<(), ReadError> {
    check_length(what, text)?;
    let problem = match text {
        "." | ".." => "may not be '.' or '..'",
        _ if text.contains(['/', '%']) => "may not contain '/' or '%'",
        _ => return Ok(()),
    };
    Err(bad_query(query, &format!("invalid {what} {text:?}: it {problem}")))
}

fn check_length(what: &str, text: &str) -> Result<(), ReadError> {
    if text.len() <= LONGEST_ARGUMENT {
        return Ok(());
    }
    let message =
        format!("the {what} of a lookup is {} bytes long; at most {LONGEST_ARGUMENT} are allowed", text.len());
    Err(ReadError::new(Cause::BadQuery, message))
}

fn field_selector(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::builtin;

    fn url_of(query: &Query) -> Result<Option<String>, Cause> {
        let (group, version) = query.group_and_version();
        let resource = builtin::resources()
            .find(|resource| resource.group == group && resource.version == version && resource.kind == query.kind);
        let selection = version_path(query).and_then(|_| ObjectSelection::new(query, resource));
        selection.map(|selection| selection.map(|selection| selection.url(&[]))).map_err(|error| error.cause)
    }

    #[test]
    fn text_stays_in_its_place() {
        let secret = |namespace, name| Query::new("v1", "Secret", namespace, name);
        for (query, url) in [
            (secret("", ""), "/api/v1/secrets"),
            (secret("shop", "db"), "/api/v1/namespaces/shop/secrets?fieldSelector=metadata.name%3Ddb"),
            (secret("a?watch=1#", ""), "/api/v1/namespaces/a%3Fwatch%3D1%23/secrets"),
            (secret("a", "b&limit=1"), "/api/v1/namespaces/a/secrets?fieldSelector=metadata.name%3Db%26limit%5C%3D1"),
            (secret("a", r"b,c\"), "/api/v1/namespaces/a/secrets?fieldSelector=metadata.name%3Db%5C%2Cc%5C%5C"),
            (secret("", "").with_selector("a in (b)"), "/api/v1/secrets?labelSelector=a%20in%20%28b%29"),
            (Query::new("v1", "Node", "../ignored", ""), "/api/v1/nodes"),
            (Query::new("apps/v1", "Deployment", "é", ""), "/apis/apps/v1/namespaces/%C3%A9/deployments"),
        ] {
            assert_eq!(url_of(&query), Ok(Some(url.to_owned())), "{query}");
        }
    }

    #[test]
    fn what_could_leave_its_place_is_refused() {
        for query in [
            Query::new("v1", "Secret", "..", ""),
            Query::new("v1", "Secret", "a/pods/b", ""),
            Query::new("v1", "Secret", "a", "%2e%2e"),
            Query::new("v1", "Secret", "a", &"n".repeat(100_000)),
            Query::new("v1", "Secret", "a", "").with_selector("a=b&watch=true"),
            Query::new("../v1", "Secret", "a", ""),
            Query::new("apps/v1/namespaces/a", "Secret", "a", ""),
            Query::new("", "Secret", "a", ""),
            Query::new("v1", "Binding", "a", ""),
        ] {
            assert_eq!(url_of(&query), Err(Cause::BadQuery), "{query}");
        }
    }

    #[test]
    fn a_name_without_its_namespace_matches_nothing() {
        assert_eq!(url_of(&Query::new("v1", "Secret", "", "db")), Ok(None));
    }
}
