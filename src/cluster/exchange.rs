//! This module says how a request can fail, and when it is tried again.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use serde::Deserialize;
use tower::BoxError;

use super::ReadError;

pub const JSON: &str = "application/json";
const RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Limits the size of answers that hold no tenant's objects: statuses, tokens and discovery.
pub const SMALL_ANSWER: usize = 32 << 20;

pub type ResponseBody = UnsyncBoxBody<Bytes, BoxError>;

#[derive(Debug)]
pub enum RequestFailure {
    /// No complete answer arrived.
    Transport(String),
    /// The server answered with an error status.
    Rejected(Rejection),
    /// The answer is not what an API server would send.
    Garbled,
    TooLarge,
    /// The failure already has its message for the user, and is not worth another try.
    Final(ReadError),
}

#[derive(Debug)]
pub struct Rejection {
    code: StatusCode,
    /// Holds the message of the API server's `Status`. A proxy's answer has none.
    message: Option<String>,
    /// Names the resource that the `Status` is about, such as `namespaces`.
    resource: String,
    retry_after: Option<Duration>,
}

impl RequestFailure {
    pub fn is(&self, code: StatusCode) -> bool {
        matches!(self, Self::Rejected(rejection) if rejection.code == code)
    }

    /// Returns whether the API server itself said "not found". A proxy's 404 says nothing about objects.
    pub fn is_missing_object(&self) -> bool {
        matches!(self, Self::Rejected(Rejection { code: StatusCode::NOT_FOUND, message: Some(_), .. }))
    }

    /// Returns whether the request's namespace was not found, as opposed to an object in that namespace.
    pub fn is_missing_namespace(&self) -> bool {
        self.is_missing_object() && matches!(self, Self::Rejected(rejection) if rejection.resource == "namespaces")
    }

    /// Returns how long to wait before another try, or `None` if another try would fail in the same way.
    fn pause(&self, retries: u32) -> Option<Duration> {
        let usual = FIRST_PAUSE * 2u32.pow(retries);
        match self {
            Self::Transport(_) => Some(usual),
            Self::Rejected(Rejection { code, retry_after, .. })
                if *code == StatusCode::TOO_MANY_REQUESTS || code.is_server_error() =>
            {
                Some(retry_after.unwrap_or_default().clamp(usual, LONGEST_PAUSE))
            }
            _ => None,
        }
    }
}

impl std::fmt::Display for RequestFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Transport(reason) => f.write_str(reason),
            Self::Rejected(Rejection { code, message: Some(message), .. }) => write!(f, "{code}: {message}"),
            Self::Rejected(Rejection { code, .. }) => write!(f, "{code}"),
            Self::Garbled => f.write_str("the answer is not that of a Kubernetes API"),
            Self::TooLarge => f.write_str("the answer is too large"),
            Self::Final(error) => error.fmt(f),
        }
    }
}

impl From<ReadError> for RequestFailure {
    fn from(error: ReadError) -> Self {
        Self::Final(error)
    }
}

/// Tries a few more times while the server is busy, failing or out of reach.
pub async fn with_retries<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, RequestFailure>
where
    F: Future<Output = Result<T, RequestFailure>>,
{
    for retries in 0..RETRIES {
        match attempt().await {
            Err(failure) => tokio::time::sleep(failure.pause(retries).ok_or(failure)?).await,
            success => return success,
        }
    }
    attempt().await
}

/// Returns the body of a successful response, and turns any other response into a failure.
pub async fn accept<B>(response: Response<B>) -> Result<ResponseBody, RequestFailure>
where
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    #[derive(Deserialize)]
    struct Status {
        kind: String,
        message: String,
        #[serde(default)]
        details: Details,
    }
    #[derive(Default, Deserialize)]
    struct Details {
        #[serde(default)]
        kind: String,
    }

    let (head, body) = response.into_parts();
    let body = body.map_err(Into::into).boxed_unsync();
    if head.status.is_success() {
        return Ok(body);
    }
    let status = collect(body, SMALL_ANSWER).await.ok().and_then(|json| parse::<Status>(&json).ok());
    let status = status.filter(|status| status.kind == "Status");
    let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(RequestFailure::Rejected(Rejection {
        code: head.status,
        resource: status.as_ref().map(|status| status.details.kind.clone()).unwrap_or_default(),
        message: status.map(|status| status.message),
        retry_after: seconds.map(Duration::from_secs),
    }))
}

pub async fn collect(mut body: ResponseBody, max_bytes: usize) -> Result<Vec<u8>, RequestFailure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut body).await? {
        if chunk.len() > max_bytes - bytes.len() {
            return Err(RequestFailure::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub async fn next_chunk(body: &mut ResponseBody) -> Result<Option<Bytes>, RequestFailure> {
    let frame = body.frame().await.transpose().map_err(|error| RequestFailure::Transport(describe(&*error)))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Parses JSON, and drops serde's error message, which may quote a Secret or a token.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, RequestFailure> {
    serde_json::from_slice(json).map_err(|_| RequestFailure::Garbled)
}

/// Formats an error with its causes, leaving out the causes that it already quotes.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string().trim_start_matches("ServiceError: ").to_owned();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
