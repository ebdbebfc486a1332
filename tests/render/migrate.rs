//! These tests cover `migrate`. Each file of `tests/cases/migrate` has its result beside it, as `NAME.moved.yaml`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, config_map, program, project, run};

const CONFIG: &str = "https://git.example/config.git";
const CHART: &str = "{apiVersion: v2, name: shop, version: 1.0.0}";

fn checkout() -> Folder {
    Folder::with(&[
        ("plain/a.yaml", &config_map("plain")),
        ("overlay/kustomization.yaml", "resources: []"),
        ("chart/Chart.yaml", CHART),
    ])
}

fn migrate(folder: &Folder, arguments: &[&str]) -> Outcome {
    run(program().current_dir(folder.join(".")).args(["migrate", "--repo", &format!("{CONFIG}=.")]).args(arguments))
}

fn application(spec: Value) -> Value {
    let mut object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "shop"}});
    object["spec"] = spec;
    object["spec"]["destination"] = json!({"name": "in-cluster", "namespace": "shop"});
    object
}

fn at(path: &str) -> Value {
    application(json!({"source": {"repoURL": CONFIG, "path": path}}))
}

fn migrate_object(folder: &Folder, object: &Value, flags: &[&str]) -> Outcome {
    folder.write("app.yaml", serde_yaml::to_string(object).unwrap());
    migrate(folder, &[&["app.yaml"], flags].concat())
}

fn case(name: &str) -> String {
    fs::read_to_string(project("tests/cases/migrate").join(name)).unwrap()
}

#[test]
fn only_the_sources_change_and_only_once() {
    let folder = checkout();
    for name in ["values-source", "ref-that-deploys", "go-template", "placeholders", "anchors-and-json"] {
        let expected = case(&format!("{name}.moved.yaml"));
        for given in [case(&format!("{name}.yaml")), expected.clone()] {
            folder.write("app.yaml", given);
            let outcome = migrate(&folder, &["app.yaml"]);
            assert_eq!((outcome.status, &outcome.stdout), (Some(0), &expected), "{name}: {}", outcome.stderr);
        }
    }
}

#[test]
fn a_file_is_saved_as_it_was_found() {
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}# Café\r\n{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}# Café\n{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for encode in encodings {
        let folder = checkout();
        folder.write("app.yaml", encode(&case("values-source.yaml")));
        assert!(migrate(&folder, &["app.yaml", "--write"]).objects().is_empty());
        assert_eq!(fs::read(folder.join("app.yaml")).unwrap(), encode(&case("values-source.moved.yaml")));
    }
}

#[test]
fn what_cannot_move_stays_whole_and_says_why() {
    let folder = checkout();
    folder.write("jsonnet/main.jsonnet", "[]").write("updated/.argocd-source-shop.yaml", "helm: {}");
    let chart_with = |helm: Value| json!({"repoURL": "https://charts.example", "chart": "shop", "helm": helm});
    let beside_movable =
        |source: Value| application(json!({"sources": [{"repoURL": CONFIG, "path": "plain"}, source]}));
    let with_values = |mut source: Value| {
        source["helm"]["valueFiles"] = json!(["$values/a.yaml"]);
        application(json!({"sources": [source, {"repoURL": "https://git.example/values", "ref": "values"}]}))
    };
    let set = |mut spec: Value| {
        spec["template"] = at("plain");
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "spec": spec})
    };
    let mut patch = at("plain");
    patch["spec"]["destination"].take();
    let revision = json!({"parameters": [{"name": "tag", "value": "$ARGOCD_APP_REVISION"}]});
    let branches = "{{ if .a }}\nspec: {destination: {name: a}}\n{{ else }}\nspec: {project: b}\n{{ end }}";
    let unseen = json!({"repoURL": "https://git.example/other", "path": "a", "helm": {"releaseName": "a"}});
    let mut written_back = application(json!({"source": unseen}));
    written_back["metadata"]["annotations"] = json!({"argocd-image-updater.argoproj.io/write-back-method": "git"});
    for (object, reason) in [
        (beside_movable(chart_with(json!({"valueFiles": ["secrets://a.yaml"]}))), "SOPS"),
        (
            beside_movable(json!({"repoURL": CONFIG, "path": "plain", "plugin": {"name": "tanka"}})),
            "another plugin, tanka",
        ),
        (
            beside_movable(json!({"repoURL": "https://git.example/other", "path": "a"})),
            "--repo 'https://git.example/other=DIR'",
        ),
        (beside_movable(chart_with(json!({"valueFiles": ["$nowhere/a.yaml"]}))), "`ref: nowhere`"),
        (beside_movable(chart_with(json!({"parameters": [{"name": "a", "value": 1}]}))), "need quotes"),
        (beside_movable(chart_with(json!({"values": "#".repeat(128 << 10)}))), "128 KiB"),
        (at("jsonnet"), "jsonnet/main.jsonnet is Jsonnet"),
        (at("updated"), "updated/.argocd-source-shop.yaml"),
        (at("../outside"), "has no folder ../outside"),
        (with_values(json!({"repoURL": CONFIG, "path": "chart"})), "only one repository"),
        (with_values(chart_with(revision)), "values' repository"),
        (application(json!({"sourceHydrator": {"drySource": {"repoURL": CONFIG, "path": "plain"}}})), "sourceHydrator"),
        (set(json!({"templatePatch": "spec: {source: {path: b}}"})), "templatePatch"),
        (set(json!({"templatePatch": "spec: {{ toJson .spec }}"})), "templatePatch"),
        (set(json!({"templatePatch": "spec:\n  project: a\n  {{- toYaml .more | nindent 2 }}\n"})), "templatePatch"),
        (set(json!({"templatePatch": "spec:\n  info:\n    {{- toYaml .more | nindent 2 }}\n"})), "templatePatch"),
        (set(json!({"templatePatch": branches})), "templatePatch may change the destination"),
        (with_values(json!({"repoURL": "{{url}}", "chart": "{{chart}}", "path": "{{path}}"})), "beside a path"),
        (written_back, "Image Updater writes"),
        (
            set(json!({"generators": [{"matrix": {"generators": [{"list": {"template": at("chart")}}]}}]})),
            "list generator",
        ),
        (patch, "Kustomize patch"),
    ] {
        let outcome = migrate_object(&folder, &object, &[]);
        assert_eq!((outcome.status, outcome.stdout), (Some(1), serde_yaml::to_string(&object).unwrap()), "{reason}");
        assert!(outcome.stderr.contains(reason), "no {reason:?} in:\n{}", outcome.stderr);
    }
}

