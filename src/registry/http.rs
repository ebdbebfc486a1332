//! This HTTP client limits the size of each response, and sends credentials only to the URLs that they are meant for.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use reqwest::header::{ACCEPT, AsHeaderName, CONTENT_LENGTH, LOCATION, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use url::Url;

use super::buffer::MemoryBudget;
use super::credentials::{Access, Login};
use super::location::{is_within, shown};
use super::{Problem, tls};

pub const MAX_REDIRECTS: usize = 10;
/// These are the pauses before each retry of a request that a busy server has turned down. They match Helm's.
const PAUSES: [Duration; 5] =
    [Duration::from_millis(250), Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2), MAX_PAUSE];
const MAX_PAUSE: Duration = Duration::from_secs(3);

/// A client lives for one download, so that no connection or certificate store is kept while nothing is fetched.
pub struct HttpClient<'a> {
    pub access: Access,
    budget: &'a MemoryBudget,
    /// The first pool connects without the client certificate, and the second with it.
    pools: [OnceLock<reqwest::Client>; 2],
}

#[derive(Clone)]
pub struct HttpRequest {
    pub url: Url,
    pub accept: &'static str,
    pub login: Option<Login>,
    /// The login and the client certificate go to URLs within this one, and to no other that a redirect names.
    pub scope: Option<Url>,
}

pub struct HttpResponse<'a> {
    inner: reqwest::Response,
    client: &'a HttpClient<'a>,
}

impl<'a> HttpClient<'a> {
    pub fn new(access: Access, budget: &'a MemoryBudget) -> Self {
        Self { access, budget, pools: Default::default() }
    }

    /// Builds a request to a chart repository, with the credentials for it.
    pub fn request(&self, url: Url) -> HttpRequest {
        HttpRequest { url, accept: "*/*", login: self.access.login.clone(), scope: self.access.scope.clone() }
    }

    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse<'_>, Problem> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(&request, &url).await?;
            match response.redirection()? {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Problem::Invalid(format!("{} redirects more than {MAX_REDIRECTS} times", shown(&request.url))))
    }

    /// Sends a request to its own URL, or to one that it was redirected to. A further redirect is not followed.
    pub async fn send_once(&self, request: &HttpRequest, url: &Url) -> Result<HttpResponse<'_>, Problem> {
        let in_scope = request.scope.as_ref().is_some_and(|scope| is_within(url, scope));
        let login = if in_scope { request.login.as_ref() } else { None };
        let identity = if in_scope { self.access.tls.identity.as_deref() } else { None };
        let get = |client: &reqwest::Client| {
            let builder = client.get(url.clone()).header(ACCEPT, request.accept);
            match login {
                Some(Login::Password { username, password }) => builder.basic_auth(username, Some(password)),
                Some(Login::Token(token)) => builder.bearer_auth(token),
                Some(Login::RefreshToken(_)) | None => builder,
            }
        };
        self.perform(url, identity, get).await
    }

    /// Posts a form, and does not follow a redirect.
    pub async fn post_form(&self, url: &Url, form: &[(&str, &str)]) -> Result<HttpResponse<'_>, Problem> {
        self.perform(url, None, |client| client.post(url.clone()).form(form)).await
    }

    /// Posts an empty body with a bearer token, and does not follow a redirect.
    pub async fn post_as(&self, url: &Url, token: &str) -> Result<HttpResponse<'_>, Problem> {
        let identity = self.access.tls.identity.as_deref();
        self.perform(url, identity, |client| client.post(url.clone()).bearer_auth(token).header(CONTENT_LENGTH, 0))
            .await
    }

    async fn perform(
        &self,
        url: &Url,
        identity: Option<&[u8]>,
        request: impl Fn(&reqwest::Client) -> RequestBuilder,
    ) -> Result<HttpResponse<'_>, Problem> {
        let client = self.pool(identity)?;
        let mut pauses = PAUSES.into_iter();
        loop {
            let inner = request(client).send().await.map_err(|error| self.explain(url, error))?;
            let response = HttpResponse { inner, client: self };
            match pauses.next() {
                Some(pause) if response.is_retryable() => {
                    tokio::time::sleep(response.retry_after().unwrap_or_default().max(pause)).await;
                }
                _ => return Ok(response),
            }
        }
    }

    fn pool(&self, identity: Option<&[u8]>) -> Result<&reqwest::Client, Problem> {
        let pool = &self.pools[usize::from(identity.is_some())];
        if let Some(built) = pool.get() {
            return Ok(built);
        }
        let unusable = |error| Problem::Invalid(format!("the TLS or proxy settings are unusable: {error}"));
        tls::client(&self.access, identity).map(|built| pool.get_or_init(|| built)).map_err(unusable)
    }

    fn explain(&self, url: &Url, error: reqwest::Error) -> Problem {
        let error = error.without_url();
        let root = root_cause(&error);
        let url = shown(url);
        let cause = root.to_string();
        match root.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_)) => {
                Problem::Untrusted { url, cause, fix: self.access.how_to_trust }
            }
            _ => Problem::Unreachable { url, cause },
        }
    }
}

/// Finds the innermost error. An I/O error does not give the error that it wraps as its source, so it needs `get_ref`.
fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    let inner = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    iter::successors(Some(error), inner).last().unwrap_or(error)
}

impl HttpResponse<'_> {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// Returns the URL that answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.inner.headers().get(name)?.to_str().ok()
    }

    /// Returns the URL that the server redirects to, if any.
    pub fn redirection(&self) -> Result<Option<Url>, Problem> {
        let (true, Some(target)) = (self.status().is_redirection(), self.header(LOCATION)) else { return Ok(None) };
        match self.url().join(target) {
            Ok(next) if next.scheme() == "https" || next.scheme() == self.url().scheme() => Ok(Some(next)),
            _ => Err(Problem::Invalid(format!("{} redirects to a URL without HTTPS", shown(self.url())))),
        }
    }

    fn is_retryable(&self) -> bool {
        let status = self.status();
        status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
    }

    fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.header(RETRY_AFTER)?.parse().ok()?).min(MAX_PAUSE))
    }

    /// Reads the body of a successful response. `fix` says what to do about a body that is over the limit.
    pub async fn body(mut self, limit: usize, fix: &'static str) -> Result<Bytes, Problem> {
        let source = self.url().clone();
        let status = self.status();
        let url = shown(&source);
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(Problem::Denied { url, status, fix: self.client.access.how_to_log_in.clone() });
        }
        if !matches!(status, StatusCode::OK | StatusCode::CREATED) {
            return Err(Problem::Status { url, status });
        }
        let mut body = self.client.budget.buffer();
        while let Some(chunk) = self.inner.chunk().await.map_err(|error| self.client.explain(&source, error))? {
            if body.len() + chunk.len() > limit {
                return Err(Problem::TooLarge { url, limit, fix });
            }
            body.push(&chunk)?;
        }
        Ok(body.into_bytes())
    }
}
