//! `helm install` answers some lookups in its own way: those of what is in `crds/`, and those in `NOTES.txt`.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, program, run};

const NO_OBJECTS: &str = "{apiVersion: v1, kind: List, items: []}";

fn definition(plural: &str, kind: &str, versions: &[&str]) -> String {
    let versions: Vec<_> = versions.iter().map(|name| json!({"name": name, "served": true})).collect();
    let spec = json!({"group": "a.example", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    let metadata = json!({"name": format!("{plural}.a.example")});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
        .to_string()
}

/// Creates a chart whose ConfigMap holds the value of `expression`, and whose subchart defines the kind `Pool`.
fn chart(expression: &str, notes: &str, state: &str) -> Folder {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {it: {{ EXPRESSION | toJson }}}}";
    Folder::with(&[
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("app/templates/a.yaml", &template.replace("EXPRESSION", expression)),
        ("app/templates/NOTES.txt", notes),
        ("app/charts/pools/Chart.yaml", "{apiVersion: v2, name: pools, version: 1.0.0}"),
        ("app/charts/pools/crds/pools.yaml", &definition("poolz", "Pool", &["v1", "v2"])),
        ("state.yaml", state),
    ])
}

fn value(outcome: &Outcome) -> Value {
    outcome.objects().pop().unwrap()["data"]["it"].take()
}

fn rbac(folder: &Folder) -> Outcome {
    run(program().current_dir(folder.join(".")).args([
        "rbac",
        "app",
        "--name=demo",
        "-n",
        "team-a",
        "--state=state.yaml",
    ]))
}

#[test]
fn what_is_in_crds_counts_as_installed_unless_there_is_no_cluster() {
    let crd = r#"(lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "poolz.a.example")"#;
    let cases = [
        (r#"lookup "a.example/v1" "Pool" "team-a" "main""#, json!({}), json!({})),
        (r#"(lookup "a.example/v2" "Pool" "" "").items"#, json!([]), Value::Null),
        (&format!(r#"dig "status" "acceptedNames" "kind" "none" {crd}"#), json!("Pool"), json!("none")),
        (
            r#"(lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items | toJson | contains "poolz""#,
            json!(true),
            json!(false),
        ),
        (r#".Capabilities.APIVersions.Has "a.example/v2/Pool""#, json!(true), json!(false)),
        (r#".Capabilities.APIVersions.Has "a.example/v3""#, json!(false), json!(false)),
    ];
    for (expression, installed, offline) in cases {
        for state in [NO_OBJECTS, &definition("others", "Other", &["v1", "v2"])] {
            assert_eq!(
                value(&chart(expression, "", state).render("app", &["--state=state.yaml"])),
                installed,
                "{expression}"
            );
        }
        assert_eq!(value(&chart(expression, "", "").render("app", &["--offline"])), offline, "{expression}");
    }
}

#[test]
fn a_kind_is_not_taken_for_empty_if_its_crd_is_skipped_or_it_has_objects_in_another_version() {
    let expression = r#"lookup "a.example/v2" "Pool" "team-a" "main""#;
    let skipping = ["--state=state.yaml", "--param=skipCrds=true"];
    chart(expression, "", NO_OBJECTS).render("app", &skipping).fails_with(&["does not serve"]);
    let older = "{apiVersion: a.example/v1, kind: Pool, metadata: {name: main, namespace: team-a}}";
    chart(expression, "", older).render("app", &["--state=state.yaml"]).fails_with(&["does not serve"]);
}

#[test]
fn rbac_knows_a_kind_from_the_charts_own_definition() {
    let outcome = rbac(&chart(r#"lookup "a.example/v1" "Pool" "team-a" "main""#, "", NO_OBJECTS));
    assert_eq!(outcome.objects()[1]["rules"][0]["resources"], json!(["poolz"]));
    assert_eq!(outcome.stderr, "");
}

#[test]
fn a_lookup_in_the_notes_is_not_made() {
    let notes =
        r#"{{ lookup "gone.example/v1" "Thing" "" "" }} {{ (lookup "v1" "Service" "team-a" "web").spec.clusterIP }}"#;
    let folder = chart("1", notes, NO_OBJECTS);
    let outcome = folder.render("app", &["--state=state.yaml", "--explain"]);
    assert_eq!(value(&outcome), 1);
    assert!(outcome.stderr.contains("No lookups"), "{}", outcome.stderr);
    assert!(rbac(&folder).objects().is_empty());
}

#[test]
fn the_notes_can_still_refuse_an_install() {
    let render = |notes, state| chart("1", notes, state).render("app", &["--state=state.yaml"]);
    render(r#"{{ fail "bad values" }}"#, NO_OBJECTS).fails_with(&["bad values"]);
    let demands_secret = r#"{{ if not (lookup "v1" "Secret" "team-a" "db") }}{{ fail "no database" }}{{ end }}"#;
    render(demands_secret, NO_OBJECTS).fails_with(&["no database"]);
    assert_eq!(
        value(&render(demands_secret, "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: team-a}}")),
        1
    );

    let outcome = render(r#"{{ required "no thing" (lookup "gone.example/v1" "Thing" "" "a").spec }}"#, NO_OBJECTS);
    assert_eq!(value(&outcome), 1);
    assert!(outcome.stderr.contains("this check of it is ignored"), "{}", outcome.stderr);
}
