//! These tests run `render --save-state` against a larger state file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::Folder;

const STATE: &str = r#"
apiVersion: v1
kind: Secret
metadata:
  name: keys
  namespace: team-a
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"stringData": {"token": "marker-earlier"}}'
    copy: 'token=marker-token'
stringData:
  token: marker-token
  looks-like-a-map: 'marker: a'
  values.yaml: 'database: {password: marker-nested, port: 5432, tls: true}'
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: unread, namespace: team-a}}
---
{apiVersion: shop.example/v1, kind: Shelf, metadata: {name: top}, spec: {switch: 'on', size: 9007199254740993}}
---
{apiVersion: other.example/v1, kind: Cart, metadata: {name: a, namespace: elsewhere}}
"#;

const TEMPLATE: &str = r#"
apiVersion: v1
kind: Probe
metadata: {name: a}
token: {{ fromSecret "team-a" "keys" "token" | b64dec }}
values: {{ toJson .Values }}
shelf: {{ lookup "shop.example/v1" "Shelf" "" "top" | toJson }}
shelves: {{ (lookup "shop.example/v1" "Shelf" "" "").items | len }}
carts: {{ lookup "other.example/v1" "Cart" "team-a" "" | toJson }}
apis: {{ toJson .Capabilities.APIVersions }}
"#;

const VALUES: &str = "--param=valuesFrom=[{kind: Secret, name: keys}]";

fn folder() -> Folder {
    Folder::with(&[("all.yaml", STATE), ("app/a.yaml", TEMPLATE)])
}

#[test]
fn with_its_secrets_a_saved_state_gives_the_same_output() {
    let folder = folder();
    folder.write("saved.yaml", "an older file");
    let first = folder.render("app", &[VALUES, "--state=all.yaml", "--save-state=saved.yaml", "--save-secrets"]);
    assert_eq!(first.objects(), folder.render("app", &[VALUES, "--state=saved.yaml"]).objects());
    assert!(!fs::read_to_string(folder.join("saved.yaml")).unwrap().contains("unread"));
    assert_eq!(fs::metadata(folder.join("saved.yaml")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn secret_values_are_replaced() {
    let folder = folder();
    let mut expected = folder.render("app", &[VALUES, "--state=all.yaml", "--save-state=saved.yaml"]).objects();
    assert_eq!(expected[0]["token"], "marker-token");
    expected[0]["token"] = json!("replaced-token");
    expected[0]["values"] = json!({"database": {"password": "replaced", "port": 1, "tls": true}});
    assert_eq!(folder.render("app", &[VALUES, "--state=saved.yaml"]).objects(), expected);

    let all_of_it = r#"{{ $secret := lookup "v1" "Secret" "team-a" "keys" }}
{apiVersion: v1, kind: Probe, metadata: {{ toJson $secret.metadata }}, data: [{{ range $secret.data }}{{ b64dec . | quote }},{{ end }}]}"#;
    let shown = folder.write("all/a.yaml", all_of_it).render("all", &["--state=saved.yaml"]).objects()[0].to_string();
    assert!(!shown.contains("marker"), "{shown}");
}

#[test]
fn a_failed_render_leaves_the_file_alone() {
    let folder = folder();
    folder.write("saved.yaml", "precious").write("app/b.yaml", r#"{{ fail "broken" }}"#);
    folder.render("app", &["--state=all.yaml", "--save-state=saved.yaml"]).fails_with(&["broken"]);
    assert_eq!(fs::read_to_string(folder.join("saved.yaml")).unwrap(), "precious");
}

#[test]
fn a_file_that_cannot_be_written_fails_the_render() {
    folder()
        .render("app", &["--state=all.yaml", "--save-state=gone/saved.yaml"])
        .fails_with(&["cannot write gone/saved.yaml"]);
}
