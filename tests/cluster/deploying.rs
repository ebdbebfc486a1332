//! Argo CD deploys templates with live lookups, made as the tenant's own account.

use serde_json::{Value, json};

use crate::rig::{Argo, Grant, PLUGIN, Repository, eventually, eventually_equal, run};

const LABEL_NAMESPACES: &str = r#"
{{- range $ns := (lookup "v1" "Namespace" "" "").items }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $ns.metadata.name }}
  labels:
    city: '{{ fromSecret "default" "my-secret" "city" | b64dec }}'
{{- end }}
"#;

const CITY: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: city}
data: {name: '{{ fromSecret "default" "my-secret" "city" | b64dec }}'}
"#;

/// This test has an Argo CD of its own, since it deploys every Namespace of the cluster.
#[test]
fn namespaces_are_labelled_from_a_secret_by_every_form_of_application() {
    let argo = Argo::start();
    let default = argo.cluster.namespace("default");
    let tenant = argo.cluster.namespace("my-app");
    tenant.create_account();
    tenant.grant(Grant::of("namespaces"));
    tenant.grant(Grant::of("secrets").within("default").named("my-secret"));
    let repository = Repository::new(&[("app/namespaces.yaml", LABEL_NAMESPACES), ("app/sub/city.yml", CITY)]);
    repository.commit(&[("first/namespaces.yaml", LABEL_NAMESPACES), ("second/deep/city.yaml", CITY)]);

    // With `ignore`, only this test's hard refresh can bring new data.
    let described =
        || argo.application(&tenant, &repository).path("app").annotated("argocd-templating.io/on-change", "ignore");
    let by_cli = |namespace: &str, name: &str| {
        let mut create = argo.cli();
        create.args(["app", "create", name, "--app-namespace", namespace, "--repo", &repository.url(), "--path=app"]);
        create.args(["--config-management-plugin", PLUGIN, "--annotations=argocd-templating.io/on-change=ignore"]);
        create.args(["--dest-name=in-cluster", "--dest-namespace=my-app", "--sync-policy=auto", "--self-heal"]);
        run(&mut create).success();
        argo.existing_application(namespace, name)
    };
    let forms: [(&str, &dyn Fn() -> _); 6] = [
        ("athens", &|| described().create()),
        ("bergen", &|| described().in_namespace("my-app").create()),
        ("cairo", &|| described().sources(&["first", "second"]).create()),
        ("dakar", &|| described().in_namespace("my-app").sources(&["first", "second"]).create()),
        ("essen", &|| by_cli("argocd", "by-cli")),
        ("fez", &|| by_cli("my-app", "by-cli-elsewhere")),
    ];
    let wait_for = |city: &str| {
        eventually(&format!("every Namespace is labelled {city}"), || {
            argo.cluster.list("Namespace", "").iter().all(|namespace| namespace["metadata"]["labels"]["city"] == city)
        });
        eventually_equal(city, || tenant.config("city", "name"));
    };

    for (city, create) in forms {
        default.put_secret("my-secret", &[("city", city)]);
        let application = create();
        wait_for(city);
        application.wait_until_synced();

        let next = format!("new-{city}");
        default.put_secret("my-secret", &[("city", &next)]);
        application.hard_refresh();
        wait_for(&next);
        application.wait_until_synced();
    }
}

#[test]
fn each_lookup_leaves_an_audit_line_without_the_data() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("audit");
    tenant.may_read("secrets");
    tenant.put_secret("audited", &[("key", "not-for-logs")]);
    let template = r#"{apiVersion: v1, kind: Secret, metadata: {name: copy},
        data: {key: {{ fromSecret .Release.Namespace "audited" "key" }}}}"#;
    let application = argo.application(&tenant, &Repository::new(&[("copy.yaml", template)])).create();
    eventually_equal("not-for-logs", || tenant.secret("copy", "key"));

    let broker = &argo.sidecar().broker;
    let parts = [&*application.name, &format!("Secret {}/audited", tenant.namespace), "argocd-templating", "found"];
    let is_the_line = |line: &String| parts.iter().all(|part| line.contains(part));
    assert!(broker.log_entries().iter().map(Value::to_string).any(|line| is_the_line(&line)), "{}", broker.log());
    assert!(!broker.log().contains("not-for-logs") && !broker.log().contains("bm90LWZvci1sb2dz"));
}

#[test]
fn a_template_sees_what_argo_cd_asked_for() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("request");
    let template = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: request}
data:
  release: {{ .Release.Name }} in {{ .Release.Namespace }}
  request: {{ argocd.name }} of {{ argocd.project }} at {{ argocd.revision }} with {{ argocd.env.REGION }}
  cluster: {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "argoproj.io/v1alpha1/AppProject" }}
  values: {{ .Values.fromFile }} {{ .Values.inline }} {{ .Values.nested.set }}
"#;
    let repository = Repository::new(&[("app/request.yaml", template)]);
    let revision = repository.commit(&[("common/values.yaml", "fromFile: array")]);
    let application = argo
        .application(&tenant, &repository)
        .in_namespace(&tenant.namespace)
        .path("app")
        .with("spec/source/plugin/env", json!([{"name": "REGION", "value": "north"}]))
        .parameter("valueFiles", json!(["../common/values.yaml"]))
        .parameter("values", "inline: string")
        .parameter("set", json!({"nested.set": "map"}))
        .create();
    application.wait_until_synced();

    let expected = json!({
        "release": format!("{} in {}", application.name, tenant.namespace),
        "request": format!("{} of default at {revision} with north", application.name),
        "cluster": "34 true",
        "values": "array string map",
    });
    assert_eq!(tenant.get("ConfigMap", "request")["data"], expected);
}

#[test]
fn a_file_in_the_repository_can_switch_to_the_plugin_and_set_its_parameters() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("override");
    tenant.may_read("configmaps");
    tenant.put_config_map("input", &[("key", "live")]);
    let source = json!({"plugin": {"name": PLUGIN, "parameters": [{"name": "values", "string": "name: input"}]}});
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: output},
        data: {key: {{ fromConfigMap .Release.Namespace .Values.name "key" }}}}"#;
    let repository = Repository::new(&[(".argocd-source.yaml", &source.to_string()), ("output.yaml", template)]);

    let _application = argo.application(&tenant, &repository).with("spec/source/plugin", Value::Null).create();

    eventually_equal("live", || tenant.config("output", "key"));
    tenant.put_config_map("input", &[("key", "changed")]);
    eventually_equal("changed", || tenant.config("output", "key"));
}

#[test]
fn mistakes_become_the_applications_condition() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("mistakes");
    let repository = Repository::new(&[("sub/broken.yaml", "a: b\nc: {{ .Values.no.such }}\n")]);

    let broken = argo.application(&tenant, &repository).create();
    let misspelt = argo.application(&tenant, &repository).parameter("valuesFiles", json!(["a.yaml"])).create();
    let sibling = argo.application(&tenant, &repository).parameter("valueFiles", json!(["$values/a.yaml"])).create();

    broken.wait_for_error("sub/broken.yaml:2:");
    misspelt.wait_for_error("did you mean valueFiles?");
    sibling.wait_for_error("$values");
}
