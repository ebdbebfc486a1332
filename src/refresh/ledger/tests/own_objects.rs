//! These tests check that no refresh takes the only copy of an own object from Argo CD's cache.

use super::*;

fn reads() -> Vec<Read> {
    let mut reads = [read("own"), read("input")].concat();
    reads[0].is_own = true;
    reads
}

fn seen(name: &str, fingerprint: Fingerprint) -> Event {
    observed(name, Observation::Seen { fingerprint, changed: None, is_polled: false })
}

fn deleted(name: &str) -> Event {
    seen(name, Fingerprint::default())
}

#[test]
fn the_absence_of_an_own_object_refreshes_nothing_and_holds_other_refreshes_back() {
    let mut fixture = Fixture::new(different());
    fixture.render("shop", Outcome::Rendered, reads());
    fixture.note([deleted("own")]);
    fixture.wait(600 * SECOND);
    assert_eq!((fixture.trials.len(), fixture.state()), (0, State::Current));

    fixture.note([changed("input")]);
    fixture.wait(600 * SECOND);
    let change = "ConfigMap shop/input changed".to_owned();
    assert_eq!(fixture.warnings, [Warning::RefreshHeld { change, missing: "ConfigMap shop/own".into() }]);
    assert_eq!(fixture.state(), State::Waiting);
    fixture.note([changed("own")]);
    assert_eq!(fixture.refresh_seconds(), [1200]);
}

#[test]
fn a_replica_without_the_source_also_waits_and_first_looks_whether_it_must() {
    for (own, refreshes) in [(deleted("own"), 0), (changed("own"), 1)] {
        let mut fixture = Fixture::new(TrialVerdict::Unknown);
        fixture.render("shop", Outcome::Rendered, reads());
        fixture.restart();
        fixture.note([changed("input")]);
        assert_eq!(fixture.refreshes, []);
        fixture.note([own]);
        assert_eq!(fixture.refreshes.len(), refreshes);
    }
}

#[test]
fn a_sync_that_replaces_what_was_read_is_waited_for_but_not_for_ever() {
    for (length, refreshed_at) in [(20, 20), (100, 60)] {
        let mut fixture = Fixture::new(different());
        fixture.findings.awaits_sync = true;
        fixture.render("shop", Outcome::Rendered, reads());
        fixture.edit(|shop| shop.is_syncing = true);
        fixture.note([deleted("own"), changed("input")]);
        fixture.wait(SECOND);
        fixture.note([changed("own")]);
        fixture.wait((length - 1) * SECOND);
        fixture.edit(|shop| shop.is_syncing = false);
        assert_eq!((fixture.refresh_seconds()[0], &fixture.warnings[..]), (refreshed_at, &[][..]));
    }
}

#[test]
fn a_hook_that_a_long_sync_has_deleted_is_waited_for_however_long_that_takes() {
    let mut fixture = Fixture::new(different());
    fixture.findings.awaits_sync = true;
    fixture.render("shop", Outcome::Rendered, reads());
    fixture.edit(|shop| shop.is_syncing = true);
    fixture.note([deleted("own"), changed("input")]);
    fixture.wait(600 * SECOND);
    fixture.note([changed("own")]);
    assert_eq!(fixture.refresh_seconds(), [600]);
}

#[test]
fn an_object_that_only_an_older_entry_of_the_source_holds_is_not_waited_for() {
    let mut fixture = Fixture::new(different());
    fixture.render("shop", Outcome::Rendered, reads());
    fixture.wait(SECOND);
    let with_new_kind = CacheEntry { application: ApplicationName("shop".into()), capabilities: Digest(1), ..entry() };
    let finished = fixture.finished(with_new_kind, Outcome::Rendered, read("input"));
    fixture.note([Event::Rendered(finished)]);
    fixture.note([deleted("own"), changed("input")]);
    assert_eq!((fixture.reasons(), fixture.warnings.len()), (vec![Reason::Changed], 0));
}
