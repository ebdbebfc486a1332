//! `doctor` finds what is wrong, and says how to fix it.

use serde_json::json;

use crate::rig::{Argo, Cluster, Grant, Outcome, Project, Repository, eventually, project_file, run};

const TEMPLATE: &str = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: out},
  data: {city: '{{ (lookup "v1" "ConfigMap" .Release.Namespace "site").data.city }}'}}"#;

fn doctor(cluster: &Cluster, arguments: &[&str]) -> Outcome {
    run(cluster.plugin().arg("doctor").args(arguments))
}

/// Waits until `doctor` exits with `code` and prints all of `phrases`.
#[track_caller]
fn says(cluster: &Cluster, arguments: &[&str], code: i32, phrases: &[&str]) {
    eventually(&format!("doctor ends with {code} and says {phrases:?}"), || {
        let Outcome { code: found, stdout, stderr } = doctor(cluster, arguments);
        let fits = found == Some(code) && phrases.iter().all(|phrase| stdout.contains(phrase));
        if fits { Ok(()) } else { Err(stdout + &stderr) }
    });
}

#[test]
fn it_follows_an_installation_from_nothing() {
    let cluster = &Cluster::start();
    let missing =
        ["renders.argocd-templating.io is missing", "list, watch appprojects", "kubectl apply -k manifests/base"];
    says(cluster, &[], 1, &missing);

    cluster.install();
    says(cluster, &[], 1, &["is installed", "has its rights", "ok       it may mint", "no replica"]);

    says(cluster, &[], 1, &["no admission policy"]);
    cluster.apply_kustomization(&project_file("manifests/admission-policy"));
    says(cluster, &[], 1, &["the admission policy is installed"]);
    says(cluster, &["--service-account", "default"], 1, &["argocd/default lacks", "and not default"]);

    says(cluster, &["--argocd-cluster-secrets"], 1, &["may not list Argo CD's Secrets"]);

    cluster.namespace("argocd").put_config_map("argocd-templating", &[("paused", "true")]);
    says(cluster, &["absent"], 1, &["refreshing is paused", "no Application argocd/absent"]);

    cluster.api_server().kill();
    assert!(doctor(cluster, &[]).failure().contains("unreachable"));
}

#[test]
fn it_names_each_thing_that_keeps_an_application_from_following_its_cluster() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("doctor");
    tenant.put_config_map("site", &[("city", "Lund")]);
    let granted = tenant.may_read("configmaps");
    let project = Project::of(&tenant).create();
    let repository = Repository::new(&[("out.yaml", TEMPLATE)]);
    let application = argo.application(&tenant, &repository).project(&project).create();
    application.wait_until_synced();
    let says = |code, phrases: &[&str]| says(&argo.cluster, &[&application.name], code, phrases);
    let read = format!("reads ConfigMap {}/site: found", tenant.namespace);
    says(
        0,
        &[
            "live replicas",
            "the renders of",
            "permits its lookups on the local cluster",
            &read,
            "would be deployed, by selfHeal",
        ],
    );

    application.patch(json!({"spec": {"syncPolicy": {"automated": {"selfHeal": false}}}}));
    says(0, &["not be deployed", "selfHeal to true"]);

    granted.revoke();
    says(1, &["may not list", "kind: RoleBinding"]);
    tenant.grant(Grant::of("configmaps").within(&tenant.namespace).verbs(&["list"]));
    says(0, &["may not watch", "verbs: [list, watch]"]);

    tenant.delete_account();
    says(1, &["kubectl create serviceaccount"]);

    argo.cluster.patch("AppProject", "argocd", &project, json!({"spec": {"sourceRepos": []}}));
    says(1, &["sourceRepos"]);
}
