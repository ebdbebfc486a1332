//! Checks whether the repo server's pods and the plugin's containers in them are running.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodSpec};
use kube::api::LogParams;
use kube::{Api, ResourceExt};

use super::diagnosis::Diagnosis;
use crate::cli::argocd::ArgoCd;

/// Every way of installing gives the repo server's pods this label.
const POD_SELECTOR: &str = "argocd-templating.io/broker=true";
const BROKER: &str = "argocd-templating-broker";
const CHUNK_SIZE: &str = "ARGOCD_CMP_CHUNK_SIZE";
/// A container that has run for longer than this is no longer worth a warning about its last restart.
const RECENT: SignedDuration = SignedDuration::from_hours(1);
const LAST_LINES: usize = 5;
const LOG_TIMEOUT: Duration = Duration::from_secs(15);

/// Finds the Deployment whose pods run the broker, if the user may see it.
pub async fn find_deployment(argocd: &ArgoCd) -> Option<Deployment> {
    let deployments = argocd.list::<Deployment>(&argocd.namespace, "").await.ok()?;
    let runs_broker = |spec: &PodSpec| spec.containers.iter().any(|container| container.name == BROKER);
    deployments.into_iter().find(|deployment| pod_spec(deployment).is_some_and(runs_broker))
}

pub fn service_account(deployment: &Deployment) -> &str {
    pod_spec(deployment).and_then(|spec| spec.service_account_name.as_deref()).unwrap_or("default")
}

pub async fn check(argocd: &ArgoCd, deployment: Option<&Deployment>, diagnosis: &mut Diagnosis) {
    if let Some(deployment) = deployment {
        check_deployment(deployment, diagnosis);
    }
    let pods = match argocd.list::<Pod>(&argocd.namespace, POD_SELECTOR).await {
        Ok(pods) => pods,
        Err(error) => return diagnosis.unknown("cannot check the repo server's containers", error),
    };
    // A pod that is being deleted or has been evicted is replaced already.
    let is_evicted = |pod: &Pod| pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Failed"));
    for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none() && !is_evicted(pod)) {
        check_pod(argocd, pod, diagnosis).await;
    }
}

fn pod_spec(deployment: &Deployment) -> Option<&PodSpec> {
    deployment.spec.as_ref()?.template.spec.as_ref()
}

fn check_deployment(deployment: &Deployment, diagnosis: &mut Diagnosis) {
    let name = deployment.name_any();
    let mut conditions = deployment.status.iter().flat_map(|status| &status.conditions).flatten();
    if let Some(failure) = conditions.find(|it| it.type_ == "ReplicaFailure" && it.status == "True") {
        let reason = failure.message.as_deref().unwrap_or_default();
        diagnosis.problem(format_args!("the Deployment {name} cannot create its pods"), reason);
    }
    let containers = pod_spec(deployment).into_iter().flat_map(|spec| &spec.containers);
    if !containers.flat_map(|container| &container.env).flatten().any(|variable| variable.name == CHUNK_SIZE) {
        diagnosis.warning(
            format_args!("{name} sends each repository to the plugin in pieces of 1 KiB, which is slow"),
            format_args!("Apply this version's manifests, which set {CHUNK_SIZE}."),
        );
    }
}

async fn check_pod(argocd: &ArgoCd, pod: &Pod, diagnosis: &mut Diagnosis) {
    let name = pod.name_any();
    let status = pod.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.iter().flatten();
    if let Some(refusal) = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False") {
        let reason = refusal.message.as_deref().unwrap_or_default();
        return diagnosis.problem(format_args!("no node takes the pod {name}"), reason);
    }
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let states: Vec<_> = containers.map(|container| (container, health(container, Timestamp::now()))).collect();
    if !states.is_empty() && states.iter().all(|(_, health)| *health == Health::Fine) {
        return diagnosis.fine(format_args!("all containers of the pod {name} are running"));
    }
    if states.iter().all(|(_, health)| matches!(health, Health::Fine | Health::Starting)) {
        return diagnosis.unknown(format_args!("the pod {name} is still starting"), "Run this again in a moment.");
    }
    for (container, health) in states {
        let subject = format!("the container {} of the pod {name}", container.name);
        match health {
            Health::Fine | Health::Starting => {}
            Health::CannotStart(reason) => diagnosis.problem(format_args!("{subject} cannot start"), reason),
            Health::Crashed(end) => diagnosis.problem(
                format_args!("{subject} has stopped, so that pod serves no Application"),
                explain_end(argocd, &name, container, end).await,
            ),
            Health::Restarted(end) => diagnosis.warning(
                format_args!("{subject} was restarted within the last hour"),
                explain_end(argocd, &name, container, end).await,
            ),
        }
    }
}

