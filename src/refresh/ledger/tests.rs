//! What the simulation cannot see in a history's end: how soon and how often the ledger acts.

use std::collections::BTreeSet;

use super::*;
use crate::argocd::{CacheEntry, Digest};
use crate::cluster::{Cause, Fingerprint, Observation, Query, ReadError};
use crate::refresh::record::{Outcome, Read, Reason, RecordKey, Render, Stored};
use crate::refresh::subject::{Slot, Subject};

const SECOND: Duration = Duration::from_secs(1);

pub struct Permissive;

impl Policy for Permissive {
    fn permits(&self, _: &Render) -> bool {
        true
    }
}

pub fn settings(replica: &str) -> Settings {
    Settings { replica: replica.to_owned(), watches_per_project: 100, refreshes_per_second: 10 }
}

pub fn entry() -> CacheEntry {
    CacheEntry { target_revision: "HEAD".into(), ..CacheEntry::default() }
}

/// An Application whose one source [`entry`] describes.
pub fn subject() -> Subject {
    let (location, target_revision) = (entry().location(), entry().target_revision);
    Subject {
        slots: vec![Slot { names_plugin: true, location, target_revision, ..Slot::default() }],
        ..Subject::default()
    }
}

/// A ledger whose writes succeed and whose trials are answered at once, and what it has done when.
struct Bench {
    ledger: Ledger,
    began: Instant,
    now: Instant,
    serial: u64,
    verdict: Verdict,
    trials: Vec<(Duration, ApplicationName)>,
    refreshes: Vec<(Duration, Reason)>,
    polled: BTreeSet<Query>,
}

impl Bench {
    fn new(verdict: Verdict) -> Self {
        let (ledger, now) = (Ledger::new(settings("me")), Instant::now());
        let (trials, refreshes, polled) = Default::default();
        let mut bench = Self { ledger, began: now, now, serial: 0, verdict, trials, refreshes, polled };
        bench.note([Event::ApplicationsListed, Event::RecordsListed]);
        bench
    }

    /// Makes an Application and renders it.
    fn render(&mut self, application: &str, outcome: Outcome, reads: Vec<Read>) {
        self.serial += 1;
        let entry = CacheEntry { application: ApplicationName(application.into()), ..entry() };
        let (name, id) = (entry.application.clone(), RenderId(Digest(self.serial)));
        let render = Render {
            id,
            entry,
            finished_at: jiff::Timestamp::UNIX_EPOCH,
            outcome,
            reads,
            findings: Default::default(),
        };
        let finished = Box::new(Finished { render, started: self.now, hard_refresh: None, refusal: None });
        self.note([Event::Application(name, Some(subject())), Event::Rendered(finished)]);
    }

    fn note(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.ledger.note(event, self.now));
        let answers: Vec<_> =
            self.ledger.decide(self.now, &Permissive).into_iter().filter_map(|it| self.obey(it)).collect();
        if !answers.is_empty() {
            self.note(answers);
        }
    }

    fn obey(&mut self, action: Action) -> Option<Event> {
        self.serial += 1;
        match action {
            Action::Save { key, record, .. } => {
                return Some(Event::Written(key, Some(Box::new(Stored { version: self.serial, record: *record }))));
            }
            Action::Trial(key, id) => {
                self.trials.push((self.now - self.began, key.application.clone()));
                return Some(Event::TrialEnded(key, id, self.verdict.clone()));
            }
            Action::Refresh(_, staleness) => self.refreshes.push((self.now - self.began, staleness.reason)),
            Action::Watch { key, polled: true } => assert!(self.polled.insert(key.query.clone())),
            Action::Unwatch(key) => self.polled.retain(|query| *query != key.query),
            _ => {}
        }
        None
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
}

fn different() -> Verdict {
    Verdict::Different { own: BTreeSet::new(), fields: Vec::new() }
}

fn query(name: &str) -> Query {
    Query::new("v1", "ConfigMap", "shop", name)
}

fn read(name: &str) -> Vec<Read> {
    vec![Read::new(query(name), Some(Fingerprint::default()))]
}

fn observed(name: &str, observation: Observation) -> Event {
    Event::Observed(WatchKey { cluster: None, namespace: String::new(), query: query(name) }.into(), observation)
}

fn changed(name: &str) -> Event {
    observed(name, Observation::Seen { fingerprint: Fingerprint::of("uid", "2"), changed: None, is_polled: false })
}

#[test]
fn a_refresh_is_asked_for_at_once_and_again_until_a_render_answers() {
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.note([changed("a")]);
    bench.wait(20 * SECOND);
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.wait(600 * SECOND);
    assert_eq!(bench.refresh_seconds(), [0, 2, 6, 14]);
}

#[test]
fn a_refresh_that_is_running_is_waited_for() {
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, read("a"));
    let refreshing = |is_refreshing| {
        Event::Application(ApplicationName("shop".into()), Some(Subject { is_refreshing, ..subject() }))
    };
    bench.note([refreshing(true), changed("a")]);
    bench.wait(7 * SECOND);
    bench.note([refreshing(false)]);
    assert_eq!(bench.refresh_seconds(), [7]);
}

#[test]
fn a_popular_object_neither_floods_the_repo_server_nor_holds_up_another_change() {
    let mut bench = Bench::new(different());
    (0..100).for_each(|number| bench.render(&number.to_string(), Outcome::Rendered, read("popular")));
    bench.render("alone", Outcome::Rendered, read("a"));
    bench.note([changed("popular"), changed("a")]);
    bench.wait(SECOND);
    assert_eq!(&*bench.trials[0].1.0, "alone");
    assert_eq!((bench.trials.len(), bench.refreshes.len()), (101, 20));
}

