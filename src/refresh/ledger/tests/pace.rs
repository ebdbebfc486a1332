//! These tests check how soon and how often trials and refreshes come.

use super::*;
use crate::cluster::{Cause, ReadError};

#[test]
fn a_refresh_is_asked_for_at_once_and_again_until_a_render_answers() {
    let mut fixture = Fixture::new(different());
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.note([changed("a")]);
    fixture.wait(20 * SECOND);
    fixture.hard_refresh(read("a"));
    fixture.wait(600 * SECOND);
    assert_eq!(fixture.refresh_seconds(), [0, 2, 6, 14]);
}

#[test]
fn a_refresh_that_is_running_is_waited_for() {
    let mut fixture = Fixture::new(different());
    fixture.render("shop", Outcome::Rendered, read("a"));
    let refreshing = |is_refreshing| {
        Event::Application(ApplicationName("shop".into()), Some(ApplicationSnapshot { is_refreshing, ..snapshot() }))
    };
    fixture.note([refreshing(true), changed("a")]);
    fixture.wait(7 * SECOND);
    fixture.note([refreshing(false)]);
    assert_eq!(fixture.refresh_seconds(), [7]);
}

#[test]
fn a_popular_object_neither_floods_the_repo_server_nor_holds_up_another_change() {
    let mut fixture = Fixture::new(different());
    (0..100).for_each(|number| fixture.render(&number.to_string(), Outcome::Rendered, read("popular")));
    fixture.render("alone", Outcome::Rendered, read("a"));
    fixture.note([changed("popular"), changed("a")]);
    fixture.wait(SECOND);
    assert_eq!(&*fixture.trials[0].1.0, "alone");
    assert_eq!((fixture.trials.len(), fixture.refreshes.len()), (101, 20));
}

#[test]
fn a_blocked_render_is_retried_with_back_off_and_refreshed_only_when_it_gets_further() {
    let mut fixture = Fixture::new(same(Vec::new()));
    fixture.render("shop", Outcome::Blocked, Vec::new());
    fixture.wait(40 * SECOND);
    fixture.verdict = different();
    fixture.wait(23 * SECOND);
    assert_eq!(fixture.trials.iter().map(|(at, _)| at.as_secs()).collect::<Vec<_>>(), [2, 6, 14, 30, 62]);
    assert_eq!(fixture.refreshes, [(62 * SECOND, Reason::Retry)]);
}

#[test]
fn a_cluster_that_is_out_of_reach_refreshes_nothing_but_a_refusal_does() {
    for (cause, refreshes) in [(Cause::Unreachable, 0), (Cause::Forbidden, 1)] {
        let mut fixture = Fixture::new(different());
        fixture.render("shop", Outcome::Rendered, read("a"));
        fixture.note([observed("a", Observation::Failed(ReadError::new(cause, "")))]);
        assert_eq!(fixture.refreshes.len(), refreshes);
    }
}

#[test]
fn a_read_that_is_polled_for_lack_of_room_is_watched_once_there_is_some() {
    let mut fixture = Fixture::new(different());
    fixture.render("large", Outcome::Rendered, (0..100).flat_map(|number| read(&number.to_string())).collect());
    fixture.render("late", Outcome::Rendered, read("a"));
    assert_eq!(fixture.polled, [query("a")].into());
    fixture.note([Event::Application(ApplicationName("large".into()), None)]);
    assert_eq!((fixture.polled.len(), fixture.ledger.summary(fixture.now).open_watches), (0, 1));
}

#[test]
fn trials_slow_down_while_they_find_nothing_but_only_for_the_read_that_churns() {
    let reads = [read("churning"), read("quiet")].concat();
    let mut fixture = Fixture::new(same(reads.clone()));
    fixture.render("shop", Outcome::Rendered, reads);
    for _ in 0..400 {
        fixture.note([changed("churning")]);
        fixture.wait(SECOND / 10);
    }
    assert_eq!(fixture.trials.iter().map(|(at, _)| at.as_secs()).collect::<Vec<_>>(), [0, 1, 3, 7, 15, 25, 35]);

    fixture.verdict = different();
    fixture.note([changed("quiet")]);
    assert_eq!(fixture.refresh_seconds(), [40]);
}

#[test]
fn a_read_that_has_calmed_down_is_tried_at_once_again() {
    let mut fixture = Fixture::new(same(read("a")));
    fixture.render("shop", Outcome::Rendered, read("a"));
    for pause in [SECOND; 20].into_iter().chain([40 * SECOND, SECOND, SECOND]) {
        fixture.note([changed("a")]);
        fixture.wait(pause);
    }
    assert_eq!(fixture.trials.iter().map(|(at, _)| at.as_secs()).collect::<Vec<_>>(), [0, 1, 3, 7, 15, 25, 35, 60, 61]);
}

#[test]
fn a_change_that_a_shared_answer_may_lack_gets_a_trial_of_its_own() {
    let mut fixture = Fixture::new(same(read("a")));
    fixture.render("shop", Outcome::Rendered, read("a"));
    for _ in 0..3 {
        fixture.note([changed("a")]);
        fixture.wait(SECOND / 10);
    }
    fixture.wait(SECOND);
    fixture.verdict = different();
    fixture.wait(2 * SECOND);
    assert_eq!((fixture.trials.len(), fixture.refresh_seconds()), (3, vec![3]));
}

#[test]
fn a_certificate_is_renewed_on_time_also_after_a_restart_and_then_deployed() {
    let day = |number: u32| Some(Timestamp::UNIX_EPOCH + 86_400 * number * SECOND);
    let mut fixture = Fixture::new(different());
    fixture.shop.is_automated = true;
    fixture.shop.on_change = crate::argocd::OnChange::Sync;
    fixture.findings = Findings { renew_at: day(2), expires_at: day(3), ..Findings::default() };
    fixture.render("shop", Outcome::Rendered, read("memory"));
    fixture.wait(1000 * SECOND);
    fixture.restart();
    assert_eq!(fixture.ledger.summary(fixture.now).nearest_expiry, day(3));

    fixture.wait((2 * 86_400 - 1000) * SECOND);
    fixture.findings = Findings { renew_at: day(4), expires_at: day(5), ..Findings::default() };
    fixture.hard_refresh(read("memory"));
    fixture.wait(86_400 * SECOND);
    assert_eq!((&fixture.refreshes[..], fixture.syncs), (&[(2 * 86_400 * SECOND, Reason::Renewal)][..], 1));
    assert_eq!(fixture.ledger.summary(fixture.now).nearest_expiry, day(5));
}

#[test]
fn a_render_that_leaves_its_certificate_overdue_makes_no_busy_loop() {
    let mut fixture = Fixture::new(different());
    fixture.findings.renew_at = Some(Timestamp::UNIX_EPOCH);
    fixture.render("shop", Outcome::Rendered, read("memory"));
    fixture.wait(301 * SECOND);
    assert_eq!(fixture.refresh_seconds(), [300]);
}
