//! This module runs a source's templates several times in one render, with one consistent view of the cluster.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::format::{self, Memory};
use super::objects::IndexedObjects;
use super::pins::Pins;
use super::trace::{self, TracedCall, ValuesByCall, used_by_call};
use crate::engine::functions::lookup::{LoggedLookup, LookupOutcome};
use crate::engine::functions::{Entropy, Journal, UsedCall};
use crate::engine::value::{Map, Value};
use crate::engine::{Query, ReadError, Reader};
use crate::release::{Environment, Report, Tracker, render_once};
use crate::source::{Discover, Download, Inputs, Remote, Revision};

/// The log of lookups shows this as the site of the memory's own reads.
const SITE: &str = "the parameter remember";
/// Each extra pass propagates a new certificate authority one level down its chain.
const MAX_CERTIFICATE_PASSES: usize = 6;
/// A fixed seed makes the same values always trace to the same places. It is no secret, as no probe is ever deployed.
const PROBE_SEED: [u8; 32] = [0; 32];

pub struct Passes<'a> {
    pub inputs: &'a Inputs,
    pub tracker: &'a dyn Tracker,
    pub entropy: &'a Entropy,
    /// Logs the reads that were not made by a template.
    pub lookups: Vec<LoggedLookup>,
    cluster: Memoized<&'a mut dyn Reader, Query, Result<Option<Vec<u8>>, ReadError>>,
    remote: Memoized<&'a mut dyn Remote, Download, Result<Vec<u8>, String>>,
    discover: Option<Discover>,
}

/// Holds the result of one run of the templates.
pub struct Pass {
    pub report: Report,
    /// This is empty if the pass failed.
    pub output: IndexedObjects,
    pub offered: ValuesByCall,
    pub used: Vec<UsedCall>,
    /// This is a digest of the files and parameters that the pass read.
    pub source: String,
    /// Holds the pins that the pass was given, and those that it added.
    pub pins: Pins,
    revision: u32,
    traced: OnceCell<Vec<TracedCall>>,
}

impl<'a> Passes<'a> {
    pub fn new(inputs: &'a Inputs, environment: Environment<'a>, entropy: &'a Entropy) -> Self {
        let Environment { reader, tracker, remote, discover, .. } = environment;
        let ask_once = |discover: Discover| -> Discover {
            let answer = OnceCell::new();
            Rc::new(move || answer.get_or_init(&*discover).clone())
        };
        Self {
            inputs,
            tracker,
            entropy,
            lookups: Vec::new(),
            cluster: Memoized { inner: reader, answers: HashMap::new() },
            remote: Memoized { inner: remote, answers: HashMap::new() },
            discover: discover.map(ask_once),
        }
    }

