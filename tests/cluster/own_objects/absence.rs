//! A password survives while its Secret is away: replaced as a hook, or deleted by accident.

use serde_json::{Value, json};

use super::{chart, commit, settle, tenant};
use crate::rig::{Application, Argo, Repository, SidecarOptions, Tenant, eventually, eventually_equal};

fn secret(annotations: &str) -> String {
    let template = r#"
{{- $live := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db, annotations: {ANNOTATIONS}}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live }}
"#;
    template.replace("ANNOTATIONS", annotations)
}

const HOOK: &str = "helm.sh/hook: 'pre-install,pre-upgrade'";

#[test]
fn a_password_in_a_hook_survives_commits() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "hook");
    let repository = chart(&secret(HOOK));
    let application = argo.application(&tenant, &repository).create();
    settle(&argo, &application);
    let password = tenant.secret("db", "password");
    assert!(password.is_string());

    for name in ["second", "third", "fourth"] {
        let replaced = tenant.get("Secret", "db")["metadata"]["uid"].take();
        commit(&argo, &tenant, &repository, &application, name);
        assert_ne!(tenant.get("Secret", "db")["metadata"]["uid"], replaced);
        assert_eq!(tenant.secret("db", "password"), password, "after the {name} commit");
    }
}

/// Deploys the hook, and starts a sync that can delete it but not create it again. Also returns the hook's password.
fn sync_until_the_hook_is_deleted<'a>(argo: &'a Argo, tenant: &Tenant) -> (Repository, Application<'a>, Value) {
    let repository = chart(&secret(HOOK));
    let retry = json!({"limit": 100, "backoff": {"duration": "1s", "factor": 1}});
    let application = argo.application(tenant, &repository).with("spec/syncPolicy/retry", retry).create();
    settle(argo, &application);
    let password = tenant.secret("db", "password");

    forbid_new_secrets(tenant);
    repository.commit(&[("values.yaml", "commit: second")]);
    application.refresh();
    eventually("the hook is deleted", || tenant.get("Secret", "db").is_null());
    (repository, application, password)
}

#[test]
fn nothing_that_happens_while_a_hook_is_being_replaced_changes_its_password() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "replaced");
    let (_repository, application, password) = sync_until_the_hook_is_deleted(&argo, &tenant);
    tenant.put_config_map("input", &[("value", "changed")]);
    application.hard_refresh();
    argo.cluster.delete("ValidatingAdmissionPolicyBinding", "", &tenant.namespace);

    eventually_equal("changed", || tenant.config("marker", "input"));
    settle(&argo, &application);
    assert_eq!((tenant.secret("db", "password"), tenant.config("marker", "commit")), (password, json!("second")));
}

#[test]
fn a_new_replica_renders_no_commit_while_a_hook_is_being_replaced() {
    let argo = Argo::exclusive();
    let tenant = tenant(&argo, "unseen");
    let (repository, application, password) = sync_until_the_hook_is_deleted(&argo, &tenant);
    argo.replace_sidecar(SidecarOptions::default());
    repository.commit(&[("values.yaml", "commit: third")]);
    application.refresh();
    application.wait_for_error("a sync of another revision is running");
    argo.cluster.delete("ValidatingAdmissionPolicyBinding", "", &tenant.namespace);

    eventually_equal("third", || tenant.config("marker", "commit"));
    settle(&argo, &application);
    assert_eq!(tenant.secret("db", "password"), password);
}

#[test]
fn a_deleted_secret_comes_back_as_it_was_unless_a_person_refreshes_hard() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "deleted");
    let repository = chart(&secret(""));
    let application = argo.application(&tenant, &repository).with("spec/syncPolicy/automated/selfHeal", false).create();
    settle(&argo, &application);
    let password = tenant.secret("db", "password");

    // The two Applications share their watches, so the witness shows what the broker has seen.
    let witness = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: witness}, data: {seen:
        {{ lookup "v1" "Secret" .Release.Namespace "db" | empty | ternary "absent" "present" }}
        {{ lookup "v1" "ConfigMap" .Release.Namespace "input" | dig "data" "value" "none" }}}}"#;
    let _witness = argo.application(&tenant, &Repository::new(&[("witness.yaml", witness)])).create();
    let expect_seen = |text: &str| eventually_equal(text, || tenant.config("witness", "seen"));
    expect_seen("present none");

    let refreshes = application.hard_refreshes();
    tenant.delete("Secret", "db");
    expect_seen("absent none");
    tenant.put_config_map("input", &[("value", "changed")]);
    expect_seen("absent changed");
    assert_eq!(application.hard_refreshes(), refreshes);
    application.sync();
    assert_eq!(tenant.secret("db", "password"), password, "after a sync");
    eventually("the refresh that has waited comes", || application.hard_refreshes() > refreshes);
    application.wait_until("shows the change", |it| it["status"]["sync"]["status"] == "OutOfSync");

    tenant.delete("Secret", "db");
    commit(&argo, &tenant, &repository, &application, "second");
    assert_eq!(tenant.secret("db", "password"), password, "after a commit");

    tenant.delete("Secret", "db");
    application.hard_refresh();
    application.sync();
    let drawn = tenant.secret("db", "password");
    assert!(drawn.is_string() && drawn != password, "{drawn}");
}

fn forbid_new_secrets(tenant: &Tenant) {
    let name = &tenant.namespace;
    tenant.cluster.apply(&format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}
    resourceRules: [{{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}}]
  validations: [{{expression: "false"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}, validationActions: [Deny]}}
"#
    ));
    let probe = json!({"metadata": {"name": "probe"}});
    let path = format!("/api/v1/namespaces/{name}/secrets?dryRun=All");
    eventually("the policy holds", || tenant.cluster.request(http::Method::POST, &path, &probe).is_err());
}
