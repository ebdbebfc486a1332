//! Where credentials come from: an administrator's folder for the broker, the user's Helm for `render`.

mod docker;
mod helm;
mod mounted;

use std::path::PathBuf;

use url::Url;

use super::Problem;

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
    /// The same for all who may share cached answers.
    pub identity: String,
    pub how_to_log_in: String,
    pub how_to_trust: &'static str,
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

    pub(super) async fn access(&self, url: &Url, project: &str) -> Result<Access, Problem> {
        match self {
            Self::Mounted(folder) => mounted::access(folder.as_deref(), url, project),
            Self::User if url.scheme() == "oci" => docker::access(url).await,
            Self::User => helm::access(url),
        }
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
