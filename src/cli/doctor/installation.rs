//! Checks whether the plugin is installed and running.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::access::{ApiAction, ServiceAccount};
use super::diagnosis::Diagnosis;
use crate::argocd::ArgoSettings;
use crate::cli::argocd::ArgoCd;
use crate::cli::broker::FleetArguments;
use crate::cli::overview;
use crate::cluster::{ACCOUNT_NAME, ReadError};
use crate::refresh::{PAUSE_CONFIG_MAP, RenderObject, SANDBOX_ANNOTATION, is_paused};

/// The manifests run the broker as this service account.
pub const USUAL_BROKER: &str = "argocd-repo-server";
const APPLY_BASE: &str = "kubectl apply -k manifests/base";
const READ: &[&str] = &["list", "watch"];

/// The broker needs these rights in Argo CD's namespace. Each is a group, a resource, a name and the verbs.
const RIGHTS: &[(&str, &str, &str, &[&str])] = &[
    ("argoproj.io", "applications", "", &["get", "list", "watch", "patch"]),
    ("argoproj.io", "appprojects", "", READ),
    ("", "configmaps", ArgoSettings::CONFIG_MAP, READ),
    ("", "configmaps", PAUSE_CONFIG_MAP, READ),
    ("argocd-templating.io", "renders", "", &["get", "list", "watch", "create", "update", "delete"]),
    ("coordination.k8s.io", "leases", "", &["list", "watch", "create", "patch", "delete"]),
    ("events.k8s.io", "events", "", &["create", "patch"]),
];

/// Returns the names of the replicas that are alive.
pub async fn check(argocd: &ArgoCd, broker: &ServiceAccount<'_>, diagnosis: &mut Diagnosis) -> Vec<String> {
    diagnosis.heading(format_args!("Installation in {}", argocd.namespace));
    match diagnosis.unless_unreadable("the CRD", argocd.serves::<RenderObject>().await) {
        Some(true) => diagnosis.fine("the CRD renders.argocd-templating.io is installed"),
        Some(false) => diagnosis.problem("the CRD renders.argocd-templating.io is missing", APPLY_BASE),
        None => {}
    }
    if let Err(reason) = check_rights(broker, diagnosis).await {
        let fix = "Run this as someone who may create subjectaccessreviews.";
        diagnosis.unknown(format_args!("cannot check the broker's RBAC: {reason}"), fix);
    }
    check_policy(argocd, broker, diagnosis).await;
    let replicas = check_replicas(argocd, diagnosis).await;
    let replicas = diagnosis.unless_unreadable("the replicas", replicas).unwrap_or_default();
    let switch = argocd.get::<ConfigMap>(&argocd.namespace, PAUSE_CONFIG_MAP).await;
    let switch = diagnosis.unless_unreadable("whether refreshing is paused", switch).flatten();
    if switch.is_some_and(|config_map| is_paused(&config_map)) {
        let fix = format!("kubectl delete configmap {PAUSE_CONFIG_MAP} --namespace {}", argocd.namespace);
        diagnosis.warning("refreshing is paused, so no change is followed", fix);
    }
    replicas
}

/// The flags that use Argo CD's own Secrets need a Role that `manifests/base` leaves out.
pub async fn check_secret_rights(broker: &ServiceAccount<'_>, flags: &FleetArguments, diagnosis: &mut Diagnosis) {
    if !flags.argocd_cluster_secrets && !flags.argocd_repository_secrets {
        return;
    }
    for &verb in READ {
        let action = ApiAction { verb, group: "", resource: "secrets", namespace: broker.namespace, name: "" };
        if broker.may(action).await == Ok(false) {
            let problem = format!("the broker's account {broker} may not {verb} Argo CD's Secrets");
            return diagnosis.problem(problem, "kubectl apply -k manifests/argocd-secrets");
        }
    }
}

async fn check_rights(broker: &ServiceAccount<'_>, diagnosis: &mut Diagnosis) -> Result<(), String> {
    let mut missing = Vec::new();
    for &(group, resource, name, verbs) in RIGHTS {
        let mut denied = Vec::new();
        for &verb in verbs {
            if !broker.may(ApiAction { verb, group, resource, name, namespace: broker.namespace }).await? {
                denied.push(verb);
            }
        }
        if !denied.is_empty() {
            missing.push(format!("  {} {resource} {name}", denied.join(", ")));
        }
    }
    if missing.is_empty() {
        diagnosis.fine(format_args!("the broker's account {broker} has its rights in Argo CD's namespace"));
    } else {
        let fix = format!("{APPLY_BASE}, with that account as the subject of its bindings");
        diagnosis
            .problem(format_args!("the broker's account {broker} lacks the RBAC to:\n{}", missing.join("\n")), fix);
    }

    if broker.may(ApiAction { name: "default", ..ApiAction::minting_in("") }).await? {
        let fix = format!("Limit its right on serviceaccounts/token with resourceNames: [{ACCOUNT_NAME}].");
        diagnosis.warning(
            format_args!("the broker's account {broker} may mint tokens for other accounts than {ACCOUNT_NAME}"),
            fix,
        );
    } else if broker.may(ApiAction::minting_in("")).await? {
        diagnosis.fine(format_args!("it may mint tokens for {ACCOUNT_NAME} in every namespace"));
    } else {
        let fix = format!("{APPLY_BASE}, unless you grant that namespace by namespace (manifests/namespaced).");
        diagnosis.warning(format_args!("it may not mint tokens for {ACCOUNT_NAME} in every namespace"), fix);
    }
    Ok(())
}

