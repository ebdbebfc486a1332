//! What an Application's owner is told.

use super::*;
use crate::refresh::record::Notice;

/// Renders a new commit, to which the Application then goes.
fn commit(bench: &mut Bench, revision: &str) {
    bench.wait(SECOND);
    let entry = CacheEntry { application: ApplicationName("shop".into()), revision: revision.into(), ..entry() };
    let finished = bench.finished(entry, Outcome::Rendered, read("a"));
    bench.note([Event::Rendered(finished)]);
    bench.edit(|shop| shop.sources[0].revision = Some(revision.into()));
    bench.wait(10 * SECOND);
}

#[test]
fn a_refresh_names_its_inputs_and_the_fields_and_is_remembered_after_a_commit() {
    let fields = vec!["ConfigMap shop/site data.zone".to_owned(), "Pod web is added".to_owned()];
    let mut bench = Bench::new(Verdict::Different { own: BTreeSet::new(), fields });
    bench.render("shop", Outcome::Rendered, [read("a"), read("b")].concat());
    bench.note([changed("a"), changed("b")]);
    bench.hard_refresh(read("a"));
    commit(&mut bench, "2");

    let status = &bench.ledger.held().find(|tracked| tracked.usage.is_in_use()).unwrap().record.status;
    assert_eq!(status.last_refresh, Some(Timestamp::UNIX_EPOCH + SECOND / 10));
    assert_eq!(
        status.last_refresh_cause.as_ref().unwrap().note,
        "ConfigMap shop/a changed, ConfigMap shop/b changed. In the output: ConfigMap shop/site data.zone; Pod web is added"
    );
}

#[test]
fn a_notice_is_announced_once_whatever_is_rendered_or_restarted() {
    let mut bench = Bench::new(different());
    let notice = Notice { reason: "UnstableOutput".into(), message: "Set remember.".into() };
    bench.findings.notices = vec![notice.clone()];
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.hard_refresh(read("a"));
    bench.wait(SECOND);
    bench.restart();
    commit(&mut bench, "2");
    assert_eq!(bench.warnings, [Warning::Notice(notice)]);
}

#[test]
fn a_change_that_rolling_sync_will_not_deploy_is_pointed_out() {
    let mut bench = Bench::new(different());
    bench.shop.is_under_rolling_sync = true;
    bench.render("shop", Outcome::Rendered, read("a"));
    bench.note([changed("a")]);
    bench.shop.is_out_of_sync = true;
    bench.hard_refresh(read("a"));
    bench.wait(60 * SECOND);
    assert_eq!(bench.warnings, [Warning::RollingSync]);
}
