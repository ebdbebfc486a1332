//! These tests run `rotate` under prune and self-heal. `ROTATIONS=20` repeats each kind of rotation 20 times.

use std::collections::BTreeMap;
use std::fs;

use data_encoding::BASE64;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::rig::{
    Application, ApplicationBuilder, Argo, Outcome, Repository, Tenant, eventually, eventually_equal, folder, run,
};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: database, version: 1.0.0}");

/// Each chart sets `$password` and `$token`, and this template renders the Secret from them.
const OBJECTS: &str = r#"
apiVersion: v1
kind: Secret
metadata:
  name: database
  annotations: {{ .Values.annotations | default dict | toJson }}
data:
  user: {{ b64enc "app" }}
  password: {{ b64enc $password }}
  token: {{ b64enc $token }}
  url: {{ printf "db://app:%s@db?token=%s" $password $token | b64enc }}
"#;
const CHECKSUM: &str =
    "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: output}, data: {sum: x{{ sha256sum $password }}}}\n";

const DRAW: &str = "{{- $password := randAlphaNum 24 }}{{- $token := randAlphaNum 32 }}";
/// Like Bitnami's charts, this template fails if the Secret exists and lacks a key.
const LOOK_UP: &str = r#"
{{- with lookup "v1" "Secret" .Release.Namespace "database" }}
{{- $password = required "the Secret has no password" .data.password | b64dec }}
{{- $token = required "the Secret has no token" .data.token | b64dec }}
{{- end }}
{{- if eq $password "forbidden" }}{{ fail "that password is not allowed" }}{{ end }}"#;

fn drawing_chart() -> Repository {
    chart(&[DRAW, OBJECTS, CHECKSUM].concat())
}

fn lookup_chart() -> Repository {
    chart(&[DRAW, LOOK_UP, OBJECTS, CHECKSUM].concat())
}

#[test]
fn a_value_that_is_kept_by_lookup_is_rotated_under_a_parent() {
    let argo = Argo::shared();
    let tenant = tenant(&argo);
    let repository = lookup_chart();
    let (_parent, application) = under_parent(&argo, &tenant, argo.application(&tenant, &repository));
    Deployed::new(&argo, &tenant, &application).rotates_in_every_way();
}

#[test]
fn a_remembered_value_is_rotated_under_a_parent() {
    let argo = Argo::shared();
    let tenant = tenant(&argo);
    let repository = drawing_chart();
    let child = argo.application(&tenant, &repository).parameter("remember", "true");
    let (_parent, application) = under_parent(&argo, &tenant, child);
    Deployed::new(&argo, &tenant, &application).rotates_in_every_way();
    assert_eq!(tenant.get("Secret", "database")["data"].as_object().unwrap().len(), 4);
}

#[test]
fn a_value_that_is_both_remembered_and_looked_up_is_rotated_after_an_upgrade() {
    let argo = Argo::shared();
    let tenant = tenant(&argo);
    let repository = lookup_chart();
    let application = argo.application(&tenant, &repository).parameter("remember", "true").create();
    let deployed = Deployed::new(&argo, &tenant, &application);
    deployed.commit(&repository, "2");
    deployed.rotates_in_every_way();

    let rotated = deployed.data();
    deployed.commit(&repository, "3");
    assert_eq!(deployed.data(), rotated);
}

#[test]
fn a_secret_that_is_a_hook_or_is_created_if_absent_is_rotated() {
    let argo = Argo::shared();
    let hook = lookup_chart();
    hook.commit(&[("values.yaml", "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}")]);
    let guard = r#"{{- if not (lookup "v1" "Secret" .Release.Namespace "database") }}"#;
    let guarded = chart(&[guard, DRAW, OBJECTS, "{{- end }}"].concat());
    for repository in [hook, guarded] {
        let tenant = tenant(&argo);
        let application = argo.application(&tenant, &repository).create();
        let deployed = Deployed::new(&argo, &tenant, &application);
        let rotated = deployed.rotates(&["--key", "password"], &["password", "url"]);
        application.hard_refresh();
        deployed.commit(&repository, "2");
        assert_eq!(deployed.data(), rotated);
    }
}

