//! Reads Argo CD's Secrets for repositories and credential templates, and decides which of them a project may use.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::patterns::normal_url;
use crate::registry::{GitHubApp, StoredLogin};

const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";

/// These fields ask for a cloud provider's own way to log in.
const UNSUPPORTED: [&str; 2] = ["gcpServiceAccountKey", "azureServicePrincipalClientSecret"];

/// Holds the repository Secrets by name. It is empty unless the administrator has opted in.
#[derive(Clone, Default)]
pub struct RepositorySecrets(BTreeMap<String, RepositorySecret>);

#[derive(Clone)]
struct RepositorySecret {
    /// A template gives credentials to every repository whose URL starts with its own.
    is_template: bool,
    url: String,
    name: String,
    /// This is empty if every project may use the Secret.
    project: String,
    login: StoredLogin,
}

impl RepositorySecrets {
    /// Selects the repository Secrets in Argo CD's namespace. Those for pushing to Git are left out.
    pub const SELECTOR: &str = "argocd.argoproj.io/secret-type in (repository,repo-creds)";

    /// Stores the Secret under `name`, or forgets that name if `secret` is `None`.
    pub fn put(&mut self, name: String, secret: Option<&Secret>) {
        match secret {
            Some(secret) => self.0.insert(name, RepositorySecret::new(secret)),
            None => self.0.remove(&name),
        };
    }

    /// Returns the Secrets that are scoped to this project or to none.
    pub fn of_project(&self, project: &str) -> Self {
        let usable = self.0.iter().filter(|(_, secret)| secret.project.is_empty() || secret.project == project);
        Self(usable.map(|(name, secret)| (name.clone(), secret.clone())).collect())
    }

    /// A repository that is scoped to a project counts among its `sourceRepos`.
    pub(super) fn urls_scoped_to(&self, project: &str) -> impl Iterator<Item = &str> {
        let scoped = self.repositories().filter(move |secret| secret.project == project);
        scoped.map(|secret| secret.url.as_str())
    }

    /// Returns the URL that a dependency's `@name` or `alias:name` stands for.
    pub fn resolve_alias(&self, repository: &str) -> Option<String> {
        let name = repository.strip_prefix('@').or_else(|| repository.strip_prefix("alias:"))?;
        let named = self.repositories().filter(|secret| !name.is_empty() && secret.name == name);
        named.max_by_key(|secret| secret.is_scoped()).map(|secret| with_scheme(&secret.url))
    }

    /// Takes the login from the repository's own Secret, where a project's wins over a common one. If that has no
    /// credentials, they come from the template with the longest URL. For a registry, `url` ends in the chart's name.
    pub fn login(&self, url: &str) -> Option<StoredLogin> {
        let url = comparable(url)?;
        let covering = self.0.values().rev().filter(|secret| secret.covers(&url));
        let (templates, repositories): (Vec<_>, Vec<_>) = covering.partition(|secret| secret.is_template);
        let own = repositories.into_iter().max_by_key(|secret| (secret.is_scoped(), secret.url.len()));
        let template = templates.into_iter().max_by_key(|secret| (secret.url.len(), secret.is_scoped()));
        match (own, template) {
            (Some(own), Some(template)) if !own.login.has_credentials() => {
                let mut login = template.login.clone();
                login.insecure |= own.login.insecure;
                if !own.login.proxy.is_empty() {
                    login.proxy.clone_from(&own.login.proxy);
                    login.no_proxy.clone_from(&own.login.no_proxy);
                }
                Some(login)
            }
            (own, template) => own.or(template).map(|secret| secret.login.clone()),
        }
    }

    /// Works like [`Self::login`], but falls back on the login for the source's own repository if that is on the same
    /// server. Argo CD runs Kustomize with that login.
    pub fn login_for_base(&self, url: &str, source_repository: &str) -> Option<StoredLogin> {
        let own = self.login(url);
        let is_same_server = server_of(url).is_some_and(|server| Some(server) == server_of(source_repository));
        if own.as_ref().is_some_and(StoredLogin::has_credentials) || !is_same_server {
            return own;
        }
        // An app's installation would be looked up for the base's owner, who may not be the source's.
        let is_bound = |login: &StoredLogin| login.github_app.as_ref().is_none_or(|app| !app.installation.is_empty());
        self.login(source_repository).filter(|login| login.has_credentials() && is_bound(login)).or(own)
    }

