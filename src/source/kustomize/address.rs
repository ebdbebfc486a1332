//! This module parses the ways in which a kustomization spells a remote base.

use crate::source::error::{Error, Result};
use crate::source::{Checkout, is_ambiguous_url};

/// An address names a folder of a Git repository.
#[derive(Debug, PartialEq, Eq)]
pub struct GitAddress {
    pub checkout: Checkout,
    pub folder: String,
}

/// Returns whether Kustomize would download this where it expects a file.
pub fn is_web(reference: &str) -> bool {
    ["http:", "https:"].iter().any(|scheme| strip_prefix(reference, scheme).is_some())
}

/// Returns whether the reference is a URL of any kind.
pub fn is_remote(reference: &str) -> bool {
    let reference = strip_prefix(reference, "git::").unwrap_or(reference);
    is_web(reference) || reference.contains("://") || user_length(reference) > 0 || after_github(reference).is_some()
}

/// Returns whether a URL can only mean a file, so that Git need not be asked.
pub fn is_web_file(reference: &str) -> bool {
    let path = reference.split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
    is_web(reference) && [".yaml", ".yml", ".json"].iter().any(|extension| path.ends_with(extension))
}

impl GitAddress {
    pub fn parse(reference: &str) -> Result<Self> {
        let (location, query) = reference.split_once('?').unwrap_or((reference, ""));
        let location = strip_prefix(location, "git::").unwrap_or(location);
        let malformed = || {
            Error::at(reference, "this is not the address of a remote base")
                .help("write https://HOST/REPOSITORY//FOLDER?ref=REVISION; the schemes are https, http and ssh")
        };
        let (host, path) = split_host(location).ok_or_else(malformed)?;
        let (repository, folder) = split_repository(path).ok_or_else(malformed)?;
        if repository.is_empty() || is_ambiguous_url(&[&host, repository].concat()) {
            return Err(malformed());
        }

        let option = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
        };
        let checkout = Checkout {
            url: host + repository,
            revision: option("ref").or_else(|| option("version")).unwrap_or_else(|| "HEAD".to_owned()),
            submodules: !matches!(
                option("submodules").map(|text| text.to_lowercase()).as_deref(),
                Some("false" | "f" | "0")
            ),
        };
        Ok(Self { checkout, folder: folder.trim_start_matches('/').to_owned() })
    }
}

/// Splits a location into everything up to the end of its host, and its path.
fn split_host(location: &str) -> Option<(String, &str)> {
    let with_scheme = |scheme| Some((scheme, strip_prefix(location, scheme)?));
    let (scheme, rest) = ["https://", "http://", "ssh://"].into_iter().find_map(with_scheme).unwrap_or(("", location));
    let (user, rest) = rest.split_at(user_length(rest));
    if let Some(path) = after_github(rest) {
        let is_ssh = scheme == "ssh://" || !user.is_empty();
        return Some((if is_ssh { format!("{user}github.com:") } else { "https://github.com/".to_owned() }, path));
    }
    let end = match (scheme, user) {
        ("", "") => return None,
        ("", _) => rest.find([':', '/']).filter(|end| rest[*end..].starts_with(':'))?,
        _ => rest.find('/')?,
    };
    let (host, path) = rest.split_at(end + 1);
    Some(([scheme, user, host].concat(), path))
}

/// Splits a path into the repository and the folder in it.
fn split_repository(path: &str) -> Option<(&str, &str)> {
    let end_of_segment = |start: usize| path[start..].find('/').map_or(path.len(), |length| start + length);
    let end = if let Some(marker) = path.find("_git/") {
        end_of_segment(marker + "_git/".len())
    } else if let Some(marker) = path.find("//") {
        marker
    } else if let Some(marker) = path.find(".git") {
        marker + ".git".len()
    } else {
        end_of_segment(path.find('/')? + 1)
    };
    Some(path.split_at(end))
}

/// Returns the length of a leading `user@`.
fn user_length(text: &str) -> usize {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    text.split_once('@').filter(|(name, _)| is_name(name)).map_or(0, |(name, _)| name.len() + 1)
}

fn after_github(text: &str) -> Option<&str> {
    strip_prefix(text, "github.com")?.strip_prefix(['/', ':'])
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_part_into_repository_folder_and_revision() {
        for (reference, url, folder, revision) in [
            ("https://git.example/a/b/c//d/e?ref=v1", "https://git.example/a/b/c", "d/e", "v1"),
            ("https://git.example/a/b/c?version=v2", "https://git.example/a/b", "c", "v2"),
            ("git::HTTP://git.example:81/b.git/c", "http://git.example:81/b.git", "c", "HEAD"),
            ("https://git.example/a/_git/b/c?ref=x%2Fy", "https://git.example/a/_git/b", "c", "x/y"),
            ("github.com/a/b/c", "https://github.com/a/b", "c", "HEAD"),
            ("ssh://git@github.com/a/b", "git@github.com:a/b", "", "HEAD"),
            ("git@git.example:a/b.git//c", "git@git.example:a/b.git", "c", "HEAD"),
        ] {
            assert!(is_remote(reference), "{reference}");
            let GitAddress { checkout, folder: found } = GitAddress::parse(reference).unwrap();
            assert_eq!((&*checkout.url, &*found, &*checkout.revision), (url, folder, revision));
        }
    }

    #[test]
    fn local_and_disguised_repositories_are_refused() {
        for reference in [
            "file:///srv/repository.git",
            "ext::sh -c x://",
            "user@folder/a/b",
            "https://git.example/a/../b.git",
            "https://git.example/a/%2E%2e/b.git",
            "https://git.example",
        ] {
            assert!(is_remote(reference) && GitAddress::parse(reference).is_err(), "{reference}");
        }
    }
}
