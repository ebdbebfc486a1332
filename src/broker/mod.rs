//! The broker holds the credentials. It answers lookups, fetches charts, and keeps Applications current.
//!
//! It never parses a template and keeps no object's body. No error from the cluster ends it, because a container that
//! restarts takes the whole repo server out of service.

mod admission;
mod audit;
mod downloads;
mod metrics;
mod open_render;
mod port;
mod replaced_hooks;
mod routes;
mod runner;
mod shared_answers;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use metrics::Metrics;
use runner::RunnerClient;
use tokio::runtime::Builder;

use crate::cluster::{self, Cluster, Fleet};
use crate::refresh::{self, Refresher};
use crate::registry::{self, Credentials, Downloader};
use crate::sidecar::Sockets;
use crate::sidecar::process::{self, StopSignals, drain, listen};

const CHART_CACHE_BYTES: usize = 32 << 20;
/// Downloads may use half of the memory that the manifests give the container.
const DOWNLOAD_MEMORY_BYTES: usize = 512 << 20;
const DOWNLOAD_TIME: Duration = Duration::from_secs(40);
const CONNECTING_RETRY: Duration = Duration::from_secs(5);

pub struct Options {
    pub sockets: Sockets,
    pub listen: SocketAddr,
    /// If this is not given, the namespace of the pod or of the kubeconfig is used.
    pub argocd_namespace: Option<String>,
    pub application_namespaces: Vec<String>,
    pub clusters_dir: Option<PathBuf>,
    pub local_cluster_names: Vec<String>,
    pub uses_cluster_secrets: bool,
    pub uses_repository_secrets: bool,
    pub download_files: registry::BrokerFiles,
    pub refresh: refresh::LedgerSettings,
    /// A watch stays open on one token for at most this long.
    pub token_renewal: Duration,
    pub max_answer_bytes: usize,
    pub max_chart_bytes: usize,
}

struct Broker {
    refresher: Refresher,
    runner: Arc<RunnerClient>,
    downloader: Downloader,
    shared_answers: Arc<shared_answers::SharedAnswers>,
    metrics: Arc<Metrics>,
    max_answer_bytes: usize,
    open_renders: AtomicUsize,
}

/// Runs until the process is asked to end.
pub fn run(options: Options) -> io::Result<()> {
    // The work is nearly all waiting. A second thread keeps serving while the first is busy with a large answer.
    process::serve(Builder::new_multi_thread().worker_threads(2), serve(options))
}

async fn serve(options: Options) -> io::Result<()> {
    let mut stop = StopSignals::new()?;
    let metrics = Arc::new(Metrics::new());
    let started = Arc::new(OnceLock::new());
    let health = port::listen(options.listen).await.map_err(|error| {
        io::Error::other(format!("cannot listen on {}: {error}\nGive --listen a free address.", options.listen))
    })?;
    let address = health.local_addr()?;
    tokio::spawn(axum::serve(health, routes::for_operators(Arc::clone(&metrics), Arc::clone(&started))).into_future());

    let cluster_options =
        cluster::Options { reopen_after: options.token_renewal, token_failures: metrics.token_failures.clone() };
    let (cluster, own_namespace) = tokio::select! {
        connected = connect(&cluster_options) => connected,
        () = stop.next() => return Ok(()),
    };
    let socket = listen(&options.sockets.broker())?;
    let replica = options.refresh.replica.clone();
    let runner = Arc::new(RunnerClient::new(options.sockets));
    tokio::spawn(Arc::clone(&runner).follow_sandbox(Arc::clone(&metrics)));
    // A kubeconfig that names no namespace gives `default`.
    let own_namespace = if own_namespace == "default" { "argocd".to_owned() } else { own_namespace };
    let namespace = options.argocd_namespace.unwrap_or(own_namespace);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), replica, namespace, %address, "the broker has started");
    let refresher = Refresher::start(refresh::Options {
        settings: options.refresh,
        cluster,
        fleet: Fleet::new(options.clusters_dir, cluster_options),
        namespace,
        application_namespaces: options.application_namespaces,
        local_cluster_names: options.local_cluster_names,
        uses_cluster_secrets: options.uses_cluster_secrets,
        uses_repository_secrets: options.uses_repository_secrets,
        sources: runner.clone(),
        counters: metrics.refreshing.clone(),
    })
    .await;
    started.get_or_init(|| refresher.clone());
    let downloader = Downloader::new(registry::Options {
        credentials: Credentials::Broker(options.download_files),
        max_chart_bytes: options.max_chart_bytes,
        cache_bytes: CHART_CACHE_BYTES,
        memory_bytes: DOWNLOAD_MEMORY_BYTES,
        deadline: DOWNLOAD_TIME,
    });
    let broker = Arc::new(Broker {
        refresher,
        runner,
        downloader,
        shared_answers: Arc::default(),
        metrics,
        max_answer_bytes: options.max_answer_bytes,
        open_renders: AtomicUsize::new(0),
    });
    tokio::spawn(axum::serve(socket, routes::for_renders(Arc::clone(&broker))).into_future());

    stop.next().await;
    tracing::info!("draining");
    broker.runner.wait_while_draining().await;
    // A render connects only at its first lookup. Until then, only the runner knows of it.
    drain(async || broker.open_renders.load(Ordering::Relaxed) > 0 || broker.runner.has_renders().await).await;
    broker.refresher.leave().await;
    Ok(())
}

/// Returns the local cluster and its credentials' namespace. It keeps trying, because a token may be mounted late.
async fn connect(options: &cluster::Options) -> (Cluster, String) {
    loop {
        let config = cluster::find_config(None).await;
        match config.and_then(|config| Ok((config.default_namespace.clone(), Cluster::new(config, options)?))) {
            Ok((namespace, cluster)) => return (cluster, namespace),
            Err(error) => tracing::error!(%error, "the broker has no credentials, and will keep looking for them"),
        }
        tokio::time::sleep(CONNECTING_RETRY).await;
    }
}
