//! The parameters that stand for the fields of a native source give what Argo CD itself gives for those fields.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::rig::{
    Argo, FileServer, PLUGIN, Repository, Tenant, command, documents, eventually, folder, run, write_files,
};

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: 'web:1'}, {name: side, image: 'example.com:5000/side:1'}]
";

const ECHO: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: echo}
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Name }} in {{ .Release.Namespace }}
  kube: {{ .Capabilities.KubeVersion.Version }}
  apis: {{ .Capabilities.APIVersions.Has "example.com/v1" }} {{ .Capabilities.APIVersions.Has "argoproj.io/v1alpha1" }}
"#;

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  text: |\n    {{{{ theirs }}}}")
}

/// Returns what Argo CD renders for `sources`, without the tracking annotation, which has the Application's name.
fn manifests(argo: &Argo, tenant: &Tenant, repository: &Repository, sources: Value) -> Vec<Value> {
    let application = argo.application(tenant, repository).manual();
    let application = application.with("spec/source", Value::Null).with("spec/sources", sources).create();
    let printed = eventually("Argo CD has rendered the Application", || {
        let output = argo.cli().args(["app", "manifests", &application.name]).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        assert_eq!(application.errors(), "");
        let has_objects = output.status.success() && !output.stdout.is_empty();
        if has_objects { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    });
    let mut objects = documents(&printed);
    for object in &mut objects {
        object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"].take();
    }
    objects.sort_by_key(Value::to_string);
    objects
}

fn with_plugin(repository: &Repository, path: &str, parameters: Value) -> Value {
    json!([{"repoURL": repository.url(), "path": path, "plugin": {"name": PLUGIN, "parameters": parameters}}])
}

/// Asserts that the parameter renders as the native field does. A case is a path, a value and the number of objects.
fn assert_field_is_native(field: &str, repository: &Repository, cases: &[(&str, Value, usize)]) {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant(field);
    for (path, fields, count) in cases {
        let mut native = json!([{"repoURL": repository.url(), "path": path}]);
        // Argo CD removes an empty field from the Application, but may render once before it does.
        if *fields != json!({}) {
            native[0][field] = fields.clone();
        }
        let native = manifests(&argo, &tenant, repository, native);
        assert_eq!(native.len(), *count, "{fields}: {native:#?}");
        let ours = with_plugin(repository, path, json!([{"name": field, "string": fields.to_string()}]));
        assert_eq!(manifests(&argo, &tenant, repository, ours), native, "{fields}");
    }
}

#[test]
fn directory() {
    let json = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}, "data": {"a": "\/"}}"#;
    let repository = Repository::new(&[
        ("app/a.yaml", &format!("# Two\n---\n{}\n--- # next\n{}\n---\n", config_map("a"), config_map("a2"))),
        ("app/.hidden.yml", &config_map("hidden").replace('\n', "\r\n")),
        ("app/_underscore.yaml", &format!("\u{feff}{}", config_map("underscore"))),
        ("app/UPPER.YAML", &config_map("upper")),
        ("app/b.json", json),
        (
            "app/list.yaml",
            &format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}]}}"#, json.replace("json", "item")),
        ),
        ("app/values.yaml", "replicas: {{ broken"),
        ("app/playbook.yaml", "- hosts: all"),
        ("app/empty.yaml", ""),
        ("app/skipped.yaml", &format!("# +argocd:skip-file-rendering\n{}", config_map("{{ skipped"))),
        ("app/deep/c.yaml", &config_map("c")),
        ("app/deep/er/d.yaml", &config_map("d")),
        ("elsewhere/e.yaml", &config_map("e")),
        ("overlay/kustomization.yaml", "{namePrefix: built-, resources: [f.yaml]}"),
        ("overlay/f.yaml", &config_map("f")),
    ]);
    for (target, link) in [("../elsewhere/e.yaml", "app/linked.yaml"), ("../elsewhere", "app/folder")] {
        symlink(target, repository.path().join(link)).unwrap();
    }
    repository.commit(&[]);
    let cases = [
        ("app", json!({}), 7),
        ("app", json!({"recurse": true, "jsonnet": {}}), 9),
        ("app", json!({"recurse": true, "include": "{deep/*,*.json}", "exclude": "*/c.yaml"}), 2),
        ("overlay", json!({}), 1),
        ("overlay", json!({"recurse": true}), 1),
    ];
    assert_field_is_native("directory", &repository, &cases);
}

