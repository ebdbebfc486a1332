//! An install and each later upgrade are rendered as Helm would render them once.

use serde_json::json;

use super::{INPUT, REMEMBER, Release, deployment, input, mark, secret};

const STATE: &str = "state: '{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}'";
const OWN: &str = r#"(lookup "v1" "Secret" "team-a" "keys")"#;

pub fn deployed_application() -> serde_json::Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "demo"},
        "spec": {"destination": {"namespace": "team-a"}, "source": {"path": "app"}},
        "status": {"history": [{"id": 0}]},
    })
}

#[test]
fn only_the_sources_own_files_and_values_start_a_revision() {
    let template = secret(&[STATE, &format!("followed: {{{{ {INPUT}.key }}}}")]);
    for mut release in [Release::of(&template), Release::with(&[("app/a.yaml", &template)])] {
        release.put(input(json!({"key": "first"})));
        release.sync();
        release.folder.write("other/a.yaml", "elsewhere");
        release.put(input(json!({"key": "second"})));
        release.sync();
        assert_eq!(json!(release.secret("keys")), json!({"state": "1 true false", "followed": "second"}));

        release.folder.write("app/values.yaml", "a: 1");
        release.sync();
        assert_eq!(release.secret("keys")["state"], "2 false true");
        let outcome = release.render(&[REMEMBER, "--param=set={a: 2}"]);
        assert_eq!(outcome.objects()[0]["stringData"]["state"], "3 false true");
    }
}

#[test]
fn a_move_of_the_source_changes_nothing() {
    let mut release = Release::of(&secret(&[STATE, "a: x{{ randAlpha 20 }}"]));
    release.sync();
    let before = release.render(&[REMEMBER]).objects();
    std::fs::rename(release.folder.join("app"), release.folder.join("moved")).unwrap();
    assert_eq!(release.folder.render("moved", &["--state=state.json", REMEMBER]).objects(), before);
}

#[test]
fn a_chart_that_refuses_to_install_twice_does_not_trip_over_itself() {
    let refusal = format!("{{{{ if and .Release.IsInstall {OWN} }}}}{{{{ fail \"installed already\" }}}}{{{{ end }}}}");
    let mut release = Release::of(&(refusal + &secret(&[STATE])));
    release.sync();
    release.folder.write("app/values.yaml", "a: 1");
    release.sync();
    assert_eq!(release.secret("keys")["state"], "2 false true");
}

#[test]
fn lookups_see_own_objects_as_they_were_when_the_revision_began() {
    let by_name = format!("{{{{ dig \"data\" \"count\" \"\" {OWN} | b64dec | atoi | add1 | quote }}}}");
    let by_list = r#"{{ (lookup "v1" "Secret" "team-a" "").items | len | quote }}"#;
    let mut release = Release::of(&(secret(&[&format!("count: {by_name}")]) + &deployment(by_list)));
    for (revision, secrets) in [("1", "0"), ("2", "1"), ("3", "1")] {
        release.folder.write("app/values.yaml", format!("a: {revision}"));
        release.sync();
        assert_eq!((&*release.secret("keys")["count"], mark(&mut release)), (revision, json!(secrets)));
    }
}

#[test]
fn an_object_that_is_created_if_absent_stays_through_upgrades() {
    let guarded = format!("{{{{ if not {OWN} }}}}{}{{{{ end }}}}", secret(&["a: x{{ randAlpha 20 }}"]));
    let mut release = Release::of(&guarded);
    release.sync();
    let first = release.secret("keys");
    release.folder.write("app/values.yaml", "a: 1");
    release.sync();
    assert_eq!(release.secret("keys"), first);
}

#[test]
fn a_hook_that_is_made_if_absent_leaves_the_output_once_it_exists() {
    let hook = r#"{{ if not (lookup "v1" "PersistentVolumeClaim" "team-a" "data") }}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {helm.sh/hook: pre-install}}}
{{ end }}"#;
    let mut release = Release::of(&(secret(&["a: x{{ randAlpha 20 }}"]) + hook));
    let first = release.render(&[REMEMBER]);
    release.deploy(&first);
    let mut expected = first.objects();
    assert_eq!(expected.remove(1)["kind"], "PersistentVolumeClaim");
    assert_eq!(release.render(&[REMEMBER]).objects(), expected);
}

