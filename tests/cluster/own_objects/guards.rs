//! These tests cover objects that a template renders only while a lookup finds nothing.

use serde_json::{Value, json};

use super::{chart, commit, identity, settle, tenant};
use crate::rig::{Application, Argo, eventually, eventually_equal, run};

const SECRET_IF_ABSENT: &str = r#"
{{- if not (lookup "v1" "Secret" .Release.Namespace "db") }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ randAlpha 24 }}}}
{{- end }}
"#;

#[test]
fn a_claim_that_is_a_guarded_hook_is_never_replaced() {
    let template = r#"
{{- if not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "store") }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: store, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
"#;
    let argo = Argo::shared();
    let tenant = tenant(&argo, "claim");
    tenant.may_read("persistentvolumeclaims");
    let repository = chart(template);
    let application = argo.application(&tenant, &repository).create();
    eventually("the claim exists", || tenant.get("PersistentVolumeClaim", "store").is_object());
    let bind =
        ["patch", "pvc", "store", "--subresource=status", "--type=merge", r#"--patch={"status":{"phase":"Bound"}}"#];
    run(argo.cluster.kubectl().args(bind).args(["--namespace", &tenant.namespace])).success();
    let claim = identity(&tenant, "PersistentVolumeClaim", "store");
    eventually("the hook has left the manifests", || application.hard_refreshes() > 0);
    settle(&argo, &application);

    application.sync();
    commit(&argo, &tenant, &repository, &application, "second");
    assert_eq!(identity(&tenant, "PersistentVolumeClaim", "store"), claim);
}

#[test]
fn a_guarded_secret_is_kept_beside_a_second_source() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "sources");
    let repository = chart(SECRET_IF_ABSENT);
    repository.commit(&[("more/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}")]);
    let application = argo.application(&tenant, &repository).sources(&[".", "more"]).create();
    eventually("the Secret exists", || tenant.get("Secret", "db").is_object());
    let secret = identity(&tenant, "Secret", "db");
    settle(&argo, &application);

    commit(&argo, &tenant, &repository, &application, "second");
    assert_eq!(identity(&tenant, "Secret", "db"), secret);
    assert_eq!(application.get()["status"]["conditions"], Value::Null);
}

#[test]
fn all_that_a_guard_covers_is_kept_with_the_rights_that_rbac_prints() {
    let template = r#"
{{- if not (lookup "v1" "Secret" .Release.Namespace "db") }}
{{- $password := randAlpha 24 }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ $password }}}}
---
apiVersion: v1
kind: Secret
metadata: {name: client, annotations: {argocd.argoproj.io/sync-wave: "1"}}
stringData: {password: {{ $password }}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: seed, annotations: {argocd.argoproj.io/sync-wave: "1"}}
spec:
  ttlSecondsAfterFinished: 60
  template: {spec: {restartPolicy: Never, containers: [{name: seed, image: seed}]}}
{{- end }}
{{- if not (lookup "v1" "LimitRange" .Release.Namespace "").items }}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: fallback}, spec: {limits: [{type: Pod, max: {cpu: 1}}]}}
{{- end }}
"#;
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("covered");
    let repository = chart(template);
    let rights = run(argo.cluster.plugin().arg("rbac").arg(repository.path()).args(["-n", &tenant.namespace]));
    argo.cluster.apply(&rights.success());
    let application = argo.application(&tenant, &repository).create();
    eventually("the last wave is there", || {
        tenant.get("Job", "seed").is_object() && tenant.get("Secret", "client").is_object()
    });
    let objects = [("Secret", "db"), ("Secret", "client"), ("LimitRange", "fallback")];
    let identities = || objects.map(|(kind, name)| identity(&tenant, kind, name));
    let first = identities();
    let job = identity(&tenant, "Job", "seed");
    assert_eq!(tenant.secret("client", "password"), tenant.secret("db", "password"));
    settle(&argo, &application);

    commit(&argo, &tenant, &repository, &application, "second");
    assert_eq!((identities(), identity(&tenant, "Job", "seed")), (first.clone(), job));

    // No controller runs here, so the test ends the Job's time to live.
    run(argo.cluster.kubectl().args(["delete", "job", "seed", "--namespace", &tenant.namespace])).success();
    commit(&argo, &tenant, &repository, &application, "third");
    assert_eq!((identities(), tenant.get("Job", "seed")), (first, Value::Null));
}

#[test]
fn what_a_change_of_data_takes_out_is_pruned_unless_it_has_helms_keep_policy() {
    let template = r#"
{{- if not (lookup "v1" "ConfigMap" .Release.Namespace "input") }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: readable}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: unreadable}}
{{- end }}
"#;
    let argo = Argo::shared();
    let tenant = tenant(&argo, "policy");
    let repository = chart(template);
    let application = argo.application(&tenant, &repository).create();
    settle(&argo, &application);
    let kept = identity(&tenant, "ConfigMap", "kept");

    tenant.put_config_map("input", &[("value", "changed")]);
    eventually_equal(json!([null, null]), || {
        json!([tenant.get("ConfigMap", "readable"), tenant.get("ServiceAccount", "unreadable")])
    });
    settle(&argo, &application);
    assert_eq!(identity(&tenant, "ConfigMap", "kept"), kept);
    assert_eq!(reasons(&application).iter().filter(|reason| *reason == "LookupRefused").count(), 0);

    tenant.delete("ConfigMap", "kept");
    commit(&argo, &tenant, &repository, &application, "second");
    assert_eq!(tenant.get("ConfigMap", "kept"), Value::Null);
}

fn reasons(application: &Application) -> Vec<Value> {
    application.events().into_iter().map(|mut event| event["reason"].take()).collect()
}
