//! HTTP requests whose answers are bounded, and whose credentials stay where they belong.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use reqwest::header::{ACCEPT, AsHeaderName, LOCATION};
use reqwest::{RequestBuilder, StatusCode};
use url::Url;

use super::credentials::{Access, Login};
use super::location::{is_within, shown};
use super::{Problem, tls};

const MAX_REDIRECTS: usize = 10;

/// Lives for one chart, so that no connection or certificate store is kept while nothing is fetched.
pub struct Client<'a> {
    pub access: Access,
    received: &'a AtomicUsize,
    /// Without and with the client certificate.
    pools: [OnceLock<reqwest::Client>; 2],
}

#[derive(Clone)]
pub struct Request {
    pub url: Url,
    pub accept: &'static str,
    pub login: Option<Login>,
    /// The login and the client certificate go to URLs within this one, and to no other that a redirect names.
    pub scope: Option<Url>,
}

pub struct Response<'a> {
    inner: reqwest::Response,
    client: &'a Client<'a>,
}

impl<'a> Client<'a> {
    pub fn new(access: Access, received: &'a AtomicUsize) -> Self {
        Self { access, received, pools: Default::default() }
    }

    /// A request to a chart repository, with the credentials for it.
    pub fn request(&self, url: Url) -> Request {
        Request { url, accept: "*/*", login: self.access.login.clone(), scope: self.access.scope.clone() }
    }

    pub async fn send(&self, request: Request) -> Result<Response<'_>, Problem> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let in_scope = request.scope.as_ref().is_some_and(|scope| is_within(&url, scope));
            let get = |client: &reqwest::Client| {
                let builder = client.get(url.clone()).header(ACCEPT, request.accept);
                match request.login.as_ref().filter(|_| in_scope) {
                    Some(Login::Password { username, password }) => builder.basic_auth(username, Some(password)),
                    Some(Login::Token(token)) => builder.bearer_auth(token),
                    Some(Login::RefreshToken(_)) | None => builder,
                }
            };
            let response = self.perform(&url, self.access.tls.identity.as_deref().filter(|_| in_scope), get).await?;
            let Some(target) = response.header(LOCATION).filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            let next = url.join(target).ok().filter(|next| next.scheme() == "https" || next.scheme() == url.scheme());
            url = next.ok_or_else(|| Problem::Invalid(format!("{} redirects to a URL without HTTPS", shown(&url))))?;
        }
        Err(Problem::Invalid(format!("{} redirects more than {MAX_REDIRECTS} times", shown(&request.url))))
    }

    /// A redirect is not followed.
    pub async fn post_form(&self, url: &Url, form: &[(&str, &str)]) -> Result<Response<'_>, Problem> {
        self.perform(url, None, |client| client.post(url.clone()).form(form)).await
    }

    async fn perform(
        &self,
        url: &Url,
        identity: Option<&[u8]>,
        request: impl Fn(&reqwest::Client) -> RequestBuilder,
    ) -> Result<Response<'_>, Problem> {
        let mut sent = request(self.pool(identity)?).send().await.map_err(|error| self.explain(url, error));
        if matches!(sent, Err(Problem::Untrusted { .. }))
            && let Some(client) = tls::self_signed_client(&self.access.tls, identity)
        {
            sent = request(&client).send().await.or(sent);
        }
        Ok(Response { inner: sent?, client: self })
    }

    fn pool(&self, identity: Option<&[u8]>) -> Result<&reqwest::Client, Problem> {
        let pool = &self.pools[usize::from(identity.is_some())];
        if let Some(built) = pool.get() {
            return Ok(built);
        }
        let unusable = |error| Problem::Invalid(format!("the TLS settings are unusable: {}", root_cause(error)));
        tls::client(&self.access.tls, identity).map(|built| pool.get_or_init(|| built)).map_err(unusable)
    }

    fn explain(&self, url: &Url, error: reqwest::Error) -> Problem {
        let (url, cause) = (shown(url), root_cause(error));
        // The error of rustls is boxed inside I/O errors that do not give it up as a source.
        if cause.starts_with("invalid peer certificate") {
            Problem::Untrusted { url, cause, fix: self.access.how_to_trust }
        } else {
            Problem::Unreachable { url, cause }
        }
    }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

impl Response<'_> {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// Who answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.inner.headers().get(name)?.to_str().ok()
    }

    /// The body of a successful answer. `fix` says what to do about one that is over the limit.
    pub async fn body(mut self, limit: usize, fix: &'static str) -> Result<Bytes, Problem> {
        let (source, status) = (self.url().clone(), self.status());
        let url = shown(&source);
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(Problem::Denied { url, status, fix: self.client.access.how_to_log_in.clone() });
        }
        if status != StatusCode::OK {
            return Err(Problem::Status { url, status });
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.inner.chunk().await.map_err(|error| self.client.explain(&source, error))? {
            if body.len() + chunk.len() > limit {
                return Err(Problem::TooLarge { url, limit, fix });
            }
            self.client.received.fetch_add(chunk.len(), Ordering::Relaxed);
            body.extend_from_slice(&chunk);
        }
        // The cache counts lengths, not capacities.
        Ok(body.into_boxed_slice().into())
    }
}
