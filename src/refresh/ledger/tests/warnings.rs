//! These tests check what an Application's owner is told.

use super::*;
use crate::refresh::record::Notice;

/// Renders a new commit, to which the Application then goes.
fn commit(fixture: &mut Fixture, revision: &str) {
    fixture.wait(SECOND);
    let entry = CacheEntry { application: ApplicationName("shop".into()), revision: revision.into(), ..entry() };
    let finished = fixture.finished(entry, Outcome::Rendered, read("a"));
    fixture.note([Event::Rendered(finished)]);
    fixture.edit(|shop| shop.sources[0].revision = Some(revision.into()));
    fixture.wait(10 * SECOND);
}

#[test]
fn a_refresh_names_its_inputs_and_the_fields_and_is_remembered_after_a_commit() {
    let fields = vec!["ConfigMap shop/site data.zone".to_owned(), "Pod web is added".to_owned()];
    let mut fixture = Fixture::new(TrialVerdict::Different { own: BTreeSet::new(), fields });
    fixture.render("shop", Outcome::Rendered, [read("a"), read("b")].concat());
    fixture.note([changed("a"), changed("b")]);
    fixture.hard_refresh(read("a"));
    commit(&mut fixture, "2");

    let status = &fixture.ledger.held().find(|tracked| tracked.usage.is_in_use()).unwrap().record.status;
    assert_eq!(status.last_refresh, Some(Timestamp::UNIX_EPOCH + SECOND / 10));
    assert_eq!(
        status.last_refresh_cause.as_ref().unwrap().note,
        "ConfigMap shop/a changed, ConfigMap shop/b changed. In the output: ConfigMap shop/site data.zone; Pod web is added"
    );
}

#[test]
fn a_notice_is_announced_once_whatever_is_rendered_or_restarted() {
    let mut fixture = Fixture::new(different());
    let notice = Notice { reason: "UnstableOutput".into(), message: "Set remember.".into() };
    fixture.findings.notices = vec![notice.clone()];
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.hard_refresh(read("a"));
    fixture.wait(SECOND);
    fixture.restart();
    commit(&mut fixture, "2");
    assert_eq!(fixture.warnings, [Warning::Notice(notice)]);
}

#[test]
fn a_change_that_rolling_sync_will_not_deploy_is_pointed_out() {
    let mut fixture = Fixture::new(different());
    fixture.shop.is_under_rolling_sync = true;
    fixture.render("shop", Outcome::Rendered, read("a"));
    fixture.note([changed("a")]);
    fixture.shop.is_out_of_sync = true;
    fixture.hard_refresh(read("a"));
    fixture.wait(60 * SECOND);
    assert_eq!(fixture.warnings, [Warning::RollingSync]);
}