#[test]
fn a_rotated_value_is_back_after_a_rollback_and_a_roll_forward() {
    let argo = Argo::shared();
    for (repository, remember, is_manual) in
        [(lookup_chart(), "false", false), (drawing_chart(), "true", false), (lookup_chart(), "false", true)]
    {
        let tenant = tenant(&argo);
        let application = argo.application(&tenant, &repository).parameter("remember", remember).create();
        let deployed = Deployed::new(&argo, &tenant, &application);
        let first = deployed.data();
        deployed.commit(&repository, "2");
        let set_policy =
            |automated: Value| application.patch(json!({"spec": {"syncPolicy": {"automated": automated}}}));

        if is_manual {
            set_policy(Value::Null);
            assert!(deployed.rotate(&["--key", "password"]).success().contains("A sync is still needed"));
            assert_eq!(deployed.data(), first);
            application.sync();
        } else {
            deployed.rotates(&["--key", "password"], &["password", "url"]);
            set_policy(Value::Null);
        }
        let rotated = deployed.data();
        assert_ne!(rotated, first);

        // Self-heal may just have begun one more sync from a stale cache, and Argo CD refuses a rollback meanwhile.
        let rollback = eventually("no sync holds up the rollback", || {
            let outcome = run(argo.cli().args(["app", "rollback", &application.name, "0"]));
            if outcome.stderr.contains("another operation is already in progress") { Err(outcome) } else { Ok(outcome) }
        });
        rollback.success();
        eventually_equal(first, || deployed.data());
        application.hard_refresh();
        set_policy(json!({"prune": true, "selfHeal": true}));
        deployed.commit(&repository, "3");
        assert_eq!(deployed.data(), rotated);
    }
}

#[test]
fn what_cannot_be_rotated_is_left_as_it_was_with_the_reason() {
    let argo = Argo::shared();
    let tenant = tenant(&argo);
    let repository = lookup_chart();
    let application = argo.application(&tenant, &repository).create();
    let deployed = Deployed::new(&argo, &tenant, &application);
    let before = tenant.get("Secret", "database")["data"].take();
    tenant.put_secret("foreign", &[("password", "theirs")]);

    for (flags, reason) in [
        (&["--key", "pasword"][..], "has no key pasword. It has: password, token, url, user"),
        (&["--key", "user"], "the same user as before"),
        (&["--set", "password=forbidden"], "nothing was changed"),
        (&["--set", "hunter2hunter2"], "--set takes KEY=VALUE"),
        (&["--set", "password="], "is empty"),
        (&["--key", "token", "--set", "token=hunter2hunter2"], "named twice"),
    ] {
        let error = deployed.rotate(flags).failure();
        assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
        assert_eq!(tenant.get("Secret", "database")["data"], before, "{flags:?}");
        application.wait_until_synced();
    }
    for (secret, reason) in [("foreign", "was not deployed by the Application"), ("none", "does not exist")] {
        let error = run(argo.cluster.plugin().args(["rotate", &application.name, secret])).failure();
        assert!(error.contains(reason), "{error}");
    }

    let tenant = self::tenant(&argo);
    let repository = drawing_chart();
    let application = argo.application(&tenant, &repository).create();
    let error = Deployed::new(&argo, &tenant, &application).rotate(&["--key", "password"]).failure();
    assert!(error.contains("Set the parameter remember"), "{error}");
}

struct Deployed<'a> {
    argo: &'a Argo,
    tenant: &'a Tenant,
    application: &'a Application<'a>,
}

impl<'a> Deployed<'a> {
    fn new(argo: &'a Argo, tenant: &'a Tenant, application: &'a Application<'a>) -> Self {
        application.wait_until("has been synced", |it| it["status"]["operationState"]["phase"] == "Succeeded");
        application.wait_until_synced();
        Self { argo, tenant, application }
    }

