//! These tests check that the Application's status outranks the outcome that we saw of a render.

use super::*;

/// Returns a fixture whose Application Argo CD has compared, but which has no record.
fn unrecorded() -> Fixture {
    let mut fixture = Fixture::new(different());
    fixture.edit(|shop| shop.sources[0].revision = Some("1".into()));
    fixture
}

#[test]
fn an_ordinary_render_does_not_cancel_a_refresh() {
    let mut fixture = Fixture::new(different());
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.note([changed("a")]);
    fixture.wait(SECOND);
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.wait(2 * SECOND);
    assert_eq!((fixture.refresh_seconds(), fixture.state()), (vec![0, 2], State::Refreshing));
}

#[test]
fn a_refresh_that_ends_in_an_error_is_repeated_even_if_the_error_is_soon_hidden() {
    let mut fixture = Fixture::new(different());
    fixture.set_refreshing(true);
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.shop.shows_our_error = true;
    fixture.set_refreshing(false);
    fixture.edit(|shop| shop.shows_our_error = false);
    assert_eq!((fixture.reasons(), fixture.state()), (vec![Reason::Retry], State::Refreshing));
}

#[test]
fn an_error_that_no_record_explains_is_refreshed() {
    let mut fixture = Fixture::new(different());
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.wait(60 * SECOND);
    fixture.edit(|shop| shop.shows_our_error = true);
    fixture.wait(3 * SECOND);
    assert_eq!((fixture.reasons(), fixture.state()), (vec![Reason::Unrecorded], State::Refreshing));
}

#[test]
fn skip_reconcile_holds_refreshes_until_it_is_taken_off() {
    let mut fixture = Fixture::new(different());
    fixture.shop.skips_reconcile = true;
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.note([changed("a")]);
    fixture.wait(600 * SECOND);
    assert_eq!((fixture.state(), fixture.ledger.summary(fixture.now).longest_wait), (State::Ignored, Duration::ZERO));
    fixture.edit(|shop| shop.skips_reconcile = false);
    assert_eq!(fixture.refresh_seconds(), [600]);
}

#[test]
fn an_application_that_another_argo_cd_renders_is_given_up() {
    let mut fixture = unrecorded();
    let serve_for_an_hour = |fixture: &mut Fixture| {
        for _ in 0..3600 {
            let asked = fixture.refreshes.len();
            fixture.wait(SECOND);
            if fixture.refreshes.len() > asked {
                fixture.wait(SECOND / 10);
                fixture.set_refreshing(true);
                fixture.set_refreshing(false);
            }
        }
        fixture.refreshes.len()
    };
    assert_eq!(serve_for_an_hour(&mut fixture), 3);
    fixture.edit(|shop| shop.sources[0].revision = Some("2".into()));
    assert_eq!(serve_for_an_hour(&mut fixture), 4);
    assert_eq!(fixture.ledger.summary(fixture.now).longest_wait, Duration::ZERO);
}

#[test]
fn a_request_that_no_controller_takes_up_is_left_standing() {
    let mut fixture = unrecorded();
    fixture.wait(3 * SECOND);
    fixture.set_refreshing(true);
    fixture.wait(3600 * SECOND);
    assert_eq!((fixture.refreshes.len(), fixture.ledger.summary(fixture.now).longest_wait), (4, Duration::ZERO));
}
