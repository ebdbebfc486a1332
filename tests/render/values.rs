//! These tests cover the parameters and flags that give values, and `--app`.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, config_map, documents, program, project, run};

/// Creates a chart in `app` that prints its values.
fn chart() -> Folder {
    let shown = config_map("{{ .Release.Name }}.{{ .Release.Namespace }}") + "values: {{ toJson .Values }}";
    Folder::with(&[("app/Chart.yaml", "name: app\nversion: 1.0.0"), ("app/templates/values.yaml", &shown)])
}

fn with_parameters(folder: &Folder, parameters: &[&str]) -> Outcome {
    let flags = parameters.iter().flat_map(|parameter| ["--param", parameter]);
    folder.render("app", &flags.chain(["--offline"]).collect::<Vec<_>>())
}

#[track_caller]
fn values(outcome: Outcome) -> Value {
    outcome.objects()[0]["values"].take()
}

#[test]
fn later_layers_win() {
    let folder = chart();
    folder.write("app/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart, f: chart, g: chart}");
    folder.write("app/first.yaml", "{b: file, c: file, d: file, e: file, f: file, g: file}");
    folder.write("shared/second.yaml.gotmpl", "c: '{{ .Values.a }} {{ .Values.b }} {{ .Release.Name }}'");
    let parameters = [
        "setString={g: 2}",
        "set={f: 1, g: 1}",
        "valuesTemplate={e: {{ .Values.d | upper }}, f: template}",
        "values={d: inline, e: inline}",
        "valueFiles=[first.yaml, /shared/second.yaml.gotmpl]",
    ];
    let expected =
        json!({"a": "chart", "b": "file", "c": "chart file demo", "d": "inline", "e": "INLINE", "f": 1, "g": "2"});
    assert_eq!(values(with_parameters(&folder, &parameters)), expected);
}

#[test]
fn a_comma_in_the_set_parameter_is_text_unless_in_a_list() {
    let set = r"set={text: 'a,b=c', escaped: 'a\,b', list: '{a,b}', 'deep.x\.y[0]': 1.10}";
    let expected = json!({"text": "a,b=c", "escaped": "a,b", "list": ["a", "b"], "deep": {"x.y": ["1.10"]}});
    assert_eq!(values(with_parameters(&chart(), &[set])), expected);
}

#[test]
fn value_files_may_be_globs_and_may_be_missing() {
    let folder = chart();
    for name in ["a", "b", "c"] {
        folder.write(&format!("env/{name}.yaml"), format!("{{last: {name}, {name}: 1}}"));
    }
    let given = with_parameters(&folder, &["valueFiles=['../env/*.yaml', ../env/b.yaml]"]);
    assert_eq!(values(given), json!({"a": 1, "b": 1, "c": 1, "last": "b"}));

    let missing = "valueFiles=[gone.yaml, 'gone/*.yaml']";
    with_parameters(&folder, &[missing]).fails_with(&["no file app/gone.yaml", "ignoreMissingValueFiles"]);
    assert_eq!(values(with_parameters(&folder, &[missing, "ignoreMissingValueFiles=true"])), json!({}));
}

#[test]
fn value_files_that_cannot_arrive_are_explained_even_if_optional() {
    for (path, phrases) in [
        ("$values/prod.yaml", ["$values/prod.yaml", "another source", "the parameter chart"]),
        ("https://git.example/prod.yaml", ["valueFiles", "--offline", "prod.yaml"]),
    ] {
        let parameters = [&format!("valueFiles=['{path}']"), "ignoreMissingValueFiles=true"];
        with_parameters(&chart(), &parameters).fails_with(&phrases);
    }
}

#[test]
fn wrong_parameters_say_what_is_right() {
    for (parameter, phrase) in [
        ("valuefile=[a]", "did you mean valueFiles?"),
        ("skipCRDs=true", "did you mean skipCrds?"),
        ("skipCrds=yes", "\"true\" or \"false\""),
        ("values=a: b: c", "the parameter values: line 1"),
        ("set={'a[x]': 1}", "the parameter set, at a[x]"),
        ("releaseName=Big_Name", "cannot be a release name"),
    ] {
        with_parameters(&chart(), &[parameter]).fails_with(&[phrase]);
    }
}

#[test]
fn the_plugin_announces_and_the_manual_lists_every_parameter() {
    let refusal = with_parameters(&chart(), &["unknown=1"]).stderr;
    let known: Vec<_> = refusal.split_once("the parameters are ").unwrap().1.trim().split(", ").collect();
    let plugin = documents(&fs::read_to_string(project("plugin.yaml")).unwrap()).unwrap();
    let announced = plugin[0]["spec"]["parameters"]["static"].as_array().unwrap();
    assert_eq!(announced.iter().map(|parameter| parameter["name"].as_str().unwrap()).collect::<Vec<_>>(), known);
    assert!(announced.iter().all(|parameter| parameter["title"].is_string() && parameter["tooltip"].is_string()));
    let manual = fs::read_to_string(project("docs/parameters.md")).unwrap();
    assert!(known.iter().all(|name| manual.contains(&format!("`{name}`"))));
}

#[test]
fn the_users_own_files_may_be_anywhere() {
    let folder = chart();
    let elsewhere = Folder::with(&[("a.yaml", "a: 1"), ("b.yaml", "b: 2")]);
    let [a, b] = ["a.yaml", "b.yaml"].map(|name| elsewhere.join(name));
    let mut command = program();
    command.arg("render").arg(folder.join("app")).args(["--offline", "-f", "-", "-f"]).arg(&a);
    command.arg(format!("--set-file=text={}", a.display())).stdin(File::open(b).unwrap());
    assert_eq!(values(run(&mut command)), json!({"a": 1, "b": 2, "text": "a: 1"}));
}

const APPLICATION: &str = "
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop, namespace: argocd}
spec:
  project: retail
  destination: {server: 'https://kubernetes.default.svc', namespace: store}
  sources:
    - path: other
      plugin: {name: argocd-templating-v1.0, parameters: [{name: values, string: 'wrong: true'}]}
    - path: app
      plugin:
        name: argocd-templating-v1.0
        env: [{name: TIER, value: gold}]
        parameters:
          - {name: set, map: {replicas: '2'}}
          - {name: valuesTemplate, string: 'request: {{ (argocd).project }} {{ (argocd).env.TIER }}'}
";

#[test]
fn an_application_gives_name_namespace_and_parameters_and_flags_win() {
    let folder = chart();
    folder.write("application.yaml", APPLICATION);
    let render = |flags: &[&str]| {
        run(program()
            .current_dir(folder.join("."))
            .args(["render", "app", "--offline", "--app=application.yaml"])
            .args(flags))
    };
    assert_eq!(render(&[]).names(), ["shop.store"]);
    assert_eq!(values(render(&[])), json!({"replicas": 2, "request": "retail gold"}));
    assert_eq!(render(&["-n", "other", "--param", "releaseName=next"]).names(), ["next.other"]);
    assert_eq!(values(render(&["--set", "replicas=3"]))["replicas"], 3);

    folder.write("application.yaml", APPLICATION.replace("argocd-templating-v1.0", "another"));
    render(&[]).fails_with(&["the Application shop", "uses another plugin"]);
}
