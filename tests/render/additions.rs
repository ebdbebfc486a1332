//! Helm 4.2.0 lacks these functions, so their answers cannot be recorded from it: Open Cluster Management's, label
//! selectors, and the durations of Helm's main branch.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome};

const STATE: &str = r#"
{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: login}, data: {password: aHVudGVyMg==}}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: shop, name: site}
data: {size: "3", ports: "[80, 443]", motto: "one\ntwo\n", code: "{{ fail \"evaluated\" }}"}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: empty}}
---
{apiVersion: cluster.open-cluster-management.io/v1alpha1, kind: ClusterClaim, metadata: {name: region}, spec: {value: north}}
---
{apiVersion: v1, kind: Node, metadata: {name: a, labels: {node-role.kubernetes.io/infra: "", zone: east}}}
---
{apiVersion: v1, kind: Node, metadata: {name: b, labels: {node-role.kubernetes.io/infra: "", node-role.kubernetes.io/worker: ""}}}
---
{apiVersion: v1, kind: Node, metadata: {name: c, labels: {node-role.kubernetes.io/infra: "", node-role.kubernetes.io/storage: ""}}}
"#;

fn render(value: &str) -> Outcome {
    let template = format!("apiVersion: example.com/v1\nkind: Probe\nmetadata:\n  name: probe\nvalue: {value}\n");
    Folder::with(&[("source/probe.yaml", &template), ("state.yaml", STATE)])
        .render("source", &["--state", "state.yaml"])
}

#[track_caller]
fn check(cases: &[(&str, Value)]) {
    for (template, expected) in cases {
        assert_eq!(render(template).objects()[0]["value"], *expected, "{template}");
    }
}

