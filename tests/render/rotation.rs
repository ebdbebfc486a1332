//! These tests check how a render acts on the mark that `rotate` leaves.

use std::collections::BTreeMap;

use data_encoding::{BASE64, HEXLOWER};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Folder, Outcome, program, run};

const MARK: &str = ".argocd-templating.rotations";

/// This template generates every value once. With the value `lookup` set, it then copies them from the live Secrets.
const COPYING: &str = r#"
{{- $password := randAlphaNum 20 }}
{{- $authority := genCAWithKey "root" 365 (genPrivateKey "ecdsa") }}
{{- $server := genSignedCertWithKey "db" nil nil 365 $authority (genPrivateKey "ecdsa") }}
{{- $db := dict "password" $password "htpasswd" (htpasswd "app" $password) "salt" (randAlphaNum 20 | sha256sum) }}
{{- $ca := dict "ca.crt" $authority.Cert "ca.key" $authority.Key }}
{{- $tls := dict "ca.crt" $authority.Cert "tls.crt" $server.Cert "tls.key" $server.Key }}
{{- range $name, $data := dict "db" $db "ca" $ca "tls" $tls }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
{{- with and $.Values.lookup (lookup "v1" "Secret" $.Release.Namespace $name) }}
data: {{ toJson .data }}
{{- else }}
data:
  {{- range $key, $value := $data }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
{{- end }}
"#;

/// Holds a source, and the Secrets of a cluster to which its output is applied.
struct Release {
    folder: Folder,
    remember: bool,
    secrets: BTreeMap<String, Value>,
}

impl Release {
    /// Returns three releases: one keeps its values by lookup, one remembers them, and an upgraded one does both.
    fn of_each_kind() -> [Self; 3] {
        let mut releases = [Self::install(true, false), Self::install(false, true), Self::install(true, true)];
        releases[2].folder.write("app/notes.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}");
        releases[2].sync();
        releases
    }

    fn install(lookup: bool, remember: bool) -> Self {
        let folder = Folder::with(&[("app/secrets.yaml", COPYING), ("app/values.yaml", &format!("lookup: {lookup}"))]);
        let mut release = Self { folder, remember, secrets: BTreeMap::new() };
        release.sync();
        release
    }

    fn render(&self, flags: &[&str]) -> Outcome {
        let items: Vec<_> = self.secrets.values().collect();
        self.folder.write("state.yaml", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        let remember = format!("--param=remember={}", self.remember);
        self.folder.render("app", &[&["--state=state.yaml", &remember], flags].concat())
    }

    /// Applies the output as Argo CD does, and returns the keys that changed, as `SECRET/KEY`.
    fn sync(&mut self) -> Vec<String> {
        let mut changed = Vec::new();
        for mut secret in self.render(&[]).objects().into_iter().filter(|object| object["kind"] == "Secret") {
            let name = secret["metadata"]["name"].as_str().unwrap().to_owned();
            let live = self.secrets.remove(&name).unwrap_or_default();
            assert!(secret["data"][MARK].is_null());
            for (key, value) in secret["data"].as_object().unwrap() {
                if live["data"][key] != *value && !name.ends_with(".memory") {
                    changed.push(format!("{name}/{key}"));
                }
            }
            if let Some(mark) = live["data"].get(MARK) {
                secret["data"][MARK] = mark.clone();
            }
            secret["metadata"]["namespace"] = json!("team-a");
            secret["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] =
                json!(format!("demo:/Secret:team-a/{name}"));
            self.secrets.insert(name, secret);
        }
        changed.sort();
        changed
    }

    fn mark(&mut self, secret: &str, key: &str, value: Option<&str>) {
        let holder = if self.remember { "demo.demo.memory" } else { secret };
        self.mark_in(holder, secret, key, value);
    }

    fn mark_in(&mut self, holder: &str, secret: &str, key: &str, value: Option<&str>) {
        let digest = HEXLOWER.encode(&Sha256::digest(self.value(secret, key)));
        let rotation = json!({"replaces": [digest], "value": value.map(|value| BASE64.encode(value.as_bytes()))});
        let mark = json!({"version": 1, "seed": digest, "secrets": {format!("team-a/{secret}"): {key: rotation}}});
        self.secrets.get_mut(holder).unwrap()["data"][MARK] = json!(BASE64.encode(mark.to_string().as_bytes()));
    }

    fn value(&self, secret: &str, key: &str) -> String {
        let encoded = self.secrets[secret]["data"][key].as_str().unwrap();
        String::from_utf8(BASE64.decode(encoded.as_bytes()).unwrap()).unwrap()
    }
}

#[test]
fn what_is_derived_follows_and_the_rest_stays() {
    for mut release in Release::of_each_kind() {
        for (secret, key, value, expected) in [
            ("db", "password", None, &["db/htpasswd", "db/password"][..]),
            ("db", "password", Some("pin"), &["db/htpasswd", "db/password"]),
            ("db", "password", None, &["db/htpasswd", "db/password"]),
            ("db", "salt", None, &["db/salt"]),
            ("db", "htpasswd", None, &["db/htpasswd"]),
            ("tls", "tls.key", None, &["tls/tls.crt", "tls/tls.key"]),
            ("ca", "ca.key", None, &["ca/ca.crt", "ca/ca.key", "tls/ca.crt", "tls/tls.crt"]),
        ] {
            release.mark(secret, key, value);
            assert_eq!(release.sync(), expected, "{key}, remember: {}", release.remember);
            assert!(value.is_none_or(|value| release.value(secret, key) == value));
            assert_eq!(release.sync(), [""; 0], "{key}, remember: {}", release.remember);
        }
        let hash = release.value("db", "htpasswd");
        assert!(bcrypt::verify(release.value("db", "password"), hash.strip_prefix("app:").unwrap()).unwrap());
    }
}

#[test]
fn a_kept_url_and_a_kept_config_map_follow_the_password() {
    let guarded = r#"
{{- if not (lookup "v1" "Secret" .Release.Namespace "db") }}
{{- $user := randAlpha 10 | lower }}
{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  user: {{ b64enc $user }}
  password: {{ b64enc $password }}
  url: {{ printf "pg://%s:%s@db" $user $password | b64enc }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: sum, namespace: team-a}, data: {sum: x{{ sha256sum $password }}}}
{{- end }}
"#;
    let folder = Folder::with(&[("app/a.yaml", guarded)]);
    let mut release = Release { folder, remember: false, secrets: BTreeMap::new() };
    release.sync();
    let checksum =
        |release: &Release| format!("x{}", HEXLOWER.encode(&Sha256::digest(release.value("db", "password"))));
    let metadata = json!({"name": "sum", "namespace": "team-a", "annotations": {"argocd.argoproj.io/tracking-id": "demo:/ConfigMap:team-a/sum"}});
    let live =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"sum": checksum(&release)}});
    release.secrets.insert("sum".into(), live);

    release.mark("db", "password", None);
    let config_map = release.render(&[]).objects().into_iter().find(|object| object["kind"] == "ConfigMap").unwrap();
    assert_eq!(release.sync(), ["db/password", "db/url"]);

    let [user, password, url] = ["user", "password", "url"].map(|key| release.value("db", key));
    assert_eq!(url, format!("pg://{user}:{password}@db"));
    assert_eq!(config_map["data"]["sum"], checksum(&release));
}

#[test]
fn a_kept_url_follows_a_chosen_password_that_no_call_could_give() {
    let template = r#"
{{- $password := DRAW }}
{{- $data := dict "password" (b64enc $password) "url" (printf "pg://app:%s@db" $password | b64enc) }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {{ (lookup "v1" "Secret" .Release.Namespace "db").data | default $data | toJson }}
"#;
    for draw in ["print (randAlpha 1) (randAlphaNum 19)", "randAlphaNum 20 | lower"] {
        for remember in [false, true] {
            let folder = Folder::with(&[("app/a.yaml", &template.replace("DRAW", draw))]);
            let mut release = Release { folder, remember, secrets: BTreeMap::new() };
            release.sync();
            // In the first revision of a memory, lookups do not find the source's own Secret.
            release.folder.write("app/values.yaml", "upgraded: true");
            release.sync();
            release.mark("db", "password", Some("Chosen-By-Hand"));
            assert_eq!(release.sync(), ["db/password", "db/url"], "{draw}, remember {remember}");
            assert_eq!(release.value("db", "url"), "pg://app:Chosen-By-Hand@db");
            assert_eq!(release.sync(), [""; 0]);
        }
    }
}

#[test]
fn all_renders_before_the_sync_draw_the_same() {
    for mut release in Release::of_each_kind() {
        release.mark("db", "password", None);
        assert_eq!(release.render(&[]).objects(), release.render(&[]).objects());
    }
}

#[test]
fn a_secret_cannot_choose_the_values_of_another() {
    let mut release = Release::install(true, false);
    release.mark_in("tls", "db", "password", Some("planted"));
    assert_eq!(release.sync(), [""; 0]);
}

#[test]
fn a_damaged_mark_fails_the_render() {
    let mut release = Release::install(true, false);
    release.secrets.get_mut("db").unwrap()["data"][MARK] = json!("e30=");
    release.render(&[]).fails_with(&["Secret team-a/db", MARK, "damaged"]);
}

#[test]
fn a_saved_state_has_no_mark() {
    let mut release = Release::install(true, false);
    release.mark("db", "password", Some("chosen"));
    release.render(&["--save-state=saved.yaml"]).objects();
    assert!(!std::fs::read_to_string(release.folder.join("saved.yaml")).unwrap().contains(MARK));
}

#[test]
fn a_wrong_call_is_told_before_any_cluster_is_asked() {
    run(program().args(["rotate", "shop", "db", "--set-file", "password"])).ends_with(2, &["KEY=FILE"]);
    run(program().args(["rotate", "shop", "db", "--set-file", "a=/nonexistent"]))
        .fails_with(&["cannot read /nonexistent"]);
}
