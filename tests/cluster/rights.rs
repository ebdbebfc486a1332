//! These tests check what the manifests let the broker do, and what they forbid.

use http::Method;
use serde_json::{Value, json};

use crate::rig::{Cluster, eventually, project_file, unique};

#[test]
fn the_broker_mints_for_one_account_name_and_reads_no_tenants_data() {
    let cluster = Cluster::shared();
    cluster.install();
    assert_only_mints(cluster, &cluster.as_account("argocd", "argocd-repo-server"));
}

#[test]
fn so_does_the_hubs_account_on_a_spoke() {
    let cluster = Cluster::shared();
    cluster.apply_kustomization(&project_file("manifests/spoke"));
    assert_only_mints(cluster, &cluster.as_account("argocd-templating", "hub-broker"));
}

fn assert_only_mints(cluster: &Cluster, broker: &Cluster) {
    let tenant = cluster.tenant("minting");
    tenant.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "deployer"}}));

    eventually("the broker can mint", || broker.mint(&tenant.namespace, "argocd-templating"));

    assert!(is_forbidden(broker.mint(&tenant.namespace, "deployer")));
    for namespace in [&tenant.namespace, "argocd"] {
        for resource in ["secrets", "configmaps"] {
            let path = format!("/api/v1/namespaces/{namespace}/{resource}");
            assert!(is_forbidden(broker.request(Method::GET, &path, &Value::Null)), "{path}");
        }
    }
}

#[test]
fn the_admission_policy_leaves_the_broker_a_refresh_and_the_applications_own_sync() {
    let cluster = Cluster::shared();
    cluster.install();
    cluster.apply_kustomization(&project_file("manifests/admission-policy"));
    let broker = cluster.as_account("argocd", "argocd-repo-server");
    // Patches a new Application, which the administrator has first changed by `before`.
    let patch = |before: &Value, patch: &Value| {
        let name = unique("guarded");
        cluster.apply_object(&json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name, "namespace": "argocd", "annotations": {"argocd-templating.io/on-change": "sync"}},
            "spec": {
                "project": "default",
                "source": {"path": "app"},
                "syncPolicy": {"automated": {"prune": true}, "syncOptions": ["ServerSideApply=true"]},
            },
            "status": {"sync": {"revision": "abc"}, "operationState": {"phase": "Succeeded"}},
        }));
        cluster.patch("Application", "argocd", &name, before.clone());
        broker.try_patch("Application", "argocd", &name, patch.clone())
    };
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let automated = |policy: Value| json!({"spec": {"syncPolicy": {"automated": policy}}});
    let sync = |sync: Value| json!({"operation": {"sync": sync}, "status": {"operationState": null}});
    let own_sync = sync(json!({"revision": "abc", "prune": true, "syncOptions": ["ServerSideApply=true"]}));
    let nothing = json!({});
    eventually("the policy holds", || is_forbidden(patch(&nothing, &json!({"spec": {"project": "other"}}))));

    for (before, allowed) in [
        (&nothing, &annotate("argocd.argoproj.io/refresh", json!("hard"))),
        (&nothing, &annotate("argocd.argoproj.io/refresh-timestamp", json!("2026-01-01T00:00:00Z"))),
        (&json!({"metadata": {"annotations": null}}), &annotate("argocd.argoproj.io/refresh", json!("hard"))),
        (&sync(json!({"revision": "old"})), &annotate("argocd.argoproj.io/refresh", json!("hard"))),
        (&nothing, &own_sync),
    ] {
        patch(before, allowed).unwrap_or_else(|error| panic!("{allowed} after {before}: {error}"));
    }
    for (before, refused) in [
        (&nothing, &json!({"spec": {"source": {"path": "other"}}})),
        (&nothing, &json!({"status": {"sync": {"revision": "other"}}})),
        (&nothing, &json!({"status": {"operationState": null}})),
        (&nothing, &json!({"operation": {"sync": {}}, "status": {"operationState": {"phase": "Running"}}})),
        (&nothing, &json!({"metadata": {"labels": {"team": "other"}}})),
        (&nothing, &json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io/foreground"]}})),
        (&nothing, &annotate("argocd.argoproj.io/skip-reconcile", json!("true"))),
        (&nothing, &annotate("argocd-templating.io/on-change", Value::Null)),
        (&nothing, &sync(json!({"revision": "other"}))),
        (&nothing, &sync(json!({"manifests": ["{}"]}))),
        (&nothing, &sync(json!({"source": {"path": "other"}}))),
        (&nothing, &sync(json!({"syncOptions": ["Replace=true"]}))),
        (&nothing, &sync(json!({"syncStrategy": {"apply": {"force": true}}}))),
        (&annotate("argocd-templating.io/on-change", json!("refresh")), &own_sync),
        (&automated(Value::Null), &own_sync),
        (&automated(json!({"enabled": false})), &own_sync),
        (&automated(json!({"prune": false})), &own_sync),
        (&sync(json!({"revision": "old"})), &own_sync),
    ] {
        let answer = patch(before, refused);
        assert!(format!("{answer:?}").contains("the broker may"), "{refused} after {before}: {answer:?}");
    }
}

fn is_forbidden<T>(answer: kube::Result<T>) -> bool {
    matches!(answer, Err(kube::Error::Api(status)) if status.code == 403)
}