async fn check_policy(argocd: &ArgoCd, broker: &ServiceAccount<'_>, diagnosis: &mut Diagnosis) {
    let is_ours = |binding: &ValidatingAdmissionPolicyBinding| binding.name_any().contains("argocd-templating");
    match argocd.list("", "").await.map(|bindings| bindings.iter().any(is_ours)) {
        Err(error) => diagnosis.unknown("cannot check the admission policy, which needs Kubernetes 1.30", error),
        Ok(false) => diagnosis.warning(
            "no admission policy narrows what the broker may patch in an Application",
            "kubectl apply -k manifests/admission-policy",
        ),
        Ok(true) if broker.name == USUAL_BROKER => diagnosis.fine("the admission policy is installed"),
        Ok(true) => diagnosis.warning(
            format_args!("the admission policy, as shipped, covers {USUAL_BROKER} and not {}", broker.name),
            "Make sure that its matchConditions name the broker's account.",
        ),
    }
}

async fn check_replicas(argocd: &ArgoCd, diagnosis: &mut Diagnosis) -> Result<Vec<String>, ReadError> {
    let (alive, expired) = overview::replicas(argocd).await?;
    let look = format!(
        "See whether the repo server's pods have the container argocd-templating-broker, and what it logs:\n\
         kubectl logs --namespace {} POD -c argocd-templating-broker",
        argocd.namespace
    );
    if alive.is_empty() {
        diagnosis.problem("no replica of the broker is alive, so lookups fail and nothing is refreshed", &look);
    } else {
        diagnosis.fine(format_args!("live replicas of the broker: {}", names(&alive).join(", ")));
    }
    alive.iter().for_each(|lease| check_sandbox(lease, diagnosis));
    if !expired.is_empty() {
        let fix = "A live replica takes over within 30 s. If these do run, check their logs and this machine's clock.";
        diagnosis.warning(format_args!("replicas whose Lease has expired: {}", names(&expired).join(", ")), fix);
    }
    Ok(names(&alive))
}

fn check_sandbox(lease: &Lease, diagnosis: &mut Diagnosis) {
    let replica = lease.name_any();
    let Some(parts) = lease.annotations().get(SANDBOX_ANNOTATION) else {
        let fix = "Its runner is still starting or is not running, or the replica is of an earlier version.";
        return diagnosis.unknown(format_args!("{replica} has not said whether its renders are sandboxed"), fix);
    };
    let [landlock, seccomp] = ["landlock", "seccomp"].map(|part| parts.split(',').any(|given| given == part));
    if landlock && seccomp {
        diagnosis.fine(format_args!("the renders of {replica} are sandboxed"));
    }
    if !landlock {
        diagnosis.warning(
            format_args!("{replica} runs without Landlock, so the kernel does not keep a render from others' files"),
            "Use nodes with Linux 5.13 or later and landlock in /sys/kernel/security/lsm, and a current runtime.",
        );
    }
    if !seccomp {
        diagnosis.warning(
            format_args!(
                "{replica} runs without seccomp filters, so the kernel does not keep a render off the network"
            ),
            "Use a container runtime that lets a process add a filter.",
        );
    }
}

fn names(leases: &[Lease]) -> Vec<String> {
    leases.iter().map(ResourceExt::name_any).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use k8s_openapi::api::rbac::v1::Role;
    use serde::Deserialize;

    use super::*;

    #[test]
    fn a_missing_part_of_the_sandbox_is_named() {
        for (annotation, expected) in [
            (Some("landlock,seccomp"), "are sandboxed"),
            (Some("seccomp"), "without Landlock"),
            (Some("landlock"), "without seccomp"),
            (None, "has not said"),
        ] {
            let mut lease = Lease::default();
            lease.annotations_mut().extend(annotation.map(|parts| (SANDBOX_ANNOTATION.to_owned(), parts.to_owned())));
            let mut diagnosis = Diagnosis::default();
            check_sandbox(&lease, &mut diagnosis);
            assert!(diagnosis.to_string().lines().next().unwrap().contains(expected), "{diagnosis}");
        }
    }

    #[test]
    fn the_manifests_grant_what_is_checked_here_and_no_more() {
        let mut granted = BTreeSet::new();
        for file in ["role.yaml", "cluster-role.yaml"] {
            let text = std::fs::read_to_string(format!("{}/manifests/base/{file}", env!("CARGO_MANIFEST_DIR")));
            let text = text.unwrap().replace("kind: ClusterRole\n", "kind: Role\n");
            let role = Role::deserialize(serde_yaml::Deserializer::from_str(&text).next().unwrap()).unwrap();
            for rule in role.rules.unwrap() {
                let group = rule.api_groups.unwrap().concat();
                let resource = rule.resources.unwrap().concat();
                for name in rule.resource_names.unwrap_or_else(|| vec![String::new()]) {
                    granted.extend(rule.verbs.iter().map(|verb| format!("{verb} {group}/{resource} {name}")));
                }
            }
        }
        let ApiAction { verb, group, resource, name, .. } = ApiAction::minting_in("");
        let mut checked = BTreeSet::from([format!("{verb} {group}/{resource} {name}")]);
        for (group, resource, name, verbs) in RIGHTS {
            checked.extend(verbs.iter().map(|verb| format!("{verb} {group}/{resource} {name}")));
        }
        assert_eq!(granted, checked);
    }
}