    /// Reads a Secret from the cluster, bypassing the pins, and logs the read.
    pub fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let answer = self.cluster.read(query);
        let outcome = match &answer {
            Ok(Some(_)) => LookupOutcome::Found(1),
            Ok(None) => LookupOutcome::NotFound,
            Err(error) => LookupOutcome::Failed(error.cause),
        };
        self.lookups.push(LoggedLookup { query: query.clone(), site: SITE.to_owned(), outcome });
        answer
    }

    /// Returns whether these pins have hidden an existing object from a pass.
    pub fn hides_live_objects(&self, pins: &Pins) -> bool {
        pins.hide_any(|query| self.cluster.answers.get(query)?.clone().ok()?)
    }

    /// Renders the memory's revision with these values. A certificate may already be in the output when it or its
    /// authority turns out to need reissuing, so the templates run until the certificates stop changing.
    pub fn run(&mut self, memory: &Memory, offered: ValuesByCall) -> Pass {
        let mut pass = self.run_once(memory, offered.clone(), self.entropy);
        for _ in 0..MAX_CERTIFICATE_PASSES {
            let certificates = || pass.used.iter().filter(|used| used.generated.kind.is_certificate());
            let has_made_some = certificates().any(|used| pass.offered.get(&used.id) != Some(&used.generated));
            let had_some = certificates().any(|used| pass.offered.contains_key(&used.id));
            if pass.report.result.is_err() || !(has_made_some && had_some) {
                break;
            }
            pass = self.run_once(memory, used_by_call(&pass.used), self.entropy);
        }
        Pass { offered, ..pass }
    }

    /// Returns the calls of a pass with their places. A failed pass has none.
    pub fn trace<'pass>(&mut self, memory: &Memory, pass: &'pass Pass) -> &'pass [TracedCall] {
        pass.traced.get_or_init(|| {
            if pass.report.result.is_err() {
                return Vec::new();
            }
            let looked_up = IndexedObjects::new(pass.pins.shown().map(Value::from), &self.inputs.namespace);
            let mut pinned = Memory::new(pass.revision, memory.clock);
            pinned.pins = pass.pins.clone();
            let now = self.entropy.time();
            let rehearsal = Entropy::new(PROBE_SEED, now).rehearsal(now).avoiding(&pass.used);
            trace::trace(&pass.used, &pass.output, &looked_up, &mut |offered| {
                let probe = self.run_once(&pinned, offered, &rehearsal);
                probe.report.result.is_ok().then_some(probe.output)
            })
        })
    }

    fn run_once(&mut self, memory: &Memory, offered: ValuesByCall, entropy: &Entropy) -> Pass {
        let revision = Revision::new(memory.revision, self.inputs);
        let inputs = Inputs { revision: Some(revision.clone()), ..self.inputs.clone() };
        let mut entropy = entropy.with_journal(Journal::new(memory.clock, offered.clone()));
        let secret = format::query(self.inputs);
        let mut reader =
            PinnedReader { cluster: &mut self.cluster, pins: &memory.pins, secret, asked: BTreeSet::new() };
        let environment = Environment::new(&mut reader, self.tracker, &mut self.remote);
        let report = render_once(&inputs, Environment { discover: self.discover.clone(), ..environment }, &mut entropy);

        let output = IndexedObjects::parse(report.result.as_deref().unwrap_or_default(), &inputs.namespace);
        // An object that another source of the Application deploys is not pinned, so lookups see its live state.
        let is_own = |object: &Map| self.tracker.owns(object) && !self.tracker.status().has_several_sources;
        let mut pins = memory.pins.clone();
        for query in std::mem::take(&mut reader.asked) {
            if let Ok(answer) = reader.read(&query) {
                pins.add(&query, answer.as_deref(), &output, &is_own);
            }
        }
        let source = revision.digest();
        Pass {
            report,
            output,
            offered,
            used: entropy.used(),
            source,
            pins,
            revision: memory.revision,
            traced: OnceCell::new(),
        }
    }
}

/// Caches answers, so that every pass gets the same answer as the first.
struct Memoized<Inner, Question, Answer> {
    inner: Inner,
    answers: HashMap<Question, Answer>,
}

impl Reader for Memoized<&mut dyn Reader, Query, Result<Option<Vec<u8>>, ReadError>> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.answers.entry(query.clone()).or_insert_with(|| self.inner.read(query)).clone()
    }
}

impl Remote for Memoized<&mut dyn Remote, Download, Result<Vec<u8>, String>> {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        self.answers.entry(wanted.clone()).or_insert_with(|| self.inner.fetch(wanted)).clone()
    }
}

/// Shows the cluster as the templates of a revision see it.
struct PinnedReader<'a> {
    cluster: &'a mut dyn Reader,
    pins: &'a Pins,
    /// This Secret holds the memory, and is hidden from the templates.
    secret: Query,
    asked: BTreeSet<Query>,
}

impl Reader for PinnedReader<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.asked.insert(query.clone());
        Ok(self.pins.answer(query, self.cluster.read(query)?, &self.secret))
    }

    fn read_withheld(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.cluster.read(query)
    }
}
