//! These tasks feed the ledger with events and carry out its actions.

mod applications;
mod driver;
mod feeds;
mod mirror;
mod storing;
mod view;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures::future::BoxFuture;
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::events::{Recorder, Reporter};
use kube::{Api, Resource};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
pub use view::ArgoView;

use super::ledger::{Event, FinishedRender, Ledger, LedgerSettings, Summary, TrialVerdict};
use super::record::RenderId;
use super::timing::{REQUEST_TIME, STORING_CHECK_INTERVAL, STORING_TIME};
use crate::argocd::ArgoState;
use crate::cluster::{Cluster, Fleet};

/// This limit keeps the adoption of a thousand records from crowding out all other requests.
const WRITES_AT_ONCE: usize = 4;

pub struct Options {
    pub settings: LedgerSettings,
    /// This is the local cluster, which Argo CD runs in.
    pub cluster: Cluster,
    pub fleet: Fleet,
    /// Argo CD runs in this namespace.
    pub namespace: String,
    /// If this is empty, Applications are followed in all namespaces.
    pub application_namespaces: Vec<String>,
    pub local_cluster_names: Vec<String>,
    pub uses_cluster_secrets: bool,
    pub uses_repository_secrets: bool,
    pub sources: Arc<dyn RunnerControl>,
    pub counters: Counters,
}

/// Gives access to the sources that the runner keeps for trials.
pub trait RunnerControl: Send + Sync {
    fn trial(&self, id: RenderId) -> BoxFuture<'_, TrialVerdict>;
    fn forget(&self, ids: Vec<RenderId>) -> BoxFuture<'_, ()>;
    /// Has the runner forget every source but these.
    fn retain(&self, ids: Vec<RenderId>) -> BoxFuture<'_, ()>;
    /// Names the parts of the sandbox that the runner's kernel has, once known. The Lease shows them to `doctor`.
    fn sandbox_parts(&self) -> Option<Vec<&'static str>>;
}

#[derive(Clone, Default)]
pub struct Counters {
    /// Counts the refreshes by their reason.
    pub refreshes: Family<[(&'static str, &'static str); 1], Counter>,
    pub refreshes_avoided: Counter,
    pub syncs: Counter,
}

/// Gives access to the running tasks.
#[derive(Clone)]
pub struct Refresher(Arc<RefresherState>);

struct RefresherState {
    options: Options,
    events: mpsc::UnboundedSender<Event>,
    ledger: Mutex<Ledger>,
    view: watch::Sender<ArgoView>,
    /// These renders wait for their records to be stored.
    waiting: Mutex<HashMap<RenderId, oneshot::Sender<()>>>,
    /// Maps each running trial to the time at which its change was seen.
    trials: Mutex<HashMap<RenderId, Instant>>,
    writes: Semaphore,
    recorder: Recorder,
    is_leaving: watch::Sender<bool>,
    /// Tells the feeds that etcd has been restored.
    restores: watch::Sender<()>,
}

impl Refresher {
    /// No error stops the tasks: each is logged, and the step is tried again.
    pub async fn start(options: Options) -> Self {
        options.fleet.reload().await;
        let argo =
            ArgoState::new(options.namespace.clone(), options.local_cluster_names.clone(), options.fleet.clone());
        let reporter =
            Reporter { controller: "argocd-templating".into(), instance: Some(options.settings.replica.clone()) };
        let (events, receiver) = mpsc::unbounded_channel();
        let refresher = Self(Arc::new(RefresherState {
            events,
            ledger: Mutex::new(Ledger::new(options.settings.clone())),
            view: watch::Sender::new(ArgoView::new(argo, &options)),
            waiting: Mutex::default(),
            trials: Mutex::default(),
            writes: Semaphore::new(WRITES_AT_ONCE),
            recorder: Recorder::new(options.cluster.client(), reporter),
            is_leaving: watch::Sender::new(false),
            restores: watch::Sender::new(()),
            options,
        }));
        // Nothing is refreshed until the switch that pauses refreshing has been read.
        refresher.send(Event::Paused(true));
        tokio::spawn(refresher.clone().drive(receiver));
        tokio::spawn(refresher.clone().keep_lease());
        refresher.start_feeds();
        refresher
    }

    /// Passes a render to the ledger at once. The future, which may be dropped, ends when the output may go to Argo CD.
    pub fn record(&self, finished: FinishedRender) -> impl Future<Output = ()> + use<> {
        let (sender, released) = oneshot::channel();
        lock(&self.0.waiting).entry(finished.render.id).or_insert(sender);
        self.send(Event::Rendered(Box::new(finished)));
        async { drop(tokio::time::timeout(STORING_TIME, released).await) }
    }

    /// Returns when a running trial's change was seen. The trial may use any answer that was asked for since then.
    pub fn trial_changed_at(&self, id: RenderId) -> Option<Instant> {
        lock(&self.0.trials).get(&id).copied()
    }

    pub fn summary(&self) -> Summary {
        lock(&self.0.ledger).summary(Instant::now())
    }

    /// Stores what is unsaved and gives up the Lease, so that another replica adopts the records at once.
    pub async fn leave(&self) {
        self.send(Event::Leaving);
        let saved = async {
            while self.summary().unsaved_records > 0 {
                tokio::time::sleep(STORING_CHECK_INTERVAL).await;
            }
        };
        if tokio::time::timeout(STORING_TIME, saved).await.is_err() {
            tracing::warn!("leaving with records that are not stored");
        }
        self.0.is_leaving.send_replace(true);
        let _ = tokio::time::timeout(STORING_TIME, self.0.is_leaving.closed()).await;
    }

    fn send(&self, event: Event) {
        // The driver ends only with the process.
        let _ = self.0.events.send(event);
    }

    /// Returns the API for the objects of a kind in Argo CD's namespace.
    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.0.options.cluster.client(), &self.0.options.namespace)
    }
}

/// Gives a request a deadline, because the client sets none.
async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(REQUEST_TIME, request)
        .await
        .unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())))
}

fn has_status(error: &kube::Error, codes: &[u16]) -> bool {
    matches!(error, kube::Error::Api(status) if codes.contains(&status.code))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
