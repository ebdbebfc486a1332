//! Applications follow the cluster: a change that matters refreshes them, and nothing else does.

mod caching;
mod changes;
mod fleet;
mod on_change;
mod own_objects;
mod replicas;
mod staleness;
mod tenants;
mod watches;

use std::time::Duration;

use serde_json::Value;

use crate::rig::{Application, Argo, Repository, Sidecar, Tenant, eventually, eventually_equal, holds_for};

/// A refresh that should not come would have come within this time.
const QUIET: Duration = Duration::from_secs(3);

/// Copies the key `value` of the ConfigMap `input`, if there is one, to the ConfigMap `output`.
const COPY: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: output}
data:
  value: {{ lookup "v1" "ConfigMap" .Release.Namespace "input" | dig "data" "value" "none" | quote }}
"#;

/// Keeps a render going for a second or so.
const BUSY: &str = r#"{{ range 4 }}{{ $_ := derivePassword 1 "long" "a" "b" "c" }}{{ end }}"#;

fn copying() -> Repository {
    Repository::new(&[("output.yaml", COPY)])
}

/// Creates a tenant that may read its ConfigMaps, and whose ConfigMap `input` has the value `first`.
fn tenant(argo: &Argo, name: &str) -> Tenant {
    let tenant = argo.cluster.tenant(name);
    tenant.may_read("configmaps");
    put_input(&tenant, "first");
    tenant
}

fn put_input(tenant: &Tenant, value: &str) {
    tenant.put_config_map("input", &[("value", value)]);
}

#[track_caller]
fn expect_output(tenant: &Tenant, value: &str) {
    eventually_equal(value, || tenant.config("output", "value"));
}

fn records(argo: &Argo, application: &Application) -> Vec<Value> {
    let all = argo.cluster.list("Render", "argocd").into_iter();
    all.filter(|record| record["spec"]["entry"]["application"] == *application.name).collect()
}

/// Waits until the Application is synced and its broker has nothing left to do. Returns its count of hard refreshes.
#[track_caller]
fn settle(argo: &Argo, application: &Application) -> usize {
    application.wait_until_synced();
    eventually("the record is current", || {
        let statuses: Vec<_> = records(argo, application).into_iter().map(|record| record["status"].clone()).collect();
        let is_settled = |status: &Value| status["state"] == "Current" && status["unconfirmed"].is_null();
        if statuses.iter().any(is_settled) { Ok(()) } else { Err(statuses) }
    });
    application.hard_refreshes()
}

#[track_caller]
fn expect_state(argo: &Argo, application: &Application, state: &str) {
    eventually_equal(state, || records(argo, application)[0]["status"]["state"].clone());
}

/// Counts the lookups of the Application's trial renders, which show that the broker has seen a change.
fn trial_lookups(argo: &Argo, application: &Application) -> usize {
    let is_trial = |entry: &&Value| entry["application"] == *application.name && entry["trial"] == true;
    argo.sidecar().broker.log_entries().iter().filter(is_trial).count()
}

#[track_caller]
fn expect_no_refresh(application: &Application, before: usize) {
    holds_for(QUIET, "nothing refreshes the Application", || application.hard_refreshes() == before);
}

/// Waits for an Event, and returns its message.
#[track_caller]
fn expect_event(application: &Application, reason: &str) -> String {
    eventually(&format!("there is an Event {reason}"), || {
        let event = application.events().into_iter().find(|event| event["reason"] == reason);
        event.map(|event| event["message"].as_str().unwrap().to_owned())
    })
}

fn watches(sidecar: &Sidecar, state: &str) -> f64 {
    sidecar.metric("argocd_templating_watches", &[&format!("state=\"{state}\"")])
}