    fn repositories(&self) -> impl Iterator<Item = &RepositorySecret> {
        self.0.values().filter(|secret| !secret.is_template)
    }
}

impl RepositorySecret {
    fn new(secret: &Secret) -> Self {
        let field = |key: &str| {
            let bytes = secret.data.as_ref().and_then(|data| data.get(key));
            bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
        };
        let is_set = |key: &str| matches!(field(key).trim().to_lowercase().as_str(), "true" | "t" | "1");
        let github_app = GitHubApp {
            id: field("githubAppID").trim().to_owned(),
            installation: field("githubAppInstallationID").trim().to_owned(),
            private_key: field("githubAppPrivateKey"),
            api_url: field("githubAppEnterpriseBaseUrl").trim().to_owned(),
        };
        let is_template = secret.labels().get(TYPE_LABEL).is_some_and(|kind| kind == "repo-creds");
        let login = StoredLogin {
            origin: format!("Argo CD's Secret {}", secret.name_any()),
            username: field("username"),
            password: field("password"),
            bearer_token: field("bearerToken").trim().to_owned(),
            ssh_private_key: field("sshPrivateKey"),
            client_certificate: field("tlsClientCertData"),
            client_key: field("tlsClientCertKey"),
            github_app: (!github_app.private_key.is_empty()).then_some(github_app),
            is_unsupported: is_set("useAzureWorkloadIdentity") || UNSUPPORTED.iter().any(|key| !field(key).is_empty()),
            // Argo CD ignores these in a template, and goes on checking certificates and host keys.
            insecure: !is_template && (is_set("insecure") || is_set("insecureIgnoreHostKey")),
            plain_http: is_set("insecureOCIForceHttp"),
            force_basic_auth: is_set("forceHttpBasicAuth"),
            proxy: field("proxy"),
            no_proxy: field("noProxy"),
        };
        Self { is_template, url: field("url").trim().to_owned(), name: field("name"), project: field("project"), login }
    }

    fn is_scoped(&self) -> bool {
        !self.project.is_empty()
    }

    /// `url` is in the form that [`comparable`] gives.
    fn covers(&self, url: &str) -> bool {
        let Some(own) = comparable(&self.url) else { return false };
        let Some(rest) = url.strip_prefix(own.trim_end_matches('/')) else { return false };
        if self.is_template {
            // Argo CD compares plain text, but a template for one host must not serve a host whose name is longer.
            let names_a_path = own.split_once("://").map_or(&*own, |(_, place)| place).contains('/');
            rest.is_empty() || rest.starts_with('/') || (names_a_path && !own.ends_with('/'))
        } else {
            matches!(rest, "" | "/") || (url.starts_with("oci://") && rest.starts_with('/'))
        }
    }
}

/// Argo CD spells a Helm registry without its scheme.
fn with_scheme(url: &str) -> String {
    if url.contains("://") || url.contains('@') { url.to_owned() } else { format!("oci://{url}") }
}

fn comparable(url: &str) -> Option<String> {
    if url.is_empty() { None } else { normal_url(&with_scheme(url)) }
}

