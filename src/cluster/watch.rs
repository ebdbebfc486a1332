//! This module follows a query: it lists, watches from the list's version, and on any trouble pauses and lists again.
//!
//! Only a list reports failures. So if a watch cannot open, as when the verb is missing, the query is polled.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::client::{self, AccountClient, ListPurpose, Listed};
use super::exchange::{self, RequestFailure, ResponseBody};
use super::identity::Identity;
use super::page::{ListItem, ListPage, PageSink};
use super::selection::ObjectSelection;
use super::server::ServerResult;
use super::{Cause, Fingerprint, Query, ReadError};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The pause stays short, because a new Role, account or CRD is noticed only at the next try.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A watch that stayed open for this long shows that the trouble is over.
const STEADY: Duration = Duration::from_secs(10);
/// The server may overrun a watch's timeout by this long before we end the watch ourselves.
const GRACE: Duration = Duration::from_secs(15);
/// Limits the size of one page or event, of which only fingerprints are kept.
const LARGEST_MESSAGE: usize = 128 << 20;

/// Reports the present state of a watched query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The query was answered, and the fingerprint covers the objects that match now.
    Seen {
        fingerprint: Fingerprint,
        /// Names the object that has just changed, if that is known, as in `ConfigMap shop/settings`.
        changed: Option<String>,
        /// No watch is open, so the next change will be seen only by the next list.
        is_polled: bool,
    },
    /// The query cannot be answered at present. The watch keeps trying.
    Failed(ReadError),
}

/// Says how changes are noticed: by a watch request, or by listing again at an interval.
#[derive(Clone, Copy)]
pub enum Mode {
    Watch,
    Poll(Duration),
}

pub struct QueryWatch {
    identity: Arc<Identity>,
    query: Query,
    mode: Mode,
    server_changes: tokio::sync::watch::Receiver<ServerResult>,
    open_watch: Option<Box<OpenWatch>>,
    /// The next list waits for this long, less jitter.
    pause: Duration,
    /// Says why the last list failed, if it did.
    failing: Option<Cause>,
}

impl QueryWatch {
    pub fn new(identity: Arc<Identity>, query: Query, mode: Mode) -> Self {
        let server_changes = identity.endpoint.server.subscribe();
        Self { identity, query, mode, server_changes, open_watch: None, pause: Duration::ZERO, failing: None }
    }

    pub fn into_stream(self) -> impl Stream<Item = Observation> + Send {
        futures::stream::unfold(self, |mut watch| async { Some((watch.next().await, watch)) })
    }

    async fn next(&mut self) -> Observation {
        loop {
            if let Some(observation) = self.follow().await {
                return observation;
            }
            self.wait().await;
            // The list is boxed, so that thousands of idle watches do not each hold room for a list.
            match Box::pin(self.list()).await {
                Ok(fingerprint) => {
                    self.failing = None;
                    return Observation::Seen { fingerprint, changed: None, is_polled: self.open_watch.is_none() };
                }
                Err(error) if self.identity.is_expected_refusal(&error) => {}
                Err(error) if self.failing.replace(error.cause) != Some(error.cause) => {
                    return Observation::Failed(error);
                }
                Err(_) => {}
            }
        }
    }

    /// Returns the next change, or `None` once it is time to list.
    async fn follow(&mut self) -> Option<Observation> {
        let open_watch = self.open_watch.as_mut()?;
        let failure = tokio::select! {
            outcome = open_watch.next_change() => match outcome {
                Ok(observation) => return Some(observation),
                Err(failure) => failure,
            },
            _ = self.server_changes.changed() => RequestFailure::Transport("the cluster's credentials changed".into()),
        };
        // Only transport errors are logged. A query may be made from a Secret's value, and a refusal repeats the query.
        if let RequestFailure::Transport(reason) = failure {
            tracing::debug!(
                account = %self.identity,
                kind = open_watch.selection.resource.kind,
                reason,
                "a watch broke"
            );
        }
        if open_watch.listed_at.elapsed() >= STEADY {
            self.pause = FIRST_PAUSE;
        }
        self.open_watch = None;
        None
    }

    async fn wait(&mut self) {
        if !self.pause.is_zero() {
            tokio::time::timeout(jitter(self.pause), self.server_changes.changed()).await.ok();
        }
        self.pause = match self.mode {
            Mode::Watch => (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE),
            Mode::Poll(every) => every.max(FIRST_PAUSE),
        };
    }

    /// Lists, and then opens a watch if it can.
    async fn list(&mut self) -> Result<Fingerprint, ReadError> {
        let permit = self.identity.listing.acquire().await;
        let server = self.server_changes.borrow_and_update().clone()?;
        // Lists share a connection, so that the tries of a failing watch do not each open and close one.
        let mut client =
            AccountClient { identity: Arc::clone(&self.identity), connection: Arc::clone(&server.polls), server };
        let mut objects = ObjectFingerprints::default();
        let listed = client.list(&self.query, ListPurpose::Watch, &mut objects).await;
        let Some(listed) = listed.map_err(|failure| client.explain(&self.query, failure))? else {
            return Ok(Fingerprint::default());
        };
        drop(permit);
        let fingerprint = objects.total;
        if matches!(self.mode, Mode::Watch) && listed.selection.resource.watchable {
            client.connection = client.server.watches.reserve();
            self.open_watch = OpenWatch::start(client, listed, objects).await.ok().map(Box::new);
        }
        Ok(fingerprint)
    }
}

