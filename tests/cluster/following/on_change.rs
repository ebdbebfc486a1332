//! A change of the output leads to a refresh, a sync, a warning or nothing, as the Application's settings say.

use serde_json::json;

use super::*;
use crate::rig::{Project, run};

const ON_CHANGE: &str = "argocd-templating.io/on-change";

#[test]
fn without_self_heal_the_application_is_told_why_it_stays_out_of_sync() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "unhealed");
    let application = argo.application(&tenant, &copying()).with("spec/syncPolicy/automated/selfHeal", false).create();
    settle(&argo, &application);

    put_input(&tenant, "second");
    assert!(expect_event(&application, "NeedsSelfHeal").contains(ON_CHANGE));
    assert_eq!(application.get()["status"]["sync"]["status"], "OutOfSync");
    assert_eq!(tenant.config("output", "value"), "first");
}

#[test]
fn under_rolling_sync_the_application_is_told_that_no_sync_will_come() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "rolling");
    let kind = ("argoproj.io/v1alpha1", "ApplicationSet");
    let set = json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": tenant.namespace}});
    let uid = argo.cluster.namespace("argocd").apply(set)["metadata"]["uid"].take();
    let owner = json!({"apiVersion": kind.0, "kind": kind.1, "name": tenant.namespace, "uid": uid});
    let application = argo.application(&tenant, &copying()).manual();
    let application = application.with("metadata/ownerReferences", json!([owner])).create();
    // This is how the ApplicationSet controller starts the sync of a step.
    let initiator = json!({"username": "applicationset-controller", "automated": true});
    application.patch(json!({"operation": {"initiatedBy": initiator, "sync": {}}}));
    settle(&argo, &application);

    put_input(&tenant, "second");
    assert!(expect_event(&application, "RollingSync").contains("sync it by hand"));
    let diagnosis = run(argo.cluster.plugin().arg("doctor")).stdout;
    let is_told = |line: &str| line.contains(&application.name) && line.contains("RollingSync");
    assert!(diagnosis.lines().any(is_told), "{diagnosis}");
    assert_eq!(tenant.config("output", "value"), "first");
}

#[test]
fn sync_deploys_at_once_with_the_applications_policy_and_runs_hooks() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "synced");
    let hook = COPY.replace("{name: output}", "{name: hook, annotations: {argocd.argoproj.io/hook: PreSync}}");
    let named = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ fromConfigMap .Release.Namespace "input" "value" }}"}}"#;
    let repository = Repository::new(&[("hook.yaml", &hook), ("named.yaml", named), ("output.yaml", COPY)]);
    let policy = json!({"automated": {"prune": true}, "syncOptions": ["Validate=false"], "retry": {"limit": 2}});
    let application = argo.application(&tenant, &repository).with("spec/syncPolicy", policy);
    let application = application.annotated(ON_CHANGE, "sync").create();
    settle(&argo, &application);

    put_input(&tenant, "second");
    expect_output(&tenant, "second");
    assert_eq!(tenant.config("hook", "value"), "second");
    eventually("the old object is pruned", || tenant.get("ConfigMap", "first").is_null());
    expect_event(&application, "SyncStarted");
    let operation = &application.get()["status"]["operationState"]["operation"];
    assert_eq!(operation["sync"]["syncOptions"], json!(["Validate=false"]));
    assert_eq!((&operation["retry"]["limit"], &operation["initiatedBy"]["automated"]), (&json!(2), &json!(true)));
}

#[test]
fn sync_waits_for_its_window_and_never_empties_an_application() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "held");
    let project = Project::of(&tenant).create();
    let unless_gone =
        format!("{{{{ if lookup \"v1\" \"ConfigMap\" .Release.Namespace \"input\" }}}}{COPY}{{{{ end }}}}");
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", &unless_gone)])).project(&project);
    let application =
        application.with("spec/syncPolicy/automated/selfHeal", false).annotated(ON_CHANGE, "sync").create();
    settle(&argo, &application);
    let set_windows = |windows: Value| {
        argo.cluster.patch("AppProject", "argocd", &project, json!({"spec": {"syncWindows": windows}}))
    };
    let is_held_by =
        |obstacle: &str| application.events().iter().any(|event| event["message"].to_string().contains(obstacle));

    set_windows(
        json!([{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"], "manualSync": true}]),
    );
    put_input(&tenant, "second");
    eventually("the window holds the sync", || is_held_by("sync window"));
    assert_eq!(tenant.config("output", "value"), "first");
    set_windows(json!([]));
    expect_output(&tenant, "second");

    tenant.delete("ConfigMap", "input");
    eventually("allowEmpty holds the sync", || is_held_by("allowEmpty"));
    assert_eq!(tenant.config("output", "value"), "second");
}

#[test]
fn ignore_leaves_the_application_alone_until_it_is_taken_off() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "ignored");
    let application = argo.application(&tenant, &copying()).annotated(ON_CHANGE, "ignore").create();
    expect_output(&tenant, "first");
    expect_state(&argo, &application, "Ignored");
    let named = COPY.replace("{name: output}", "{name: witness}");
    let witness = argo.application(&tenant, &Repository::new(&[("output.yaml", &named)])).create();
    settle(&argo, &witness);

    put_input(&tenant, "second");
    eventually_equal("second", || tenant.config("witness", "value"));
    expect_no_refresh(&application, 0);
    application.patch(json!({"metadata": {"annotations": {ON_CHANGE: null}}}));
    expect_output(&tenant, "second");
}

#[test]
fn an_application_that_changes_its_own_input_is_slowed_down() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "flapping");
    let counter = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: counter},
      data: {count: "{{ lookup "v1" "ConfigMap" .Release.Namespace "counter" | dig "data" "count" "0" | add1 }}"}}"#;
    let application = argo.application(&tenant, &Repository::new(&[("counter.yaml", counter)])).create();

    let note = expect_event(&application, "Flapping");
    assert!(note.contains(&format!("ConfigMap {}/counter", tenant.namespace)), "{note}");
    let before = application.hard_refreshes();
    holds_for(QUIET * 2, "it is slowed down", || application.hard_refreshes() <= before + 1);
}

#[test]
fn an_administrator_can_pause_all_refreshing() {
    let argo = Argo::exclusive();
    let tenant = tenant(&argo, "paused");
    let application = argo.application(&tenant, &copying()).create();
    let before = settle(&argo, &application);
    let switch = argo.cluster.namespace("argocd");

    switch.put_config_map("argocd-templating", &[("paused", "true")]);
    eventually_equal(1.0, || argo.sidecar().metric("argocd_templating_paused", &[]));
    put_input(&tenant, "second");
    expect_state(&argo, &application, "Paused");
    expect_no_refresh(&application, before);
    assert!(argo.sidecar().metric("argocd_templating_stalest_application_seconds", &[]) > 0.0);

    switch.delete("ConfigMap", "argocd-templating");
    expect_output(&tenant, "second");
}
