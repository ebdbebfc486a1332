//! The rest of the program uses a cluster through the handle in this module.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tower::BoxError;

use super::ReadError;
use super::account::Account;
use super::exchange::{self, JSON, SMALL_ANSWER};
use super::identity::Identity;
use super::mutex::lock;
use super::server::{Endpoint, Options, Server, ServerResult};

/// Gives access to one cluster. Clusters share nothing, so a slow one delays no other.
#[derive(Clone)]
pub struct Cluster(Arc<ClusterState>);

struct ClusterState {
    endpoint: Arc<Endpoint>,
    client: kube::Client,
    accounts: Mutex<HashMap<String, Weak<Identity>>>,
}

impl Cluster {
    /// Needs a tokio runtime. Nothing is sent, and no exec provider runs, before the first request.
    pub fn new(config: kube::Config, options: &Options) -> Result<Self, ReadError> {
        Ok(Self::at(Ok(Server::new(config)?), options))
    }

    pub(super) fn at(server_result: ServerResult, options: &Options) -> Self {
        let namespace = server_result.as_ref().map_or("default", |server| &server.default_namespace).to_owned();
        let (server, current) = watch::channel(server_result);
        let service = tower::service_fn(move |request| {
            let server_result = current.borrow().clone();
            async move { Ok::<_, BoxError>(server_result?.own.send(request).await?) }
        });
        let client = kube::Client::new(service, namespace);
        let endpoint = Arc::new(Endpoint { server, options: options.clone() });
        Self(Arc::new(ClusterState { endpoint, client, accounts: Mutex::default() }))
    }

    /// Returns a client with our own credentials. It neither retries nor times out.
    pub fn client(&self) -> kube::Client {
        self.0.client.clone()
    }

    /// Reads the object at a path, with our own credentials and with retries. An error gives only the cause.
    pub async fn get<K: DeserializeOwned>(&self, path: &str) -> Result<Option<K>, String> {
        let client = self.own_account().client().map_err(|error| error.message)?;
        match client.fetch(path, JSON, SMALL_ANSWER).await.and_then(|json| exchange::parse(&json)) {
            Err(failure) if failure.is_missing_object() => Ok(None),
            outcome => outcome.map(Some).map_err(|failure| failure.to_string()),
        }
    }

    /// Returns the service account `argocd-templating` of a namespace.
    pub fn account(&self, namespace: &str) -> Account {
        let mut accounts = lock(&self.0.accounts);
        if let Some(identity) = accounts.get(namespace).and_then(Weak::upgrade) {
            return Account(identity);
        }
        accounts.retain(|_, identity| identity.strong_count() > 0);
        let identity = Identity::of_tenant(&self.0.endpoint, namespace);
        accounts.insert(namespace.to_owned(), Arc::downgrade(&identity));
        Account(identity)
    }

    /// Returns an account that reads with our own credentials.
    pub fn own_account(&self) -> Account {
        Account(Identity::own(&self.0.endpoint))
    }

    /// Makes the watches of all accounts list again.
    pub fn restart_watches(&self) {
        self.0.endpoint.server.send_modify(|_| ());
    }

    /// Moves every account and watch over to new credentials, or to none.
    pub(super) fn redirect(&self, server_result: ServerResult) {
        self.0.endpoint.server.send_modify(|current| *current = server_result);
    }

    pub(super) fn server(&self) -> ServerResult {
        self.0.endpoint.server.borrow().clone()
    }

    /// Returns whether anyone else holds this cluster, or one of its accounts.
    pub(super) fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1 || Arc::strong_count(&self.0.endpoint) > 1
    }
}
