//! This module holds the simulation's clock and the cluster's data.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::argo::{Application, CacheKey, Cached};
use super::replica::Replica;
use crate::cluster::{Cause, Fingerprint, Observation, Query, ReadError};
use crate::refresh::ledger::Event;
use crate::refresh::record::{Read, RecordKey, StoredRecord};

pub const APPLICATIONS: usize = 2;
pub const OBJECTS: usize = 3;

type Step = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub now: Instant,
    pub began: Instant,
    agenda: BTreeMap<(Instant, u64), Step>,
    random: ChaCha8Rng,
    serial: u64,
    is_traced: bool,

    /// Holds each object's version and the field that is read, if the object exists.
    objects: [Option<(u64, u64)>; OBJECTS],
    is_granted: bool,
    pub is_paused: bool,
    /// While this is set, requests are lost and writes fail now and then.
    pub is_faulty: bool,
    pub records: BTreeMap<RecordKey, StoredRecord>,
    pub leases: BTreeSet<String>,

    pub applications: [Application; APPLICATIONS],
    pub cache: BTreeMap<CacheKey, Cached>,
    /// Says whether the projects have a signature policy, which gives previews cache entries of their own.
    pub verifies_signatures: bool,
    pub refreshes: usize,
    pub replicas: Vec<Replica>,
}

/// A render gives the value of each object that it read, or `None` if it was refused.
pub type Output = Option<Vec<Option<u64>>>;

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let now = Instant::now();
        let mut world = Self {
            now,
            began: now,
            agenda: BTreeMap::new(),
            random: ChaCha8Rng::seed_from_u64(seed),
            serial: 0,
            is_traced,
            objects: [Some((0, 0)); OBJECTS],
            is_granted: true,
            is_paused: false,
            is_faulty: true,
            records: BTreeMap::new(),
            leases: BTreeSet::new(),
            applications: Default::default(),
            cache: BTreeMap::new(),
            verifies_signatures: seed.is_multiple_of(3),
            refreshes: 0,
            replicas: Vec::new(),
        };
        (0..2).for_each(|index| world.start_replica(index, None));
        (0..APPLICATIONS).for_each(|application| world.init_application(application));
        world
    }

    pub fn pick(&mut self, choices: usize) -> usize {
        self.random.next_u32() as usize % choices
    }

    pub fn delay(&mut self, longest_millis: usize) -> Duration {
        Duration::from_micros(1 + self.pick(longest_millis * 1000) as u64)
    }

    pub fn goes_wrong(&mut self) -> bool {
        self.is_faulty && self.pick(20) == 0
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn trace(&self, line: std::fmt::Arguments<'_>) {
        if self.is_traced {
            eprintln!("{:9.3} {line}", (self.now - self.began).as_secs_f64());
        }
    }

    pub fn at(&mut self, moment: Instant, step: impl FnOnce(&mut Self) + 'static) {
        let serial = self.serial();
        self.agenda.insert((moment.max(self.now), serial), Box::new(step));
    }

    pub fn soon(&mut self, longest_millis: usize, step: impl FnOnce(&mut Self) + 'static) {
        let moment = self.now + self.delay(longest_millis);
        self.at(moment, step);
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) {
            self.now = next.key().0;
            next.remove()(self);
        }
        self.now = end;
    }

    pub fn change_value(&mut self, object: usize) {
        let state = (self.serial(), self.pick(3) as u64);
        self.put(object, self.objects[object].and(Some(state)));
    }

    pub fn change_unread_field(&mut self, object: usize) {
        let version = self.serial();
        self.put(object, self.objects[object].map(|(_, value)| (version, value)));
    }

    pub fn create_or_delete(&mut self, object: usize) {
        let state = (self.serial(), self.pick(3) as u64);
        self.put(object, self.objects[object].xor(Some(state)));
    }

    fn put(&mut self, object: usize, state: Option<(u64, u64)>) {
        self.trace(format_args!("object {object} is {state:?}"));
        self.objects[object] = state;
        self.tell_watches(|watched| *watched == query(object));
    }

    pub fn grant_or_revoke(&mut self) {
        self.is_granted = !self.is_granted;
        self.trace(format_args!("granted: {}", self.is_granted));
        self.tell_watches(|_| true);
    }

    pub fn pause_or_resume(&mut self) {
        self.is_paused = !self.is_paused;
        self.broadcast(Event::Paused(self.is_paused));
    }

    pub fn heal(&mut self) {
        self.trace(format_args!("healing"));
        self.is_faulty = false;
        if !self.is_granted {
            self.grant_or_revoke();
        }
        if self.is_paused {
            self.pause_or_resume();
        }
    }

    pub fn observe(&self, watched: &Query) -> Observation {
        match self.fingerprint(watched.name.parse().unwrap()) {
            Some(fingerprint) => Observation::Seen { fingerprint, changed: None, is_polled: false },
            None => Observation::Failed(ReadError::new(Cause::Forbidden, "forbidden")),
        }
    }

    fn fingerprint(&self, object: usize) -> Option<Fingerprint> {
        let of = |(version, _): (u64, u64)| Fingerprint::of("uid", &version.to_string());
        self.is_granted.then(|| self.objects[object].map(of).unwrap_or_default())
    }

    /// Renders one of four templates. The first reads nothing, and the last one's second read depends on its first.
    pub fn render(&self, template: u64) -> (Output, Vec<Read>) {
        let first = self.objects[0].map_or(0, |(_, value)| value as usize);
        let objects = [vec![], vec![0], vec![1, 2], vec![0, 1 + first % 2]][template as usize % 4].clone();
        let reads = objects.iter().map(|&object| Read::new(query(object), self.fingerprint(object)));
        if !self.is_granted && !objects.is_empty() {
            return (None, reads.take(1).collect());
        }
        (Some(objects.iter().map(|&object| self.objects[object].map(|(_, value)| value)).collect()), reads.collect())
    }

    pub fn check_nothing_is_left(&self) -> Result<(), String> {
        if let Some(key) = self.records.keys().next() {
            return Err(format!("the record {} is left", key.name));
        }
        if self.leases.len() != self.replicas.len() {
            return Err(format!("these Leases are left: {:?}", self.leases));
        }
        self.replicas.iter().try_for_each(Replica::check_is_empty)
    }
}

fn query(object: usize) -> Query {
    Query::new("v1", "ConfigMap", "shop", &object.to_string())
}
