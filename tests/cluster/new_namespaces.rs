//! These tests cover a destination namespace that does not exist yet, and `manifests/tenants`, which adds its account.

use std::fs;

use serde_json::{Value, json};

use crate::rig::{
    ApplicationBuilder, Argo, Cluster, Repository, Tenant, eventually, eventually_equal, folder, project_file, run,
    unique, write_files,
};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: database, version: 1.0.0}");
const KEEP_PASSWORD: &str = r#"
{{- $existing := lookup "v1" "Secret" .Release.Namespace "database" }}
apiVersion: v1
kind: Secret
metadata: {name: database}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $existing }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: output}
data:
  zone: {{ dig "data" "zone" "none" (lookup "v1" "ConfigMap" .Release.Namespace "input") }}
"#;
const DRAW_TOKEN: &str =
    "---\n{apiVersion: v1, kind: Secret, metadata: {name: drawn}, stringData: {token: x{{ randAlphaNum 24 }}}}";

#[test]
fn only_what_would_be_in_a_missing_namespace_is_empty() {
    let cluster = Cluster::shared();
    let namespace = unique("missing");
    let render = |lookup: &str| {
        let source = folder("source");
        let template = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{found: n{{{{ {lookup} | len }}}} }} }}"
        );
        write_files(&source, &[("a.yaml", &template)]);
        run(cluster.plugin().arg("render").arg(source).args(["--as-plugin", "-n", &namespace]))
    };

    for lookup in [
        r#"lookup "v1" "Secret" .Release.Namespace "a""#,
        r#"(lookup "apps/v1" "Deployment" .Release.Namespace "").items"#,
        r#"lookup "v1" "Namespace" "" .Release.Namespace"#,
    ] {
        assert!(render(lookup).success().contains("found: n0"), "{lookup}");
    }
    for lookup in [
        r#"lookup "v1" "Secret" "default" "a""#,
        r#"lookup "v1" "Secret" "" """#,
        r#"lookup "v1" "Node" .Release.Namespace """#,
        r#"lookup "v1" "Namespace" "" "default""#,
    ] {
        assert!(render(lookup).failure().contains("neither does the namespace"), "{lookup}");
    }
    assert!(render(r#"lookup "none.example/v1" "Thing" .Release.Namespace "a""#).failure().contains("none.example/v1"));

    cluster.namespace(&namespace);
    assert!(render(r#"lookup "v1" "Secret" .Release.Namespace "a""#).failure().contains("create serviceaccount"));
}

#[test]
fn nothing_is_drawn_twice_while_the_account_is_yet_to_come() {
    let argo = Argo::shared();
    let tenant = Tenant { cluster: argo.cluster.clone(), namespace: unique("late") };
    let application = in_new_namespace(&argo, &tenant, KEEP_PASSWORD).create();
    application.wait_until_synced();
    let password = tenant.secret("database", "password");
    assert!(password.is_string());

    // A render must fail while the namespace has no account, because it cannot see the Secret.
    application.hard_refresh();
    application.wait_for_error("create serviceaccount");
    assert_eq!(tenant.secret("database", "password"), password);

    tenant.create_account();
    tenant.may_read("secrets");
    tenant.may_read("configmaps");
    tenant.put_config_map("input", &[("zone", "north")]);

    eventually_equal("north", || tenant.config("output", "zone"));
    assert_eq!(tenant.secret("database", "password"), password);
}

#[test]
fn a_labelled_namespace_needs_no_administrator() {
    let argo = Argo::shared();
    let _tenants = install_tenants(&argo);
    let labels = json!({"labels": {"argocd-templating.io/tenant": "true"}});
    let [applied, created] =
        ["applied", "created"].map(|name| Tenant { cluster: argo.cluster.clone(), namespace: unique(name) });
    let describe = |tenant| {
        let application = in_new_namespace(&argo, tenant, &[KEEP_PASSWORD, DRAW_TOKEN].concat());
        application.parameter("remember", "true").with("spec/syncPolicy/managedNamespaceMetadata", labels.clone())
    };

    let by_kubectl = describe(&applied).create();
    let object = describe(&created).object;
    let file = folder("application").join("application.json");
    fs::write(&file, object.to_string()).unwrap();
    run(argo.cli().args(["app", "create", "--file"]).arg(file)).success();
    let by_argocd = argo.existing_application("argocd", object["metadata"]["name"].as_str().unwrap());

    for (application, tenant) in [(&by_kubectl, &applied), (&by_argocd, &created)] {
        application.wait_until_synced();
        let generated = || [tenant.secret("database", "password"), tenant.secret("drawn", "token")];
        let first = generated();
        assert!(first.iter().all(Value::is_string));
        tenant.put_config_map("input", &[("zone", "north")]);
        eventually_equal("north", || tenant.config("output", "zone"));
        application.hard_refresh();
        application.wait_until_synced();
        assert_eq!(generated(), first);
    }

    let account = argo.cluster.as_account(&applied.namespace, "argocd-templating");
    let list = |namespace: &str| {
        account.request(http::Method::GET, &format!("/api/v1/namespaces/{namespace}/secrets"), &Value::Null)
    };
    assert!(list(&applied.namespace).is_ok() && list(&created.namespace).is_err());

    drop(by_kubectl);
    let unlabelled = json!({"metadata": {"labels": {"argocd-templating.io/tenant": null}}});
    argo.cluster.patch("Namespace", "", &applied.namespace, unlabelled);
    eventually("the rights go with the label", || applied.get("RoleBinding", "argocd-templating-tenant").is_null());
}

fn in_new_namespace<'a>(argo: &'a Argo, tenant: &Tenant, template: &str) -> ApplicationBuilder<'a> {
    let repository = Repository::new(&[CHART, ("templates/secret.yaml", template)]);
    argo.application(tenant, &repository).with("spec/syncPolicy/syncOptions", json!(["CreateNamespace=true"]))
}

/// Commits `manifests/tenants` to a repository, names that repository in it, and applies it, as the docs say.
fn install_tenants(argo: &Argo) -> crate::rig::Application<'_> {
    let repository = Repository::new(&[]);
    let copy = repository.path().join("manifests/tenants");
    fs::create_dir(copy.parent().unwrap()).unwrap();
    run(crate::rig::command("cp").arg("-r").arg(project_file("manifests/tenants")).arg(&copy)).success();
    let application = fs::read_to_string(copy.join("application.yaml")).unwrap();
    let application =
        application.replacen("https://git.example.com/platform/argocd-templating.git", &repository.url(), 1);
    repository.commit(&[("manifests/tenants/application.yaml", &application)]);
    argo.cluster.apply_kustomization(&copy);
    argo.existing_application("argocd", "argocd-templating-tenants")
}
