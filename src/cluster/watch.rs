//! Following a query: list, watch from the list's version, and on any trouble pause and list again.
//!
//! Only a list reports failures. So whatever keeps a watch from opening, such as a missing verb, leaves a poll.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::client::{self, Client, Listed, Purpose};
use super::exchange::{self, Failure, ResponseBody};
use super::identity::Identity;
use super::page::{Gather, Item, Page};
use super::selection::Selection;
use super::server::ServerResult;
use super::{Cause, Fingerprint, Query, ReadError};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// This is short, because a new Role, account or CRD is noticed only at the next try.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A watch that stayed open for this long shows that the trouble is over.
const STEADY: Duration = Duration::from_secs(10);
/// How long the server may overrun a watch's time before we end it ourselves.
const GRACE: Duration = Duration::from_secs(15);
/// A bound on one page or event, of which only fingerprints are kept.
const LARGEST_MESSAGE: usize = 128 << 20;

/// What a watch has to tell about its query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The matching objects as they are now.
    Seen {
        fingerprint: Fingerprint,
        /// The object whose change led to this, where it is known: `ConfigMap shop/settings`.
        changed: Option<String>,
        /// No watch is open, so the next change will be seen only by the next list.
        is_polled: bool,
    },
    /// The query cannot be answered at present. The watch keeps trying.
    Failed(ReadError),
}

/// How changes are noticed: by a watch request, or by listing again at an interval.
#[derive(Clone, Copy)]
pub enum Mode {
    Watch,
    Poll(Duration),
}

pub struct Watch {
    identity: Arc<Identity>,
    query: Query,
    mode: Mode,
    redirections: tokio::sync::watch::Receiver<ServerResult>,
    following: Option<Box<Following>>,
    /// The wait before the next list.
    pause: Duration,
    /// Why the last list failed, if it did.
    failing: Option<Cause>,
}

impl Watch {
    pub fn new(identity: Arc<Identity>, query: Query, mode: Mode) -> Self {
        let redirections = identity.endpoint.server.subscribe();
        Self { identity, query, mode, redirections, following: None, pause: Duration::ZERO, failing: None }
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
                    return Observation::Seen { fingerprint, changed: None, is_polled: self.following.is_none() };
                }
                Err(error) if self.identity.is_yet_to_come(&error) => {}
                Err(error) if self.failing.replace(error.cause) != Some(error.cause) => {
                    return Observation::Failed(error);
                }
                Err(_) => {}
            }
        }
    }

    /// The next change, or `None` once it is time to list.
    async fn follow(&mut self) -> Option<Observation> {
        let following = self.following.as_mut()?;
        let failure = tokio::select! {
            outcome = following.next_change() => match outcome {
                Ok(observation) => return Some(observation),
                Err(failure) => failure,
            },
            _ = self.redirections.changed() => Failure::Transport("the cluster's credentials changed".into()),
        };
        // A query may be made from a Secret's value, and a refusal repeats the query.
        if let Failure::Transport(reason) = failure {
            tracing::debug!(account = %self.identity, kind = following.selection.resource.kind, reason, "a watch broke");
        }
        if following.listed_at.elapsed() >= STEADY {
            self.pause = FIRST_PAUSE;
        }
        self.following = None;
        None
    }

    async fn wait(&mut self) {
        if !self.pause.is_zero() {
            tokio::time::timeout(jitter(self.pause), self.redirections.changed()).await.ok();
        }
        self.pause = match self.mode {
            Mode::Watch => (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE),
            Mode::Poll(every) => every.max(FIRST_PAUSE),
        };
    }

    /// Lists, and then opens a watch if it can.
    async fn list(&mut self) -> Result<Fingerprint, ReadError> {
        let permit = self.identity.listing.acquire().await;
        let server = self.redirections.borrow_and_update().clone()?;
        // Lists share a connection, so that the tries of a failing watch do not each open and close one.
        let mut client = Client { identity: Arc::clone(&self.identity), connection: Arc::clone(&server.polls), server };
        let mut members = Members::default();
        let listed = client.list(&self.query, Purpose::Watch, &mut members).await;
        let Some(listed) = listed.map_err(|failure| client.explain(&self.query, failure))? else {
            return Ok(Fingerprint::default());
        };
        drop(permit);
        let fingerprint = members.total;
        if matches!(self.mode, Mode::Watch) && listed.selection.resource.watchable {
            client.connection = client.server.watches.seat();
            self.following = Following::start(client, listed, members).await.ok().map(Box::new);
        }
        Ok(fingerprint)
    }
}

