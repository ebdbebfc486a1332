//! These tests cover `render --explain`.

use crate::support::{Folder, Outcome};

const STATE: &str = "
{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: team-a}, stringData: {token: s3cr3t-marker, pin: '90210'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: file, namespace: team-a}, stringData: {f: 'db: {scheme: http, keys: [inner-marker]}'}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: team-a}}
";

const TOKEN: &str = r#"(fromSecret "team-a" "keys" "token" | b64dec)"#;
const CHANGES: &str = "Output that changes on every render";

fn explain(name: &str, template: &str) -> Outcome {
    Folder::with(&[("state.yaml", STATE), (&format!("app/{name}"), template)])
        .render("app", &["--state=state.yaml", "--explain"])
}

/// Returns the explanation of a render that succeeds, with each run of spaces collapsed to one.
#[track_caller]
fn explanation(template: &str) -> String {
    let outcome = explain("a.yaml", template);
    assert!(!outcome.objects().is_empty());
    outcome.stderr.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn object(kind: &str, field: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: {kind}\nmetadata:\n  name: out\n{field}:\n  fixed: YQ==\n  value: {value}\n")
}

#[test]
fn each_lookup_has_its_place_and_outcome() {
    let lookups = r#"{{ $_ := lookup "v1" "Secret" "team-a" "keys" }}
{{ $_ := lookup "v1" "Secret" "team-a" "gone" }}
{{ $_ := lookup "v1" "ConfigMap" "team-a" "" }}
"#;
    let text = explanation(&format!("{lookups}{}", object("ConfigMap", "data", "a")));
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    assert_eq!(lines[0], "Lookups, as nobody, in the state file state.yaml:");
    assert_eq!(lines[1..3], ["a.yaml:1:10 Secret team-a/keys found", "a.yaml:2:10 Secret team-a/gone empty"]);
    assert!(lines[3].starts_with("a.yaml:3:10 ") && lines[3].ends_with(" found 1") && lines.len() == 4, "{text}");
}

#[test]
fn a_failed_render_is_explained_without_secrets() {
    let outcome = explain(
        "a.yaml",
        &format!(r#"{{{{ lookup "v1" "Pod" "team-a" {TOKEN} }}}}{{{{ lookup "no.example/v1" "A" "" "a" }}}}"#),
    );
    outcome.fails_with(&["Pod team-a/***", "failed ("]);
    assert!(!outcome.stderr.contains("s3cr3t"), "{}", outcome.stderr);
}

#[test]
fn output_that_changes_is_pointed_out() {
    for (value, cause) in
        [("{{ randAlpha 20 }}", "draws a random value"), ("{{ now | date \"2006\" }}", "reads the clock")]
    {
        let text = explanation(&object("ConfigMap", "data", value));
        assert!(text.contains(&format!("{CHANGES}:\n ConfigMap out: data.value\nnote: a.yaml:7:13 {cause}")), "{text}");
    }
    let text = explanation("{apiVersion: v1, kind: Pod, metadata: {name: job-{{ randAlpha 9 }} } }");
    assert!(text.contains(": metadata.name"), "{text}");
    let handlebars = explain("a.yaml.hbs", &object("ConfigMap", "data", "{{uuidv4}}")).stderr;
    assert!(handlebars.contains("a.yaml.hbs:7:10 draws"), "{handlebars}");
}

#[test]
fn a_random_value_that_is_kept_or_unused_is_not() {
    let kept = r#"dig "data" "value" (randAlpha 20 | b64enc) (lookup "v1" "Secret" "team-a" "out")"#;
    for template in [
        object("Secret", "data", &format!("{{{{ {kept} }}}}")),
        object("Secret", "stringData", &format!("{{{{ {kept} | b64dec }}}}")),
        object("Secret", "stringData", &format!("{{{{ default (randAlpha 20) {TOKEN} }}}}")),
    ] {
        let text = explanation(&template);
        assert!(!text.contains(CHANGES) && !text.contains("outside a Secret"), "{text}");
    }
}

#[test]
fn a_secrets_value_elsewhere_is_pointed_out() {
    for value in [format!("https://user:{{{{ {TOKEN} }}}}@host"), format!("{{{{ b64enc {TOKEN} }}}}")] {
        let text = explanation(&object("ConfigMap", "data", &value));
        assert!(text.contains("Secret values outside a Secret:\n ConfigMap out: data.value\n"), "{text}");
    }
}

#[test]
fn so_is_a_number_and_each_object_with_a_generated_name() {
    let job = |prefix| {
        let pin = r#"{{ fromSecret "team-a" "keys" "pin" | b64dec }}"#;
        format!("---\napiVersion: batch/v1\nkind: Job\nmetadata: {{generateName: {prefix}}}\npin: {pin}\n")
    };
    let text = explanation(&(job("migrate-") + &job("seed-")));
    assert!(text.contains("outside a Secret:\n Job migrate-: pin\n Job seed-: pin\n"), "{text}");
}

#[test]
fn so_is_a_setting_from_a_secrets_file_unless_it_is_a_short_word() {
    for (field, is_reported) in [("keys", true), ("scheme", false)] {
        let value = format!(r#"{{{{ (fromSecret "team-a" "file" "f" | b64dec | fromYaml).db.{field} }}}}"#);
        let text = explanation(&object("ConfigMap", "data", &value));
        assert_eq!(text.contains("outside a Secret:\n ConfigMap out: data.value"), is_reported, "{text}");
    }
}