#[test]
fn an_object_that_changes_all_the_time_costs_one_trial_a_second() {
    let mut bench = Bench::new(Verdict::Same { reads: read("a"), findings: Default::default() });
    bench.render("shop", Outcome::Rendered, read("a"));
    for _ in 0..499 {
        bench.note([changed("a")]);
        bench.wait(SECOND / 100);
    }
    assert_eq!((bench.trials.len(), bench.refreshes.len()), (5, 0));
}

#[test]
fn a_blocked_render_is_retried_with_back_off_and_refreshed_only_when_it_gets_further() {
    let mut bench = Bench::new(Verdict::Same { reads: Vec::new(), findings: Default::default() });
    bench.render("shop", Outcome::Blocked, Vec::new());
    bench.wait(40 * SECOND);
    bench.verdict = different();
    bench.wait(23 * SECOND);
    assert_eq!(bench.trials.iter().map(|(at, _)| at.as_secs()).collect::<Vec<_>>(), [2, 6, 14, 30, 62]);
    assert_eq!(bench.refreshes, [(62 * SECOND, Reason::Retry)]);
}

#[test]
fn a_cluster_that_is_out_of_reach_refreshes_nothing_but_a_refusal_does() {
    for (cause, refreshes) in [(Cause::Unreachable, 0), (Cause::Forbidden, 1)] {
        let mut bench = Bench::new(different());
        bench.render("shop", Outcome::Rendered, read("a"));
        bench.note([observed("a", Observation::Failed(ReadError::new(cause, "")))]);
        assert_eq!(bench.refreshes.len(), refreshes);
    }
}

#[test]
fn two_renders_at_once_are_doubted_only_if_they_read_different_data() {
    for (second, refreshes) in [("a", vec![]), ("b", vec![(Duration::ZERO, Reason::Doubt)])] {
        let mut bench = Bench::new(different());
        bench.render("shop", Outcome::Rendered, read("a"));
        bench.render("shop", Outcome::Rendered, read(second));
        assert_eq!(bench.refreshes, refreshes);
    }
}

#[test]
fn a_read_that_is_polled_for_lack_of_room_is_watched_once_there_is_some() {
    let mut bench = Bench::new(different());
    bench.render("large", Outcome::Rendered, (0..100).flat_map(|number| read(&number.to_string())).collect());
    bench.render("late", Outcome::Rendered, read("a"));
    assert_eq!(bench.polled, [query("a")].into());
    bench.note([Event::Application(ApplicationName("large".into()), None)]);
    assert_eq!((bench.polled.len(), bench.ledger.summary(bench.now).open_watches), (0, 1));
}

#[test]
fn a_chart_that_comes_to_the_same_version_by_another_range_is_rendered_anew() {
    for (target_revision, reads, expected) in
        [("HEAD", read("a"), vec![]), ("1.*", read("a"), vec![Reason::Unrecorded]), ("1.*", Vec::new(), vec![])]
    {
        let mut bench = Bench::new(different());
        bench.render("shop", Outcome::Rendered, reads);
        let (mut subject, target_revision) = (subject(), target_revision.to_owned());
        let (chart, revision) = ("web".to_owned(), Some(entry().revision));
        subject.slots[0] = Slot { chart, target_revision, revision, ..subject.slots[0].clone() };
        bench.note([Event::Application(ApplicationName("shop".into()), Some(subject))]);
        bench.wait(3 * SECOND);
        assert_eq!(bench.refreshes.iter().map(|(_, reason)| *reason).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_record_fits_into_etcd_however_long_its_queries_and_all_are_still_watched() {
    let reads = Read::fit_for_storing((0..5000).flat_map(|number| read(&format!("{number:0253}"))));
    assert!(serde_json::to_vec(&reads).unwrap().len() < 1 << 20);
    assert!(reads.iter().all(|read| read.query().is_some()) && reads[0].public_query().is_some());
}

#[test]
fn a_records_name_is_valid_whatever_the_request_says() {
    for (application, start) in [("team-a_shop.v2", "team-a-shop-v2-"), ("../Bad Name/", "ad-ame-"), ("?", "")] {
        let entry = CacheEntry { application: ApplicationName(application.into()), ..entry() };
        assert_eq!(RecordKey::of(&entry).name, format!("{start}{}", entry.cache_key()));
    }
}

#[test]
fn a_write_names_the_lower_version_of_a_restored_etcd() {
    let mut bench = Bench::new(different());
    bench.serial = 1000;
    bench.render("shop", Outcome::Rendered, read("a"));
    let (ledger, now) = (&mut bench.ledger, bench.now);
    let mut next_write = |event| {
        ledger.note(event, now);
        ledger.decide(now, &Permissive).into_iter().find_map(|action| match action {
            Action::Save { key, record, version, .. } => Some((key, *record, version)),
            _ => None,
        })
    };
    let entry = CacheEntry { application: ApplicationName("shop".into()), ..entry() };
    let (id, finished_at) = (RenderId(Digest(1)), jiff::Timestamp::UNIX_EPOCH);
    let render =
        Render { id, entry, finished_at, outcome: Outcome::Rendered, reads: read("b"), findings: Default::default() };
    let (key, mut record, version) =
        next_write(Event::Rendered(Box::new(Finished { render, started: now, hard_refresh: None, refusal: None })))
            .unwrap();
    assert!(version > Some(1000));

    record.render.id = RenderId(Digest(2));
    let (.., version) = next_write(Event::Written(key, Some(Box::new(Stored { version: 7, record })))).unwrap();
    assert_eq!(version, Some(7));
}
