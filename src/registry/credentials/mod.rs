//! Where credentials come from: an administrator's folder for the broker, the user's Helm for `render`.

mod docker;
mod helm;
mod mounted;

use std::path::PathBuf;

use url::Url;

use super::{Problem, Requester};

pub enum Credentials {
    /// Entries by URL prefix and project, in a folder that is read for each chart.
    Mounted(Option<PathBuf>),
    /// What `helm repo add` and `helm registry login` have stored.
    User,
}

/// How to talk to one repository. It holds secrets, and so has no `Debug`.
#[derive(Default)]
pub(super) struct Access {
    pub login: Option<Login>,
    /// The URLs of a chart repository that may see the login and the client certificate.
    pub scope: Option<Url>,
    pub tls: Tls,
    pub plain_http: bool,
    pub proxy: Option<Proxy>,
    /// The same for all who may share cached answers.
    pub identity: String,
    pub how_to_log_in: String,
    pub how_to_trust: &'static str,
}

pub(super) struct Proxy {
    pub url: String,
    /// As in `NO_PROXY`.
    pub exceptions: String,
}

/// What the `git` program is given for one repository.
#[derive(Default)]
pub(super) struct GitAccess {
    /// Each as `name=value`. Other processes can see these, so they hold no secret.
    pub settings: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
    /// They are written to Git's working folder.
    pub files: Vec<(&'static str, Vec<u8>)>,
    /// The same for all who may share a fetch.
    pub identity: String,
    /// Follows Git's own message when it fails.
    pub advice: String,
}

#[derive(Clone)]
pub(super) enum Login {
    Password {
        username: String,
        password: String,
    },
    Token(String),
    /// Exchanged for a token at a registry's token service.
    RefreshToken(String),
}

#[derive(Default)]
pub(super) struct Tls {
    /// In PEM. They are trusted besides the system's.
    pub authorities: Vec<u8>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<Vec<u8>>,
    pub skip_verification: bool,
}

impl Credentials {
    pub fn mounted(folder: Option<PathBuf>) -> Self {
        Self::Mounted(folder)
    }

    /// The URL that `@name` or `alias:name` stands for. Any other text is returned as it is.
    pub(super) fn resolve_alias(&self, repository: &str) -> Result<String, Problem> {
        match (repository.strip_prefix('@').or_else(|| repository.strip_prefix("alias:")), self) {
            (None, _) => Ok(repository.to_owned()),
            (Some(name), Self::User) => helm::url_of(name),
            (Some(_), Self::Mounted(_)) => {
                Err(Problem::Invalid("names from `helm repo add` are unknown here: give the repository's URL".into()))
            }
        }
    }

    pub(super) async fn access(&self, url: &Url, requester: Requester<'_>) -> Result<Access, Problem> {
        match self {
            Self::Mounted(folder) => mounted::access(folder.as_deref(), url, requester.project),
            Self::User if url.scheme() == "oci" => docker::access(url).await,
            Self::User => helm::access(url),
        }
    }

    pub(super) fn anonymous(&self, _: &Url) -> Access {
        let how_to_log_in = "a remote file is fetched without credentials, so commit it instead".into();
        Access { how_to_log_in, how_to_trust: "give its CA in SSL_CERT_FILE", ..Access::default() }
    }

    pub(super) fn for_git(&self, _: &str, _: Requester<'_>) -> GitAccess {
        GitAccess::default()
    }

    /// For a registry that an index points to. No project has permitted that URL, so the broker goes there unknown.
    pub(super) async fn access_from_index(&self, chart: &Url) -> Result<Access, Problem> {
        match self {
            Self::User => docker::access(chart).await,
            Self::Mounted(_) => {
                let how_to_log_in = "name the oci:// URL as the repository, so that credentials are used".into();
                Ok(Access { how_to_log_in, how_to_trust: "name the oci:// URL as the repository", ..Access::default() })
            }
        }
    }
}
