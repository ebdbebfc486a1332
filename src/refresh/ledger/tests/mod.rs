//! These tests check what the simulation cannot see at the end of a history: how soon and how often the ledger acts.

mod application_status;
mod own_objects;
mod pace;
mod records;
mod warnings;

use std::collections::BTreeSet;

use super::*;
use crate::argocd::{CacheEntry, CacheScope, Digest};
use crate::cluster::{Fingerprint, Observation, Query};
use crate::refresh::record::{Findings, HardRefresh, Outcome, Read, Reason, Record, Render, State, StoredRecord};
use crate::refresh::snapshot::{ApplicationSnapshot, SourceSnapshot};

const SECOND: Duration = Duration::from_secs(1);

/// Permits every lookup. Its field says whether projects have a signature policy.
pub struct Permissive(pub bool);

impl Policy for Permissive {
    fn permits(&self, _: &Render) -> bool {
        true
    }

    fn cache_scope(&self, _: &str) -> Option<CacheScope> {
        Some(CacheScope { keeps_previews_apart: self.0, ..CacheScope::default() })
    }
}

pub fn settings(replica: &str) -> LedgerSettings {
    LedgerSettings { replica: replica.to_owned(), watches_per_project: 100, refreshes_per_second: 10 }
}

pub fn entry() -> CacheEntry {
    CacheEntry { target_revision: "HEAD".into(), ..CacheEntry::default() }
}

/// Returns an Application whose one source [`entry`] describes.
pub fn snapshot() -> ApplicationSnapshot {
    let location = entry().location();
    let target_revision = entry().target_revision;
    ApplicationSnapshot {
        sources: vec![SourceSnapshot { names_plugin: true, location, target_revision, ..SourceSnapshot::default() }],
        ..ApplicationSnapshot::default()
    }
}

/// Runs a ledger whose writes succeed and whose trials are answered at once, and records what it does and when.
struct Fixture {
    ledger: Ledger,
    began: Instant,
    now: Instant,
    serial: u64,
    /// Holds the Application `shop`.
    shop: ApplicationSnapshot,
    /// Each further render reports these findings.
    findings: Findings,
    verdict: TrialVerdict,
    trials: Vec<(Duration, ApplicationName)>,
    refreshes: Vec<(Duration, Reason)>,
    syncs: usize,
    warnings: Vec<Warning>,
    saved: Option<Record>,
    polled: BTreeSet<Query>,
}

impl Fixture {
    fn new(verdict: TrialVerdict) -> Self {
        let now = Instant::now();
        let mut fixture = Self {
            ledger: Ledger::new(settings("me")),
            began: now,
            now,
            serial: 0,
            shop: snapshot(),
            findings: Findings::default(),
            verdict,
            trials: Vec::new(),
            refreshes: Vec::new(),
            syncs: 0,
            warnings: Vec::new(),
            saved: None,
            polled: BTreeSet::new(),
        };
        fixture.note([Event::Time(Timestamp::UNIX_EPOCH), Event::ApplicationsListed, Event::RecordsListed]);
        fixture
    }

    /// Makes an Application and renders it.
    fn render(&mut self, application: &str, outcome: Outcome, reads: Vec<Read>) {
        let name = ApplicationName(application.into());
        let finished = self.finished(CacheEntry { application: name.clone(), ..entry() }, outcome, reads);
        self.note([Event::Application(name, Some(self.shop.clone())), Event::Rendered(finished)]);
    }

    fn finished(&mut self, entry: CacheEntry, outcome: Outcome, reads: Vec<Read>) -> Box<FinishedRender> {
        self.serial += 1;
        let id = RenderId(Digest(self.serial));
        let finished_at = Timestamp::UNIX_EPOCH + (self.now - self.began);
        let render = Render { id, entry, finished_at, outcome, reads, findings: self.findings.clone() };
        let hard_refresh = self.shop.is_refreshing_hard.then_some(HardRefresh { version: self.shop.version });
        Box::new(FinishedRender { render, started: self.now, hard_refresh, refusal: None })
    }

