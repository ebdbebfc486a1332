//! These tests cover a replica's restarts, its handover to another, the loss of the API server, and its use of memory.

use super::*;
use crate::rig::{Link, SidecarOptions, run};

#[test]
fn a_new_replica_with_an_empty_disk_refreshes_what_changed_meanwhile_and_nothing_else() {
    let argo = Argo::exclusive();
    let changed = tenant(&argo, "changed");
    let unchanged = tenant(&argo, "unchanged");
    let [affected, bystander] = [&changed, &unchanged].map(|tenant| argo.application(tenant, &copying()).create());
    let [_, before] = [&affected, &bystander].map(|application| settle(&argo, application));

    argo.sidecar().kill();
    put_input(&changed, "second");
    let successor = argo.replace_sidecar(SidecarOptions::default());
    eventually("the records are adopted", || {
        [&affected, &bystander].iter().all(|it| records(&argo, it)[0]["status"]["holder"] == *successor.name)
    });
    expect_output(&changed, "second");
    eventually_equal(2.0, || watches(&successor, "open"));
    expect_no_refresh(&bystander, before);

    put_input(&unchanged, "second");
    expect_output(&unchanged, "second");
}

#[test]
fn a_replica_that_is_stopped_hands_over_at_once() {
    let argo = Argo::exclusive();
    let first = argo.sidecar();
    let second = Sidecar::start(&argo.cluster, SidecarOptions::default());
    let tenant = tenant(&argo, "handed-over");
    let application = argo.application(&tenant, &copying()).create();
    let holder = || records(&argo, &application)[0]["status"]["holder"].clone();
    settle(&argo, &application);

    // The replica that watches need not be the one that renders.
    for (replica, value) in [(&second, "second"), (&*first, "third")] {
        argo.route_to(replica);
        put_input(&tenant, value);
        expect_output(&tenant, value);
        assert_eq!(holder(), *replica.name);
    }
    let before = settle(&argo, &application);
    eventually_equal(0.0, || watches(&second, "open"));

    argo.route_to(&second);
    assert!(first.broker.terminate().success() && first.runner.terminate().success());
    assert!(argo.cluster.get("Lease", "argocd", &first.name).is_null(), "it has left its Lease to run out");
    eventually_equal(second.name.as_str(), holder);
    eventually_equal(1.0, || watches(&second, "open"));
    expect_no_refresh(&application, before);
    put_input(&tenant, "fourth");
    expect_output(&tenant, "fourth");
    second.broker.terminate();
}

#[test]
fn a_restarted_broker_carries_on_with_its_runners_sources() {
    let argo = Argo::exclusive();
    let sidecar = argo.sidecar();
    let tenant = tenant(&argo, "restarted");
    let application = argo.application(&tenant, &copying()).create();
    let before = settle(&argo, &application);

    sidecar.broker.kill();
    tenant.put_config_map("input", &[("value", "first"), ("unread", "changed")]);
    sidecar.broker.start();
    eventually_equal(1.0, || sidecar.metric("argocd_templating_refreshes_avoided_total", &[]));
    assert_eq!(application.hard_refreshes(), before);

    sidecar.broker.kill();
    application.hard_refresh();
    application.wait_for_error("the broker does not answer");
    put_input(&tenant, "second");
    sidecar.broker.start();
    expect_output(&tenant, "second");
}

#[test]
fn watches_heal_after_a_cut_connection_and_a_restart_of_the_api_server() {
    let argo = Argo::exclusive();
    let link = Link::to(&argo.cluster);
    argo.replace_sidecar(SidecarOptions::default().kubeconfig(link.kubeconfig.clone()));
    let tenant = tenant(&argo, "cut-off");
    let application = argo.application(&tenant, &copying()).create();
    settle(&argo, &application);

    link.cut();
    put_input(&tenant, "second");
    link.mend();
    expect_output(&tenant, "second");

    argo.cluster.api_server().kill();
    argo.controller.kill();
    argo.cluster.api_server().start();
    argo.controller.start();
    put_input(&tenant, "third");
    expect_output(&tenant, "third");
}

#[test]
fn the_memory_that_large_answers_took_is_given_back() {
    let argo = Argo::exclusive();
    let sidecar = argo.sidecar();
    let tenant = tenant(&argo, "large");
    let render = |source: &Repository| run(&mut sidecar.generate("large", &tenant, source.path())).success();
    render(&copying());
    let before = sidecar.broker.anonymous_kibibytes();

    (0..8).for_each(|number| tenant.put_config_map(&format!("large-{number}"), &[("a", &"x".repeat(1_000_000))]));
    let listing = Repository::new(&[("a.yaml", r#"{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace "" }}"#)]);
    // Whether an allocator keeps freed memory depends on where other blocks happen to lie, so the test repeats.
    for _ in 0..6 {
        render(&listing);
        eventually(&format!("the broker is back near {before} KiB"), || {
            let now = sidecar.broker.anonymous_kibibytes();
            if now < before + 2048 { Ok(()) } else { Err(now) }
        });
    }
}
