//! No refresh takes the only copy of an own object from Argo CD's cache.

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
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, reads());
    bench.note([deleted("own")]);
    bench.wait(600 * SECOND);
    assert_eq!((bench.trials.len(), bench.state()), (0, State::Current));

    bench.note([changed("input")]);
    bench.wait(600 * SECOND);
    let change = "ConfigMap shop/input changed".to_owned();
    assert_eq!(bench.warnings, [Warning::RefreshHeld { change, missing: "ConfigMap shop/own".into() }]);
    assert_eq!(bench.state(), State::Waiting);
    bench.note([changed("own")]);
    assert_eq!(bench.refresh_seconds(), [1200]);
}

#[test]
fn a_replica_without_the_source_also_waits_and_first_looks_whether_it_must() {
    for (own, refreshes) in [(deleted("own"), 0), (changed("own"), 1)] {
        let mut bench = Bench::new(Verdict::Unknown);
        bench.render("shop", Outcome::Rendered, reads());
        bench.restart();
        bench.note([changed("input")]);
        assert_eq!(bench.refreshes, []);
        bench.note([own]);
        assert_eq!(bench.refreshes.len(), refreshes);
    }
}

#[test]
fn a_sync_that_replaces_what_was_read_is_waited_for_but_not_for_ever() {
    for (length, refreshed_at) in [(20, 20), (100, 60)] {
        let mut bench = Bench::new(different());
        bench.findings.awaits_sync = true;
        bench.render("shop", Outcome::Rendered, reads());
        bench.edit(|shop| shop.is_syncing = true);
        bench.note([deleted("own"), changed("input")]);
        bench.wait(SECOND);
        bench.note([changed("own")]);
        bench.wait((length - 1) * SECOND);
        bench.edit(|shop| shop.is_syncing = false);
        assert_eq!((bench.refresh_seconds()[0], &bench.warnings[..]), (refreshed_at, &[][..]));
    }
}

#[test]
fn a_hook_that_a_long_sync_has_deleted_is_waited_for_however_long_that_takes() {
    let mut bench = Bench::new(different());
    bench.findings.awaits_sync = true;
    bench.render("shop", Outcome::Rendered, reads());
    bench.edit(|shop| shop.is_syncing = true);
    bench.note([deleted("own"), changed("input")]);
    bench.wait(600 * SECOND);
    bench.note([changed("own")]);
    assert_eq!(bench.refresh_seconds(), [600]);
}

#[test]
fn an_object_that_only_an_older_entry_of_the_source_holds_is_not_waited_for() {
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, reads());
    bench.wait(SECOND);
    let with_new_kind = CacheEntry { application: ApplicationName("shop".into()), capabilities: Digest(1), ..entry() };
    let finished = bench.finished(with_new_kind, Outcome::Rendered, read("input"));
    bench.note([Event::Rendered(finished)]);
    bench.note([deleted("own"), changed("input")]);
    assert_eq!((bench.reasons(), bench.warnings.len()), (vec![Reason::Changed], 0));
}
