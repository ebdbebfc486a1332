//! This module gives the child its lookups, downloads and Application status through its one channel to the runner.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;

use serde::de::DeserializeOwned;

use super::protocol::{BrokerCall, FromChild};
use crate::cluster::{Cause, Query, ReadError, Reader};
use crate::engine::value::{Map, Numbers, Value, json};
use crate::release::{ApplicationStatus, Tracker};
use crate::runner::job::Job;
use crate::sidecar::frame;
use crate::sidecar::protocol::{Admitted, LookupRequest};
use crate::source::{Download, Mask, ObjectId, Ownership, Remote};

/// Holds the pipes to and from the runner.
pub struct Channel {
    input: RefCell<BufReader<File>>,
    output: File,
}

impl Channel {
    pub fn open() -> io::Result<Self> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(Self { input: RefCell::new(BufReader::new(input)), output })
    }

    pub fn send(&self, message: &FromChild, body: &[u8]) -> io::Result<()> {
        frame::write(&mut &self.output, message, body)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<u8>)> {
        frame::read(&mut *self.input.borrow_mut())
    }
}

pub struct RenderHost<'a> {
    channel: &'a Channel,
    job: &'a Job,
    /// Returns how much memory the rendering thread holds.
    held_bytes: fn() -> usize,
    /// Admission is requested when the broker is first needed, so most renders never request it.
    admitted: OnceCell<Result<Admitted, ReadError>>,
    unknown_status: ApplicationStatus,
    secrets: RefCell<Mask>,
    own_objects: RefCell<BTreeSet<String>>,
}

impl<'a> RenderHost<'a> {
    pub fn new(channel: &'a Channel, job: &'a Job, held_bytes: fn() -> usize) -> Self {
        Self {
            channel,
            job,
            held_bytes,
            admitted: OnceCell::new(),
            unknown_status: ApplicationStatus::default(),
            secrets: RefCell::default(),
            own_objects: RefCell::default(),
        }
    }

    pub fn has_needed_broker(&self) -> bool {
        self.admitted.get().is_some()
    }

    /// Returns the error if the render needed the broker, and the broker was unreachable or refused it.
    pub fn admission_error(&self) -> Option<&ReadError> {
        self.admitted.get()?.as_ref().err()
    }

    /// Returns the Application's own objects among those that were read, named as watches name them.
    pub fn own_objects(&self) -> BTreeSet<String> {
        self.own_objects.take()
    }

    fn admitted(&self) -> Result<&Admitted, ReadError> {
        let admit = || serde_json::from_slice(&self.exchange(BrokerCall::Admit)?).map_err(broken);
        self.admitted.get_or_init(admit).as_ref().map_err(Clone::clone)
    }

    fn call(&self, call: BrokerCall) -> Result<Vec<u8>, ReadError> {
        self.admitted()?;
        self.exchange(call)
    }

    fn exchange(&self, call: BrokerCall) -> Result<Vec<u8>, ReadError> {
        self.channel.send(&FromChild::Call { call, held_bytes: (self.held_bytes)() }, &[]).map_err(broken)?;
        let (error, body): (Option<ReadError>, _) = self.channel.receive().map_err(broken)?;
        error.map_or(Ok(body), Err)
    }

    /// Returns whether any part of a query is a value from a Secret that has been read.
    fn is_secret(&self, query: &Query) -> bool {
        let Query { api_version, kind, namespace, name, selector } = query;
        let mut parts = vec![api_version.as_str(), kind, name, selector];
        parts.extend(selector.split([',', '=', '(', ')', ' ']));
        if *namespace != self.job.request.namespace {
            parts.push(namespace);
        }
        parts.into_iter().any(|part| self.secrets.borrow().is_in_name(part))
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

fn broken(cause: impl std::fmt::Display) -> ReadError {
    ReadError::new(Cause::Unreachable, format!("the runner does not answer ({cause})"))
}

impl Reader for &RenderHost<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let max_bytes = self.job.limits.answer_bytes;
        let answer = self.call(BrokerCall::Lookup(LookupRequest {
            query: query.clone(),
            is_secret: self.is_secret(query),
            max_bytes,
        }))?;
        if query.reads_secrets() {
            self.learn_secrets(&answer);
        }
        Ok(if answer.is_empty() { None } else { Some(answer) })
    }
}

impl Ownership for RenderHost<'_> {
    fn owns(&self, object: &Map) -> bool {
        let is_own = self.admitted().is_ok_and(|admitted| admitted.tracking.owns(object));
        if is_own {
            let ObjectId { kind, namespace, name, .. } = ObjectId::of(object);
            self.own_objects.borrow_mut().insert(Query::new("", &kind, &namespace, &name).to_string());
        }
        is_own
    }
}

impl Tracker for RenderHost<'_> {
    fn status(&self) -> &ApplicationStatus {
        self.admitted().map_or(&self.unknown_status, |admitted| admitted.tracking.status())
    }
}

impl Remote for &RenderHost<'_> {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        self.call(BrokerCall::Download(wanted.clone())).map_err(|error| error.message)
    }
}
