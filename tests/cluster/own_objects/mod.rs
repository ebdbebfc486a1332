//! Nothing that a chart made is lost to Argo CD's pruning, to its handling of hooks, or to our refreshes.

mod absence;
mod definitions;
mod guards;
mod life_cycle;

use serde_json::Value;

use crate::rig::{Application, Argo, Repository, Tenant, eventually, eventually_equal};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");

/// Shows which commit and which looked-up data have been deployed.
const MARKER: (&str, &str) = (
    "templates/marker.yaml",
    r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: marker}
data:
  commit: {{ .Values.commit | default "first" | quote }}
  input: {{ lookup "v1" "ConfigMap" .Release.Namespace "input" | dig "data" "value" "none" | quote }}
"#,
);

fn chart(template: &str) -> Repository {
    Repository::new(&[CHART, MARKER, ("templates/objects.yaml", template)])
}

/// Creates a tenant that may read its ConfigMaps and Secrets.
fn tenant(argo: &Argo, name: &str) -> Tenant {
    let tenant = argo.cluster.tenant(name);
    tenant.may_read("configmaps");
    tenant.may_read("secrets");
    tenant
}

/// Commits a new value for the marker, and waits until it is deployed.
#[track_caller]
fn commit(argo: &Argo, tenant: &Tenant, repository: &Repository, application: &Application, name: &str) {
    repository.commit(&[("values.yaml", &format!("commit: {name}"))]);
    application.refresh();
    eventually_equal(name, || tenant.config("marker", "commit"));
    settle(argo, application);
}

/// Waits until the Application is synced, and no refresh of it is pending.
#[track_caller]
fn settle(argo: &Argo, application: &Application) {
    application.wait_until_synced();
    eventually("no refresh is pending", || {
        let records = argo.cluster.list("Render", "argocd").into_iter();
        let own = records.filter(|record| record["spec"]["entry"]["application"] == *application.name);
        let statuses: Vec<_> = own.map(|mut record| record["status"].take()).collect();
        let is_current = |status: &Value| status["state"] == "Current" && status["unconfirmed"].is_null();
        if statuses.iter().any(is_current) { Ok(()) } else { Err(statuses) }
    });
    application.wait_until_synced();
}

/// Returns an object's UID and its `data`, and asserts that the object exists and is not being deleted.
#[track_caller]
fn identity(tenant: &Tenant, kind: &str, name: &str) -> (Value, Value) {
    let mut object = tenant.get(kind, name);
    assert!(object.is_object() && object["metadata"]["deletionTimestamp"].is_null(), "{kind} {name} is gone");
    (object["metadata"]["uid"].take(), object["data"].take())
}