    /// Changes the Application `shop`.
    fn edit(&mut self, change: impl FnOnce(&mut ApplicationSnapshot)) {
        change(&mut self.shop);
        self.shop.version += 1;
        self.note([Event::Application(ApplicationName("shop".into()), Some(self.shop.clone()))]);
    }

    fn set_refreshing(&mut self, is_refreshing: bool) {
        self.edit(|shop| {
            shop.is_refreshing = is_refreshing;
            shop.is_refreshing_hard = is_refreshing;
        });
    }

    /// Does what the controller does for a request.
    fn hard_refresh(&mut self, reads: Vec<Read>) {
        self.set_refreshing(true);
        self.wait(SECOND / 10);
        self.render("shop", Outcome::Rendered, reads);
        self.set_refreshing(false);
    }

    fn note(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.ledger.note(event, self.now));
        let actions = self.ledger.decide(self.now, &Permissive(false));
        let answers: Vec<_> = actions.into_iter().filter_map(|action| self.execute(action)).collect();
        if !answers.is_empty() {
            self.note(answers);
        }
    }

    fn execute(&mut self, action: Action) -> Option<Event> {
        self.serial += 1;
        match action {
            Action::Save { key, record, .. } => {
                self.saved = Some((*record).clone());
                return Some(Event::Written(
                    key,
                    Some(Box::new(StoredRecord { version: self.serial, record: *record })),
                ));
            }
            Action::Trial { key, id, .. } => {
                self.trials.push((self.now - self.began, key.application.clone()));
                return Some(Event::TrialEnded(key, id, self.verdict.clone()));
            }
            Action::Sync(application) => {
                self.syncs += 1;
                return Some(Event::SyncEnded { application, postponed: false });
            }
            Action::Refresh(_, staleness) => self.refreshes.push((self.now - self.began, staleness.reason)),
            Action::Warn(_, warning) => self.warnings.push(warning),
            Action::Watch { key, polled: true } => assert!(self.polled.insert(key.query.clone())),
            Action::Unwatch(key) => self.polled.retain(|query| *query != key.query),
            _ => {}
        }
        None
    }

    /// Starts another broker of the same name on the last record that was stored.
    fn restart(&mut self) {
        let record = self.saved.clone().unwrap();
        let key = crate::refresh::record::RecordKey::of(&record.render.entry);
        self.ledger = Ledger::new(settings("me"));
        self.note([
            Event::Time(Timestamp::UNIX_EPOCH + (self.now - self.began)),
            Event::Application(key.application.clone(), Some(self.shop.clone())),
            Event::Stored(key, Some(Box::new(StoredRecord { version: self.serial, record }))),
            Event::ApplicationsListed,
            Event::RecordsListed,
        ]);
    }

    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(alarm) = self.ledger.next_alarm().filter(|alarm| *alarm <= end) {
            self.now = alarm;
            self.note([]);
        }
        self.now = end;
    }

    fn refresh_seconds(&self) -> Vec<u64> {
        self.refreshes.iter().map(|(at, _)| at.as_secs()).collect()
    }

    fn reasons(&self) -> Vec<Reason> {
        self.refreshes.iter().map(|(_, reason)| *reason).collect()
    }

    fn state(&self) -> State {
        self.saved.as_ref().unwrap().status.state
    }
}

fn same(reads: Vec<Read>) -> TrialVerdict {
    TrialVerdict::Same { reads, findings: Findings::default() }
}

fn different() -> TrialVerdict {
    TrialVerdict::Different { own: BTreeSet::new(), fields: Vec::new() }
}

fn query(name: &str) -> Query {
    Query::new("v1", "ConfigMap", "shop", name)
}

fn read(name: &str) -> Vec<Read> {
    vec![Read::new(query(name), Some(Fingerprint::of("uid", "1")))]
}

fn observed(name: &str, observation: Observation) -> Event {
    Event::Observed(WatchKey { cluster: None, namespace: String::new(), query: query(name) }.into(), observation)
}

fn changed(name: &str) -> Event {
    observed(name, Observation::Seen { fingerprint: Fingerprint::of("uid", "2"), changed: None, is_polled: false })
}
