//! An ApplicationSet deploys the same objects before and after `migrate`.

use serde_json::{Value, json};

use super::{CHART, migrated};
use crate::charts::servers::{Behaviour, WebServer, index};
use crate::rig::{
    Application, Argo, Cluster, PLUGIN, Process, Repository, SidecarOptions, Tenant, command, eventually,
    eventually_equal, folder, free_port, project_file, run, unique, write_files,
};

/// Prints all values, and what it finds in the ConfigMap `site`.
const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data:
  values: {{ toJson .Values | quote }}
  tier: {{ .Values.tier | quote }}
  zone: {{ lookup "v1" "ConfigMap" .Release.Namespace "site" | dig "data" "zone" "none" }}
"#;
const DEFAULTS: (&str, &str) = ("values.yaml", "{tier: default, limits: {cpu: 1}}");
/// These texts mean something else if they are put into YAML without quotes.
const AWKWARD: [&str; 3] = ["true", "it's \"1.10\": a # b \\ {c}", "two\nlines"];

fn start_controller(cluster: &Cluster) -> Process {
    let status = json!([{"op": "add", "path": "/spec/versions/0/subresources", "value": {"status": {}}}]).to_string();
    run(cluster.kubectl().args(["patch", "crd", "applicationsets.argoproj.io", "--type=json", "-p", &status]))
        .success();
    let mut argocd = cluster.command("argocd");
    argocd.env("ARGOCD_BINARY_NAME", "argocd-applicationset-controller").arg("--namespace=argocd");
    for flag in ["metrics-addr", "probe-addr", "webhook-addr"] {
        argocd.arg(format!("--{flag}=127.0.0.1:{}", free_port()));
    }
    let controller = Process::new("applicationset-controller", argocd, || true);
    controller.start();
    controller
}

fn application_set(name: &str, tenant: &Tenant, element: Value, sources: Value) -> Value {
    let destination = json!({"server": "https://kubernetes.default.svc", "namespace": tenant.namespace});
    let policy = json!({"automated": {"prune": true, "selfHeal": true}});
    let spec = json!({"project": "default", "destination": destination, "sources": sources, "syncPolicy": policy});
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": name, "namespace": "argocd"},
        "spec": {"generators": [{"list": {"elements": [element]}}], "template": {"metadata": {"name": name}, "spec": spec}},
    })
}

/// Deploys the ApplicationSet natively and then migrated, and checks that its ConfigMap is not written again.
#[track_caller]
fn move_over<'a>(argo: &'a Argo, tenant: &Tenant, set: &Value, repository: &Repository) -> Application<'a> {
    let application = argo.existing_application("argocd", set["metadata"]["name"].as_str().unwrap());
    argo.cluster.apply_object(set);
    application.wait_until_synced();
    let before =
        eventually("it is deployed", || Some(tenant.get("ConfigMap", &application.name)).filter(Value::is_object));

    argo.cluster.apply_object(&migrated(set, repository, &[]));
    application.wait_until("is in sync through the plugin", |application| {
        let sync = &application["status"]["sync"];
        sync["comparedTo"]["sources"][0]["plugin"]["name"] == PLUGIN && sync["status"] == "Synced"
    });
    assert_eq!(tenant.get("ConfigMap", &application.name), before);
    application
}

#[test]
fn a_private_chart_with_values_from_git_moves_unchanged_and_then_follows_git_and_the_cluster() {
    let argo = Argo::exclusive();
    argo.cluster.apply_kustomization(&project_file("manifests/argocd-secrets"));
    argo.replace_sidecar(SidecarOptions::default().broker(&["--argocd-repository-secrets"]));
    let _controller = start_controller(&argo.cluster);
    let tenant = argo.cluster.tenant("migrating");
    tenant.may_read("configmaps");

    let source = folder("web");
    write_files(&source, &[CHART, DEFAULTS, ("large.yaml", "size: large"), ("templates/a.yaml", TEMPLATE)]);
    let packaged = folder("charts");
    run(command("helm").arg("package").arg(&source).current_dir(&packaged)).success();
    index(&packaged, "");
    let server = WebServer::start(&packaged, Behaviour::Private);
    argo.cluster.apply_object(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": unique("charts"), "namespace": "argocd", "labels": {"argocd.argoproj.io/secret-type": "repository"}},
        "stringData": {"type": "helm", "name": "charts", "url": server.url, "username": "bob", "password": "hunter2"},
    }));

    let values = Repository::new(&[("east/values.yaml", "tier: gold")]);
    let inline = json!({
        "plain": "{{ .a }}",
        "joined": "100% {{ index . \"b\" }}\n{{- .c }}",
        "chosen": ["{{ if .a }}\"{{ .b }}\"{{ else }}no{{ end }}"],
        "{{ .a }}": 1,
        "limits": null,
    });
    let helm = json!({"valueFiles": ["large.yaml", "$values/{{ .region }}/values.yaml"], "valuesObject": inline});
    let sources = json!([
        {"repoURL": server.url, "chart": "web", "targetRevision": "1.0.0", "helm": helm},
        {"repoURL": values.url(), "targetRevision": "main", "ref": "values"},
    ]);
    let element = json!({"region": "east", "a": AWKWARD[0], "b": AWKWARD[1], "c": AWKWARD[2]});
    let mut set = application_set(&unique("private"), &tenant, element, sources);
    set["spec"]["goTemplate"] = json!(true);
    let application = move_over(&argo, &tenant, &set, &values);
    assert_eq!(tenant.config(&application.name, "tier"), "gold");

    values.commit(&[("east/values.yaml", "tier: silver")]);
    application.refresh();
    eventually_equal("silver", || tenant.config(&application.name, "tier"));
    tenant.put_config_map("site", &[("zone", "north")]);
    eventually_equal("north", || tenant.config(&application.name, "zone"));
    argo.cluster.delete("ApplicationSet", "argocd", &application.name);

    // The second ApplicationSet uses the older placeholders, and has a generated path.
    tenant.delete("ConfigMap", "site");
    let charts = Repository::new(&[
        ("web/Chart.yaml", CHART.1),
        ("web/values.yaml", DEFAULTS.1),
        ("web/templates/a.yaml", TEMPLATE),
        ("plain/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {a: '{{ kept }}'}}"),
    ]);
    let helm = json!({"valuesObject": {"plain": "{{a}}", "joined": ["<{{b}}>"], "limits": null}});
    let sources = json!([
        {"repoURL": charts.url(), "path": "{{chart}}", "helm": helm},
        {"repoURL": charts.url(), "path": "{{folder}}"},
    ]);
    let element = json!({"chart": "web", "folder": "plain", "a": AWKWARD[0], "b": AWKWARD[1]});
    let application = move_over(&argo, &tenant, &application_set(&unique("older"), &tenant, element, sources), &charts);
    assert_eq!(tenant.config("plain", "a"), "{{ kept }}");
    argo.cluster.delete("ApplicationSet", "argocd", &application.name);
}