/// Returns all of a URL that stands before its path.
fn server_of(url: &str) -> Option<String> {
    let url = comparable(url)?;
    let host_start = url.find("://").map_or(0, |scheme_end| scheme_end + "://".len());
    Some(url[..host_start + url[host_start..].find('/')?].to_owned())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    /// Each row is a type, a URL, a project and a user.
    fn secrets(rows: &[[&str; 4]]) -> RepositorySecrets {
        let mut secrets = RepositorySecrets::default();
        for (number, [kind, url, project, username]) in rows.iter().enumerate() {
            let fields = [("url", url), ("project", project), ("username", username), ("name", username)];
            let data = fields.map(|(key, value)| (key.to_owned(), ByteString(value.as_bytes().into())));
            let mut secret = Secret { data: Some(data.into()), ..Secret::default() };
            secret.labels_mut().insert(TYPE_LABEL.into(), (*kind).into());
            secrets.put(number.to_string(), Some(&secret));
        }
        secrets
    }

    #[test]
    fn a_project_gets_its_own_secret_then_a_common_one_then_a_template() {
        let secrets = secrets(&[
            ["repository", "https://git.example/a/b.git", "", "common"],
            ["repository", "https://git.example/a/b", "shop", "scoped"],
            ["repository", "https://git.example/a/bare", "", ""],
            ["repository", "https://private.example/c", "shop", "private"],
            ["repository", "registry.example/charts", "", "registry"],
            ["repo-creds", "https://git.example", "", "host"],
            ["repo-creds", "https://git.example/a/", "", "team"],
            ["repo-creds", "git@git.example:a", "", "ssh"],
            ["repo-creds", "", "", "nameless"],
        ]);
        for (project, url, expected) in [
            ("shop", "https://GIT.example/a/b.git", Some("scoped")),
            ("other", "https://git.example/a/b", Some("common")),
            ("other", "https://git.example/a/bare", Some("team")),
            ("other", "https://git.example/ab/c", Some("host")),
            ("other", "ssh://git@git.example/a/b.git", Some("ssh")),
            ("other", "oci://registry.example/charts/web", Some("registry")),
            ("other", "oci://registry.example/common", None),
            ("shop", "https://private.example/c/", Some("private")),
            ("other", "https://private.example/c", None),
            ("shop", "https://private.example/c/d", None),
            ("other", "oci://registry.example/charts-2/web", None),
            ("other", "https://git.example.example/a/b", None),
            ("other", "https://git.example@other.example/a/b", None),
            ("other", "https://git.example:8443/a/b", None),
            ("other", "http://git.example/a/b", None),
        ] {
            let login = secrets.of_project(project).login(url);
            assert_eq!(login.as_ref().map(|login| login.username.as_str()), expected, "{url} for {project}");
        }
        assert_eq!(secrets.resolve_alias("@registry").unwrap(), "oci://registry.example/charts");
        assert_eq!(secrets.of_project("other").resolve_alias("alias:private"), None);
    }

    #[test]
    fn a_base_gets_the_sources_login_only_on_the_same_server() {
        let source = "https://git.example/shop/config";
        let secrets =
            secrets(&[["repository", source, "", "source"], ["repository", "https://git.example/own", "", "own"]]);
        for (url, expected) in [
            ("https://git.example/shop/bases.git", Some("source")),
            ("https://git.example/own", Some("own")),
            ("http://git.example/shop/bases", None),
            ("https://git.example:8443/shop/bases", None),
            ("https://git.example@other.example/shop/bases", None),
        ] {
            let login = secrets.login_for_base(url, source);
            assert_eq!(login.as_ref().map(|login| login.username.as_str()), expected, "{url}");
        }
    }

    #[test]
    fn a_base_gets_the_sources_github_app_only_with_its_installation() {
        let source = "https://github.example/shop/config";
        for installation in ["", "7"] {
            let fields = [("url", source), ("githubAppPrivateKey", "key"), ("githubAppInstallationID", installation)];
            let data = fields.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
            let mut secrets = RepositorySecrets::default();
            secrets.put("app".into(), Some(&Secret { data: Some(data.into()), ..Secret::default() }));
            let login = secrets.login_for_base("https://github.example/other/bases", source);
            assert_eq!(login.is_some(), !installation.is_empty());
        }
    }

    #[test]
    fn a_template_turns_no_check_off() {
        for (kind, is_insecure) in [("repository", true), ("repo-creds", false)] {
            let mut secret =
                Secret { data: Some([("insecure".into(), ByteString("true".into()))].into()), ..Secret::default() };
            secret.labels_mut().insert(TYPE_LABEL.into(), kind.into());
            assert_eq!(RepositorySecret::new(&secret).login.insecure, is_insecure, "{kind}");
        }
    }
}
