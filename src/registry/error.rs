//! These errors say why a download failed. A message never quotes a password or a response body, because the broker can
//! reach servers that the reader of the message cannot.

use std::time::Duration;

use reqwest::StatusCode;

use super::chart::is_pinned;
use super::location::shown_text;
use crate::engine::functions::semver::SemverError;
use crate::source::{ChartUsage, Download, RemoteChart};

#[derive(Debug, thiserror::Error)]
#[error("cannot fetch {subject}: {problem}{advice}")]
pub struct Error {
    subject: String,
    problem: Problem,
    advice: String,
}

impl Error {
    pub(super) fn new(wanted: &Download, problem: Problem) -> Self {
        let subject = match wanted {
            Download::Chart(RemoteChart { repository, name, version, .. }) => {
                format!("the chart {} from {}", format!("{name} {version}").trim_end(), shown_text(repository))
            }
            other => shown_text(other.name()),
        };
        let advice = match (wanted, &problem) {
            (Download::Chart(chart), Problem::Digest { .. }) => how_to_commit(chart),
            _ => String::new(),
        };
        Self { subject, problem, advice }
    }

    /// Returns whether the download failed because the project does not permit it.
    pub fn is_refusal(&self) -> bool {
        self.problem.is_refusal()
    }
}

/// Tells how to use an archive whose digest does not match. Each kind of source looks for it in another place.
fn how_to_commit(RemoteChart { name, version, usage, .. }: &RemoteChart) -> String {
    let pinned = if is_pinned(version) { version } else { "VERSION" };
    let steps = match usage {
        ChartUsage::Dependency => "commit what `helm pull --destination charts` gives you".to_owned(),
        ChartUsage::Source => format!(
            "commit what `helm pull --destination charts` gives you, and set the parameter chart to \
             {{path: charts/{name}-{pinned}.tgz}}"
        ),
        ChartUsage::Kustomization if version.is_empty() => {
            "commit what `helm pull --untar --untardir charts` gives you".to_owned()
        }
        ChartUsage::Kustomization => {
            format!("commit what `helm pull --untar --untardir 'charts/{name}-{version}'` gives you")
        }
    };
    format!("\nThe archive was replaced or is damaged. Choose another version, or, if you trust this one, {steps}.")
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("the AppProject {project} does not permit the repository {url:?}\nAdd it to its sourceRepos.")]
    Refused { project: String, url: String },
    #[error("{url} cannot be reached: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the certificate of {url} is not trusted ({cause}): {fix}")]
    Untrusted { url: String, cause: String, fix: &'static str },
    #[error("{url} answered {status}: {fix}")]
    Denied { url: String, status: StatusCode, fix: String },
    #[error("{url} answered {status}")]
    Status { url: String, status: StatusCode },
    #[error("{url} is larger than {limit} bytes: {fix}")]
    TooLarge { url: String, limit: usize, fix: &'static str },
    #[error("the digest of {url} is sha256:{actual}, but the repository lists {expected}")]
    Digest { url: String, expected: String, actual: String },
    #[error(
        "the remote bases take more than {0} bytes: copy what you need into your repository, or raise --max-memory"
    )]
    BaseTooLarge(usize),
    #[error("the downloads that are under way take more than {0} bytes together: try again later")]
    Busy(usize),
    #[error("{message}{advice}")]
    Git { message: String, advice: String },
    #[error("its submodule {url}: {problem}\nIf the base needs no submodule, add submodules=false to its address.")]
    Submodule { url: String, problem: Box<Problem> },
    #[error("it took more than {0:?}")]
    TimedOut(Duration),
    #[error("the repository has no chart of that name")]
    NoChart,
    #[error("no version matches; the newest are [{}]", .0.join(", "))]
    NoVersion(Vec<String>),
    #[error(transparent)]
    Version(#[from] SemverError),
    #[error("{0}")]
    Invalid(String),
}

impl Problem {
    /// Replaces the login advice. A shared download fails with advice for whoever started it, perhaps another project.
    pub fn with_login_advice(self, advice: &str) -> Self {
        match self {
            Self::Denied { url, status, .. } => Self::Denied { url, status, fix: advice.to_owned() },
            other => other,
        }
    }

    fn is_refusal(&self) -> bool {
        match self {
            Self::Submodule { problem, .. } => problem.is_refusal(),
            other => matches!(other, Self::Refused { .. }),
        }
    }
}
