//! This module reads from the cluster of the user's kubeconfig, for commands that are not async.

use std::sync::{Arc, OnceLock};

use tokio::runtime::Runtime;

use super::{
    Account, Catalog, Cause, Cluster, DiscoveredCapabilities, Options, Query, ReadError, Reader, Resource, find_config,
};

pub struct LiveOptions {
    /// Names a context of the kubeconfig to use in place of its current one.
    pub context: Option<String>,
    /// If this is set, lookups run as the service account `argocd-templating` of that namespace, and not as the user.
    pub account_namespace: Option<String>,
    pub max_answer: usize,
}

/// Reads no kubeconfig and starts no runtime before it is first asked something. Clones share a connection.
#[derive(Clone)]
pub struct LiveReader(Arc<LiveState>);

struct LiveState {
    options: LiveOptions,
    connected: OnceLock<Result<Connected, ReadError>>,
}

struct Connected {
    cluster: Cluster,
    account: Account,
    runtime: Runtime,
}

impl LiveReader {
    pub fn new(options: LiveOptions) -> Self {
        Self(Arc::new(LiveState { options, connected: OnceLock::new() }))
    }

    /// Asks as the user, since under Argo CD it is not the tenant's account that asks either.
    pub fn capabilities(&self) -> Result<DiscoveredCapabilities, ReadError> {
        let Connected { cluster, runtime, .. } = self.connected()?;
        runtime.block_on(DiscoveredCapabilities::ask(&cluster.own_account()))
    }

    /// Reads with the user's own rights, whoever makes the lookups.
    pub fn read_as_user(&self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let Connected { cluster, runtime, .. } = self.connected()?;
        Ok(runtime.block_on(cluster.own_account().read(query, self.0.options.max_answer))?.json)
    }

    /// Returns the namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> Result<String, ReadError> {
        Ok(self.connected()?.cluster.client().default_namespace().to_owned())
    }

    fn connected(&self) -> Result<&Connected, ReadError> {
        self.0.connected.get_or_init(|| connect(&self.0.options)).as_ref().map_err(ReadError::clone)
    }
}

impl Reader for LiveReader {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let Connected { account, runtime, .. } = self.connected()?;
        Ok(runtime.block_on(account.read(query, self.0.options.max_answer))?.json)
    }
}

impl Catalog for LiveReader {
    fn resource(&mut self, query: &Query) -> Result<Option<Resource>, ReadError> {
        let Connected { account, runtime, .. } = self.connected()?;
        runtime.block_on(account.resource(query))
    }
}

fn connect(options: &LiveOptions) -> Result<Connected, ReadError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| ReadError::new(Cause::Unreachable, error.to_string()))?;
    let cluster = runtime.block_on(async {
        let config = find_config(options.context.as_deref()).await.map_err(|mut error| {
            error.message += " To render without a cluster, pass --offline or --state FILE.";
            error
        })?;
        Cluster::new(config, &Options::default())
    })?;
    let account = match &options.account_namespace {
        Some(namespace) => cluster.account(namespace),
        None => cluster.own_account(),
    };
    Ok(Connected { cluster, account, runtime })
}
