//! `diff` is empty exactly when a sync would change nothing.

use std::process::Command;

use serde_json::{Value, json};

use super::{CHART, migrated, saved};
use crate::rig::{Argo, Grant, Repository, eventually, run};

/// These objects have many fields that the API server rewrites, fills in or leaves out.
const WORKLOAD: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {}, creationTimestamp: null}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      tolerations: []
      containers:
        - name: web
          image: web:1
          ports: [{containerPort: 80}]
          env: [{name: EMPTY, value: ''}, {name: OLD, value: old}]
          resources: {limits: {cpu: 0.5, memory: 1024Mi}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: first-password, user: shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook, annotations: {argocd.argoproj.io/hook: Skip}}
";
const OLD: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: zz-old}, data: {a: b}}";
const NEW: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}, data: {url: 'db://shop:second-password@db'}}";

#[track_caller]
fn assert_unchanged(diff: &mut Command) {
    assert_eq!(run(diff).success(), "");
}

/// Asserts that `diff` finds changes, and returns its report.
#[track_caller]
fn changes(diff: &mut Command) -> String {
    let outcome = run(diff);
    assert_eq!(outcome.code, Some(1), "{outcome:#?}");
    outcome.stdout + &outcome.stderr
}

fn changed_lines(report: &str) -> Vec<String> {
    let lines = report
        .lines()
        .filter(|line| line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---"));
    lines.map(|line| format!("{} {}", &line[..1], line[1..].trim())).collect()
}

#[test]
fn it_shows_what_a_sync_then_does() {
    let argo = Argo::shared();
    for options in [json!([]), json!(["ServerSideApply=true"])] {
        let tenant = argo.cluster.tenant("diff");
        let repository = Repository::new(&[("workload.yaml", WORKLOAD), ("old.yaml", OLD)]);
        let ignored = json!([{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]);
        let builder = argo.application(&tenant, &repository).with("spec/syncPolicy", json!({"syncOptions": options}));
        let application = builder.with("spec/ignoreDifferences", ignored).create();
        let diff = || {
            let mut diff = argo.cluster.plugin();
            diff.args(["diff", &application.name]);
            diff
        };
        let sync = || {
            application.patch(json!({"operation": {"sync": {"prune": true, "syncOptions": options}}}));
            application.wait_until_synced();
        };
        assert_eq!(changes(&mut diff()).lines().filter(|line| line.starts_with("create ")).count(), 4);
        sync();
        assert_unchanged(&mut diff());

        // What others add or what is ignored is no change, but an edit of a declared field is.
        let containers =
            |container: &str| format!("spec: {{replicas: 5, template: {{spec: {{containers: [{container}]}}}}}}");
        let patch = |container: &str| {
            run(argo.cluster.kubectl().args([
                "-n",
                &tenant.namespace,
                "patch",
                "deployment/web",
                "-p",
                &containers(container),
            ]))
            .success()
        };
        patch("{name: proxy, image: 'proxy:1'}");
        assert_unchanged(&mut diff());
        patch("{name: web, image: 'web:9'}");
        assert_eq!(changed_lines(&changes(&mut diff())), ["- image: web:9", "+ image: web:1"]);
        patch("{name: web, image: 'web:1'}");

        repository.git(&["rm", "old.yaml"]);
        let workload = WORKLOAD.replace(", {name: OLD, value: old}", "").replace("first-", "second-");
        repository.commit(&[("workload.yaml", &workload), ("new.yaml", NEW)]);
        let report = changes(&mut diff());
        let summary: Vec<_> = report.lines().take(4).map(|line| line.replace(&tenant.namespace, "ns")).collect();
        assert_eq!(
            summary,
            [
                "prune  ConfigMap ns/zz-old",
                "create ConfigMap ns/new",
                "change Secret ns/db",
                "change Deployment ns/web"
            ]
        );
        let lines = changed_lines(&report);
        let expected = ["- password: '*** (before)'", "+ password: '*** (after)'", "- - name: OLD", "- value: old"];
        assert_eq!(lines[lines.len() - 4..], expected, "{report}");
        for secret in ["first-password", "second-password", "Zmlyc3QtcGFzc3dvcmQ", "c2Vjb25kLXBhc3N3b3Jk", "c2hvcA"] {
            assert!(!report.contains(secret), "{report}");
        }

        application.refresh();
        sync();
        assert_unchanged(&mut diff());
        assert!(tenant.get("ConfigMap", "zz-old").is_null());
    }
}

#[test]
fn what_argo_cd_lists_or_renders_but_leaves_alone_is_no_change() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("diff");
    let lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: excluded}}";
    let repository = Repository::new(&[("old.yaml", OLD), ("lease.yaml", lease)]);
    let builder = argo.application(&tenant, &repository);
    let name = builder.object["metadata"]["name"].as_str().unwrap().to_owned();
    let tracked_as = |id: String| json!({"argocd.argoproj.io/tracking-id": format!("{name}:{id}")});
    let namespace = &tenant.namespace;
    let application = builder
        .with("spec/syncPolicy/syncOptions", json!(["CreateNamespace=true"]))
        .with(
            "spec/syncPolicy/managedNamespaceMetadata",
            json!({"annotations": tracked_as(format!("/Namespace:/{namespace}"))}),
        )
        .create();
    let copied = tracked_as(format!("/ConfigMap:{namespace}/zz-old"));
    let metadata = json!({"name": "copy", "namespace": namespace, "annotations": copied});
    argo.cluster.apply_object(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));

    application.wait_until("lists the namespace and the copy, and is in sync", |application| {
        let listed = application["status"]["resources"].as_array().cloned().unwrap_or_default();
        let lists = |name: &str| listed.iter().any(|resource| resource["name"] == name);
        lists(namespace) && lists("copy") && application["status"]["sync"]["status"] == "Synced"
    });
    assert_unchanged(argo.cluster.plugin().args(["diff", &name]));
}

