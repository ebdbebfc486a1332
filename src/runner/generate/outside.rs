//! The world outside a render's repository, as the broker gives it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::Serialize;

use super::Generation;
use super::broker::{BrokerConnection, away};
use crate::argocd::Tracking;
use crate::cluster::{Query, ReadError, Reader};
use crate::engine::value::{Map, Numbers, Value, json};
use crate::refresh::Outcome;
use crate::release::{ApplicationStatus, Tracker};
use crate::sidecar::protocol::{FromRender, Lookup, Open, route};
use crate::source::{Download, Mask, ObjectId, Owner, Remote};

/// A render that waits this long for another cluster or a download lets others have its turn meanwhile.
const SLOW: Duration = Duration::from_millis(100);
/// Turns also bound the container's memory, so a render that holds more than this keeps its turn.
const SMALL_BYTES: usize = 32 << 20;

/// One render's dealings with the broker. It connects when it is first needed, so most renders never do.
pub struct Session<'a> {
    generation: &'a Generation,
    opened: OnceCell<Result<(RefCell<BrokerConnection>, Tracking), ReadError>>,
    is_blocked: Cell<bool>,
    secrets: RefCell<Mask>,
    own_objects: RefCell<BTreeSet<String>>,
}

impl<'a> Session<'a> {
    pub fn new(generation: &'a Generation) -> Self {
        let (secrets, own_objects) = Default::default();
        Self { generation, opened: OnceCell::new(), is_blocked: Cell::new(false), secrets, own_objects }
    }

    pub fn was_needed(&self) -> bool {
        self.opened.get().is_some()
    }

    pub fn outcome(&self, has_rendered: bool) -> Outcome {
        match (has_rendered, self.is_blocked.get()) {
            (true, _) => Outcome::Rendered,
            (false, true) => Outcome::Blocked,
            (false, false) => Outcome::Failed,
        }
    }

    /// Tells the broker the outcome, and says whether it has ever heard of the render.
    pub fn finish(&self, outcome: Outcome) -> Result<bool, ReadError> {
        match self.opened.get() {
            Some(Ok((broker, _))) => broker.borrow_mut().post(route::FINISH, &outcome).map(|_| true),
            Some(Err(_)) | None => Ok(false),
        }
    }

    /// Named as watches name them.
    pub fn into_own_objects(self) -> BTreeSet<String> {
        self.own_objects.into_inner()
    }

    fn open(&self) -> Result<(RefCell<BrokerConnection>, Tracking), ReadError> {
        let Generation { job, setting, broker: spare, has_waited, is_trial, .. } = self.generation;
        has_waited.store(true, Ordering::Relaxed);
        let mut broker = BrokerConnection::open(&setting.sockets)?;
        let tracking = broker.post(route::OPEN, &Open { id: job.id, entry: job.entry.clone(), is_trial: *is_trial })?;
        if let Ok(mut spare) = spare.lock() {
            *spare = broker.try_clone();
        }
        Ok((RefCell::new(broker), serde_json::from_slice(&tracking).map_err(|error| away(&error))?))
    }

    /// `is_far` says that the answer comes from beyond the local cluster.
    fn ask(&self, route: &str, message: &impl Serialize, is_far: bool) -> Result<Vec<u8>, ReadError> {
        let Generation { runner, setting, .. } = self.generation;
        let exchange = || {
            let (broker, _) = self.opened.get_or_init(|| self.open()).as_ref().map_err(Clone::clone)?;
            let mut broker = broker.borrow_mut();
            broker.send(route, message)?;
            if is_far && (setting.held_bytes)() < SMALL_BYTES && !broker.answers_within(SLOW)? {
                runner.tell(&FromRender::StepAside);
                let answer = broker.receive();
                runner.ask(&FromRender::Resume);
                return answer;
            }
            broker.receive()
        };
        exchange().inspect_err(|_| self.is_blocked.set(true))
    }

    fn learn_secrets(&self, answer: &[u8]) {
        let Ok(answer) = json::read(answer, Numbers::Whole) else { return };
        let listed =
            answer.at(&["items"]).as_ref().and_then(Value::as_list).map(|items| items.iter().cloned().collect());
        for secret in listed.unwrap_or_else(|| vec![answer]).iter().filter_map(Value::as_map) {
            self.secrets.borrow_mut().learn(secret);
        }
    }
}

impl Reader for &Session<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let Query { api_version, kind, namespace, name, selector } = query;
        let other_namespace = Some(namespace.as_str()).filter(|it| *it != self.generation.job.entry.namespace);
        let parts = [api_version, kind, name].map(String::as_str).into_iter().chain(other_namespace);
        let mut parts = parts.chain([selector.as_str()]).chain(selector.split([',', '=', '(', ')', ' ']));
        let is_secret = parts.any(|part| self.secrets.borrow().is_in_name(part));
        let lookup = Lookup { query: query.clone(), is_secret, max_bytes: self.generation.setting.max_answer_bytes };
        let answer = self.ask(route::LOOKUP, &lookup, self.generation.job.entry.cluster.is_some())?;
        if query.reads_secrets() {
            self.learn_secrets(&answer);
        }
        Ok(Some(answer).filter(|answer| !answer.is_empty()))
    }
}

impl Owner for Session<'_> {
    fn owns(&self, object: &Map) -> bool {
        let Some(Ok((_, tracking))) = self.opened.get() else { return false };
        let is_own = tracking.owns(object);
        if is_own && self.generation.is_trial {
            let ObjectId { kind, namespace, name, .. } = ObjectId::of(object);
            self.own_objects.borrow_mut().insert(Query::new("", &kind, &namespace, &name).to_string());
        }
        is_own
    }
}

impl Tracker for Session<'_> {
    fn status(&self) -> &ApplicationStatus {
        static UNKNOWN: std::sync::LazyLock<ApplicationStatus> = std::sync::LazyLock::new(Default::default);
        self.opened.get_or_init(|| self.open()).as_ref().map_or(&UNKNOWN, |(_, tracking)| tracking.status())
    }
}

impl Remote for &Session<'_> {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        self.ask(route::DOWNLOAD, wanted, true).map_err(|error| error.message)
    }
}
