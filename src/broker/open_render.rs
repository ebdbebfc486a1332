//! This module tracks one render at the broker: its identity, its rights, and what it has read.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use tower::util::BoxCloneSyncService;
use tower::{ServiceBuilder, ServiceExt};

use super::admission::{self, ClusterAccess, Rights};
use super::audit::Audit;
use super::{Broker, downloads};
use crate::argocd::{CacheEntry, Permissions};
use crate::cluster::{Cause, Fingerprint, Query, ReadError, Reading};
use crate::refresh::{FinishedRender, HardRefresh, Outcome, Read, Render, RenderId};
use crate::sidecar::protocol::{Admitted, FinishRequest, LookupRequest, OpenRequest, RelayedRender};
use crate::source::Download;

/// A token that no watch needs outlasts its render by this long, so that the render after a validation reuses it.
const TOKEN_IDLE_TIME: Duration = Duration::from_secs(10);

pub struct OpenRender {
    broker: Arc<Broker>,
    open: Arc<OpenRequest>,
    started: Instant,
    hard_refresh: Option<HardRefresh>,
    source: Result<Permissions, ReadError>,
    lookups: BoxCloneSyncService<LookupRequest, Reading, ReadError>,
    /// This is `None` once the render has finished.
    log: Mutex<Option<ReadLog>>,
}

#[derive(Default)]
struct ReadLog {
    reads: BTreeMap<Query, Read>,
    /// Says why the first of the `refused` queries was refused.
    refusal: Option<String>,
    refused: Vec<Query>,
}

impl OpenRender {
    /// Admits the render. A refusal is held until a lookup or a download, so that it is recorded with that request.
    pub async fn open(broker: Arc<Broker>, open: OpenRequest) -> (Self, Admitted) {
        let started = Instant::now();
        let Rights { source, lookups, tracking, hard_refresh } =
            admission::admit(&broker, open.id, &open.entry, open.is_trial).await;
        broker.open_renders.fetch_add(1, Ordering::Relaxed);
        let open = Arc::new(open);
        let limit = broker.max_answer_bytes;
        let lookups = ServiceBuilder::new()
            .layer_fn(BoxCloneSyncService::new)
            .layer(Audit::new(Arc::clone(&open), Arc::clone(&broker.metrics)))
            .service_fn(move |lookup| read(lookups.clone(), lookup, limit));
        let log = Mutex::new(Some(ReadLog::default()));
        (Self { broker, open, started, hard_refresh, source, lookups, log }, Admitted { tracking })
    }

    pub async fn lookup(&self, lookup: LookupRequest) -> Result<Option<Vec<u8>>, ReadError> {
        // The lookup counts as failed until it has been answered, since the render may be killed meanwhile.
        self.note(&lookup, Err(None));
        let reading = self.lookups.clone().oneshot(lookup.clone()).await;
        self.note(&lookup, reading.as_ref().map(|reading| reading.fingerprint).map_err(Some));
        Ok(reading?.json)
    }

    pub async fn download(&self, wanted: &Download) -> Result<Bytes, ReadError> {
        let permissions = self.source.as_ref().map_err(Clone::clone)?;
        downloads::fetch(&self.broker, &self.open.entry, permissions, wanted).await
    }

    /// Reports what the render read. The future, if there is one, ends when the output may go to Argo CD.
    pub fn finish(&self, finish: FinishRequest) -> Option<impl Future<Output = ()> + use<>> {
        let ReadLog { mut reads, mut refusal, refused } = self.log().take()?;
        // A render that has succeeded did not need what it was refused, so nobody is told and nothing is watched.
        if finish.outcome == Outcome::Rendered {
            refusal = None;
            for query in &refused {
                reads.remove(query);
            }
        }
        for (query, read) in &mut reads {
            read.is_own = finish.own_reads.contains(query);
        }
        let OpenRequest { id, entry, is_trial } = &*self.open;
        let reads = Read::fit_for_storing(reads.into_values());
        if *is_trial {
            self.broker.runner.trial_has_read(*id, reads, finish.findings);
            return None;
        }
        let render = render(*id, entry.clone(), finish, reads);
        record(
            &self.broker,
            FinishedRender { render, started: self.started, hard_refresh: self.hard_refresh, refusal },
            self.started.elapsed(),
        )
    }

    fn note(&self, lookup: &LookupRequest, result: Result<Fingerprint, Option<&ReadError>>) {
        let Some(log) = &mut *self.log() else { return };
        let query = lookup.query.clone();
        let fingerprint = result.ok();
        let read = if lookup.is_secret { Read::withheld(query, fingerprint) } else { Read::new(query, fingerprint) };
        log.reads.insert(lookup.query.clone(), read);
        if let Err(Some(ReadError { cause: Cause::Forbidden | Cause::NoAccount | Cause::Refused, message })) = result {
            let reason = if lookup.is_secret { "a lookup that a Secret names was refused" } else { message };
            log.refused.push(lookup.query.clone());
            log.refusal.get_or_insert_with(|| reason.lines().next().unwrap_or_default().to_owned());
        }
    }

    fn log(&self) -> MutexGuard<'_, Option<ReadLog>> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A render whose connection closes before it has finished was stopped while it waited, or has lost its runner.
impl Drop for OpenRender {
    fn drop(&mut self) {
        drop(self.finish(FinishRequest::new(Outcome::Blocked)));
        self.broker.open_renders.fetch_sub(1, Ordering::Relaxed);
        let holds_token = self.lookups.clone();
        tokio::spawn(tokio::time::sleep(TOKEN_IDLE_TIME).map(move |()| drop(holds_token)));
    }
}

async fn read(
    admitted: Result<ClusterAccess, ReadError>,
    lookup: LookupRequest,
    limit: usize,
) -> Result<Reading, ReadError> {
    admitted?.read(&lookup.query, limit.min(lookup.max_bytes)).await
}

pub fn record_relayed(broker: &Broker, RelayedRender { id, entry, finish, took, age }: RelayedRender) {
    let mut render = render(id, entry, finish, Vec::new());
    render.finished_at = render.finished_at.checked_sub(age).unwrap_or(render.finished_at);
    let started = Instant::now().checked_sub(took + age).unwrap_or_else(Instant::now);
    drop(record(broker, FinishedRender { render, started, hard_refresh: None, refusal: None }, took));
}

fn render(
    id: RenderId,
    entry: CacheEntry,
    FinishRequest { outcome, findings, .. }: FinishRequest,
    reads: Vec<Read>,
) -> Render {
    Render { id, entry, finished_at: jiff::Timestamp::now(), outcome, reads, findings }
}

fn record(broker: &Broker, finished: FinishedRender, took: Duration) -> Option<impl Future<Output = ()> + use<>> {
    let Render { entry, outcome, reads, .. } = &finished.render;
    let application = &entry.application;
    let seconds = took.as_secs_f64();
    tracing::info!(%application, revision = entry.revision, ?outcome, reads = reads.len(), seconds, "render");
    broker.metrics.rendered(*outcome, took);
    if entry.is_uploaded() {
        return None;
    }
    Some(broker.refresher.record(finished))
}
