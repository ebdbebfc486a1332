//! This module models a replica: a ledger, the tasks that carry out its actions, and its runner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::argo::Generated;
use super::world::{APPLICATIONS, Output, World};
use crate::argocd::{CacheEntry, Digest};
use crate::cluster::Query;
use crate::refresh::ledger::tests::{Permissive, settings};
use crate::refresh::ledger::{Action, Event, FinishedRender, Ledger, TrialVerdict, WatchKey};
use crate::refresh::record::{Outcome, Record, RecordKey, Render, RenderId, StoredRecord};

type Continuation = Box<dyn FnOnce(&mut World, bool)>;

pub struct Replica {
    /// Tells this process from an earlier one in its place.
    process: u64,
    name: String,
    ledger: Ledger,
    alarm: Option<Instant>,
    watches: BTreeSet<Arc<WatchKey>>,
    /// Says when each stream's last event arrives. Events keep their order within a stream only.
    streams: [Instant; 4],
    /// Holds each kept source's template and output.
    kept: BTreeMap<RenderId, (u64, Output)>,
    /// These renders wait for their records. They are told whether the replica has lived to release them.
    waiting: BTreeMap<RenderId, Continuation>,
}

impl Replica {
    pub fn check_is_empty(&self) -> Result<(), String> {
        let Ledger { applications, alarms, .. } = &self.ledger;
        let left = [applications.len(), alarms.len(), self.watches.len(), self.kept.len(), self.waiting.len()];
        if left != [0; 5] {
            return Err(format!("applications, alarms, watches, sources and renders that are left: {left:?}"));
        }
        Ok(())
    }
}

impl World {
    pub fn start_replica(&mut self, index: usize, name: Option<String>) {
        let process = self.serial();
        let name = name.unwrap_or_else(|| format!("replica-{process}"));
        self.trace(format_args!("{name} starts"));
        let replica = Replica {
            process,
            ledger: Ledger::new(settings(&name)),
            name,
            alarm: None,
            watches: BTreeSet::new(),
            streams: [self.now; 4],
            kept: BTreeMap::new(),
            waiting: BTreeMap::new(),
        };
        self.replicas.insert(index, replica);

        let applications = (0..APPLICATIONS).map(|application| self.application_event(application));
        let records =
            self.records.iter().map(|(key, stored)| Event::Stored(key.clone(), Some(Box::new(stored.clone()))));
        let leases = self.leases.iter().cloned().map(Event::LeaseRenewed);
        let listed = [Event::ApplicationsListed, Event::RecordsListed, Event::Paused(self.is_paused)];
        let events: Vec<_> = applications.chain(records).chain(leases).chain(listed).collect();
        events.into_iter().for_each(|event| self.stream(index, event));
        self.renew_lease(process);
    }

    fn renew_lease(&mut self, process: u64) {
        let Some(index) = self.find(process) else { return };
        let name = self.replicas[index].name.clone();
        self.leases.insert(name.clone());
        self.broadcast(Event::LeaseRenewed(name));
        self.at(self.now + Duration::from_secs(5), move |world| world.renew_lease(process));
    }

    /// Kills a replica. Its successor has an empty disk, and half the time the same name.
    pub fn crash(&mut self, index: usize) {
        let dead = self.replicas.remove(index);
        self.trace(format_args!("{} dies", dead.name));
        let name = (self.pick(2) == 0).then_some(dead.name);
        self.start_replica(index, name);
        dead.waiting.into_values().for_each(|render| render(self, false));
    }

    /// Stops a replica gracefully, as a rolling update does.
    pub fn stop(&mut self, index: usize) {
        let process = self.replicas[index].process;
        let name = self.replicas[index].name.clone();
        self.deliver(process, Event::Leaving);
        self.soon(200, move |world| {
            if let Some(index) = world.find(process) {
                world.delete_lease(name);
                world.crash(index);
            }
        });
    }

    /// Holds up one of a replica's streams, as a dropped connection does.
    pub fn disconnect(&mut self, index: usize) {
        let stream = self.pick(4);
        let outage = self.delay(30_000);
        self.trace(format_args!("{} loses stream {stream} for {outage:?}", self.replicas[index].name));
        self.replicas[index].streams[stream] = self.replicas[index].streams[stream].max(self.now + outage);
    }

    pub fn broadcast(&mut self, event: Event) {
        (0..self.replicas.len()).for_each(|index| self.stream(index, event.clone()));
    }

    /// A watch that is down misses changes, and sees only their result when it lists again.
    pub fn tell_watches(&mut self, is_concerned: impl Fn(&Query) -> bool) {
        for index in 0..self.replicas.len() {
            let keys: Vec<_> =
                self.replicas[index].watches.iter().filter(|key| is_concerned(&key.query)).cloned().collect();
            keys.into_iter().for_each(|key| self.list(index, key));
        }
    }

    fn list(&mut self, index: usize, key: Arc<WatchKey>) {
        let process = self.replicas[index].process;
        self.at(self.replicas[index].streams[0], move |world| {
            if let Some(index) = world.find(process) {
                let observation = world.observe(&key.query);
                world.stream(index, Event::Observed(key, observation));
            }
        });
    }

    fn stream(&mut self, index: usize, event: Event) {
        let stream = match event {
            Event::Observed(..) => 0,
            Event::Application(..) | Event::ApplicationsListed => 1,
            Event::Stored(..) | Event::RecordsListed => 2,
            _ => 3,
        };
        let arrival = (self.now + self.delay(30)).max(self.replicas[index].streams[stream]);
        self.replicas[index].streams[stream] = arrival;
        let process = self.replicas[index].process;
        self.at(arrival, move |world| world.deliver(process, event));
    }

