//! One cluster's API server, and all that its accounts share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{StatusCode, Uri};
use prometheus_client::metrics::counter::Counter;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tower::BoxError;

use super::account::{Account, WeakAccount};
use super::connection::{Connection, Connector, WatchPool};
use super::discovery::Discovery;
use super::exchange::{self, Failure, SMALL_ANSWER, describe};
use super::own::OwnCredentials;
use super::session::JSON;
use super::{Cause, ReadError, lock};

/// A handle on one cluster. It shares nothing with another, so a slow one delays no other.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    server: watch::Sender<Reach>,
    client: kube::Client,
    accounts: Mutex<HashMap<String, WeakAccount>>,
    options: Options,
}

/// The way to the cluster at present, or why there is none.
pub(super) type Reach = Result<Arc<Server>, ReadError>;

#[derive(Clone)]
pub struct Options {
    /// The longest that a watch stays open. RBAC is checked only when one opens.
    pub reopen_after: Duration,
    /// Counts the tokens that could not be minted.
    pub token_failures: Counter,
}

impl Default for Options {
    fn default() -> Self {
        Self { reopen_after: Duration::from_secs(8 * 60), token_failures: Counter::default() }
    }
}

impl Cluster {
    /// Needs a tokio runtime. Nothing is sent, and no exec provider runs, before the first request.
    pub fn new(config: kube::Config, options: &Options) -> Result<Self, ReadError> {
        Ok(Self::at(Ok(Server::new(config)?), options))
    }

    pub(super) fn at(reach: Reach, options: &Options) -> Self {
        let namespace = reach.as_ref().map_or("default", |server| &server.default_namespace).to_owned();
        let (server, current) = watch::channel(reach);
        let service = tower::service_fn(move |request| {
            let reach = current.borrow().clone();
            async move { Ok::<_, BoxError>(reach?.own.send(request).await?) }
        });
        let client = kube::Client::new(service, namespace);
        Self(Arc::new(Shared { server, client, accounts: Mutex::default(), options: options.clone() }))
    }

    /// A client with our own credentials. It neither retries nor times out.
    pub fn client(&self) -> kube::Client {
        self.0.client.clone()
    }

    /// The object at a path, read with our own credentials and with retries. An error is the bare cause.
    pub async fn get<K: DeserializeOwned>(&self, path: &str) -> Result<Option<K>, String> {
        let session = self.own_account().session().map_err(|error| error.message)?;
        match session.fetch(path, JSON, SMALL_ANSWER).await.and_then(|json| exchange::parse(&json)) {
            Err(failure) if failure.is_missing_object() => Ok(None),
            outcome => outcome.map(Some).map_err(|failure| failure.to_string()),
        }
    }

    /// The service account `argocd-templating` of a namespace.
    pub fn account(&self, namespace: &str) -> Account {
        let mut accounts = lock(&self.0.accounts);
        if let Some(account) = accounts.get(namespace).and_then(WeakAccount::upgrade) {
            return account;
        }
        accounts.retain(|_, account| account.is_alive());
        let account = Account::of_tenant(self.clone(), namespace);
        accounts.insert(namespace.to_owned(), account.downgrade());
        account
    }

    /// Reads with our own credentials.
    pub fn own_account(&self) -> Account {
        Account::own(self.clone())
    }

    /// Has the watches of all accounts list again.
    pub fn restart_watches(&self) {
        self.0.server.send_modify(|_| ());
    }

    /// Moves every account and watch over to new credentials, or to none.
    pub(super) fn redirect(&self, reach: Reach) {
        self.0.server.send_modify(|current| *current = reach);
    }

    pub(super) fn server(&self) -> Reach {
        self.0.server.borrow().clone()
    }

    /// Tells of each later `redirect`.
    pub(super) fn redirections(&self) -> watch::Receiver<Reach> {
        self.0.server.subscribe()
    }

    pub(super) fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(super) fn options(&self) -> &Options {
        &self.0.options
    }
}

/// What follows from one kubeconfig.
pub(super) struct Server {
    /// Without a login or a final slash.
    pub url: String,
    default_namespace: String,
    pub own: OwnCredentials,
    pub discovery: Discovery,
    pub lookups: Arc<Connection>,
    pub polls: Arc<Connection>,
    pub watches: WatchPool,
}

impl Server {
    pub fn new(config: kube::Config) -> Reach {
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

    /// Words for a failure that is no fault of the query. `task` completes "cannot …".
    pub fn unreachable(&self, task: &str, failure: Failure) -> ReadError {
        const FAILING: &str = "is unreachable or failing";
        let (state, advice) = match &failure {
            Failure::Final(error) => return error.clone(),
            Failure::Transport(reason) if reason.contains("certificate") => {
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
