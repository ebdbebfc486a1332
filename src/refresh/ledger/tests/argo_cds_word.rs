//! What the Application shows counts for more than our side of a render.

use super::*;

/// An Application that Argo CD has compared, and of which there is no record.
fn unrecorded() -> Bench {
    let mut bench = Bench::new(different());
    bench.edit(|shop| shop.sources[0].revision = Some("1".into()));
    bench
}

#[test]
fn an_ordinary_render_does_not_cancel_a_refresh() {
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.note([changed("a")]);
    bench.wait(SECOND);
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.wait(2 * SECOND);
    assert_eq!((bench.refresh_seconds(), bench.state()), (vec![0, 2], State::Refreshing));
}

#[test]
fn a_refresh_that_ends_in_an_error_is_repeated_even_if_the_error_is_soon_hidden() {
    let mut bench = Bench::new(different());
    bench.set_refreshing(true);
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.shop.shows_our_error = true;
    bench.set_refreshing(false);
    bench.edit(|shop| shop.shows_our_error = false);
    assert_eq!((bench.reasons(), bench.state()), (vec![Reason::Retry], State::Refreshing));
}

#[test]
fn an_error_that_no_record_explains_is_refreshed() {
    let mut bench = Bench::new(different());
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.wait(60 * SECOND);
    bench.edit(|shop| shop.shows_our_error = true);
    bench.wait(3 * SECOND);
    assert_eq!((bench.reasons(), bench.state()), (vec![Reason::Unrecorded], State::Refreshing));
}

#[test]
fn skip_reconcile_holds_refreshes_until_it_is_taken_off() {
    let mut bench = Bench::new(different());
    bench.shop.skips_reconcile = true;
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.note([changed("a")]);
    bench.wait(600 * SECOND);
    assert_eq!((bench.state(), bench.ledger.summary(bench.now).longest_wait), (State::Ignored, Duration::ZERO));
    bench.edit(|shop| shop.skips_reconcile = false);
    assert_eq!(bench.refresh_seconds(), [600]);
}

#[test]
fn an_application_that_another_argo_cd_renders_is_given_up() {
    let mut bench = unrecorded();
    let serve_for_an_hour = |bench: &mut Bench| {
        for _ in 0..3600 {
            let asked = bench.refreshes.len();
            bench.wait(SECOND);
            if bench.refreshes.len() > asked {
                bench.wait(SECOND / 10);
                bench.set_refreshing(true);
                bench.set_refreshing(false);
            }
        }
        bench.refreshes.len()
    };
    assert_eq!(serve_for_an_hour(&mut bench), 3);
    bench.edit(|shop| shop.sources[0].revision = Some("2".into()));
    assert_eq!(serve_for_an_hour(&mut bench), 4);
    assert_eq!(bench.ledger.summary(bench.now).longest_wait, Duration::ZERO);
}

#[test]
fn a_request_that_no_controller_takes_up_is_left_standing() {
    let mut bench = unrecorded();
    bench.wait(3 * SECOND);
    bench.set_refreshing(true);
    bench.wait(3600 * SECOND);
    assert_eq!((bench.refreshes.len(), bench.ledger.summary(bench.now).longest_wait), (4, Duration::ZERO));
}