/// The watch requests that follow one list, each taking up where the last one ended.
struct Following {
    client: Client,
    selection: Selection,
    resource_version: String,
    members: Members,
    listed_at: Instant,
    events: Events,
}

impl Following {
    async fn start(client: Client, listed: Listed, members: Members) -> Result<Self, Failure> {
        let Listed { selection, resource_version } = listed;
        let events = Events::open(&client, &selection, &resource_version).await?;
        Ok(Self { client, selection, resource_version, members, listed_at: Instant::now(), events })
    }

    async fn next_change(&mut self) -> Result<Observation, Failure> {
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

    fn apply(&mut self, line: &[u8]) -> Result<Option<Observation>, Failure> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let event: Event<'_> = exchange::parse(line)?;
        if event.r#type == "ERROR" {
            return Err(Failure::Transport("the server cannot go on from our version".into()));
        }
        let item = Item::parse(event.object)?;
        item.metadata.resource_version.as_ref().clone_into(&mut self.resource_version);
        let before = self.members.total;
        match event.r#type {
            "ADDED" | "MODIFIED" if self.selection.admits(&item.metadata.name) => self.members.put(&item),
            "DELETED" => self.members.remove(&item),
            _ => {}
        }
        Ok((self.members.total != before).then(|| {
            let object = Query::new("", &self.selection.resource.kind, &item.metadata.namespace, &item.metadata.name);
            Observation::Seen { fingerprint: self.members.total, changed: Some(object.to_string()), is_polled: false }
        }))
    }
}

/// The answer to one watch request: an event on each line.
struct Events {
    body: ResponseBody,
    /// What has come and is not yet part of a line.
    unread: bytes::Bytes,
    /// When the server is to end the request.
    due: Instant,
}

impl Events {
    async fn open(client: &Client, selection: &Selection, resource_version: &str) -> Result<Self, Failure> {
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

    /// `None` when the request has run its time. An earlier end is a failure, so that it cannot make a busy loop.
    async fn next_line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let mut line = Vec::new();
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                line.extend_from_slice(&self.unread.split_to(end + 1));
                return Ok(Some(line));
            }
            // Taking even an empty rest lets go of the connection's buffer.
            line.extend_from_slice(&std::mem::take(&mut self.unread));
            if line.len() > LARGEST_MESSAGE {
                return Err(Failure::TooLarge);
            }
            let chunk = tokio::time::timeout_at(self.due + GRACE, exchange::next_chunk(&mut self.body)).await;
            match chunk.unwrap_or(Ok(None))? {
                Some(chunk) => self.unread = chunk,
                None if Instant::now() >= self.due => return Ok(None),
                None => return Err(Failure::Transport("the server ended the watch early".into())),
            }
        }
    }
}

/// The fingerprint of each matching object, by a digest of its name.
#[derive(Default)]
struct Members {
    by_name: HashMap<Fingerprint, Fingerprint>,
    total: Fingerprint,
}

impl Members {
    fn put(&mut self, item: &Item<'_>) {
        let fingerprint = item.fingerprint();
        self.total.add(fingerprint);
        self.total.remove(self.by_name.insert(Self::key(item), fingerprint).unwrap_or_default());
    }

    fn remove(&mut self, item: &Item<'_>) {
        self.total.remove(self.by_name.remove(&Self::key(item)).unwrap_or_default());
    }

    fn key(item: &Item<'_>) -> Fingerprint {
        Fingerprint::of(&item.metadata.namespace, &item.metadata.name)
    }
}

impl Gather for Members {
    fn start(&mut self) {
        *self = Self::default();
    }

    fn add(&mut self, selection: &Selection, page: &Page<'_>) -> Result<(), Failure> {
        for item in page.items() {
            let item = item?;
            if selection.admits(&item.metadata.name) {
                self.put(&item);
            }
        }
        Ok(())
    }

    fn room(&self) -> usize {
        LARGEST_MESSAGE
    }
}

/// Between half of the time and all of it, so that watches that began together drift apart.
fn jitter(time: Duration) -> Duration {
    let share = f64::from(getrandom::u32().unwrap_or(u32::MAX)) / f64::from(u32::MAX);
    time.div_f64(2.0 - share)
}
