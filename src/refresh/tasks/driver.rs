//! This loop passes events to the ledger and carries out its actions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::AbortHandle;

use super::{Refresher, lock};
use crate::argocd::LookupTarget;
use crate::cluster::{Cause, Observation};
use crate::refresh::ledger::{Action, Event, TrialVerdict, WatchKey};
use crate::refresh::record::{RecordKey, RenderId};
use crate::refresh::timing::{FLEET_INTERVAL, POLL_INTERVAL, RETAIN_INTERVAL};

const EVENTS_AT_ONCE: usize = 256;

impl Refresher {
    pub(super) async fn drive(self, mut receiver: UnboundedReceiver<Event>) {
        let mut events = Vec::new();
        let mut watches = HashMap::new();
        let mut alarm = None::<Instant>;
        let mut retain = tokio::time::interval_at((Instant::now() + RETAIN_INTERVAL).into(), RETAIN_INTERVAL);
        loop {
            tokio::select! {
                _ = receiver.recv_many(&mut events, EVENTS_AT_ONCE) => {}
                () = tokio::time::sleep_until(alarm.unwrap_or_else(Instant::now).into()), if alarm.is_some() => {}
                _ = retain.tick() => {
                    let held = lock(&self.0.ledger).held_renders();
                    if let Some(held) = held {
                        self.spawn(async move |this| this.0.options.sources.retain(held).await);
                    }
                }
            }
            let actions = {
                let mut ledger = lock(&self.0.ledger);
                let now = Instant::now();
                ledger.note(Event::Time(jiff::Timestamp::now()), now);
                events.drain(..).for_each(|event| ledger.note(event, now));
                let actions = ledger.decide(now, &*self.0.view.borrow());
                alarm = ledger.next_alarm();
                actions
            };
            self.execute(actions, &mut watches);
        }
    }

    fn execute(&self, actions: Vec<Action>, watches: &mut HashMap<Arc<WatchKey>, AbortHandle>) {
        let mut forgotten = Vec::new();
        for action in actions {
            match action {
                Action::Watch { key, polled } => {
                    let task = tokio::spawn(self.clone().watch(Arc::clone(&key), polled));
                    watches.insert(key, task.abort_handle());
                }
                Action::Unwatch(key) => watches.remove(&key).iter().for_each(AbortHandle::abort),
                Action::Trial { key, id, changed_at } => self.spawn(|this| this.trial(key, id, changed_at)),
                Action::Forget(id) => forgotten.push(id),
                Action::Release(id) => drop(lock(&self.0.waiting).remove(&id)),
                Action::Refresh(application, staleness) => self.spawn(|this| this.refresh(application, staleness)),
                Action::Sync(application) => self.spawn(|this| this.sync(application)),
                Action::Warn(application, warning) => self.spawn(|this| this.warn(application, warning)),
                Action::Save { key, record, version, urgent } => {
                    self.spawn(|this| this.save(key, *record, version, urgent))
                }
                Action::Delete { key, version } => self.spawn(|this| this.delete(key, version)),
                Action::DeleteLease(replica) => self.spawn(async move |this| this.delete_lease(&replica).await),
            }
        }
        if !forgotten.is_empty() {
            self.spawn(async move |this| this.0.options.sources.forget(forgotten).await);
        }
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(&self, task: impl FnOnce(Self) -> F) {
        tokio::spawn(task(self.clone()));
    }

    /// Follows a query until the task is aborted. Its cluster may be known only later, and may get other credentials.
    async fn watch(self, key: Arc<WatchKey>, polled: bool) {
        loop {
            if let Some(target) = self.find_once_known(key.cluster.as_deref()).await {
                let account = self.account(&target, &key.namespace);
                let query = key.query.clone();
                let mut observations =
                    if polled { account.poll(query, POLL_INTERVAL).boxed() } else { account.watch(query).boxed() };
                while let Some(observation) = observations.next().await {
                    let is_retired =
                        matches!(&observation, Observation::Failed(error) if error.cause == Cause::Refused);
                    self.send(Event::Observed(Arc::clone(&key), observation));
                    if is_retired {
                        break;
                    }
                }
            }
            tokio::time::sleep(FLEET_INTERVAL).await;
        }
    }

    /// Finds the cluster once the projects are known. Until then, nothing has checked that the watch is permitted.
    async fn find_once_known(&self, cluster: Option<&str>) -> Option<LookupTarget> {
        let mut view = self.0.view.subscribe();
        let view = view.wait_for(|view| view.unknown.is_empty()).await.ok()?;
        cluster.map_or(Some(LookupTarget::Local), |cluster| view.argo.find(cluster).ok().flatten())
    }

    async fn trial(self, key: RecordKey, id: RenderId, changed_at: Option<Instant>) {
        lock(&self.0.trials).extend(changed_at.map(|changed_at| (id, changed_at)));
        let verdict = self.0.options.sources.trial(id).await;
        lock(&self.0.trials).remove(&id);
        if matches!(verdict, TrialVerdict::Same { .. }) {
            self.0.options.counters.refreshes_avoided.inc();
        }
        self.send(Event::TrialEnded(key, id, verdict));
    }
}
