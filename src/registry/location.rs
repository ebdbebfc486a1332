//! This module checks, compares and displays the URLs of repositories and charts.

use bstr::ByteSlice;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::Problem;

/// Parses a repository's URL. `..` is refused, because it would lead elsewhere than a check of the text assumes.
pub fn parse(text: &str) -> Result<Url, Problem> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "oci") && url.has_host());
    match url {
        Some(url) if !has_parent_segment(text) && !text.contains(char::is_control) => Ok(url),
        Some(_) => Err(Problem::Invalid("a repository's URL must not contain `..` or control characters".into())),
        None => Err(Problem::Invalid("a repository is a URL that starts with https://, http:// or oci://".into())),
    }
}

/// Returns whether any server could take a segment of `path` for `..`.
fn has_parent_segment(path: &str) -> bool {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    decoded.split(|byte| b"/\\".contains(byte)).any(|segment| segment.starts_with_str(".."))
}

/// Returns `oci://host/path/name`, if each segment is a name that a registry allows.
pub fn in_registry(repository: &Url, name: &str) -> Result<Url, Problem> {
    let path = format!("{}/{name}", repository.path().trim_end_matches('/'));
    if !path.split('/').skip(1).all(is_name) {
        return Err(Problem::Invalid("names in a registry have only letters, digits, `.`, `_` and `-`".into()));
    }
    let mut chart = repository.clone();
    chart.set_path(&path);
    Ok(chart)
}

/// Returns whether `text` can be a tag, or a segment of a repository's name.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Splits `oci://host/path/name:version`, as an index gives it, into the chart's URL and its version.
pub fn split_tag(reference: &Url) -> Result<(Url, String), Problem> {
    let untagged = || Problem::Invalid(format!("the index names {}, which has no version", shown(reference)));
    let (name, tag) = reference.path().trim_start_matches('/').rsplit_once(':').ok_or_else(untagged)?;
    let mut registry = reference.clone();
    registry.set_path("");
    Ok((in_registry(&registry, name)?, tag.replace('_', "+")))
}

/// Returns whether `url` is `prefix` or lies below it. `/team-a` is no prefix of `/team-ab`.
pub fn is_within(url: &Url, prefix: &Url) -> bool {
    let rest = url.path().strip_prefix(prefix.path().trim_end_matches('/'));
    is_same_server(url, prefix)
        && rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !has_parent_segment(rest))
}

pub fn is_same_server(left: &Url, right: &Url) -> bool {
    left.scheme() == right.scheme() && authority(left) == authority(right)
}

/// Returns the host, with the port unless that is the scheme's default.
pub fn authority(url: &Url) -> String {
    url[url::Position::BeforeHost..url::Position::AfterPort].to_ascii_lowercase()
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Formats a URL for messages, without the user, the password and the query, which may hold a signature.
pub fn shown(url: &Url) -> String {
    format!("{}://{}{}", url.scheme(), authority(url), url.path())
}

/// Works like [`shown`] on text that need not be a URL, and keeps its spelling.
pub fn shown_text(text: &str) -> String {
    let text = text.split('?').next().unwrap_or_default();
    match (text.split_once("://"), text.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, place))) => format!("{scheme}://{place}"),
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_at_a_path_boundary_on_one_server() {
        let prefix = parse("https://charts.example.com/team-a/").unwrap();
        let cases = [
            ("https://charts.example.com/team-a", true),
            ("https://CHARTS.example.com:443/team-a/x/web.tgz", true),
            ("https://charts.example.com/team-ab", false),
            ("https://charts.example.com/team-a/../team-b", false),
            ("https://charts.example.com/team-a/..%2Fteam-b", false),
            ("https://charts.example.com/team-a/..;/team-b", false),
            ("https://charts.example.com:8443/team-a", false),
            ("https://charts.example.com.example.org/team-a", false),
            ("https://charts.example.com@example.org/team-a", false),
            ("http://charts.example.com/team-a", false),
        ];
        for (url, expected) in cases {
            assert_eq!(is_within(&Url::parse(url).unwrap(), &prefix), expected, "{url}");
        }
    }

    #[test]
    fn text_cannot_lead_elsewhere() {
        for repository in ["https://a/b/../c", "oci://a/b/%2e%2e/c", "https://a/b/.\t./c", "file:///etc", "a/b"] {
            assert!(parse(repository).is_err(), "{repository}");
        }
        for name in ["../other", "web?x=1", "web#", "", "a//b", "web:1"] {
            assert!(in_registry(&parse("oci://a/b").unwrap(), name).is_err(), "{name}");
        }
    }

    #[test]
    fn secrets_in_a_url_are_not_shown() {
        let text = "https://bob:hunter2@example.com/a?signature=x";
        assert_eq!([shown(&parse(text).unwrap()), shown_text(text)], ["https://example.com/a"; 2]);
    }
}