#[test]
fn a_patch_of_other_fields_lets_an_application_set_move() {
    for patch in [
        "spec: {destination: {namespace: '{{ .namespace }}'}}",
        "metadata:\n  annotations:\n{{ toYaml .annotations | indent 4 }}\n",
        "spec:\n  syncPolicy:\n  {{- toYaml .policy | nindent 4 }}\n",
        "spec:\n  project: {{ if .a }}\"a\"{{ else }}\"b\"{{ end }}\n",
        "metadata:\n  labels:\n    example.com/source: a\n    {{- toYaml .labels | nindent 4 }}\n",
        "{{- if .automated }}\nspec:\n  syncPolicy:\n    automated: {prune: {{ .prune }} }\n{{- end }}\n",
    ] {
        let spec = json!({"template": at("plain"), "templatePatch": patch});
        let set = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "spec": spec});
        let moved = migrate_object(&checkout(), &set, &[]).objects().remove(0);
        assert!(moved["spec"]["template"]["spec"]["source"]["plugin"].is_object(), "{patch}");
    }
}

#[test]
fn what_cannot_be_seen_gets_the_parameters_that_are_safe_for_all() {
    let unseen = |tool: &str, fields: Value| json!({"repoURL": "https://git.example/other", "path": "a", tool: fields});
    for (source, expected) in [
        (unseen("kustomize", json!({"namePrefix": "a"})), "kustomize verbatim"),
        (unseen("directory", json!({"recurse": true})), "directory exclude"),
        (json!({"repoURL": "{{url}}", "chart": "{{chart}}", "path": "{{path}}"}), "directory exclude"),
    ] {
        let moved = migrate_object(&checkout(), &application(json!({"source": source})), &[]).objects().remove(0);
        let parameters = moved["spec"]["source"]["plugin"]["parameters"].as_array().unwrap();
        let names: Vec<_> = parameters.iter().map(|parameter| parameter["name"].as_str().unwrap()).collect();
        assert_eq!(names.join(" "), expected);
    }
}

#[test]
fn a_source_renders_as_natively_in_the_corners() {
    let folder = checkout();
    let hook = "{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {helm.sh/hook: 'post-install,test'}}}";
    folder.write("chart/templates/a.yaml", config_map("{{ .Capabilities.KubeVersion }}"));
    folder.write("chart/templates/hook.yaml", hook).write("stray.yaml", config_map("stray"));
    let chart = json!({"repoURL": CONFIG, "path": "chart", "helm": {"kubeVersion": "v1.30.2-eks-1"}});
    let moved = migrate_object(&folder, &application(json!({"sources": [chart, {"repoURL": CONFIG}]})), &[]);
    assert!(moved.stderr.contains("hook.yaml has a hook that is left out"), "{}", moved.stderr);
    folder.write("moved.yaml", moved.stdout);
    let render = ["render", "--offline", "--app", "moved.yaml", "--repo", &format!("{CONFIG}=.")];
    assert_eq!(run(program().current_dir(folder.join(".")).args(render)).names(), ["v1.30.2"]);
}