#[test]
fn an_account_that_may_only_list_can_run_it() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("diff");
    for resource in
        ["deployments.apps", "networkpolicies.networking.k8s.io", "secrets", "configmaps", "applications.argoproj.io"]
    {
        tenant.grant(Grant::of(resource));
    }
    let repository = Repository::new(&[("workload.yaml", WORKLOAD)]);
    let application = argo.application(&tenant, &repository).create();
    application.wait_until_synced();
    let kubeconfig = argo.cluster.kubeconfig_of(&tenant.namespace, "argocd-templating");
    let checkout = format!("--repo={}={}", repository.url(), repository.path().display());
    let diff = |name: &str| {
        let mut diff = argo.cluster.plugin();
        diff.env("KUBECONFIG", &kubeconfig).args(["diff", name, &checkout]);
        diff
    };
    assert_unchanged(&mut diff(&application.name));
    assert_eq!(run(&mut diff("no-such-application")).code, Some(2));

    std::fs::write(repository.path().join("workload.yaml"), WORKLOAD.replace("web:1", "web:2")).unwrap();
    let report = changes(&mut diff(&application.name));
    assert_eq!(changed_lines(&report), ["- image: web:1", "+ image: web:2"]);
    assert!(report.contains("you may not try updates"), "{report}");
}

#[test]
fn before_a_move_it_shows_what_remember_cannot_take_over() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("diff");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {
        password: '{{ randAlphaNum 16 }}', digest: '{{ randAlphaNum 16 | sha256sum }}'}}";
    let repository = Repository::new(&[CHART, ("templates/secret.yaml", secret)]);
    let builder = argo.application(&tenant, &repository).manual().with("spec/source/plugin", Value::Null);
    let native = builder.object.clone();
    let application = builder.create();
    application.sync();
    eventually("it is deployed", || tenant.secret("db", "password").is_string());

    let checkout = format!("--repo={}={}", repository.url(), repository.path().display());
    let diff = |object: &Value| changes(argo.cluster.plugin().args(["diff", &checkout, "--app"]).arg(saved(object)));
    let changes_key = |report: &str, key: &str| changed_lines(report).contains(&format!("+ {key}: '*** (after)'"));
    let forgetting = diff(&migrated(&native, &repository, &[]));
    assert!(changes_key(&forgetting, "password") && changes_key(&forgetting, "digest"), "{forgetting}");
    let remembering = diff(&migrated(&native, &repository, &["--remember"]));
    assert!(!changes_key(&remembering, "password") && changes_key(&remembering, "digest"), "{remembering}");
    assert!(remembering.contains("could not take over"), "{remembering}");

    tenant.may_read("secrets");
    let password = tenant.secret("db", "password");
    argo.cluster.apply_object(&migrated(&native, &repository, &["--remember"]));
    application.refresh();
    application.sync();
    application.wait_until_synced();
    assert_eq!(tenant.secret("db", "password"), password);
    assert_unchanged(argo.cluster.plugin().args(["diff", &application.name]));

    let mut elsewhere = native;
    elsewhere["spec"]["destination"] = json!({"name": "east", "namespace": tenant.namespace});
    let outcome = run(argo.cluster.plugin().args(["diff", &checkout, "--app"]).arg(saved(&elsewhere)));
    assert!(outcome.code == Some(2) && outcome.stderr.contains("--destination-context"), "{outcome:#?}");
}