#[derive(Debug, PartialEq)]
enum Health<'a> {
    Fine,
    Starting,
    CannotStart(String),
    Crashed(&'a ContainerStateTerminated),
    Restarted(&'a ContainerStateTerminated),
}

fn health(container: &ContainerStatus, now: Timestamp) -> Health<'_> {
    let Some(state) = &container.state else { return Health::Starting };
    if let Some(end) = &state.terminated {
        // The kubelet calls an init container ready once it has succeeded.
        return if container.ready { Health::Fine } else { Health::Crashed(end) };
    }
    let last_end = container.last_state.as_ref().and_then(|state| state.terminated.as_ref());
    let is_recent =
        |end: &ContainerStateTerminated| end.finished_at.as_ref().is_some_and(|at| now.duration_since(at.0) < RECENT);
    let Some(waiting) = &state.waiting else {
        return last_end.filter(|end| is_recent(end)).map_or(Health::Fine, Health::Restarted);
    };
    match (waiting.reason.as_deref().unwrap_or_default(), last_end) {
        ("CrashLoopBackOff", Some(end)) => Health::Crashed(end),
        ("" | "ContainerCreating" | "PodInitializing", _) => Health::Starting,
        (reason, _) => Health::CannotStart(format!("{reason}: {}", waiting.message.as_deref().unwrap_or_default())),
    }
}

async fn explain_end(
    argocd: &ArgoCd,
    pod: &str,
    container: &ContainerStatus,
    end: &ContainerStateTerminated,
) -> String {
    if end.reason.as_deref() == Some("OOMKilled") {
        return "It ran out of memory. Raise its memory limit, or lower the limits in docs/operating.md.".to_owned();
    }
    let said = match &end.message {
        Some(message) => message.clone(),
        None => last_log_lines(argocd, pod, container).await.unwrap_or_default(),
    };
    let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut text = format!("It ended with status {}.", end.exit_code);
    if !lines.is_empty() {
        text += &format!(" Its last words:\n  {}", lines[lines.len().saturating_sub(LAST_LINES)..].join("\n  "));
    }
    text
}

/// Reads the end of a container's log. Its status has that only if its `terminationMessagePolicy` asks for it.
async fn last_log_lines(argocd: &ArgoCd, pod: &str, container: &ContainerStatus) -> Option<String> {
    let parameters = LogParams {
        container: Some(container.name.clone()),
        previous: container.state.as_ref()?.terminated.is_none(),
        tail_lines: Some(LAST_LINES as i64),
        ..LogParams::default()
    };
    let api = Api::<Pod>::namespaced(argocd.cluster.client(), &argocd.namespace);
    tokio::time::timeout(LOG_TIMEOUT, api.logs(pod, &parameters)).await.ok()?.ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_containers_health_follows_from_its_state_and_its_last_end() {
        let end = |at: &str| json!({"terminated": {"exitCode": 2, "finishedAt": format!("2030-01-01T{at}:00Z")}});
        let waiting = |reason: &str| json!({"waiting": {"reason": reason, "message": "why"}});
        let running = || json!({"running": {}});
        for (ready, state, last_state, expected) in [
            (true, running(), json!({}), "Fine"),
            (true, running(), end("10:00"), "Fine"),
            (true, running(), end("11:30"), "Restarted"),
            (true, json!({"terminated": {"exitCode": 0}}), json!({}), "Fine"),
            (false, end("11:59"), json!({}), "Crashed"),
            (false, waiting("CrashLoopBackOff"), end("11:59"), "Crashed"),
            (false, waiting("PodInitializing"), json!({}), "Starting"),
            (false, waiting("ImagePullBackOff"), json!({}), "CannotStart(\"ImagePullBackOff: why\")"),
        ] {
            let status = json!({"ready": ready, "state": state, "lastState": last_state});
            let container = serde_json::from_value(status.clone()).unwrap();
            let found = format!("{:?}", health(&container, "2030-01-01T12:00:00Z".parse().unwrap()));
            assert!(found.starts_with(expected), "{status}: {found}");
        }
    }
}
