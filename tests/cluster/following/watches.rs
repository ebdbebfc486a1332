//! Changes are noticed also where a watch cannot be opened, or cannot go on.

use rustix::process::Signal;

use super::*;
use crate::rig::{Cluster, Grant, SidecarOptions, run};

#[test]
fn what_cannot_be_watched_is_polled_and_counted_as_such() {
    let argo = Argo::exclusive();
    let sidecar = argo.sidecar();
    let tenant = argo.cluster.tenant("polled");
    // The account may watch this kind, but the kind has no such verb.
    tenant.grant(Grant::of("componentstatuses"));
    tenant.grant(Grant::of("configmaps").within(&tenant.namespace).verbs(&["list"]));
    let template = format!(r#"{COPY}  store: {{{{ (lookup "v1" "ComponentStatus" "" "etcd-0").metadata.name }}}}"#);
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", &template)])).create();
    let counts = || ["open", "polled", "failing"].map(|state| watches(&sidecar, state));
    settle(&argo, &application);
    eventually_equal([0.0, 2.0, 0.0], counts);

    put_input(&tenant, "polled");
    expect_output(&tenant, "polled");
    tenant.may_read("configmaps");
    eventually_equal([1.0, 1.0, 0.0], counts);
}

#[test]
fn a_change_is_found_though_its_history_is_gone() {
    // With no cache, watches are served from etcd's history.
    let argo = Argo::without_plugin(Cluster::start_with(&["--watch-cache=false"]));
    let sidecar = argo.replace_sidecar(SidecarOptions::default().broker(&["--token-renewal=1s", "--log-level=debug"]));
    let tenant = tenant(&argo, "compacted");
    let application = argo.application(&tenant, &copying()).create();
    settle(&argo, &application);

    sidecar.broker.signal(Signal::STOP);
    // Meanwhile the server ends the watch, so the broker will reopen it from the last version that it saw.
    std::thread::sleep(Duration::from_secs(2));
    put_input(&tenant, "second");
    tenant.put_config_map("later", &[]);
    argo.cluster.compact();
    sidecar.broker.signal(Signal::CONT);

    expect_output(&tenant, "second");
    assert!(sidecar.broker.log().contains("the server cannot go on from our version"));
    put_input(&tenant, "third");
    expect_output(&tenant, "third");
}

#[test]
fn more_application_namespaces_than_a_connection_has_streams_hold_up_no_render() {
    let argo = Argo::exclusive();
    let namespaces: Vec<_> = (0..120).map(|number| format!("team-{number}")).collect();
    let options = SidecarOptions::default().broker(&["--application-namespaces", &namespaces.join(",")]);
    let sidecar = argo.replace_sidecar(options);
    let tenant = tenant(&argo, "crowded");
    let source = copying();
    let _application = argo.application(&tenant, &source).create();
    assert!(run(&mut sidecar.generate("another", &tenant, source.path())).success().contains("first"));
    expect_output(&tenant, "first");

    put_input(&tenant, "second");
    expect_output(&tenant, "second");
}
