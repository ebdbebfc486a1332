//! Argo CD's cache and the broker's own view must not go stale for reasons other than a change of looked-up data.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::*;
use crate::rig::{Cluster, Etcd, PLUGIN, Project, SidecarOptions, block_on, run};

#[test]
fn a_source_that_loses_its_name_again_does_not_bring_back_old_data() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "renamed");
    let application = argo.application(&tenant, &copying()).create();
    settle(&argo, &application);
    let rename = |name: Value| {
        application.patch(json!({"spec": {"source": {"name": name}}}));
        application.wait_until("is compared", |it| it["status"]["sync"]["comparedTo"]["source"]["name"] == name);
        settle(&argo, &application);
    };

    rename(json!("named"));
    put_input(&tenant, "second");
    expect_output(&tenant, "second");
    rename(Value::Null);
    application.refresh();
    application.wait_until_synced();
    expect_output(&tenant, "second");
}

#[test]
fn an_application_that_is_not_reconciled_is_left_alone_until_it_is_again() {
    const SKIP: &str = "argocd.argoproj.io/skip-reconcile";
    let argo = Argo::shared();
    let tenant = tenant(&argo, "skipped");
    let application = argo.application(&tenant, &copying()).create();
    settle(&argo, &application);

    application.patch(json!({"metadata": {"annotations": {SKIP: "true"}}}));
    expect_state(&argo, &application, "Ignored");
    put_input(&tenant, "second");
    eventually("the change is noted", || records(&argo, &application)[0]["status"]["stale"].is_object());
    holds_for(QUIET, "no refresh is asked for", || {
        application.get()["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null()
    });

    application.patch(json!({"metadata": {"annotations": {SKIP: null}}}));
    expect_output(&tenant, "second");
}

#[test]
fn a_render_whose_answer_never_reaches_argo_cd_is_not_taken_for_current() {
    let argo = Argo::exclusive();
    let tenant = tenant(&argo, "unanswered");
    let application = argo.application(&tenant, &copying()).create();
    settle(&argo, &application);
    let loses_answers = lose_answers(&argo.sidecar());

    put_input(&tenant, "second");
    application.wait_for_error("generate manifest");
    eventually("Argo CD has cached the error", || {
        application.refresh();
        application.errors().contains("(cached)")
    });
    expect_state(&argo, &application, "Refreshing");
    loses_answers.store(false, Ordering::Relaxed);
    expect_output(&tenant, "second");
    settle(&argo, &application);
}

/// Relays between the repo server and the runner. While the returned flag is set, it hangs up when manifests arrive.
fn lose_answers(sidecar: &Sidecar) -> Arc<AtomicBool> {
    const DATA_FRAME: u8 = 0;
    /// The answers to the protocol's other calls are shorter than this.
    const SHORTEST_MANIFESTS: usize = 64;
    let public = sidecar.folder.join(format!("plugins/{PLUGIN}.sock"));
    let hidden = sidecar.folder.join("hidden.sock");
    std::fs::rename(&public, &hidden).unwrap();
    let is_losing = Arc::new(AtomicBool::new(true));
    let flag = Arc::clone(&is_losing);
    let relay = async move |mut near: UnixStream| -> std::io::Result<()> {
        let mut far = UnixStream::connect(&hidden).await?;
        let (mut requests, mut to_repo_server) = near.split();
        let (mut answers, mut to_runner) = far.split();
        let pass_answers = async {
            loop {
                // An HTTP/2 frame begins with three bytes of length, and then its type.
                let mut header = [0; 9];
                answers.read_exact(&mut header).await?;
                let mut body = vec![0; u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize];
                answers.read_exact(&mut body).await?;
                if flag.load(Ordering::Relaxed) && header[3] == DATA_FRAME && body.len() >= SHORTEST_MANIFESTS {
                    return Ok(());
                }
                to_repo_server.write_all(&[&header[..], &body].concat()).await?;
            }
        };
        tokio::select! {
            ended = pass_answers => ended,
            ended = tokio::io::copy(&mut requests, &mut to_runner) => ended.map(drop),
        }
    };
    block_on(async {
        let listener = UnixListener::bind(public).unwrap();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let relay = relay.clone();
                tokio::spawn(async move { relay(near).await });
            }
        });
    });
    is_losing
}

#[test]
fn after_etcd_is_restored_the_broker_sees_changes_again_and_keeps_its_newer_records() {
    let etcd = Etcd::start();
    let cluster = Cluster::start_on(&etcd);
    let sidecar = Sidecar::start(&cluster, SidecarOptions::default());
    let tenant = cluster.tenant("restored");
    tenant.may_read("configmaps");
    let project = Project::of(&tenant).create();
    let source = copying();
    let render = || run(sidecar.generate("web", &tenant, source.path()).env("ARGOCD_APP_PROJECT_NAME", &project));
    let spec = json!({
        "project": project,
        "source": {"repoURL": source.url(), "path": ".", "plugin": {"name": PLUGIN}},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": tenant.namespace},
    });
    let application =
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "web"}, "spec": spec});
    cluster.namespace("argocd").apply(application);
    let stored_render = || cluster.list("Render", "argocd").first().map(|record| record["spec"]["id"].clone());
    render().success();
    let first = eventually("the render is stored", stored_render);

    let snapshot = etcd.snapshot();
    // These writes take the resource versions further ahead than the restored cluster gets during the test.
    (0..1000).for_each(|number| tenant.put_config_map("busy", &[("number", &number.to_string())]));
    cluster.patch("AppProject", "argocd", &project, json!({"spec": {"description": "Written after the snapshot"}}));
    render().success();
    let second = eventually("the later render is stored", || stored_render().filter(|id| *id != first));
    let lease_version = || cluster.get("Lease", "argocd", &sidecar.name)["metadata"]["resourceVersion"].clone();
    let renewed = lease_version();
    eventually("the Lease has a version from after the snapshot", || lease_version() != renewed);

    cluster.api_server().kill();
    etcd.restore(&snapshot);
    cluster.api_server().start();
    eventually_equal(Some(second), stored_render);
    render().success();
    cluster.patch("AppProject", "argocd", &project, json!({"spec": {"destinations": []}}));
    eventually("the broker heeds the project", || render().stderr.contains("does not permit"));
}