#[test]
fn one_refusal_does_not_hold_back_the_others() {
    let folder = checkout();
    let yaml = |path| serde_yaml::to_string(&at(path)).unwrap();
    folder.write("two.yaml", format!("{}---\n{}", yaml("gone"), yaml("chart"))).write("broken.yaml", "a: {{ .b }}");
    migrate(&folder, &["absent.yaml", "broken.yaml", "two.yaml", "--write"]).fails_with(&[
        "absent.yaml: no such file",
        "broken.yaml: line 1",
        "has no folder gone",
    ]);
    let plugin = "    plugin:\n      name: argocd-templating-v1.0\n";
    assert_eq!(
        fs::read_to_string(folder.join("two.yaml")).unwrap(),
        format!("{}---\n{}{plugin}", yaml("gone"), yaml("chart"))
    );
}

#[test]
fn the_items_of_an_exported_list_move() {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [at("chart"), at("plain")]});
    let folder = checkout();
    folder.write("list.json", serde_json::to_string_pretty(&list).unwrap());
    for outcome in [migrate_object(&folder, &list, &[]), migrate(&folder, &["list.json"])] {
        let items = outcome.objects().remove(0)["items"].take();
        assert!([0, 1].iter().all(|index| items[index]["spec"]["source"]["plugin"].is_object()), "{items}");
    }
}

#[test]
fn the_checkout_around_the_file_stands_for_its_remote() {
    let folder = checkout();
    folder.write("app.yaml", at("plain").to_string());
    let migrate = || run(program().arg("migrate").arg(folder.join("app.yaml")));
    let git = |arguments: &[&str]| {
        assert_eq!(
            run(std::process::Command::new("git").current_dir(folder.join(".")).args(arguments)).status,
            Some(0)
        );
    };
    git(&["init"]);
    assert!(migrate().stderr.contains("cannot be seen"));
    git(&["remote", "add", "origin", "git@git.example:Config"]);
    assert_eq!(migrate().objects()[0]["spec"]["source"]["plugin"]["parameters"][0]["name"], "directory");
}

#[test]
fn files_that_argo_cd_ignores_do_not_become_templates() {
    let folder = checkout();
    folder.write("plain/b.yaml.gotmpl", config_map("stray")).write("chart/kustomization.yaml", "resources: []");
    folder.write("chart/templates/a.yaml", config_map("{{ .Values.name }}")).write("chart/a.gotmpl", "name: '{{ 1 }}'");
    let helm = json!({"repoURL": CONFIG, "path": "chart", "helm": {"valueFiles": ["a.gotmpl"]}});
    let moved =
        migrate_object(&folder, &application(json!({"sources": [{"repoURL": CONFIG, "path": "plain"}, helm]})), &[]);
    folder.write("moved.yaml", moved.stdout);
    let render = ["render", "--offline", "--app", "moved.yaml", "--repo", &format!("{CONFIG}=.")];
    assert_eq!(run(program().current_dir(folder.join(".")).args(render)).names(), ["plain", "{{ 1 }}"]);
}

#[test]
fn it_tells_the_rights_and_whether_remember_would_help() {
    let folder = checkout();
    let secret = "{{ $_ := lookup `v1` `ConfigMap` `platform` `site` }}\n\
                  {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ randAlpha 9 }} }}";
    let quiet = migrate_object(&folder, &at("chart"), &[]).stderr;
    assert!(!quiet.contains("account") && !quiet.contains("remember"), "{quiet}");

    folder.write("chart/templates/a.yaml", secret);
    let first = migrate_object(&folder, &at("chart"), &["--write"]).stderr;
    for phrase in ["shop/argocd-templating", "configmaps site in platform", "--remember would help", "Secret db"] {
        assert!(first.contains(phrase), "no {phrase:?} in:\n{first}");
    }
    let second = migrate(&folder, &["app.yaml", "--remember"]);
    assert_eq!(
        second.objects()[0]["spec"]["source"]["plugin"]["parameters"],
        json!([{"name": "remember", "string": "true"}])
    );
    assert!(!second.stderr.contains("would help") && second.stderr.contains("memory in shop"), "{}", second.stderr);
}

#[test]
fn of_several_sources_each_release_remembers_once() {
    let chart =
        |release: &str| json!({"repoURL": "https://charts.example", "chart": "a", "helm": {"releaseName": release}});
    let sources = json!([{"repoURL": CONFIG, "path": "plain"}, chart(""), chart("shop"), chart("cache")]);
    let outcome = migrate_object(&checkout(), &application(json!({"sources": sources})), &["--remember"]);
    let moved = outcome.objects().remove(0);
    let remembers = |index: usize| moved["spec"]["sources"][index].to_string().contains("remember");
    assert_eq!([0, 1, 2, 3].map(remembers), [false, true, false, true]);
    assert!(outcome.stderr.contains("source 3 can remember only with a releaseName"), "{}", outcome.stderr);
}
