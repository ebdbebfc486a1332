//! Builds the operation with which Argo CD would start an automated sync.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Application, Permissions, SyncStatus};
use crate::release::Inventory;
use crate::source::ObjectId;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncPolicy {
    automated: Option<Automated>,
    sync_options: Vec<String>,
    retry: Option<Json>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Automated {
    enabled: Option<bool>,
    prune: bool,
    allow_empty: bool,
    pub self_heal: bool,
}

impl SyncPolicy {
    /// Returns `None` if syncing is left to people.
    pub fn automated(&self) -> Option<&Automated> {
        self.automated.as_ref().filter(|automated| automated.enabled != Some(false))
    }
}

/// Summarises an Application's `status.resources`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Option<Vec<ResourceStatus>>")]
pub struct Resources {
    /// The output has at least one object.
    any_wanted: bool,
    any_to_apply: bool,
    pub inventory: Inventory,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceStatus {
    status: SyncStatus,
    requires_pruning: bool,
    hook: bool,
    version: String,
    #[serde(flatten)]
    id: ObjectId,
}

impl From<Option<Vec<ResourceStatus>>> for Resources {
    fn from(resources: Option<Vec<ResourceStatus>>) -> Self {
        let wanted = || resources.iter().flatten().filter(|resource| !resource.requires_pruning);
        let mut inventory = Inventory::default();
        for ResourceStatus { id, version, hook, .. } in resources.iter().flatten() {
            if *hook { inventory.add_hook(id) } else { inventory.add(id, version) }
        }
        Self {
            inventory,
            any_wanted: wanted().next().is_some(),
            any_to_apply: wanted().any(|resource| resource.status != SyncStatus::Synced),
        }
    }
}

/// Says why no sync starts now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoSync {
    #[error("its sync policy is not automated")]
    NotAutomated,
    #[error("it is being deleted")]
    BeingDeleted,
    #[error("another operation is in progress")]
    Busy,
    #[error("Argo CD has not compared its current spec")]
    NotCompared,
    #[error("it differs only by objects to prune, and automated pruning is off")]
    OnlyPruning,
    #[error("the sync would prune all its objects, and allowEmpty is off")]
    WouldBeEmpty,
    #[error("a sync window of its project forbids automated syncs now")]
    WindowClosed,
    #[error("a sync window of its project is invalid: {0}")]
    InvalidWindow(String),
}

impl Application {
    /// Builds the value for `operation` under Argo CD's conditions, but also for a revision that is synced already: a
    /// lookup may have changed a hook, which leaves the Application in sync.
    ///
    /// The operation names no source, so the controller takes the spec's. Write it only at this resource version.
    pub fn automated_sync(&self, project: &Permissions, now: Timestamp) -> Result<Json, NoSync> {
        let policy = &self.sync_policy;
        let status = &self.status;
        let automated = policy.automated().ok_or(NoSync::NotAutomated)?;
        let differs_only_by_pruning = status.sync == SyncStatus::OutOfSync && !status.resources.any_to_apply;
        let obstacles = [
            (self.is_being_deleted(), NoSync::BeingDeleted),
            (self.is_operating, NoSync::Busy),
            (!status.is_for_spec || status.sync == SyncStatus::Unknown, NoSync::NotCompared),
            (!automated.prune && differs_only_by_pruning, NoSync::OnlyPruning),
            (automated.prune && !automated.allow_empty && !status.resources.any_wanted, NoSync::WouldBeEmpty),
        ];
        if let Some((_, obstacle)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return Err(obstacle);
        }
        if !project.permits_automated_sync(self, now).map_err(NoSync::InvalidWindow)? {
            return Err(NoSync::WindowClosed);
        }
        let mut sync = json!({"prune": automated.prune, "syncOptions": policy.sync_options});
        if status.revisions.is_empty() {
            sync["revision"] = json!(status.revision);
        } else {
            sync["revisions"] = json!(status.revisions);
        }
        let retry = policy.retry.clone().unwrap_or_else(|| json!({"limit": 5}));
        Ok(json!({"sync": sync, "initiatedBy": {"automated": true}, "retry": retry}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the operation for an Application that is ready for one, after setting these fields.
    fn operation(changes: &[(&str, Json)]) -> Result<Json, NoSync> {
        let mut application = json!({
            "metadata": {"name": "web", "deletionTimestamp": null},
            "spec": {"syncPolicy": {"automated": {"prune": true}, "syncOptions": ["ServerSideApply=true"], "retry": null}},
            "operation": null,
            "status": {
                "sync": {"status": "OutOfSync", "revision": "abc", "revisions": []},
                "resources": [{"status": "OutOfSync"}],
                "operationState": {"phase": "Succeeded"},
            },
        });
        for (pointer, value) in changes {
            *application.pointer_mut(pointer).unwrap() = value.clone();
        }
        Application::deserialize(application).unwrap().automated_sync(&Permissions::default(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn the_operation_follows_the_policy() {
        let sync = json!({"revision": "abc", "prune": true, "syncOptions": ["ServerSideApply=true"]});
        let expected = json!({"sync": sync, "initiatedBy": {"automated": true}, "retry": {"limit": 5}});
        assert_eq!(operation(&[]), Ok(expected));

        let retry = json!({"limit": 2, "backoff": {"duration": "5s"}});
        let changes = [("/spec/syncPolicy/retry", retry.clone()), ("/status/sync/revisions", json!(["a", "b"]))];
        let operation = operation(&changes).unwrap();
        assert_eq!((&operation["retry"], &operation["sync"]["revisions"]), (&retry, &json!(["a", "b"])));
    }

    #[test]
    fn what_stops_argo_cd_stops_us() {
        let automated = "/spec/syncPolicy/automated";
        let doomed = || ("/status/resources", json!([{"status": "OutOfSync", "requiresPruning": true}]));
        for (changes, obstacle) in [
            (vec![(automated, Json::Null)], Some(NoSync::NotAutomated)),
            (vec![(automated, json!({"enabled": false}))], Some(NoSync::NotAutomated)),
            (vec![("/metadata/deletionTimestamp", json!("2026-01-01T00:00:00Z"))], Some(NoSync::BeingDeleted)),
            (vec![("/operation", json!({}))], Some(NoSync::Busy)),
            (vec![("/status/operationState/phase", json!("Running"))], Some(NoSync::Busy)),
            (vec![("/status/sync/status", json!("Unknown"))], Some(NoSync::NotCompared)),
            (vec![("/status/sync/status", json!("Synced"))], None),
            (vec![doomed()], Some(NoSync::WouldBeEmpty)),
            (vec![doomed(), (automated, json!({}))], Some(NoSync::OnlyPruning)),
            (vec![doomed(), (automated, json!({"prune": true, "allowEmpty": true}))], None),
        ] {
            assert_eq!(operation(&changes).err(), obstacle, "{changes:?}");
        }
    }
}
