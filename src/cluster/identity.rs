//! A request runs either as a tenant's service account or with our own credentials.

use std::fmt;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::server::{Endpoint, ServerResult};
use super::token::{ACCOUNT_NAME, AccountToken};
use super::{Cause, ReadError};

/// Keeps a restart, after which every watch lists again, from flooding the server.
const WATCHES_LISTING_AT_ONCE: usize = 16;

pub struct Identity {
    pub endpoint: Arc<Endpoint>,
    /// `None` stands for our own credentials.
    pub token: Option<AccountToken>,
    /// A watch holds a permit while it lists.
    pub listing: Semaphore,
}

impl Identity {
    pub fn of_tenant(endpoint: &Arc<Endpoint>, namespace: &str) -> Arc<Self> {
        Self::new(endpoint, Some(AccountToken::new(namespace, endpoint.options.token_failures.clone())))
    }

    pub fn own(endpoint: &Arc<Endpoint>) -> Arc<Self> {
        Self::new(endpoint, None)
    }

    fn new(endpoint: &Arc<Endpoint>, token: Option<AccountToken>) -> Arc<Self> {
        Arc::new(Self { endpoint: Arc::clone(endpoint), token, listing: Semaphore::new(WATCHES_LISTING_AT_ONCE) })
    }

    pub fn server(&self) -> ServerResult {
        self.endpoint.server.borrow().clone()
    }

    /// Returns whether a refusal is to be expected, because the account's namespace has just been created.
    ///
    /// A watch does not report this refusal. A refresh could only fail, and the first sync would lose its manifests.
    pub fn is_expected_refusal(&self, error: &ReadError) -> bool {
        matches!(error.cause, Cause::NoAccount | Cause::Forbidden)
            && self.token.as_ref().is_some_and(AccountToken::is_namespace_new)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.token {
            Some(token) => write!(f, "{}/{ACCOUNT_NAME}", token.namespace),
            None => f.write_str("the kubeconfig's user"),
        }
    }
}
