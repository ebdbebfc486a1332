//! Whom a read runs as.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::Stream;
use tokio::sync::Semaphore;

use super::exchange::Failure;
use super::page::{Answer, Reading};
use super::selection::{self, Resource};
use super::server::Cluster;
use super::session::{self, Purpose, Session};
use super::token::Token;
use super::watch::{Manner, Watch};
use super::{ACCOUNT_NAME, Cause, Observation, Query, ReadError};

/// Keeps a restart, after which every watch lists again, from flooding the server.
const WATCHES_LISTING_AT_ONCE: usize = 16;

/// A tenant's service account in one cluster. Its clones share one token, which goes with the last of them.
#[derive(Clone)]
pub struct Account(Arc<Shared>);

struct Shared {
    cluster: Cluster,
    /// `None` stands for our own credentials.
    token: Option<Token>,
    listing: Semaphore,
}

impl Account {
    /// Reads what is there now.
    pub async fn read(&self, query: &Query, max_bytes: usize) -> Result<Reading, ReadError> {
        let session = self.session()?;
        let mut answer = Answer::new(max_bytes);
        match session.list(query, Purpose::Lookup, &mut answer).await {
            Ok(Some(_)) => Ok(answer.finish()),
            Ok(None) => Ok(Reading::nothing(query)),
            Err(Failure::TooLarge) => Err(selection::too_large(query, max_bytes)),
            Err(failure) => Err(session.explain(query, failure)),
        }
    }

    /// Makes sure of a token, which shows that the account exists.
    pub async fn log_in(&self) -> Result<(), ReadError> {
        let Some(token) = self.token() else { return Ok(()) };
        token.header(&self.cluster().server()?, None).await.map(drop)
    }

    /// Follows the query for as long as the stream is kept, and heals itself. What cannot be watched is polled.
    pub fn watch(&self, query: Query) -> impl Stream<Item = Observation> + Send + use<> {
        Watch::new(self.clone(), query, Manner::Watch).into_stream()
    }

    /// Follows the query by lists alone.
    pub fn poll(&self, query: Query, every: Duration) -> impl Stream<Item = Observation> + Send + use<> {
        Watch::new(self.clone(), query, Manner::Poll(every)).into_stream()
    }

    /// The resource of the query's kind, or `None` if its group version is served without it.
    pub async fn resource(&self, query: &Query) -> Result<Option<Resource>, ReadError> {
        let session = self.session()?;
        let outcome = session::within_deadline(session.resource(query, Purpose::Lookup)).await;
        outcome.map_err(|failure| session.explain(query, failure))
    }

    pub(super) fn of_tenant(cluster: Cluster, namespace: &str) -> Self {
        let token = Token::new(namespace, cluster.options().token_failures.clone());
        Self::new(cluster, Some(token))
    }

    pub(super) fn own(cluster: Cluster) -> Self {
        Self::new(cluster, None)
    }

    fn new(cluster: Cluster, token: Option<Token>) -> Self {
        Self(Arc::new(Shared { cluster, token, listing: Semaphore::new(WATCHES_LISTING_AT_ONCE) }))
    }

    /// A session on the connection that is kept for lookups.
    pub(super) fn session(&self) -> Result<Session, ReadError> {
        let server = self.0.cluster.server()?;
        Ok(Session { account: self.clone(), connection: Arc::clone(&server.lookups), server })
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    pub(super) fn token(&self) -> Option<&Token> {
        self.0.token.as_ref()
    }

    /// Whether a refusal is only to be expected, because the account's namespace has just been created.
    ///
    /// A watch keeps quiet about it. A refresh could only fail, and would take the manifests from the first sync.
    pub(super) fn is_yet_to_come(&self, error: &ReadError) -> bool {
        matches!(error.cause, Cause::NoAccount | Cause::Forbidden) && self.token().is_some_and(Token::is_namespace_new)
    }

    /// A watch holds a permit while it lists.
    pub(super) fn listing(&self) -> &Semaphore {
        &self.0.listing
    }

    pub(super) fn downgrade(&self) -> WeakAccount {
        WeakAccount(Arc::downgrade(&self.0))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.token() {
            Some(token) => write!(f, "{}/{ACCOUNT_NAME}", token.namespace),
            None => f.write_str("the kubeconfig's user"),
        }
    }
}

pub(super) struct WeakAccount(Weak<Shared>);

impl WeakAccount {
    pub fn upgrade(&self) -> Option<Account> {
        self.0.upgrade().map(Account)
    }

    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}
