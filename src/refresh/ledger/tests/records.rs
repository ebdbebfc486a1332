//! These tests check which record describes an entry, and how it is stored.

use serde::Deserialize;

use super::*;
use crate::argocd::Application;
use crate::refresh::RenderObject;
use crate::refresh::record::RecordKey;

#[test]
fn two_renders_at_once_are_doubted_only_if_they_read_different_data() {
    for (second, refreshes) in [("a", vec![]), ("b", vec![(Duration::ZERO, Reason::Doubt)])] {
        let mut fixture = Fixture::new(different());
        fixture.render("shop", Outcome::Rendered, read("a"));
        fixture.render("shop", Outcome::Rendered, read(second));
        assert_eq!(fixture.refreshes, refreshes);
    }
}

#[test]
fn a_chart_that_comes_to_the_same_version_by_another_range_is_rendered_anew() {
    for (target_revision, reads, expected) in
        [("HEAD", read("a"), vec![]), ("1.*", read("a"), vec![Reason::Unrecorded]), ("1.*", Vec::new(), vec![])]
    {
        let mut fixture = Fixture::new(different());
        fixture.render("shop", Outcome::Rendered, reads);
        fixture.edit(|shop| {
            shop.sources[0].chart = "web".to_owned();
            shop.sources[0].target_revision = target_revision.to_owned();
            shop.sources[0].revision = Some(entry().revision);
        });
        fixture.wait(3 * SECOND);
        assert_eq!(fixture.reasons(), expected);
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
fn a_record_without_a_variant_takes_the_present_one_and_only_a_change_of_that_refreshes() {
    let mut fixture = Fixture::new(different());
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.saved.as_mut().unwrap().status.variant = None;
    fixture.restart();
    fixture.wait(60 * SECOND);
    assert_eq!(fixture.reasons(), []);

    fixture.restart();
    fixture.edit(|shop| shop.sources[0].variant = Digest(1));
    assert_eq!(fixture.reasons(), [Reason::Moved]);
}

#[test]
fn an_upgrade_from_the_first_release_refreshes_nothing_and_goes_on_following() {
    const RELEASED: &str = include_str!("../../../../tests/cases/formats/followed-application.yaml");
    let mut objects =
        serde_yaml::Deserializer::from_str(RELEASED).map(|it| serde_json::Value::deserialize(it).unwrap());
    let application = Application::deserialize(objects.next().unwrap()).unwrap();
    let records: Vec<_> = objects.map(|it| RenderObject::deserialize(it).unwrap().into_stored().unwrap()).collect();
    let claims: Vec<_> = records.iter().map(|(_, stored)| stored.record.status.claim.clone()).collect();

    let mut fixture = Fixture::new(different());
    fixture.serial = 1_000_000;
    let stored = records.into_iter().map(|(key, stored)| Event::Stored(key, Some(Box::new(stored))));
    let listed = Event::Application(ApplicationName("shop".into()), Some(ApplicationSnapshot::of(&application)));
    fixture.note(stored.chain([listed]));
    fixture.wait(600 * SECOND);
    assert_eq!((fixture.reasons(), fixture.state()), (vec![], State::Current));
    assert_eq!(fixture.ledger.held().map(|tracked| tracked.record.status.claim.clone()).collect::<Vec<_>>(), claims);
    assert_eq!((claims.len(), fixture.ledger.summary(fixture.now).open_watches), (2, 1));
}

#[test]
fn the_runner_is_not_told_what_to_keep_before_the_records_are_listed() {
    let mut ledger = Ledger::new(settings("me"));
    assert_eq!(ledger.held_renders(), None);
    ledger.note(Event::RecordsListed, Instant::now());
    assert_eq!(ledger.held_renders(), Some(Vec::new()));
}

#[test]
fn the_record_in_memory_replaces_the_one_that_a_restored_etcd_brings_back() {
    let mut fixture = Fixture::new(different());
    fixture.serial = 1000;
    fixture.render("shop", Outcome::Rendered, read("a"));
    let old = fixture.saved.clone().unwrap();
    fixture.wait(SECOND);
    fixture.hard_refresh(read("b"));
    fixture.wait(SECOND);
    let new = fixture.saved.clone().unwrap();

    let key = RecordKey::of(&old.render.entry);
    let mut next_write = |event| {
        fixture.ledger.note(event, fixture.now);
        fixture.ledger.decide(fixture.now, &Permissive(false)).into_iter().find_map(|action| match action {
            Action::Save { record, version, .. } => Some((record.render.id, version)),
            _ => None,
        })
    };
    let restored = |version| Some(Box::new(StoredRecord { version, record: old.clone() }));
    assert_eq!(next_write(Event::StoreRestored), Some((new.render.id, None)));
    assert_eq!(next_write(Event::Written(key.clone(), restored(70))), Some((new.render.id, Some(70))));
    // A write can also be the first to show a restore.
    assert_eq!(next_write(Event::Written(key, restored(7))), Some((new.render.id, Some(7))));
}