#[test]
fn kustomize() {
    let served = folder("served");
    write_files(&served, &[("patch.yaml", "- {op: add, path: /spec/paused, value: true}")]);
    let server = FileServer::start(served);
    let component = |name: &str| {
        format!("{{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {{{name}: set}}}}")
    };
    let kustomization = "resources: [web.yaml]
images: [{name: web, newName: own/web, newTag: '2'}]
commonAnnotations: {owner: file}
patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/minReadySeconds, value: 1}'}]";
    let repository = Repository::new(&[
        ("app/kustomization.yaml", kustomization),
        ("app/web.yaml", DEPLOYMENT),
        ("app/later.yaml", "- {op: replace, path: /spec/minReadySeconds, value: 2}"),
        ("parts/one/kustomization.yaml", &component("one")),
        ("parts/two/kustomization.yaml", &component("two")),
    ]);
    let target = json!({"kind": "Deployment"});
    let cases = [
        json!({
            "namePrefix": "a-", "nameSuffix": "-z", "namespace": "other",
            "images": ["web=*:$ARGOCD_APP_REVISION_SHORT", "example.com:5000/side=mirror/side@sha256:0123"],
            "replicas": [{"name": "web", "count": 3}],
            "commonLabels": {"in": "${ARGOCD_APP_NAMESPACE}", "on": "yes"},
            "commonAnnotations": {"owner": "$ARGOCD_APP_SOURCE_PATH", "url": "https://example.com/a,b"},
            "forceCommonAnnotations": true,
            "patches": [{"path": "later.yaml", "target": target}, {"path": format!("{}/patch.yaml", server.url()), "target": target}],
            "components": ["../parts/*"],
        }),
        json!({
            "images": ["web:3"],
            "replicas": [{"name": "web", "count": "0"}],
            "commonLabels": {"team": "shop"}, "labelWithoutSelector": true, "labelIncludeTemplates": true,
            "commonAnnotations": {"path": "$ARGOCD_APP_SOURCE_PATH $$1"}, "commonAnnotationsEnvsubst": true,
            "components": ["../parts/two", "../parts/gone"], "ignoreMissingComponents": true,
        }),
    ];
    assert_field_is_native("kustomize", &repository, &cases.map(|fields| ("app", fields, 1)));
}

#[test]
fn a_chart_with_values_from_another_repository() {
    let chart = folder("echo");
    let served = folder("served");
    let description = "{apiVersion: v2, name: echo, version: 1.2.0}";
    let own_values = "{a: chart, b: chart}";
    write_files(&chart, &[("Chart.yaml", description), ("templates/a.yaml", ECHO), ("prod.yaml", own_values)]);
    run(command("helm").arg("package").arg(chart).current_dir(&served)).success();
    run(command("helm").args(["repo", "index", "."]).current_dir(&served)).success();
    write_files(&served, &[("common.yaml", "c: url")]);
    let server = FileServer::start(served);
    let url_of_values = format!("{}/common.yaml", server.url());

    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("chart");
    let repository = Repository::new(&[
        (&format!("values/{}.yaml", tenant.namespace), "b: namespace"),
        ("values/script.sh", "echo a,b\n"),
        ("values/kustomization.yaml", "this folder is not rendered"),
    ]);
    let helm = json!({
        "valueFiles": ["prod.yaml", "$values/values/$ARGOCD_APP_NAMESPACE.yaml", "$values/gone.yaml", url_of_values],
        "ignoreMissingValueFiles": true,
        "parameters": [
            {"name": "d", "value": "$ARGOCD_APP_PROJECT_NAME,$$1 $HOME"},
            {"name": "e", "value": "1${UNKNOWN}2", "forceString": true},
        ],
        "fileParameters": [{"name": "f.script", "path": "$values/values/script.sh"}],
        "releaseName": "shop", "namespace": "other", "kubeVersion": "1.29.3", "apiVersions": ["example.com/v1"],
    });
    let native = json!([
        {"repoURL": server.url(), "chart": "echo", "targetRevision": "1.x", "helm": helm},
        {"repoURL": repository.url(), "ref": "values"},
    ]);
    let parameters = json!([
        {"name": "chart", "map": {"repoURL": server.url(), "name": "echo", "version": "1.x"}},
        {"name": "valueFiles", "array": ["$chart/prod.yaml", "$ARGOCD_APP_NAMESPACE.yaml", "/gone.yaml", url_of_values]},
        {"name": "ignoreMissingValueFiles", "string": "true"},
        {"name": "set", "map": {"d": "$ARGOCD_APP_PROJECT_NAME,$$1 $HOME"}},
        {"name": "setString", "map": {"e": "1${UNKNOWN}2"}},
        {"name": "setFile", "map": {"f.script": "script.sh"}},
        {"name": "expandVariables", "string": "true"},
        {"name": "releaseName", "string": "shop"},
        {"name": "releaseNamespace", "string": "other"},
        {"name": "kubeVersion", "string": "1.29.3"},
        {"name": "apiVersions", "array": ["example.com/v1"]},
    ]);
    let ours = manifests(&argo, &tenant, &repository, with_plugin(&repository, "values", parameters));
    assert_eq!(ours, manifests(&argo, &tenant, &repository, native));
    let values = r#"{"a":"chart","b":"namespace","c":"url","d":"default,$1 ","e":"12","f":{"script":"echo a,b\n"}}"#;
    assert_eq!(ours[0]["data"]["values"], values);
}
