//! This module mints short-lived tokens for a tenant's service account.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::{HeaderValue, Request, StatusCode, header};
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::exchange::{self, RequestFailure, SMALL_ANSWER};
use super::mutex::lock;
use super::server::Server;
use super::{Cause, ReadError};

/// Lookups run as the service account of this name in the destination namespace.
pub const ACCOUNT_NAME: &str = "argocd-templating";

/// Asks for the shortest life that an API server grants.
const TOKEN_REQUEST: &str =
    r#"{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest","spec":{"expirationSeconds":600}}"#;
/// A token is forgotten well before it expires, and the next request mints another.
const KEPT_FOR: Duration = Duration::from_secs(8 * 60);
const MINT_TIMEOUT: Duration = Duration::from_secs(20);
/// A namespace that has just been created may lack its account, or that account its rights, for this long.
const ACCOUNT_GRACE: Duration = Duration::from_secs(3 * 60);

/// Mints one account's token when it is needed, with one request at a time.
pub struct AccountToken {
    pub namespace: String,
    latest: Arc<Mutex<Option<Mint>>>,
    namespace_state: std::sync::Mutex<NamespaceState>,
    failures: Counter,
}

/// Says what the token requests have shown about the account's namespace.
#[derive(Clone, Copy, Default)]
enum NamespaceState {
    #[default]
    NeverMissing,
    Missing,
    /// The namespace was missing, and was first seen at this time.
    Created(Instant),
}

struct Mint {
    /// A token goes to no other server than the one that made it.
    server: Weak<Server>,
    ended: Instant,
    outcome: Result<HeaderValue, ReadError>,
    forgetting: tokio::task::AbortHandle,
}

impl Drop for Mint {
    fn drop(&mut self) {
        self.forgetting.abort();
    }
}

impl AccountToken {
    pub fn new(namespace: &str, failures: Counter) -> Self {
        Self { namespace: namespace.to_owned(), latest: Arc::default(), namespace_state: Default::default(), failures }
    }

    /// Returns whether the latest token request found that the namespace does not exist.
    pub fn is_namespace_missing(&self) -> bool {
        matches!(*lock(&self.namespace_state), NamespaceState::Missing)
    }

    /// Returns whether the namespace has appeared so recently that its account and rights may be yet to come.
    pub fn is_namespace_new(&self) -> bool {
        matches!(*lock(&self.namespace_state), NamespaceState::Created(seen) if seen.elapsed() < ACCOUNT_GRACE)
    }

    /// Returns the value for `Authorization`. `rejected` is a value that the server has just answered with 401.
    pub async fn header(&self, server: &Arc<Server>, rejected: Option<&HeaderValue>) -> Result<HeaderValue, ReadError> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some(mint) = latest.as_ref().filter(|mint| mint.server.as_ptr() == Arc::as_ptr(server)) {
            match &mint.outcome {
                Ok(header) if Some(header) != rejected && mint.ended.elapsed() < KEPT_FOR => return Ok(header.clone()),
                // Callers that waited for a mint share its failure, rather than fail one after another.
                Err(error) if mint.ended > asked => return Err(error.clone()),
                _ => {}
            }
        }
        let outcome = Box::pin(self.mint(server)).await;
        if outcome.is_err() && !self.is_namespace_missing() {
            self.failures.inc();
        }
        let forgetting = tokio::spawn(forget_later(Arc::downgrade(&self.latest))).abort_handle();
        *latest =
            Some(Mint { server: Arc::downgrade(server), ended: Instant::now(), outcome: outcome.clone(), forgetting });
        outcome
    }

    async fn mint(&self, server: &Server) -> Result<HeaderValue, ReadError> {
        if !is_namespace_name(&self.namespace) {
            let namespace = &self.namespace;
            let message = format!(
                "lookups run as the service account {ACCOUNT_NAME} of the destination namespace, \
                 but {namespace:?} is no namespace's name"
            );
            return Err(ReadError::new(Cause::NoAccount, message));
        }
        let minting = tokio::time::timeout(MINT_TIMEOUT, exchange::with_retries(|| self.request(server)));
        let outcome = minting.await.unwrap_or_else(|_| Err(RequestFailure::Transport("timed out".into())));
        self.note_namespace(outcome.as_ref().err());
        outcome.map_err(|failure| self.explain(server, failure))
    }

    fn note_namespace(&self, failure: Option<&RequestFailure>) {
        let mut state = lock(&self.namespace_state);
        if failure.is_some_and(RequestFailure::is_missing_namespace) {
            *state = NamespaceState::Missing;
        } else if matches!(*state, NamespaceState::Missing) {
            *state = NamespaceState::Created(Instant::now());
        }
    }

    async fn request(&self, server: &Server) -> Result<HeaderValue, RequestFailure> {
        #[derive(Deserialize)]
        struct TokenResponse {
            status: Status,
        }
        #[derive(Deserialize)]
        struct Status {
            token: String,
        }

        let path = format!("/api/v1/namespaces/{}/serviceaccounts/{ACCOUNT_NAME}/token", self.namespace);
        let send = || async {
            let request = Request::post(&path).header(header::CONTENT_TYPE, "application/json");
            let request =
                request.body(TOKEN_REQUEST.as_bytes().to_vec().into()).map_err(|_| RequestFailure::Garbled)?;
            exchange::accept(server.own.send(request).await.map_err(RequestFailure::Transport)?).await
        };
        let body = match send().await {
            // Our own credentials are read anew after a 401.
            Err(failure) if failure.is(StatusCode::UNAUTHORIZED) => send().await?,
            outcome => outcome?,
        };
        let answer: TokenResponse = exchange::parse(&exchange::collect(body, SMALL_ANSWER).await?)?;
        let mut header =
            HeaderValue::try_from(format!("Bearer {}", answer.status.token)).map_err(|_| RequestFailure::Garbled)?;
        header.set_sensitive(true);
        Ok(header)
    }

    fn explain(&self, server: &Server, failure: RequestFailure) -> ReadError {
        let namespace = &self.namespace;
        match failure {
            _ if failure.is_missing_namespace() => ReadError::new(
                Cause::NoAccount,
                format!(
                    "the service account {namespace}/{ACCOUNT_NAME}, which lookups outside that namespace need, \
                     does not exist, and neither does the namespace. An administrator can create both:\n\n  \
                     kubectl create namespace {namespace}\n  \
                     kubectl create serviceaccount {ACCOUNT_NAME} --namespace {namespace}"
                ),
            ),
            _ if failure.is_missing_object() => ReadError::new(
                Cause::NoAccount,
                format!(
                    "the service account {namespace}/{ACCOUNT_NAME}, which lookups run as, does not exist. \
                     An administrator can create it:\n\n  \
                     kubectl create serviceaccount {ACCOUNT_NAME} --namespace {namespace}"
                ),
            ),
            _ if failure.is(StatusCode::FORBIDDEN) => ReadError::new(
                Cause::Forbidden,
                format!(
                    "minting a token for the service account {namespace}/{ACCOUNT_NAME} is forbidden ({failure}). \
                     It takes the verb create on serviceaccounts/token, for the name {ACCOUNT_NAME}, in {namespace}."
                ),
            ),
            _ => server.unreachable(&format!("mint a token for {namespace}/{ACCOUNT_NAME}"), failure),
        }
    }
}

async fn forget_later(latest: Weak<Mutex<Option<Mint>>>) {
    tokio::time::sleep(KEPT_FOR).await;
    if let Some(latest) = latest.upgrade() {
        latest.lock().await.take();
    }
}

fn is_namespace_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(allowed) && !name.starts_with('-') && !name.ends_with('-')
}
