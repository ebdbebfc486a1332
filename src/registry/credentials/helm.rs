//! This module reads the chart repositories that the user has added to Helm.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::Deserialize;
use url::Url;

use super::{Access, Login, Problem, TlsSettings};
use crate::engine::{text, yaml};
use crate::registry::location::is_within;

#[derive(Default, Deserialize)]
#[serde(default)]
struct RepositoriesFile {
    repositories: Vec<RepositoryEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RepositoryEntry {
    name: String,
    url: String,
    username: String,
    password: String,
    ca_file: String,
    cert_file: String,
    key_file: String,
    #[serde(rename = "insecure_skip_tls_verify")]
    skip_verification: bool,
}

pub fn url_of(name: &str) -> Result<String, Problem> {
    let added = repositories()?.into_iter().find(|repository| repository.name == name);
    let unknown = || Problem::Invalid(format!("Helm has no repository of that name: run `helm repo add {name} URL`"));
    added.map(|repository| repository.url).ok_or_else(unknown)
}

pub fn access(url: &Url) -> Result<Access, Problem> {
    let has_same_url =
        |added: &RepositoryEntry| added.url.parse().is_ok_and(|added| is_within(url, &added) && is_within(&added, url));
    let added = repositories()?.into_iter().find(has_same_url).unwrap_or_default();
    let read = |path: &str| match path {
        "" => Ok(Vec::new()),
        _ => read_text(Path::new(path))?.ok_or_else(|| unreadable(Path::new(path), &"no such file")),
    };
    let identity = [read(&added.cert_file)?, read(&added.key_file)?].join(&b'\n');
    let RepositoryEntry { username, password, .. } = added;
    Ok(Access {
        login: (!username.is_empty() || !password.is_empty()).then_some(Login::Password { username, password }),
        // As in Helm, the credentials may be sent to any path of the repository's server.
        scope: url.join("/").ok(),
        tls: TlsSettings {
            authorities: read(&added.ca_file)?,
            identity: (!added.cert_file.is_empty()).then_some(identity),
            skip_verification: added.skip_verification,
        },
        how_to_log_in: "store valid credentials with `helm repo add NAME URL --username USER`".into(),
        how_to_trust: "give its CA with `helm repo add NAME URL --ca-file FILE`, or in SSL_CERT_FILE",
        ..Access::default()
    })
}

fn repositories() -> Result<Vec<RepositoryEntry>, Problem> {
    let Some(path) = file("HELM_REPOSITORY_CONFIG", "repositories.yaml") else { return Ok(Vec::new()) };
    let Some(text) = read_text(&path)? else { return Ok(Vec::new()) };
    let invalid = |error: yaml::Error| {
        malformed(&path, error.position().map_or(1, |position| position.line), "Helm's list of repositories, in YAML")
    };
    Ok(yaml::read_typed::<RepositoriesFile>(&text).map_err(invalid)?.repositories)
}

/// Returns the path of one of Helm's configuration files. The environment variable `variable` overrides it.
pub fn file(variable: &str, name: &str) -> Option<PathBuf> {
    let usual = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let configuration = || path_in("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(usual)));
    let home = || path_in("HELM_CONFIG_HOME").or_else(|| Some(configuration()?.join("helm")));
    path_in(variable).or_else(|| Some(home()?.join(name)))
}

pub fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Reads a text file and converts it to UTF-8. Returns `None` if the file does not exist.
pub fn read_text(path: &Path) -> Result<Option<Vec<u8>>, Problem> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| unreadable(path, &error))?,
    };
    Ok(Some(text::decode(&bytes).map_err(|error| unreadable(path, &error))?.into_owned().into()))
}

fn unreadable(path: &Path, reason: &dyn Display) -> Problem {
    Problem::Invalid(format!("cannot read {}: {reason}", path.display()))
}

/// Reports a malformed file by line number only, because the parser's message could quote a password.
pub fn malformed(path: &Path, line: usize, expected: &str) -> Problem {
    unreadable(path, &format_args!("line {line}: expected {expected}"))
}
