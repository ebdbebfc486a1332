//! This module reads the logins that an administrator mounts into the broker, as YAML files that each hold a list.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Access, Login, Problem, TlsSettings};
use crate::engine::text;
use crate::registry::location::{self, is_within};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct MountedLogin {
    url: String,
    /// These projects may use the login. `*` stands for all projects.
    projects: Vec<String>,
    username: Option<String>,
    password: Option<String>,
    token: Option<String>,
    ca: Option<String>,
    cert: Option<String>,
    key: Option<String>,
    #[serde(default)]
    plain_http: bool,
}

/// Finds the project's mounted login for `url`. If several cover it, the one with the longest URL wins.
pub fn access(folder: Option<&Path>, url: &Url, project: &str) -> Result<Option<Access>, Problem> {
    let entries = folder.map(read_folder).transpose().map_err(Problem::Invalid)?.unwrap_or_default();
    let applies = |(prefix, entry): &(Url, MountedLogin)| {
        is_within(url, prefix) && entry.projects.iter().any(|name| name == project || name == "*")
    };
    let best = entries.into_iter().filter(applies).max_by_key(|(prefix, _)| prefix.path().trim_end_matches('/').len());
    let Some((prefix, entry)) = best else { return Ok(None) };
    let how_to_log_in = format!("an administrator must check the broker's entry for {}", location::shown(&prefix));
    Ok(Some(Access {
        identity: serde_json::to_string(&entry).map_err(|error| Problem::Invalid(error.to_string()))?,
        login: match (entry.token, entry.username) {
            // A block scalar ends in a line break, which no header can hold.
            (Some(token), _) => Some(Login::Token(token.trim().to_owned())),
            (None, Some(username)) => Some(Login::Password { username, password: entry.password.unwrap_or_default() }),
            (None, None) => None,
        },
        scope: Some(prefix),
        tls: TlsSettings {
            authorities: entry.ca.unwrap_or_default().into(),
            identity: entry.cert.zip(entry.key).map(|(cert, key)| format!("{cert}\n{key}").into()),
            skip_verification: false,
        },
        plain_http: entry.plain_http,
        proxy: None,
        how_to_log_in,
        how_to_trust: "",
    }))
}

/// Reads every login in the folder. A missing folder means that its optional Secret does not exist. Hidden files belong
/// to the kubelet.
fn read_folder(folder: &Path) -> Result<Vec<(Url, MountedLogin)>, String> {
    let listing = match fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.map_err(|error| format!("the broker cannot read {}: {error}", folder.display()))?,
    };
    let visible = listing.flatten().filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = visible.map(|file| file.path()).filter(|path| path.is_file()).collect();
    files.sort();
    let mut entries = Vec::new();
    for file in files {
        let read = fs::read(&file).map_err(|error| error.to_string()).and_then(|text| parse(&text));
        entries
            .extend(read.map_err(|why| format!("an administrator must mend the broker's {}: {why}", file.display()))?);
    }
    Ok(entries)
}

/// Parses one file of logins. Tenants see the errors, so they quote nothing from the file.
fn parse(text: &[u8]) -> Result<Vec<(Url, MountedLogin)>, String> {
    let text = text::decode(text).map_err(|_| "it is not text")?;
    let lists = serde_yaml::Deserializer::from_str(&text).map(Option::<Vec<MountedLogin>>::deserialize);
    let lists = lists.collect::<Result<Vec<_>, _>>().map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        format!(
            "line {line}: expected a list of entries with url and projects, and optionally \
             username, password, token, ca, cert, key and plainHttp"
        )
    })?;
    let checked = (1..).zip(lists.into_iter().flatten().flatten()).map(|(number, entry)| {
        if entry.cert.is_some() != entry.key.is_some() || entry.username.is_some() != entry.password.is_some() {
            return Err(format!("entry {number}: username goes with password, and cert with key"));
        }
        Ok((location::parse(&entry.url).map_err(|why| format!("entry {number}: {why}"))?, entry))
    });
    checked.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRIES: &str = "
- {url: 'https://example.com', projects: ['*'], username: everyone, password: x}
- {url: 'https://example.com/shop/', projects: [shop], username: shop, password: 007}
- {url: 'oci://example.com/shop', projects: [shop, billing], username: registry, password: x}
";

    fn access_by(file: &str, url: &str, project: &str) -> Result<Access, Problem> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("charts.yaml"), file).unwrap();
        access(Some(folder.path()), &url.parse().unwrap(), project).map(Option::unwrap_or_default)
    }

    #[test]
    fn the_longest_prefix_that_the_project_may_use_wins() {
        let cases = [
            ("https://example.com/shop", "shop", "shop:007"),
            ("https://example.com/shop", "billing", "everyone:x"),
            ("https://example.com/shopping", "shop", "everyone:x"),
            ("oci://example.com/shop/web", "billing", "registry:x"),
            ("oci://example.com/shop/web", "other", ""),
            ("http://example.com/shop", "shop", ""),
        ];
        for (url, project, expected) in cases {
            let login = match access_by(ENTRIES, url, project).unwrap().login {
                Some(Login::Password { username, password }) => format!("{username}:{password}"),
                _ => String::new(),
            };
            assert_eq!(login, expected, "{url} for {project}");
        }
    }

    #[test]
    fn a_file_may_have_several_documents_and_a_token_a_line_break() {
        let file =
            format!("# Ours\n---\n---{ENTRIES}---\n- url: https://a\n  projects: [shop]\n  token: |\n    abc\n---\n");
        let login = access_by(&file, "https://a", "shop").unwrap().login;
        assert!(matches!(login, Some(Login::Token(token)) if token == "abc"));
    }

    #[test]
    fn a_broken_file_is_named_and_not_quoted() {
        for file in ["- {url: 'https://a', projects: hunter2}", "- {hunter2: x}", "- {url: hunter2, projects: []}"] {
            let error = access_by(file, "https://a", "shop").err().unwrap().to_string();
            assert!(error.contains("charts.yaml") && !error.contains("hunter2"), "{error}");
        }
    }
}