    /// Runs the plugin on either replica.
    pub fn generate(
        &mut self,
        application: usize,
        entry: CacheEntry,
        template: u64,
        then: impl FnOnce(&mut Self, Generated) + 'static,
    ) {
        let index = self.pick(self.replicas.len());
        let process = self.replicas[index].process;
        let started = self.now;
        let id = RenderId(Digest::of(&self.serial()));
        let (output, reads) = self.render(template);
        let hard_refresh = self.applications[application].hard_refresh();
        self.soon(300, move |world| {
            let Some(index) = world.find(process) else { return then(world, Generated::PodDied) };
            let outcome = if output.is_some() { Outcome::Rendered } else { Outcome::Blocked };
            let finished_at = jiff::Timestamp::UNIX_EPOCH + (world.now - world.began);
            world.replicas[index].kept.insert(id, (template, output.clone()));
            let cache = move |world: &mut World, _| {
                world.soon(100, move |world| {
                    let generated = world.find(process).map_or(Generated::PodDied, |_| Generated::Output(output));
                    then(world, generated);
                });
            };
            world.replicas[index].waiting.insert(id, Box::new(cache));
            let render = Render { id, entry, finished_at, outcome, reads, findings: Default::default() };
            world.deliver(
                process,
                Event::Rendered(Box::new(FinishedRender { render, started, hard_refresh, refusal: None })),
            );
        });
    }

    fn find(&self, process: u64) -> Option<usize> {
        self.replicas.iter().position(|replica| replica.process == process)
    }

    fn deliver(&mut self, process: u64, event: Event) {
        if let Some(index) = self.find(process) {
            if !matches!(event, Event::LeaseRenewed(_)) {
                self.trace(format_args!("  {} notes {event:?}", self.replicas[index].name));
            }
            self.replicas[index].ledger.note(event, self.now);
            self.decide(process);
        }
    }

    fn decide(&mut self, process: u64) {
        let Some(index) = self.find(process) else { return };
        let replica = &mut self.replicas[index];
        let actions = replica.ledger.decide(self.now, &Permissive(self.verifies_signatures));
        let alarm = replica.ledger.next_alarm();
        if let Some(moment) = alarm
            && std::mem::replace(&mut replica.alarm, alarm) != alarm
        {
            assert!(moment > self.now, "the ledger would spin");
            self.at(moment, move |world| world.decide(process));
        }
        actions.into_iter().for_each(|action| self.execute(index, action));
    }

    fn execute(&mut self, index: usize, action: Action) {
        self.trace(format_args!("  {} does {action:?}", self.replicas[index].name));
        let process = self.replicas[index].process;
        match action {
            Action::Watch { key, .. } => {
                assert!(self.replicas[index].watches.insert(Arc::clone(&key)));
                self.list(index, key);
            }
            Action::Unwatch(key) => assert!(self.replicas[index].watches.remove(&key)),
            Action::Forget(id) => drop(self.replicas[index].kept.remove(&id)),
            Action::Release(id) => self.replicas[index].waiting.remove(&id).unwrap()(self, true),
            Action::Trial { key, id, .. } => {
                let verdict =
                    match self.replicas[index].kept.get(&id).map(|(template, kept)| (self.render(*template), kept)) {
                        Some(((output, reads), kept)) if output == *kept => {
                            TrialVerdict::Same { reads, findings: Default::default() }
                        }
                        Some(_) => TrialVerdict::Different { own: BTreeSet::new(), fields: Vec::new() },
                        None => TrialVerdict::Unknown,
                    };
                self.soon(300, move |world| world.deliver(process, Event::TrialEnded(key, id, verdict)));
            }
            Action::Refresh(application, _) => {
                self.refreshes += 1;
                if !self.goes_wrong() {
                    self.soon(30, move |world| world.request_refresh(application.0.parse().unwrap()));
                }
            }
            Action::Save { key, record, version, .. } => self.write(process, key, Some(*record), version),
            Action::Delete { key, version } => self.write(process, key, None, Some(version)),
            Action::DeleteLease(name) => self.soon(30, move |world| world.delete_lease(name)),
            Action::Sync(_) | Action::Warn(..) => {}
        }
    }

    /// Replaces or deletes one version of a record, and reports what is there afterwards.
    fn write(&mut self, process: u64, key: RecordKey, record: Option<Record>, version: Option<u64>) {
        self.soon(30, move |world| {
            if world.records.get(&key).map(|stored| stored.version) == version {
                let version = world.serial();
                match record {
                    Some(record) => world.records.insert(key.clone(), StoredRecord { version, record }),
                    None => world.records.remove(&key),
                };
                world.broadcast(Event::Stored(key.clone(), world.records.get(&key).cloned().map(Box::new)));
            }
            // The answer may be lost though the write was made.
            let present = world.records.get(&key).cloned().map(Box::new);
            let answer = if world.goes_wrong() { Event::WriteFailed(key) } else { Event::Written(key, present) };
            world.soon(30, move |world| world.deliver(process, answer));
        });
    }

    fn delete_lease(&mut self, name: String) {
        if self.leases.remove(&name) {
            self.broadcast(Event::LeaseGone(name));
        }
    }
}