    fn rotates_in_every_way(&self) {
        let rounds = std::env::var("ROTATIONS").map_or(1, |count| count.parse().unwrap());
        let file = folder("values").join("token");
        for round in 0..rounds {
            let drawn = self.rotates(&["--key", "password"], &["password", "url"]);
            assert_eq!(drawn["password"].len(), 24);

            let chosen = format!("a: \"chosen\"={round}");
            assert_eq!(
                self.rotates(&["--set", &format!("password={chosen}")], &["password", "url"])["password"],
                chosen
            );

            let chosen = format!("from a file {round}");
            fs::write(&file, &chosen).unwrap();
            let assignment = format!("token={}", file.display());
            assert_eq!(self.rotates(&["--set-file", &assignment], &["token", "url"])["token"], chosen);

            let whole = self.rotates(&[], &["password", "token", "url"]);
            self.application.hard_refresh();
            self.application.wait_until_synced();
            assert_eq!(self.data(), whole);
        }
    }

    /// Rotates, and asserts that exactly `keys` change, with all that derives from them, and that no value leaks.
    #[track_caller]
    fn rotates(&self, flags: &[&str], keys: &[&str]) -> BTreeMap<String, String> {
        let before = self.data();
        let said = self.rotate(flags).success();
        let after = self.data();

        assert_eq!(Vec::from_iter(after.keys().filter(|key| before[*key] != after[*key])), keys, "{said}");
        assert!(
            said.contains(&format!("Changed: {}\n", keys.join(", "))) && said.contains("No further sync"),
            "{said}"
        );
        assert_eq!(after["url"], format!("db://app:{}@db?token={}", after["password"], after["token"]));
        if let Some(sum) = self.tenant.config("output", "sum").as_str() {
            assert_eq!(sum[1..], data_encoding::HEXLOWER.encode(&Sha256::digest(&after["password"])));
        }

        let mut annotations = self.tenant.get("Secret", "database")["metadata"]["annotations"].take();
        // Argo CD copies each manifest into this annotation.
        annotations["kubectl.kubernetes.io/last-applied-configuration"].take();
        let public = format!("{said}{annotations}{}", self.application.get());
        for value in [&after["password"], &after["token"]] {
            assert!(!public.contains(value) && !public.contains(&BASE64.encode(value.as_bytes())));
        }
        after
    }

    fn rotate(&self, flags: &[&str]) -> Outcome {
        run(self.argo.cluster.plugin().args(["rotate", &self.application.name, "database"]).args(flags))
    }

    /// Returns the Secret's decoded data, without the mark that `rotate` leaves.
    fn data(&self) -> BTreeMap<String, String> {
        let data =
            eventually("the Secret exists", || self.tenant.get("Secret", "database")["data"].as_object().cloned());
        let decode =
            |value: Value| String::from_utf8(BASE64.decode(value.as_str().unwrap().as_bytes()).unwrap()).unwrap();
        data.into_iter().filter(|(key, _)| !key.starts_with('.')).map(|(key, value)| (key, decode(value))).collect()
    }

    /// Changes another file of the chart, and waits until that is deployed.
    fn commit(&self, repository: &Repository, version: &str) {
        repository.commit(&[("templates/version.yaml", &version_file(version))]);
        self.application.refresh();
        eventually_equal(version, || self.tenant.config("version", "number"));
        self.application.wait_until_synced();
    }
}

fn tenant(argo: &Argo) -> Tenant {
    let tenant = argo.cluster.tenant("rotate");
    tenant.may_read("secrets");
    tenant
}

fn chart(template: &str) -> Repository {
    Repository::new(&[CHART, ("templates/secret.yaml", template), ("templates/version.yaml", &version_file("1"))])
}

fn version_file(number: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: version}}, data: {{number: '{number}'}}}}")
}

/// Deploys `child` through a self-healing parent, which reverts any change to its spec. Returns the parent first.
fn under_parent<'a>(
    argo: &'a Argo,
    tenant: &Tenant,
    child: ApplicationBuilder<'a>,
) -> (Application<'a>, Application<'a>) {
    let repository = Repository::new(&[("child.json", &child.object.to_string())]);
    let parent = argo.application(tenant, &repository).with("spec/source/plugin", Value::Null).create();
    parent.wait_until_synced();
    (parent, argo.existing_application("argocd", child.object["metadata"]["name"].as_str().unwrap()))
}