/// Makes the watch requests that follow one list, each continuing where the last one ended.
struct OpenWatch {
    client: AccountClient,
    selection: ObjectSelection,
    resource_version: String,
    objects: ObjectFingerprints,
    listed_at: Instant,
    events: Events,
}

impl OpenWatch {
    async fn start(client: AccountClient, listed: Listed, objects: ObjectFingerprints) -> Result<Self, RequestFailure> {
        let Listed { selection, resource_version } = listed;
        let events = Events::open(&client, &selection, &resource_version).await?;
        Ok(Self { client, selection, resource_version, objects, listed_at: Instant::now(), events })
    }

    async fn next_change(&mut self) -> Result<Observation, RequestFailure> {
        loop {
            let Some(line) = self.events.next_line().await? else {
                self.events = Box::pin(Events::open(&self.client, &self.selection, &self.resource_version)).await?;
                continue;
            };
            if let Some(observation) = self.apply(&line)? {
                return Ok(observation);
            }
        }
    }

    fn apply(&mut self, line: &[u8]) -> Result<Option<Observation>, RequestFailure> {
        #[derive(Deserialize)]
        struct WatchEvent<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let event: WatchEvent<'_> = exchange::parse(line)?;
        if event.r#type == "ERROR" {
            return Err(RequestFailure::Transport("the server cannot go on from our version".into()));
        }
        let item = ListItem::parse(event.object)?;
        item.metadata.resource_version.as_ref().clone_into(&mut self.resource_version);
        let before = self.objects.total;
        match event.r#type {
            "ADDED" | "MODIFIED" if self.selection.matches_name(&item.metadata.name) => self.objects.put(&item),
            "DELETED" => self.objects.remove(&item),
            _ => {}
        }
        if self.objects.total == before {
            return Ok(None);
        }
        let object = Query::new("", &self.selection.resource.kind, &item.metadata.namespace, &item.metadata.name);
        let changed = Some(object.to_string());
        Ok(Some(Observation::Seen { fingerprint: self.objects.total, changed, is_polled: false }))
    }
}

/// Reads the answer to one watch request, which has an event on each line.
struct Events {
    body: ResponseBody,
    /// Holds the bytes that have arrived and are not yet part of a line.
    unread: bytes::Bytes,
    /// The server is to end the request at this time.
    due: Instant,
}

impl Events {
    async fn open(
        client: &AccountClient,
        selection: &ObjectSelection,
        resource_version: &str,
    ) -> Result<Self, RequestFailure> {
        let seconds = jitter(client.identity.endpoint.options.reopen_after).as_secs().max(1);
        let url = selection.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", resource_version),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let due = Instant::now() + Duration::from_secs(seconds);
        let body = client::within_deadline(client.open(&url, METADATA)).await?;
        Ok(Self { body, unread: bytes::Bytes::new(), due })
    }

    /// Returns `None` when the request has run its time. An earlier end is a failure, to prevent a busy loop.
    async fn next_line(&mut self) -> Result<Option<Vec<u8>>, RequestFailure> {
        let mut line = Vec::new();
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                line.extend_from_slice(&self.unread.split_to(end + 1));
                return Ok(Some(line));
            }
            // Taking `unread` even when it is empty frees the connection's buffer.
            line.extend_from_slice(&std::mem::take(&mut self.unread));
            if line.len() > LARGEST_MESSAGE {
                return Err(RequestFailure::TooLarge);
            }
            let chunk = tokio::time::timeout_at(self.due + GRACE, exchange::next_chunk(&mut self.body)).await;
            match chunk.unwrap_or(Ok(None))? {
                Some(chunk) => self.unread = chunk,
                None if Instant::now() >= self.due => return Ok(None),
                None => return Err(RequestFailure::Transport("the server ended the watch early".into())),
            }
        }
    }
}

/// Holds the fingerprint of each matching object, keyed by a digest of its name.
#[derive(Default)]
struct ObjectFingerprints {
    by_name: HashMap<Fingerprint, Fingerprint>,
    total: Fingerprint,
}

impl ObjectFingerprints {
    fn put(&mut self, item: &ListItem<'_>) {
        let fingerprint = item.fingerprint();
        self.total.add(fingerprint);
        self.total.remove(self.by_name.insert(Self::key(item), fingerprint).unwrap_or_default());
    }

    fn remove(&mut self, item: &ListItem<'_>) {
        self.total.remove(self.by_name.remove(&Self::key(item)).unwrap_or_default());
    }

    fn key(item: &ListItem<'_>) -> Fingerprint {
        Fingerprint::of(&item.metadata.namespace, &item.metadata.name)
    }
}

impl PageSink for ObjectFingerprints {
    fn start(&mut self) {
        *self = Self::default();
    }

    fn add(&mut self, selection: &ObjectSelection, page: &ListPage<'_>) -> Result<(), RequestFailure> {
        for item in page.items() {
            let item = item?;
            if selection.matches_name(&item.metadata.name) {
                self.put(&item);
            }
        }
        Ok(())
    }

    fn room(&self) -> usize {
        LARGEST_MESSAGE
    }
}

/// Returns between half of `time` and all of it, so that watches that began together drift apart.
fn jitter(time: Duration) -> Duration {
    let share = f64::from(getrandom::u32().unwrap_or(u32::MAX)) / f64::from(u32::MAX);
    time.div_f64(2.0 - share)
}