#[test]
fn keys_and_claims_are_read() {
    check(&[
        (r#"'{{ fromSecret "shop" "login" "password" }}'"#, json!("aHVudGVyMg==")),
        (r#"'{{ fromSecret "shop" "login" "password" | base64dec | base64enc | base64dec }}'"#, json!("hunter2")),
        (r#"'{{ fromConfigMap "shop" "site" "size" }}{{ fromConfigMap "shop" "empty" "size" }}'"#, json!("3")),
        (r#"'{{ fromConfigMap "shop" "site" "code" }}'"#, json!("{{ fail \"evaluated\" }}")),
        (r#"'{{ fromClusterClaim "region" }}/{{ lookupClusterClaim "region" }}'"#, json!("north/north")),
        (r#"'{{ lookupClusterClaim "absent" }}'"#, json!("")),
    ]);
}

#[test]
fn typed_functions_remove_the_quotes() {
    check(&[
        (r#"'{{ fromConfigMap "shop" "site" "size" | toInt }}'"#, json!(3)),
        (r#""{{ "True" | toBool }}""#, json!(true)),
        (r#"'{{ "yes" | toBool }}'"#, json!(false)),
        (r#"'{{ fromConfigMap "shop" "site" "ports" | toLiteral }}'"#, json!([80, 443])),
        (r#"'{{ copySecretData "shop" "login" }}'"#, json!({"password": "aHVudGVyMg=="})),
        (r#"'{{ copyConfigMapData "shop" "empty" }}'"#, Value::Null),
        ("|\n    {{ fromConfigMap \"shop\" \"site\" \"motto\" | autoindent }}", json!("one\ntwo\n")),
    ]);
}

#[test]
fn the_names_in_capitals_read_and_write_any_value() {
    check(&[
        ("{{ fromJSON `[80, {\"a\": null}]` | toJSON }}", json!([80, {"a": null}])),
        ("{{ mustFromJSON `[1]` | mustToJSON }}", json!([1])),
        ("'{{ toJSON `<` }} {{ toRawJSON `<` }} {{ mustToRawJSON `<` }}'", json!(r#""\u003c" "<" "<""#)),
        ("{{ fromYAML `[1000000, b]` | first }}", json!(1_000_000)),
        ("{{ fromYAML `a: [1]` | toYAML | quote }}", json!("a:\n  - 1")),
    ]);
}

#[test]
fn a_result_that_stands_for_an_error_is_kept_as_in_helm_and_warned_of() {
    for (template, value, advice) in [
        ("{{ fromJson `[80]` | keys }}", json!(["Error"]), "use fromJsonArray for a list, or fromJSON"),
        ("{{ fromYaml `- 80` | keys }}", json!(["Error"]), "use fromYamlArray for a list, or fromYAML"),
        ("{{ fromJSON `[80` | toJson }}", Value::Null, "mustFromJSON"),
    ] {
        let outcome = render(template);
        assert_eq!(outcome.objects()[0]["value"], value);
        assert!(outcome.stderr.contains("probe.yaml:5:11: ") && outcome.stderr.contains(advice), "{outcome:?}");
    }
    assert_eq!(render("{{ fromJson `{\"Error\": 1}` | keys }}").stderr, "");
}

#[test]
fn nodes_are_chosen_by_role_and_by_label() {
    let names = |list: &str| format!("'{{{{ range ({list}).items }}}}{{{{ .metadata.name }}}}{{{{ end }}}}'");
    check(&[
        (&names(r#"getNodesWithExactRoles "infra""#), json!("ab")),
        (&names(r#"getNodesWithExactRoles "storage" "infra""#), json!("c")),
        (&names(r#"lookup "v1" "Node" "" "" "node-role.kubernetes.io/infra" "zone!=east""#), json!("bc")),
        (r#"[{{ hasNodesWithExactRoles "infra" }}, {{ hasNodesWithExactRoles "storage" }}]"#, json!([true, false])),
    ]);
}

#[test]
fn durations_are_converted() {
    check(&[
        (
            r#"[{{ durationSeconds "1m30s" }}, {{ durationMinutes 90 }}, {{ durationHours " 5400 " }}]"#,
            json!([90, 1.5, 1.5]),
        ),
        (
            r#"[{{ durationDays "36h" }}, {{ durationWeeks "84h" }}, {{ durationSeconds "soon" }}]"#,
            json!([1.5, 0.5, 0]),
        ),
        ("[{{ durationMilliseconds 2.5 }}, {{ durationMicroseconds -1 }}]", json!([2500, -1_000_000])),
        (r#"{{ mustToDuration "1µs" | durationNanoseconds }}"#, json!(1000)),
        (r#"[{{ durationRoundTo "90s" "1m" }}, {{ durationTruncateTo -90 60 }}]"#, json!(["2m0s", "-1m0s"])),
        (r#"[{{ durationRoundTo 90 "soon" }}, {{ durationTruncateTo nil 1 }}]"#, json!(["1m30s", "0s"])),
    ]);
}

#[test]
fn a_failure_says_what_is_wrong() {
    let cases = [
        (r#"{{ copyConfigMapData "shop" "absent" }}"#, "ConfigMap shop/absent was not found"),
        (r#"{{ fromClusterClaim "absent" }}"#, "lookupClusterClaim"),
        (r#"{{ fromSecret "shop" "" "password" }}"#, "must not be empty"),
        (r#"{{ fromConfigMap "shop" "site" "motto" | toLiteral }}"#, "new lines are not allowed"),
        (r#"{{ getNodesWithExactRoles " " }}"#, "at least one role"),
        (r#"{{ "hunter2" | protect }}"#, "nothing in Argo CD could decrypt it"),
        ("{{hub .ManagedClusterName hub}}", "Open Cluster Management's hub"),
        ("{{ fromYAML `a: b: c` }}", "error calling fromYAML"),
        (r#"{{ mustToDuration "1d" }}"#, "could not parse duration"),
        ("{{ mustToDuration 1e10 }}", "overflow"),
        ("{{ randAlpha 99999999999 }}", "--max-output"),
        (r#"{{ fromSecret "shop" "login" "password" | b64dec | semver }}"#, r#"invalid semantic version "***""#),
    ];
    for (template, phrase) in cases {
        render(template).fails_with(&[phrase, "probe.yaml"]);
    }
}
