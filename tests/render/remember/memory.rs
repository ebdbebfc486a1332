//! These tests cover the memory's Secret: its format, its failures, and the commands that handle it.

use std::fs;
use std::io::Write;

use data_encoding::BASE64;
use flate2::write::GzEncoder;
use serde_json::json;

use super::{MEMORY, REMEMBER, Release, secret};
use crate::support::{documents, program, project, run};

fn synced() -> Release {
    let mut release = Release::of(&secret(&["a: {{ randAlpha 20 }}", r#"b: {{ genPrivateKey "ecdsa" | quote }}"#]));
    release.sync();
    release
}

#[test]
fn a_memory_of_the_first_version_opens_whole() {
    let folder = project("tests/cases/formats/memory-v1");
    let arguments = ["render", "source", "--name=demo", "--namespace=team-a", "--state=deployed.yaml", REMEMBER];
    let mut deployed = documents(&fs::read_to_string(folder.join("deployed.yaml")).unwrap()).unwrap();
    deployed.retain(|object| object["kind"] != "Namespace");
    assert_eq!(run(program().current_dir(folder).args(arguments)).objects(), deployed);
}

#[test]
fn a_memory_that_cannot_be_used_fails_the_render() {
    let mut release = synced();
    let good = release.object("Secret", MEMORY).clone();
    let packed = BASE64.decode(good["data"]["memory.json.gz"].as_str().unwrap().as_bytes()).unwrap();
    let mut flipped = packed.clone();
    flipped[packed.len() / 2] ^= 1;
    let gzip = |text: &str| {
        let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(text.as_bytes()).unwrap();
        packer.finish().unwrap()
    };
    for (bytes, phrase) in [
        (flipped, "is damaged"),
        (packed[..packed.len() - 4].to_vec(), "is damaged"),
        (Vec::new(), "has no key memory.json.gz"),
        (gzip(r#"{"version": 1}"#), "is damaged"),
        (gzip(r#"{"version": 2}"#), "only a later release"),
    ] {
        release.object("Secret", MEMORY)["data"] = json!({"memory.json.gz": BASE64.encode(&bytes)});
        release.render(&[REMEMBER]).fails_with(&["Secret team-a/demo.demo.memory", phrase, "restore it from a backup"]);
    }
    release.object("Secret", MEMORY)["type"] = "Opaque".into();
    release.render(&[REMEMBER]).fails_with(&["has the type \"Opaque\""]);
}

#[test]
fn a_memory_that_no_secret_could_hold_fails_the_render() {
    let release = Release::of(&secret(&["a: x{{ randBytes 1100000 | sha256sum }}"]));
    release.render(&[REMEMBER]).fails_with(&["a Secret holds 1048576", "split the source"]);
}

#[test]
fn two_sources_may_not_share_a_memory() {
    let mut release = Release::of("");
    let plugin = json!({"name": "argocd-templating-v1.0", "parameters": [{"name": "remember", "string": "true"}]});
    let sources = json!([{"path": "app", "plugin": plugin}, {"path": "other", "plugin": plugin}]);
    let spec = json!({"destination": {"namespace": "team-a"}, "sources": sources});
    release.put(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "demo"}, "spec": spec}));
    release.render(&[REMEMBER]).fails_with(&["would share one memory", "releaseName"]);
}

#[test]
fn a_remembered_value_is_masked_in_an_error() {
    let mut release = synced();
    let value = release.secret("keys")["a"].clone();
    release.edit(&secret(&["a: {{ randAlpha 20 | fail }}"]));
    let outcome = release.render(&[REMEMBER]);
    outcome.fails_with(&["***"]);
    assert!(!outcome.stderr.contains(&value), "{}", outcome.stderr);
}

#[test]
fn a_saved_state_renders_and_has_none_of_the_values() {
    let mut release = synced();
    let template = fs::read_to_string(release.folder.join("app/templates/a.yaml")).unwrap();
    release.edit(&format!(r#"{template}{{{{ $_ := lookup "v1" "Secret" "team-a" "keys" }}}}"#));
    release.sync();
    release.render(&[REMEMBER, "--save-state=saved.yaml"]).objects();

    let saved = documents(&fs::read_to_string(release.folder.join("saved.yaml")).unwrap()).unwrap();
    let packed = saved.iter().find_map(|object| object["data"]["memory.json.gz"].as_str()).unwrap();
    let packed = BASE64.decode(packed.as_bytes()).unwrap();
    let memory = std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap();
    for value in release.secret("keys").values() {
        let line = value.lines().nth(1).unwrap_or(value);
        assert!(!memory.contains(line) && !memory.contains(&BASE64.encode(value.as_bytes())), "{memory}");
    }
    let again = release.folder.render("app", &["--state=saved.yaml", REMEMBER]).objects();
    assert_eq!(again[0]["stringData"]["a"], "replaced-a");
}

#[test]
fn rbac_grants_the_memory_and_the_secrets_to_take_over() {
    let release = Release::of(&secret(&["a: {{ randAlpha 20 }}"]));
    release.render(&[]).objects();
    let arguments = ["rbac", "app", "--name=demo", "--namespace=team-a", "--state=state.json", REMEMBER];
    let roles = run(program().current_dir(release.folder.join(".")).args(arguments)).stdout;
    assert!(roles.contains(MEMORY) && roles.contains("keys"), "{roles}");
}

#[test]
fn rbac_grants_what_the_first_upgrade_reads() {
    let release = Release::of(r#"{{ if .Release.IsUpgrade }}{{ $_ := lookup "v1" "Service" "team-a" "db" }}{{ end }}"#);
    release.render(&[]).objects();
    let arguments = ["rbac", "app", "--name=demo", "--namespace=team-a", "--state=state.json", REMEMBER];
    let roles = run(program().current_dir(release.folder.join(".")).args(arguments)).stdout;
    assert!(roles.contains("services"), "{roles}");
}

#[test]
fn a_short_or_lower_case_value_is_masked_too() {
    for draw in ["randAlpha 6", "randAlpha 20 | lower"] {
        let mut release = Release::of(&format!("{{{{ $a := {draw} }}}}{}", secret(&["a: '{{ $a }}'"])));
        release.sync();
        let value = release.secret("keys")["a"].clone();
        release.edit(&format!("{{{{ $a := {draw} }}}}{{{{ fail $a }}}}"));
        let outcome = release.render(&[REMEMBER]);
        outcome.fails_with(&["***"]);
        assert!(!outcome.stderr.contains(&value), "{}", outcome.stderr);
    }
}
