//! This module finds credentials: an administrator's for the broker, and the user's Helm and Git logins for `render`.

mod docker;
mod github;
mod helm;
mod mounted;
mod stored;

use std::fs;
use std::path::PathBuf;

pub use github::GitHubApp;
pub use stored::StoredLogin;
use stored::web_url;
use url::Url;

use super::buffer::MemoryBudget;
use super::http::HttpClient;
use super::{Problem, Requester};

pub enum Credentials {
    Broker(BrokerFiles),
    /// Uses what `helm repo add` and `helm registry login` have stored, and whatever Git finds by itself.
    User,
}

/// An administrator mounts these paths into the broker. Each is read anew for each download, and may be absent.
pub struct BrokerFiles {
    /// This folder holds logins for charts, by URL prefix and project.
    pub logins: Option<PathBuf>,
    /// This folder has a file for each host name, which holds the certificates to trust for that host.
    pub authorities: PathBuf,
    pub known_hosts: PathBuf,
}

/// These settings say how to connect to one repository. They hold secrets, so the type has no `Debug`.
#[derive(Default)]
pub(super) struct Access {
    pub login: Option<Login>,
    /// Only URLs within this one may see the login and the client certificate.
    pub scope: Option<Url>,
    pub tls: TlsSettings,
    pub plain_http: bool,
    pub proxy: Option<Proxy>,
    /// Requests with the same identity may share cached answers.
    pub identity: String,
    pub how_to_log_in: String,
    pub how_to_trust: &'static str,
}

pub(super) struct Proxy {
    pub url: String,
    /// These hosts are reached directly. They are written as in `NO_PROXY`.
    pub exceptions: String,
}

/// The `git` program is given these settings and credentials for one repository.
#[derive(Default)]
pub(super) struct GitAccess {
    /// Each pair is a name and a value, as for `git config`.
    pub settings: Vec<(String, String)>,
    /// Each of these is written as an argument of `ssh -o`.
    pub ssh_options: Vec<&'static str>,
    pub environment: Vec<(&'static str, String)>,
    /// These files are written to Git's working folder.
    pub files: Vec<(&'static str, Vec<u8>)>,
    /// This advice follows Git's own message when Git fails.
    pub advice: String,
}

#[derive(Clone)]
pub(super) enum Login {
    Password {
        username: String,
        password: String,
    },
    Token(String),
    /// A registry's token service exchanges this for an access token.
    RefreshToken(String),
}

#[derive(Default)]
pub(super) struct TlsSettings {
    /// These certificate authorities, in PEM, are trusted besides the system's.
    pub authorities: Vec<u8>,
    /// This holds a client certificate and its key, in PEM.
    pub identity: Option<Vec<u8>>,
    pub skip_verification: bool,
}

impl Credentials {
    /// Returns the URL that `@name` or `alias:name` stands for. Any other text is returned as it is.
    pub(super) fn resolve_alias(&self, repository: &str) -> Result<String, Problem> {
        match (repository.strip_prefix('@').or_else(|| repository.strip_prefix("alias:")), self) {
            (None, _) => Ok(repository.to_owned()),
            (Some(name), Self::User) => helm::url_of(name),
            (Some(_), Self::Broker(_)) => {
                Err(Problem::Invalid("names from `helm repo add` are unknown here: give the repository's URL".into()))
            }
        }
    }

    /// Finds the credentials for a chart repository or a registry's chart. A mounted login wins over the requester's.
    pub(super) async fn access(&self, url: &Url, requester: Requester<'_>) -> Result<Access, Problem> {
        let files = match self {
            Self::Broker(files) => files,
            Self::User if url.scheme() == "oci" => return docker::access(url).await,
            Self::User => return helm::access(url),
        };
        let mounted = mounted::access(files.logins.as_deref(), url, requester.project)?;
        let stored = || Some((requester.login_for)(url.as_str())?.access(url));
        let missing = || Access { how_to_log_in: how_to_add_login(requester.project), ..Access::default() };
        Ok(files.with_authorities(mounted.or_else(stored).unwrap_or_else(missing), url))
    }

    /// Finds the credentials for a registry that an index points to. No project has permitted that URL, so the broker
    /// does not log in there.
    pub(super) async fn access_from_index(&self, chart: &Url) -> Result<Access, Problem> {
        match self {
            Self::User => docker::access(chart).await,
            Self::Broker(_) => {
                Ok(self.anonymous(chart, "name the oci:// URL as the repository, so that credentials are used"))
            }
        }
    }

    pub(super) fn anonymous(&self, url: &Url, how_to_log_in: &str) -> Access {
        let access = Access { how_to_log_in: how_to_log_in.into(), ..Access::default() };
        match self {
            Self::Broker(files) => files.with_authorities(access, url),
            Self::User => Access { how_to_trust: "give its CA in SSL_CERT_FILE", ..access },
        }
    }

    pub(super) async fn for_git(
        &self,
        url: &str,
        login: Option<StoredLogin>,
        budget: &MemoryBudget,
    ) -> Result<GitAccess, Problem> {
        let Self::Broker(files) = self else { return Ok(GitAccess::default()) };
        let mut git = GitAccess {
            ssh_options: vec!["BatchMode=yes", "StrictHostKeyChecking=yes", "UserKnownHostsFile=known-hosts"],
            files: vec![("known-hosts", fs::read(&files.known_hosts).unwrap_or_default())],
            advice: "\nA private repository needs a repository Secret of Argo CD's that this project may use, and a \
                     broker with --argocd-repository-secrets."
                .into(),
            ..GitAccess::default()
        };
        if let Some(authorities) = web_url(url).and_then(|url| files.authorities_of(&url)) {
            git.files.push(("authorities.pem", authorities));
            git.environment.push(("GIT_SSL_CAINFO", "authorities.pem".into()));
        }
        let Some(mut login) = login else { return Ok(git) };
        if let (Some(app), Some(repository)) = (&login.github_app, web_url(url)) {
            let api = app.api("")?;
            let client = HttpClient::new(files.with_authorities(login.access(&api), &api), budget);
            login.password = app.password(&client, &repository).await?;
        }
        login.add_to_git(&mut git, url)?;
        Ok(git)
    }
}

impl BrokerFiles {
    fn authorities_of(&self, url: &Url) -> Option<Vec<u8>> {
        fs::read(self.authorities.join(url.host_str()?.to_ascii_lowercase())).ok()
    }

    fn with_authorities(&self, mut access: Access, url: &Url) -> Access {
        if let Some(authorities) = self.authorities_of(url) {
            access.tls.authorities.push(b'\n');
            access.tls.authorities.extend(authorities);
        }
        access.how_to_trust =
            "an administrator must add its CA to the ConfigMap argocd-tls-certs-cm, under its host name";
        access
    }
}

fn how_to_add_login(project: &str) -> String {
    format!(
        "an administrator must give the project {project} credentials, in a repository Secret of Argo CD's (for a \
         broker with --argocd-repository-secrets) or in the broker's --chart-credentials-dir"
    )
}
