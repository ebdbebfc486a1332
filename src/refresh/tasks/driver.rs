//! The loop around the ledger.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::AbortHandle;

use super::{Refresher, lock};
use crate::argocd::Place;
use crate::cluster::Observation;
use crate::refresh::ledger::{Action, Event, Verdict, WatchKey};
use crate::refresh::record::{RecordKey, RenderId};

const POLL_INTERVAL: Duration = Duration::from_secs(30);
/// How often the runner is told all that it should keep, in case it has missed word of what to forget.
const RETAIN_INTERVAL: Duration = Duration::from_secs(60);
const EVENTS_AT_ONCE: usize = 256;

impl Refresher {
    pub(super) async fn drive(self, mut receiver: UnboundedReceiver<Event>) {
        let (mut events, mut watches, mut alarm) = (Vec::new(), HashMap::new(), None::<Instant>);
        let mut retain = tokio::time::interval_at((Instant::now() + RETAIN_INTERVAL).into(), RETAIN_INTERVAL);
        loop {
            tokio::select! {
                _ = receiver.recv_many(&mut events, EVENTS_AT_ONCE) => {}
                () = tokio::time::sleep_until(alarm.unwrap_or_else(Instant::now).into()), if alarm.is_some() => {}
                _ = retain.tick() => {
                    let held = lock(&self.0.ledger).held_renders();
                    self.spawn(async move |this| this.0.options.sources.retain(held).await);
                }
            }
            let actions = {
                let (mut ledger, now) = (lock(&self.0.ledger), Instant::now());
                events.drain(..).for_each(|event| ledger.note(event, now));
                let actions = ledger.decide(now, &*self.0.view.borrow());
                alarm = ledger.next_alarm();
                actions
            };
            self.obey(actions, &mut watches);
        }
    }

    fn obey(&self, actions: Vec<Action>, watches: &mut HashMap<Arc<WatchKey>, AbortHandle>) {
        let mut forgotten = Vec::new();
        for action in actions {
            match action {
                Action::Watch { key, polled } => watches.extend(self.watch(&key, polled).map(|task| (key, task))),
                Action::Unwatch(key) => watches.remove(&key).iter().for_each(AbortHandle::abort),
                Action::Trial(key, id) => self.spawn(|this| this.trial(key, id)),
                Action::Forget(id) => forgotten.push(id),
                Action::Release(id) => drop(lock(&self.0.waiting).remove(&id)),
                Action::Refresh(application, staleness) => self.spawn(|this| this.refresh(application, staleness)),
                Action::Sync(application) => self.spawn(|this| this.sync(application)),
                Action::Notify(application, notice) => self.spawn(|this| this.notify(application, notice)),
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

    /// Gives `None` if the cluster has only just lost its credentials, of which the ledger is about to hear.
    fn watch(&self, key: &Arc<WatchKey>, polled: bool) -> Option<AbortHandle> {
        let find = |cluster| self.0.view.borrow().directory.find(cluster).ok().flatten();
        let account = self.account(&key.cluster.as_deref().map_or(Some(Place::Local), find)?, &key.namespace);
        let (this, key, query) = (self.clone(), Arc::clone(key), key.query.clone());
        let task = if polled {
            tokio::spawn(this.observe(key, account.poll(query, POLL_INTERVAL)))
        } else {
            tokio::spawn(this.observe(key, account.watch(query)))
        };
        Some(task.abort_handle())
    }

    async fn observe(self, key: Arc<WatchKey>, observations: impl Stream<Item = Observation>) {
        let mut observations = pin!(observations);
        while let Some(observation) = observations.next().await {
            self.send(Event::Observed(Arc::clone(&key), observation));
        }
    }

    async fn trial(self, key: RecordKey, id: RenderId) {
        let verdict = self.0.options.sources.trial(id).await;
        if matches!(verdict, Verdict::Same(_)) {
            self.0.options.counters.refreshes_avoided.inc();
        }
        self.send(Event::TrialEnded(key, id, verdict));
    }
}
