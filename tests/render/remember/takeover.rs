//! A running install gets its first memory.

use serde_json::json;

use super::revisions::deployed_application;
use super::{MEMORY, REMEMBER, Release, secret};

fn running(template: &str) -> Release {
    let mut release = Release::of(template);
    release.deploy(&release.render(&[]));
    release.put(deployed_application());
    release
}

#[test]
fn live_values_are_taken_over_and_survive_the_next_upgrade() {
    let certificates = r#"{{ $word := randAlpha 20 }}{{ $ca := genCA "ca" 9 }}{{ $web := genSignedCert "web" nil (list "web") 9 $ca }}"#;
    let template = certificates.to_owned()
        + &secret(&[
            "word: {{ $word }}",
            "short: x{{ randAlpha 5 }}",
            "twice: {{ randAlpha 20 | b64enc | quote }}",
            r#"users: {{ htpasswd "ann" $word }}"#,
            r#"signing: {{ genPrivateKey "ecdsa" | quote }}"#,
            "ca.crt: {{ quote $ca.Cert }}",
            "tls.crt: {{ quote $web.Cert }}",
            "tls.key: {{ quote $web.Key }}",
            "app.ini: |\n    a = {{ randAlpha 20 }}\n    b = {{ randAlpha 20 }}",
        ]);
    let mut release = running(&template);
    let before = release.secret("keys");
    assert_eq!(release.sync(), "");
    assert_eq!(release.secret("keys"), before);
    release.edit(&format!("# A comment.\n{template}"));
    release.sync();
    assert_eq!(release.secret("keys"), before);
}

#[test]
fn what_cannot_be_taken_over_is_named_beforehand() {
    let config_map = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: ids}, data: {id: x{{ uuidv4 }} } }";
    let release = running(&(secret(&["a: x{{ uuidv4 }}", "b: x{{ uuidv4 | sha256sum }}"]) + config_map));
    let text = release.render(&[REMEMBER, "--explain"]).stderr;
    assert!(text.contains("changes them: Secret team-a/keys: data.b; ConfigMap team-a/ids: data.id\n"), "{text}");
}

#[test]
fn a_secret_is_taken_over_from_helm_but_not_from_a_stranger() {
    for (annotations, is_taken) in [(json!({"meta.helm.sh/release-name": "demo"}), true), (json!({}), false)] {
        let mut release = Release::of(&secret(&["a: {{ randAlpha 20 }}"]));
        let metadata = json!({"name": "keys", "annotations": annotations});
        release.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": "live"}}));
        release.sync();
        assert_eq!(release.secret("keys")["a"] == "live", is_taken);
    }
}

#[test]
fn a_lookup_goes_on_finding_a_secret_that_becomes_the_applications_own() {
    let kept = r#"a: x{{ dig "data" "a" (uuidv4 | sha1sum) (lookup "v1" "Secret" "team-a" "keys") | trunc 4 }}"#;
    let mut release = Release::of(&secret(&[kept]));
    release.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "data": {"a": "bGl2"}}));
    release.sync();
    assert_eq!(release.secret("keys")["a"], "xbGl2");
}

#[test]
fn a_deleted_memory_is_made_again_from_the_live_secrets() {
    let mut release = Release::of(&secret(&["a: {{ randAlpha 20 }}"]));
    release.sync();
    let before = release.secret("keys");
    release.live.retain(|(_, name), _| name != MEMORY);
    release.sync();
    assert_eq!(release.secret("keys"), before);
}
