//! These tests run `render` with a name or an Application.

use crate::support::{Folder, Outcome, config_map, program, run};

#[test]
fn a_name_with_an_underscore_is_kept_whole() {
    let folder = Folder::with(&[("a.yaml", &config_map("{{ .Release.Name }} {{ (argocd).name }}"))]);
    let outcome = run(program().arg("render").arg(folder.join(".")).args(["--offline", "--name", "my_app"]));
    assert_eq!(outcome.names(), ["my_app my_app"]);
}

/// Creates a chart, a checkout with values and manifests, and an Application that has all three as native sources.
fn shop() -> Folder {
    let application = "
        kind: Application
        metadata: {name: shop}
        spec:
          destination: {namespace: shop}
          sources:
            - {repoURL: https://git.example/config, ref: values}
            - repoURL: https://charts.example
              chart: web
              targetRevision: 1.0.0
              helm:
                valueFiles: [large.yaml, $values/prod.yaml]
                parameters: [{name: c, value: $ARGOCD_APP_NAME}]
            - {repoURL: https://git.example/config, path: plain}";
    Folder::with(&[
        ("app.yaml", application),
        ("charts/web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("charts/web/large.yaml", "{a: large, b: large}"),
        ("charts/web/templates/a.yaml", &config_map("{{ .Values.a }}-{{ .Values.b }}-{{ .Values.c }}")),
        ("charts/web/templates/b.yaml", &config_map("second")),
        ("config/prod.yaml", "b: prod"),
        ("config/plain/a.yaml", &config_map("{{ as it is }}")),
        ("config/plain/deeper/a.yaml", &config_map("not read")),
    ])
}

fn render(folder: &Folder, flags: &[&str]) -> Outcome {
    run(program().current_dir(folder.join(".")).args(["render", "--offline", "--app", "app.yaml"]).args(flags))
}

const REPOSITORIES: [&str; 2] = ["--repo=https://charts.example/=charts", "--repo=git@git.example:config.git=config"];

#[test]
fn every_source_of_a_native_application_is_rendered() {
    let folder = shop();
    assert_eq!(render(&folder, &REPOSITORIES).names(), ["large-prod-shop", "second", "{{ as it is }}"]);
    assert_eq!(render(&folder, &["config/plain"]).names(), ["{{ as it is }}"]);
    render(&folder, &REPOSITORIES[..1]).fails_with(&["--repo 'https://git.example/config=DIR'"]);
    render(&folder, &REPOSITORIES[1..]).fails_with(&["does not download web"]);
    render(&folder, &["charts/web"]).fails_with(&["leave DIR out"]);
    render(&folder, &["--repo", "config"]).ends_with(2, &["URL=DIR"]);

    // A failure in the last source leaves out the first one's output too.
    folder.write("config/plain/b.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: [");
    render(&folder, &REPOSITORIES).fails_with(&["b.yaml"]);
}

#[test]
fn an_application_set_is_not_taken_for_an_application() {
    render(&Folder::with(&[("app.yaml", "kind: ApplicationSet")]), &[]).fails_with(&["argocd appset generate"]);
}

#[test]
fn show_only_picks_templates_as_helm_does() {
    let folder = shop();
    let show = |flags: &[&str]| render(&folder, &[&REPOSITORIES, flags].concat());
    assert_eq!(show(&["--show-only", "templates/b.yaml"]).names(), ["second"]);
    assert_eq!(show(&["-s", "templates/b.yaml", "-s", "templates/a*"]).names(), ["second", "large-prod-shop"]);
    show(&["-s", "templates/c.yaml"]).fails_with(&["could not find template templates/c.yaml"]);
}
