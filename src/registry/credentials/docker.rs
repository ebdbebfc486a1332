//! This module finds the user's registry logins: Helm's, or else Docker's. Both are stored in Docker's format.

use std::collections::BTreeMap;
use std::env;
use std::process::Stdio;

use data_encoding::BASE64;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use url::Url;

use super::helm::{file, malformed, path_in, read_text};
use super::{Access, Login, Problem};
use crate::registry::location::authority;

const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// This mirrors Docker's `config.json`. The maps are optional because Go writes an empty map as `null`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    auths: Option<BTreeMap<String, StoredAuth>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredAuth {
    /// This holds `username:password` in base64.
    auth: String,
    #[serde(alias = "Username")]
    username: String,
    #[serde(alias = "Secret")]
    password: String,
    identitytoken: String,
    registrytoken: String,
}

pub async fn access(chart: &Url) -> Result<Access, Problem> {
    let host = authority(chart);
    let mut access = Access {
        how_to_log_in: format!("check the chart's name, and log in with `helm registry login {host}`"),
        how_to_trust: "give its CA in SSL_CERT_FILE",
        ..Access::default()
    };
    let docker = path_in("DOCKER_CONFIG").or_else(|| Some(env::home_dir()?.join(".docker")));
    let files = [file("HELM_REGISTRY_CONFIG", "registry/config.json"), docker.map(|folder| folder.join("config.json"))];
    for path in files.into_iter().flatten() {
        let Some(text) = read_text(&path)?.filter(|text| !text.trim_ascii().is_empty()) else { continue };
        let invalid = |error: serde_json::Error| malformed(&path, error.line(), "registry logins, in JSON");
        match serde_json::from_slice::<Configuration>(&text).map_err(invalid)?.login(server_name(&host)).await {
            Ok(None) => {}
            Ok(login) => return Ok(Access { login, ..access }),
            // A public chart needs no helper, so this matters only if the registry refuses.
            Err(why) => access.how_to_log_in = format!("{why}, which {} names", path.display()),
        }
    }
    Ok(access)
}

/// Returns the name that a host's login is stored under. Old files have URLs for names.
fn server_name(host_or_url: &str) -> &str {
    let address = host_or_url.split_once("://").map_or(host_or_url, |(_, address)| address);
    match address.split('/').next().unwrap_or_default() {
        "docker.io" | "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        host => host,
    }
}

impl Configuration {
    async fn login(self, server: &str) -> Result<Option<Login>, String> {
        let helper = self.cred_helpers.unwrap_or_default().remove(server).or(self.creds_store).unwrap_or_default();
        if helper.is_empty() {
            let stored = self.auths.into_iter().flatten().find(|(name, _)| server_name(name) == server);
            return Ok(stored.and_then(|(_, stored)| stored.into_login()));
        }
        let program = format!("docker-credential-{helper}");
        let answer = ask(&program, server).await.map_err(|error| format!("cannot run {program} ({error})"))?;
        // A helper that does not know the server answers in plain text, not JSON.
        Ok(serde_json::from_slice(&answer).ok().and_then(StoredAuth::into_login))
    }
}

async fn ask(program: &str, server: &str) -> std::io::Result<Vec<u8>> {
    let mut helper =
        Command::new(program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    if let Some(mut input) = helper.stdin.take() {
        // A helper may answer without reading the question.
        input.write_all(server.as_bytes()).await.ok();
    }
    Ok(helper.wait_with_output().await?.stdout)
}

impl StoredAuth {
    fn into_login(self) -> Option<Login> {
        let pair = BASE64.decode(self.auth.as_bytes()).ok().and_then(|pair| String::from_utf8(pair).ok());
        let (username, password) =
            pair.as_ref().and_then(|pair| pair.split_once(':')).unwrap_or((&self.username, &self.password));
        match username {
            _ if !self.registrytoken.is_empty() => Some(Login::Token(self.registrytoken)),
            _ if !self.identitytoken.is_empty() => Some(Login::RefreshToken(self.identitytoken)),
            "<token>" => Some(Login::RefreshToken(password.to_owned())),
            _ if password.is_empty() => None,
            _ => Some(Login::Password { username: username.to_owned(), password: password.to_owned() }),
        }
    }
}
