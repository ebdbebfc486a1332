//! Running a source's templates several times in one render, on one view of the cluster.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::format::{self, Memory};
use super::objects::Objects;
use super::pins::Pins;
use super::trace::{self, Offers, Traced, offers_of};
use crate::engine::functions::lookup::{Lookup, Outcome};
use crate::engine::functions::{Entropy, Journal, Used};
use crate::engine::value::{Map, Value};
use crate::engine::{Query, ReadError, Reader};
use crate::release::{Environment, Report, Tracker, render_once};
use crate::source::{Discover, Download, Inputs, Remote, Revision};

/// Where a log of lookups says that the memory's own reads were made.
const SITE: &str = "the parameter remember";
/// Each further pass carries a new authority one level down its chain.
const MAX_CERTIFICATE_PASSES: usize = 6;

pub struct Passes<'a> {
    pub inputs: &'a Inputs,
    pub tracker: &'a dyn Tracker,
    pub entropy: &'a Entropy,
    /// The reads that no template has made.
    pub lookups: Vec<Lookup>,
    cluster: Cached<&'a mut dyn Reader, Query, Result<Option<Vec<u8>>, ReadError>>,
    remote: Cached<&'a mut dyn Remote, Download, Result<Vec<u8>, String>>,
    discover: Option<Discover>,
}

/// One run of the templates.
pub struct Pass {
    pub report: Report,
    /// Empty if the run has failed.
    pub output: Objects,
    pub offers: Offers,
    pub used: Vec<Used>,
    /// A digest of the files and parameters that it has read.
    pub source: String,
    /// The pins that it was given, and those that it has added.
    pub pins: Pins,
    revision: u32,
    traced: OnceCell<Vec<Traced>>,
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
            cluster: Cached { inner: reader, answers: HashMap::new() },
            remote: Cached { inner: remote, answers: HashMap::new() },
            discover: discover.map(ask_once),
        }
    }

    /// A Secret as the cluster has it.
    pub fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let answer = self.cluster.read(query);
        let outcome = match &answer {
            Ok(Some(_)) => Outcome::Found(1),
            Ok(None) => Outcome::NotFound,
            Err(error) => Outcome::Failed(error.cause),
        };
        self.lookups.push(Lookup { query: query.clone(), site: SITE.to_owned(), outcome });
        answer
    }

    /// Whether these pins have kept an object that exists from a pass.
    pub fn hides_live_objects(&self, pins: &Pins) -> bool {
        pins.hide_any(|query| self.cluster.answers.get(query)?.clone().ok()?)
    }

    /// Renders the memory's revision with these values. A certificate may be in the output before it turns out that
    /// it or its authority must be made again, so the templates run until the certificates stand.
    pub fn run(&mut self, memory: &Memory, offers: Offers) -> Pass {
        let mut pass = self.run_once(memory, offers.clone(), self.entropy);
        for _ in 0..MAX_CERTIFICATE_PASSES {
            let certificates = || pass.used.iter().filter(|used| used.generated.kind.is_certificate());
            let has_made_some = certificates().any(|used| pass.offers.get(&used.id) != Some(&used.generated));
            let had_some = certificates().any(|used| pass.offers.contains_key(&used.id));
            if pass.report.result.is_err() || !(has_made_some && had_some) {
                break;
            }
            pass = self.run_once(memory, offers_of(&pass.used), self.entropy);
        }
        Pass { offers, ..pass }
    }

    /// The calls of a pass, with their places. A pass that has failed has none.
    pub fn trace<'pass>(&mut self, memory: &Memory, pass: &'pass Pass) -> &'pass [Traced] {
        pass.traced.get_or_init(|| {
            if pass.report.result.is_err() {
                return Vec::new();
            }
            let looked_up = Objects::new(pass.pins.shown().map(Value::from), &self.inputs.namespace);
            let mut setting = Memory::new(pass.revision, memory.clock);
            setting.pins = pass.pins.clone();
            let rehearsal = self.entropy.rehearsal(self.entropy.time());
            trace::trace(&pass.used, &pass.output, &looked_up, &mut |offers| {
                let probe = self.run_once(&setting, offers, &rehearsal);
                probe.report.result.is_ok().then_some(probe.output)
            })
        })
    }

    fn run_once(&mut self, memory: &Memory, offers: Offers, entropy: &Entropy) -> Pass {
        let revision = Revision::new(memory.revision, self.inputs);
        let inputs = Inputs { revision: Some(revision.clone()), ..self.inputs.clone() };
        let mut entropy = entropy.with_journal(Journal::new(memory.clock, offers.clone()));
        let secret = format::query(self.inputs);
        let mut reader = Pinned { cluster: &mut self.cluster, pins: &memory.pins, secret, asked: BTreeSet::new() };
        let environment = Environment::new(&mut reader, self.tracker, &mut self.remote);
        let report = render_once(&inputs, Environment { discover: self.discover.clone(), ..environment }, &mut entropy);

        let output = Objects::parse(report.result.as_deref().unwrap_or_default(), &inputs.namespace);
        // What another source of the Application deploys is followed, as other people's objects are.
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
            offers,
            used: entropy.used(),
            source,
            pins,
            revision: memory.revision,
            traced: OnceCell::new(),
        }
    }
}

/// Gives every pass the answer that the first one got.
struct Cached<Inner, Question, Answer> {
    inner: Inner,
    answers: HashMap<Question, Answer>,
}

impl Reader for Cached<&mut dyn Reader, Query, Result<Option<Vec<u8>>, ReadError>> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.answers.entry(query.clone()).or_insert_with(|| self.inner.read(query)).clone()
    }
}

impl Remote for Cached<&mut dyn Remote, Download, Result<Vec<u8>, String>> {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        self.answers.entry(wanted.clone()).or_insert_with(|| self.inner.fetch(wanted)).clone()
    }
}

/// The cluster as the templates of a revision see it.
struct Pinned<'a> {
    cluster: &'a mut dyn Reader,
    pins: &'a Pins,
    /// The Secret that holds the memory.
    secret: Query,
    asked: BTreeSet<Query>,
}

impl Reader for Pinned<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.asked.insert(query.clone());
        Ok(self.pins.answer(query, self.cluster.read(query)?, &self.secret))
    }

    fn read_withheld(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.cluster.read(query)
    }
}