#[test]
fn notes_that_want_the_password_for_an_upgrade_only_warn() {
    let mut release = Release::of(&secret(&[STATE]));
    let notes = r#"{{ if .Release.IsUpgrade }}{{ fail "give the password" }}{{ else if .Values.wrong }}{{ fail "wrong" }}{{ end }}"#;
    release.folder.write("app/templates/NOTES.txt", notes);
    release.sync();
    release.folder.write("app/values.yaml", "a: 1");
    assert!(release.sync().contains("give the password"));
    assert_eq!(release.secret("keys")["state"], "2 false true");
    release.render(&[REMEMBER, "--set=wrong=true"]).fails_with(&["NOTES.txt"]);
}

#[test]
fn an_application_that_was_deployed_before_is_an_upgrade() {
    let mut release = Release::of(&secret(&[STATE]));
    release.put(deployed_application());
    release.sync();
    assert_eq!(release.secret("keys")["state"], "2 false true");
}

#[test]
fn but_it_is_installed_again_if_its_objects_are_gone_and_the_upgrade_needs_them() {
    let refusal = format!("{{{{ if and .Release.IsUpgrade (not {OWN}) }}}}{{{{ fail \"no password\" }}}}{{{{ end }}}}");
    let mut release = Release::of(&(refusal + &secret(&[STATE])));
    release.put(deployed_application());
    release.sync();
    assert_eq!(release.secret("keys")["state"], "1 true false");
}

#[test]
fn without_the_parameter_explain_names_it() {
    let template =
        format!("{{{{ if .Release.IsUpgrade }}}}{{{{ $_ := {OWN} }}}}{{{{ end }}}}{}", secret(&["a: x{{ uuidv4 }}"]));
    let release = Release::of(&template);
    let text = release.render(&["--explain"]).stderr;
    for phrase in ["Secret keys: stringData.a\n", "beside a lookup:\n  app/templates/a.yaml\n", "parameter remember"] {
        assert!(text.contains(phrase), "{text}");
    }
    assert!(!release.render(&["--explain", REMEMBER]).stderr.contains("help:"));
}

#[test]
fn what_a_revision_has_made_is_kept_when_a_change_of_data_takes_it_out() {
    let kept = secret(&[r#"a: x{{ lookup "v1" "Secret" "team-a" "keys" | dig "data" "a" (randAlpha 20) }}"#])
        .replace("name: keys", "name: keys, annotations: {helm.sh/resource-policy: keep}");
    let mut release = Release::of(&format!(r#"{{{{ if eq {INPUT}.state "on" }}}}{kept}{{{{ end }}}}"#));
    release.put(input(json!({"state": "on"})));
    release.sync();
    let first = release.secret("keys");
    release.list_in_status(&[("Secret", "keys")]);
    for state in ["off", "on"] {
        release.put(input(json!({"state": state})));
        release.sync();
        assert_eq!(release.secret("keys"), first, "{state}");
    }
}

#[test]
fn a_file_that_only_a_guarded_branch_reads_starts_no_revision() {
    let guarded = secret(&[r#"a: {{ .Files.Get "seed.txt" }}"#]);
    let template = format!(r#"{{{{ if not (lookup "v1" "Secret" "team-a" "keys") }}}}{guarded}{{{{ end }}}}"#);
    let always =
        secret(&[r#"a: {{ if lookup "v1" "Secret" "team-a" "keys" }}x{{ else }}{{ .Files.Get "seed.txt" }}{{ end }}"#]);
    for template in [template, always] {
        let template = template + &deployment("r{{ .Release.Revision }}");
        let mut release = Release::with(&[("app/a.yaml", &template), ("app/seed.txt", "x")]);
        release.sync();
        release.list_in_status(&[("Secret", "keys"), ("ConfigMap", "removed")]);
        release.folder.write("app/values.yaml", "a: b");
        release.sync();
        release.list_in_status(&[("Secret", "keys")]);
        release.sync();
        assert_eq!(mark(&mut release), "r2");
    }
}
