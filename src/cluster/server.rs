//! This module holds what all accounts of one API server share.

use std::sync::Arc;
use std::time::Duration;

use http::{StatusCode, Uri};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::watch;

use super::connection::{Connection, Connector, WatchPool};
use super::discovery::Discovery;
use super::exchange::{RequestFailure, describe};
use super::own::OwnCredentials;
use super::{Cause, ReadError};

/// Holds the server that a cluster's present credentials lead to, or the reason why there is none.
pub(super) type ServerResult = Result<Arc<Server>, ReadError>;

/// A cluster and all its accounts share one endpoint. New credentials replace its server.
pub(super) struct Endpoint {
    pub server: watch::Sender<ServerResult>,
    pub options: Options,
}

#[derive(Clone)]
pub struct Options {
    /// A watch stays open for at most this long, because RBAC is checked only when a watch opens.
    pub reopen_after: Duration,
    /// Counts the tokens that could not be minted.
    pub token_failures: Counter,
}

impl Default for Options {
    fn default() -> Self {
        Self { reopen_after: Duration::from_secs(8 * 60), token_failures: Counter::default() }
    }
}

/// Holds the connections, credentials and discovery cache that come from one kubeconfig.
pub(super) struct Server {
    /// The URL has no login and no final slash.
    pub url: String,
    pub default_namespace: String,
    pub own: OwnCredentials,
    pub discovery: Discovery,
    pub lookups: Arc<Connection>,
    pub polls: Arc<Connection>,
    pub watches: WatchPool,
}

impl Server {
    pub fn new(config: kube::Config) -> ServerResult {
        let unusable = |reason: &str| {
            ReadError::new(Cause::Unreachable, format!("the cluster's kubeconfig cannot be used: {reason}"))
        };
        let url = without_login(&config.cluster_url).ok_or_else(|| unusable("its server must start with https://"))?;
        let connector = Connector::anonymous(&config).map_err(|error| unusable(&describe(&*error)))?;
        Ok(Arc::new(Self {
            url,
            default_namespace: config.default_namespace.clone(),
            own: OwnCredentials::new(config),
            discovery: Discovery::default(),
            lookups: Arc::new(Connection::new(connector.clone())),
            polls: Arc::new(Connection::new(connector.clone())),
            watches: WatchPool::new(connector),
        }))
    }

    /// Builds the error for a failure that is no fault of the query. `task` completes "cannot …".
    pub fn unreachable(&self, task: &str, failure: RequestFailure) -> ReadError {
        const FAILING: &str = "is unreachable or failing";
        let (state, advice) = match &failure {
            RequestFailure::Final(error) => return error.clone(),
            RequestFailure::Transport(reason) if reason.contains("certificate") => {
                ("is unreachable", "Check the kubeconfig's certificate authority and server name")
            }
            _ if failure.is(StatusCode::UNAUTHORIZED) => ("rejects the credentials", "Renew them"),
            _ if failure.is(StatusCode::SERVICE_UNAVAILABLE) => {
                (FAILING, "If an aggregated API serves this kind, see `kubectl get apiservices`")
            }
            _ => (FAILING, "Check that it is up and can be reached from here"),
        };
        let message = format!("cannot {task}: the API server {} {state} ({failure}). {advice}.", self.url);
        ReadError::new(Cause::Unreachable, message)
    }
}

fn without_login(url: &Uri) -> Option<String> {
    let scheme = url.scheme_str().filter(|scheme| matches!(*scheme, "https" | "http"))?;
    let host = url.authority()?.as_str().rsplit('@').next()?;
    Some(format!("{scheme}://{host}{}", url.path().trim_end_matches('/')))
}
