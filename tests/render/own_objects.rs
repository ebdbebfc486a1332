//! An Application's own objects stay in its output, though a template leaves out what exists.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, config_map};

fn live(kind: &str, name: &str, application: &str) -> Value {
    let id = format!("{application}:/{kind}:team-a/{name}");
    let metadata = json!({"name": name, "namespace": "team-a", "annotations": {"argocd.argoproj.io/tracking-id": id}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

/// In `template`, `HAS(a)` looks up the ConfigMap `a`, and `MAKE(a)` gives it.
fn render(template: &str, state: &[Value]) -> Outcome {
    let mut template = template.to_owned();
    for name in ["a", "b"] {
        template =
            template.replace(&format!("HAS({name})"), &format!(r#"(lookup "v1" "ConfigMap" "team-a" "{name}")"#));
        template = template.replace(&format!("MAKE({name})"), &format!("\n---\n{}", config_map(name)));
    }
    let state = json!({"apiVersion": "v1", "kind": "List", "items": state}).to_string();
    Folder::with(&[("app/a.yaml", &template), ("state.yaml", &state)]).render("app", &["--state=state.yaml"])
}

#[test]
fn an_object_is_kept_exactly_if_its_absence_would_bring_it_back() {
    let state = [live("ConfigMap", "a", "demo"), live("ConfigMap", "b", "demo")];
    let cases: [(&str, &[&str]); 7] = [
        ("{{ if not HAS(a) }}MAKE(a){{ end }}", &["a"]),
        ("{{ $_ := HAS(a) }}MAKE(a)", &["a"]),
        ("{{ $_ := HAS(a) }}", &[]),
        ("{{ if not HAS(a) }}MAKE(a){{ end }}{{ $_ := HAS(b) }}", &["a"]),
        ("{{ if not (or HAS(a) HAS(b)) }}MAKE(a)MAKE(b){{ end }}", &["a", "b"]),
        ("{{ if and HAS(b) (not HAS(a)) }}MAKE(a){{ end }}", &["a"]),
        (r#"{{ if not (lookup "v1" "ConfigMap" "team-a" "").items }}MAKE(a){{ end }}"#, &["a"]),
    ];
    for (template, names) in cases {
        assert_eq!(render(template, &state).names(), names, "{template}");
    }
}

#[test]
fn another_applications_object_is_left_out() {
    assert!(render("{{ if not HAS(a) }}MAKE(a){{ end }}", &[live("ConfigMap", "a", "other")]).objects().is_empty());
}

#[test]
fn an_object_in_a_list_counts_as_given() {
    let list = "{{ $_ := HAS(a) }}{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}";
    assert_eq!(render(list, &[live("ConfigMap", "a", "demo")]).objects().len(), 1);
}

#[test]
fn a_kept_object_has_its_live_values_and_nothing_that_the_server_set() {
    let template = r#"{{ if not (lookup "v1" "Service" "team-a" "web") }}
        {apiVersion: v1, kind: Service, metadata: {name: web, finalizers: [a.example/b], labels: {token: {{ randAlpha 9 }}}}}
        {{ end }}"#;
    let mut service = live("Service", "web", "demo");
    let metadata = json!({
        "labels": {"token": "first"}, "finalizers": ["a.example/b"], "uid": "1", "resourceVersion": "7", "generation": 2,
        "creationTimestamp": "2026-01-01T00:00:00Z", "managedFields": [{}], "ownerReferences": [{"name": "x"}],
    });
    service["metadata"].as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
    service["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = json!("{}");
    service["spec"] = json!({"ports": [{"port": 1_000_000}], "clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"]});
    service["status"] = json!({"loadBalancer": {}});
    let expected = json!({
        "apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 1_000_000}]},
        "metadata": {"name": "web", "namespace": "team-a", "labels": {"token": "first"}, "finalizers": ["a.example/b"]},
    });
    assert_eq!(render(template, &[service]).objects(), [expected]);
}

#[test]
fn an_object_that_the_source_cannot_do_without_is_kept() {
    let template = r#"{{ $_ := required "it must exist" HAS(a).metadata }}"#;
    let outcome = render(template, &[live("ConfigMap", "a", "demo")]);
    assert_eq!(outcome.names(), ["a"]);
    assert!(outcome.stderr.contains("ConfigMap team-a/a is kept as it is"), "{}", outcome.stderr);
}

#[test]
fn a_failed_lookup_in_the_extra_render_fails_the_render() {
    let template = r#"{{ if not HAS(a) }}{{ lookup "gone.example/v1" "Thing" "" "" }}MAKE(a){{ end }}"#;
    render(template, &[live("ConfigMap", "a", "demo")]).fails_with(&["gone.example/v1", "ConfigMap team-a/a"]);
}
