//! Why a chart could not be fetched. A message never quotes a password, or the body of an answer: the broker can
//! reach servers that the reader of the message cannot.

use std::time::Duration;

use reqwest::StatusCode;

use super::location::shown_text;
use crate::engine::functions::semver::SemverError;
use crate::source::RemoteChart;

#[derive(Debug, thiserror::Error)]
#[error("cannot fetch the chart {chart} from {repository}: {problem}")]
pub struct Error {
    chart: String,
    repository: String,
    problem: Problem,
}

impl Error {
    pub(super) fn new(wanted: &RemoteChart, problem: Problem) -> Self {
        let chart = format!("{} {}", wanted.name, wanted.version).trim_end().to_owned();
        Self { chart, repository: shown_text(&wanted.repository), problem }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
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
    #[error("the digest of {url} is sha256:{actual}, but the repository lists {expected}: publish the chart again")]
    Digest { url: String, expected: String, actual: String },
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
