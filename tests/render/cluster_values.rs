//! These tests cover the parameter `valuesFrom`.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome};

const STATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: team-a}
data:
  values.yaml: "nested: {a: cluster, b: cluster}\ntext: '{{ not evaluated }}'"
  zones: 007,a=b,{c}
  empty: ""
  broken: "a: [b"
binaryData:
  packed: bmVzdGVkOiB7YTogcGFja2VkfQ==
---
apiVersion: v1
kind: Secret
metadata: {name: keys, namespace: shared}
stringData:
  values.yaml: "nested: {b: secret}"
  token: "s3cr3t\nmarker\n"
  broken: "a: 1\nb: *s3cr3t"
  scalar: s3cr3t
"#;

const SETTINGS: &str = "kind: ConfigMap, name: settings";
const KEYS: &str = "kind: Secret, name: keys, namespace: shared";

fn render(list: &str, flags: &[&str]) -> Outcome {
    let folder = Folder::with(&[
        ("state.yaml", STATE),
        ("chart/Chart.yaml", "{apiVersion: v2, name: probe, version: 1.0.0}"),
        ("chart/file.yaml", "nested: {a: file, c: file}"),
        ("chart/templates/a.yaml", "{apiVersion: v1, kind: Probe, metadata: {name: a}, values: {{ toJson .Values }} }"),
    ]);
    folder.render("chart", &[&["--state", "state.yaml", "--param", &format!("valuesFrom={list}")], flags].concat())
}

#[track_caller]
fn values(list: &str, flags: &[&str]) -> Value {
    render(list, flags).objects()[0]["values"].take()
}

#[test]
fn entries_are_merged_in_order() {
    for (list, expected) in [
        (
            format!("[{{{SETTINGS}}}, {{{KEYS}}}]"),
            json!({"nested": {"a": "cluster", "b": "secret"}, "text": "{{ not evaluated }}"}),
        ),
        (format!("[{{{SETTINGS}, valuesKey: packed}}]"), json!({"nested": {"a": "packed"}})),
        (format!("[{{{SETTINGS}, valuesKey: empty}}]"), json!({})),
        (
            format!("[{{{SETTINGS}, valuesKey: zones, targetPath: 'a\\.b.c[0]'}}]"),
            json!({"a.b": {"c": ["007,a=b,{c}"]}}),
        ),
        (format!("[{{{KEYS}, valuesKey: token, targetPath: token}}]"), json!({"token": "s3cr3t\nmarker\n"})),
        (
            format!("[{{{SETTINGS}, valuesKey: gone, optional: true}}, {{kind: Secret, name: gone, optional: true}}]"),
            json!({}),
        ),
        ("# None yet".to_owned(), json!({})),
    ] {
        assert_eq!(values(&list, &[]), expected, "{list}");
    }
}

#[test]
fn they_come_after_files_and_before_inline_values() {
    let flags = [
        "--param=valueFiles=[file.yaml]",
        "--param=values=nested: {b: inline}",
        "--param=valuesTemplate=seen: {{ .Values.nested.a }}",
    ];
    let values = values(&format!("[{{{SETTINGS}}}]"), &flags);
    assert_eq!(
        (&values["nested"], &values["seen"]),
        (&json!({"a": "cluster", "b": "inline", "c": "file"}), &json!("cluster"))
    );
}

#[test]
fn errors_name_the_entry_and_never_a_secrets_value() {
    let cases: &[(&str, &[&str])] = &[
        ("[{kind: Secret, name: gone}]", &["valuesFrom[0]", "Secret team-a/gone", "not found", "optional"]),
        (&format!("[{{{KEYS}}}, {{{KEYS}, valuesKey: gone}}]"), &["valuesFrom[1]", "no key \"gone\"", "scalar, token"]),
        (&format!("[{{{SETTINGS}, valuesKey: broken, optional: true}}]"), &["ConfigMap team-a/settings", "\"broken\""]),
        (&format!("[{{{KEYS}, valuesKey: broken}}]"), &["Secret shared/keys", "not a YAML map"]),
        (&format!("[{{{KEYS}, valuesKey: scalar}}]"), &["not a YAML map", "targetPath"]),
        (&format!("[{{{KEYS}, valuesKey: scalar, targetPath: 'a['}}]"), &["valuesFrom[0]"]),
        (&format!("[{{{SETTINGS}, key: a}}]"), &["unknown field `key`", "valuesKey"]),
        ("[{kind: Deployment, name: a}]", &["`ConfigMap` or `Secret`"]),
        ("[{kind: Secret, name: ''}]", &["empty name"]),
        (&format!("{{{SETTINGS}}}"), &["write a YAML list"]),
    ];
    for (list, phrases) in cases {
        let outcome = render(list, &[]);
        outcome.fails_with(phrases);
        assert!(!outcome.stderr.contains("s3cr3t"), "{}", outcome.stderr);
    }
}

#[test]
fn optional_does_not_forgive_a_failed_read() {
    render(&format!("[{{{SETTINGS}, optional: true}}]"), &["--max-answer=10"]).fails_with(&["--max-answer"]);
}

#[test]
fn a_target_in_a_list_holds_until_a_layer_sets_that_very_field() {
    let list = format!("[{{{KEYS}, valuesKey: scalar, targetPath: 'sinks[1].token'}}]");
    let cases: &[(&[&str], Value)] = &[
        (&["--param=values=sinks: [{a: x}, {b: x}]"], json!([{"a": "x"}, {"b": "x", "token": "s3cr3t"}])),
        (&["--param=values=sinks: [a]"], json!(["a", {"token": "s3cr3t"}])),
        (&["--param=valuesTemplate=sinks: [a, {b: x}]"], json!(["a", {"b": "x", "token": "s3cr3t"}])),
        (&["--set-json=sinks=[1, {}]"], json!([1, {"token": "s3cr3t"}])),
        (&["--param=values=sinks: [a, {token: own}]"], json!(["a", {"token": "own"}])),
        (&["--param=values=sinks: [a, {token: null}]"], json!(["a", {"token": null}])),
        (&["--param=values=sinks: [a, {token: own}]", "--set-json=sinks=[1, {}]"], json!([1, {}])),
        (&["--param=values=sinks: none"], json!("none")),
    ];
    for (flags, expected) in cases {
        assert_eq!(values(&list, flags)["sinks"], *expected, "{flags:?}");
    }
    let seen = ["--param=values=sinks: []", "--param=valuesTemplate=seen: {{ (last .Values.sinks).token }}"];
    assert_eq!(values(&list, &seen)["seen"], "s3cr3t");
}
