//! This module turns a login that the requester supplies into settings for the HTTP client and for Git.

use data_encoding::BASE64;
use serde::Serialize;
use url::Url;

use super::github::GitHubApp;
use super::{Access, GitAccess, Login, Problem, Proxy, TlsSettings};
use crate::registry::location::authority;

/// Answers Git's question for a password from the environment, where no other user's process can see it.
const CREDENTIAL_HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$LOGIN_NAME" "$LOGIN_PASSWORD"; }; f"#;

/// An empty field counts as unset. A login holds secrets, so the type has no `Debug`.
#[derive(Clone, Default, Serialize)]
pub struct StoredLogin {
    /// This tells an administrator, in messages, where to find the login.
    pub origin: String,
    pub username: String,
    pub password: String,
    pub bearer_token: String,
    pub ssh_private_key: String,
    /// The client certificate and its key are both in PEM.
    pub client_certificate: String,
    pub client_key: String,
    pub github_app: Option<GitHubApp>,
    /// The login asks for a cloud provider's own authentication, which is not supported.
    pub is_unsupported: bool,
    /// Neither the server's certificate nor its SSH key is checked.
    pub insecure: bool,
    pub plain_http: bool,
    /// Git sends the password before it is asked for it.
    pub force_basic_auth: bool,
    pub proxy: String,
    pub no_proxy: String,
}

impl StoredLogin {
    pub fn has_credentials(&self) -> bool {
        let secrets =
            [&self.username, &self.password, &self.bearer_token, &self.ssh_private_key, &self.client_certificate];
        secrets.iter().any(|secret| !secret.is_empty()) || self.github_app.is_some() || self.is_unsupported
    }

    pub(super) fn access(&self, url: &Url) -> Access {
        let login = if !self.bearer_token.is_empty() {
            Some(Login::Token(self.bearer_token.clone()))
        } else if self.username.is_empty() && self.password.is_empty() {
            None
        } else {
            Some(Login::Password { username: self.username.clone(), password: self.password.clone() })
        };
        let identity = format!("{}\n{}", self.client_certificate, self.client_key);
        let proxy = Proxy { url: self.proxy.clone(), exceptions: self.no_proxy.clone() };
        Access {
            login,
            // As in Helm, the credentials may be sent to any path of the repository's server.
            scope: url.join("/").ok(),
            tls: TlsSettings {
                authorities: Vec::new(),
                identity: (!self.client_certificate.is_empty()).then(|| identity.into()),
                skip_verification: self.insecure,
            },
            plain_http: self.plain_http,
            proxy: (!self.proxy.is_empty()).then_some(proxy),
            identity: self.fingerprint(),
            how_to_log_in: self.advice(),
            how_to_trust: "",
        }
    }

    /// Adds the credentials to `git`, each bound to the repository's own server.
    pub(super) fn add_to_git(&self, git: &mut GitAccess, url: &str) -> Result<(), Problem> {
        git.advice = format!("\nIf it refuses the login, {}.", self.advice());
        if !self.ssh_private_key.is_empty() {
            // `ssh` takes no key that lacks its final line feed, or that has carriage returns.
            git.files.push(("ssh-key", format!("{}\n", self.ssh_private_key.trim().replace('\r', "")).into()));
            git.ssh_options.extend(["IdentityFile=ssh-key", "IdentitiesOnly=yes"]);
        }
        if self.insecure {
            // Of two values for an option, `ssh` takes the first.
            git.ssh_options.splice(..0, ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]);
        }
        let Some(url) = web_url(url) else { return Ok(()) };
        let server = format!("{}://{}", url.scheme(), authority(&url));
        let mut set = |name: &str, value: &str| git.settings.push((name.replace("SERVER", &server), value.to_owned()));
        if self.insecure {
            set("http.SERVER.sslVerify", "false");
        }
        if !self.client_certificate.is_empty() {
            set("http.SERVER.sslCert", "client.pem");
            git.files.push(("client.pem", format!("{}\n{}", self.client_certificate, self.client_key).into()));
        }
        if !self.proxy.is_empty() {
            set("http.proxy", self.proxy.trim());
            git.environment.extend(["NO_PROXY", "no_proxy"].map(|name| (name, self.no_proxy.clone())));
        }
        if let Some(authorization) = self.authorization() {
            set("http.SERVER.extraHeader", &format!("Authorization: {authorization}"));
            // Git would send the header on to wherever it is redirected.
            set("http.followRedirects", "false");
        } else if !self.password.is_empty() {
            set("credential.helper", "");
            set("credential.SERVER.helper", CREDENTIAL_HELPER);
            let name = if self.username.is_empty() { "x-access-token" } else { &self.username };
            git.environment.extend([("LOGIN_NAME", name.to_owned()), ("LOGIN_PASSWORD", self.password.clone())]);
        }
        if git.settings.iter().any(|(_, value)| value.contains(['\n', '\r'])) {
            return Err(Problem::Invalid(format!("a field of {} has a line break", self.origin)));
        }
        Ok(())
    }

    fn authorization(&self) -> Option<String> {
        if !self.bearer_token.is_empty() {
            return Some(format!("Bearer {}", self.bearer_token));
        }
        if !self.force_basic_auth || self.password.is_empty() {
            return None;
        }
        let pair = format!("{}:{}", self.username, self.password);
        Some(format!("Basic {}", BASE64.encode(pair.as_bytes())))
    }

    /// Returns a text that is the same for equal logins.
    pub(in crate::registry) fn fingerprint(&self) -> String {
        serde_json::json!(self).to_string()
    }

    fn advice(&self) -> String {
        if self.is_unsupported {
            format!("an administrator must add a password or a key to {}, as a cloud identity is not used", self.origin)
        } else {
            format!("an administrator must check {}", self.origin)
        }
    }
}

pub fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
