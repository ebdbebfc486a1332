//! How soon and how often trials and refreshes come.

use super::*;
use crate::cluster::{Cause, ReadError};

#[test]
fn a_refresh_is_asked_for_at_once_and_again_until_a_render_answers() {
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.note([changed("a")]);
    bench.wait(20 * SECOND);
    bench.hard_refresh(read("a"));
    bench.wait(600 * SECOND);
    assert_eq!(bench.refresh_seconds(), [0, 2, 6, 14]);
}

#[test]
fn a_refresh_that_is_running_is_waited_for() {
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, read("a"));
    let refreshing = |is_refreshing| {
        Event::Application(ApplicationName("shop".into()), Some(ApplicationSnapshot { is_refreshing, ..snapshot() }))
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
fn a_blocked_render_is_retried_with_back_off_and_refreshed_only_when_it_gets_further() {
    let mut bench = Bench::new(same(Vec::new()));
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
fn a_read_that_is_polled_for_lack_of_room_is_watched_once_there_is_some() {
    let mut bench = Bench::new(different());
    bench.render("large", Outcome::Rendered, (0..100).flat_map(|number| read(&number.to_string())).collect());
    bench.render("late", Outcome::Rendered, read("a"));
    assert_eq!(bench.polled, [query("a")].into());
    bench.note([Event::Application(ApplicationName("large".into()), None)]);
    assert_eq!((bench.polled.len(), bench.ledger.summary(bench.now).open_watches), (0, 1));
}

#[test]
fn trials_slow_down_while_they_find_nothing_but_only_for_the_read_that_churns() {
    let reads = [read("churning"), read("quiet")].concat();
    let mut bench = Bench::new(same(reads.clone()));
    bench.render("shop", Outcome::Rendered, reads);
    for _ in 0..400 {
        bench.note([changed("churning")]);
        bench.wait(SECOND / 10);
    }
    assert_eq!(bench.trials.iter().map(|(at, _)| at.as_secs()).collect::<Vec<_>>(), [0, 1, 3, 7, 15, 25, 35]);

    bench.verdict = different();
    bench.note([changed("quiet")]);
    assert_eq!(bench.refresh_seconds(), [40]);
}

#[test]
fn a_read_that_has_calmed_down_is_tried_at_once_again() {
    let mut bench = Bench::new(same(read("a")));
    bench.render("shop", Outcome::Rendered, read("a"));
    for pause in [SECOND; 20].into_iter().chain([40 * SECOND, SECOND, SECOND]) {
        bench.note([changed("a")]);
        bench.wait(pause);
    }
    assert_eq!(bench.trials.iter().map(|(at, _)| at.as_secs()).collect::<Vec<_>>(), [0, 1, 3, 7, 15, 25, 35, 60, 61]);
}

#[test]
fn a_change_that_a_shared_answer_may_lack_gets_a_trial_of_its_own() {
    let mut bench = Bench::new(same(read("a")));
    bench.render("shop", Outcome::Rendered, read("a"));
    for _ in 0..3 {
        bench.note([changed("a")]);
        bench.wait(SECOND / 10);
    }
    bench.wait(SECOND);
    bench.verdict = different();
    bench.wait(2 * SECOND);
    assert_eq!((bench.trials.len(), bench.refresh_seconds()), (3, vec![3]));
}

#[test]
fn a_certificate_is_renewed_on_time_also_after_a_restart_and_then_deployed() {
    let day = |number: u32| Some(Timestamp::UNIX_EPOCH + 86_400 * number * SECOND);
    let mut bench = Bench::new(different());
    bench.shop.is_automated = true;
    bench.shop.on_change = crate::argocd::OnChange::Sync;
    bench.findings = Findings { renew_at: day(2), expires_at: day(3), ..Findings::default() };
    bench.render("shop", Outcome::Rendered, read("memory"));
    bench.wait(1000 * SECOND);
    bench.restart();
    assert_eq!(bench.ledger.summary(bench.now).nearest_expiry, day(3));

    bench.wait((2 * 86_400 - 1000) * SECOND);
    bench.findings = Findings { renew_at: day(4), expires_at: day(5), ..Findings::default() };
    bench.hard_refresh(read("memory"));
    bench.wait(86_400 * SECOND);
    assert_eq!((&bench.refreshes[..], bench.syncs), (&[(2 * 86_400 * SECOND, Reason::Renewal)][..], 1));
    assert_eq!(bench.ledger.summary(bench.now).nearest_expiry, day(5));
}

#[test]
fn a_render_that_leaves_its_certificate_overdue_makes_no_busy_loop() {
    let mut bench = Bench::new(different());
    bench.findings.renew_at = Some(Timestamp::UNIX_EPOCH);
    bench.render("shop", Outcome::Rendered, read("memory"));
    bench.wait(301 * SECOND);
    assert_eq!(bench.refresh_seconds(), [300]);
}
