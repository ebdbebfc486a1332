//! This module acts on Applications: it asks for refreshes, starts syncs and writes Events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event as KubeEvent, EventType};
use kube::{Api, Resource};
use serde_json::{Value as Json, json};

use super::{Refresher, has_status, in_time};
use crate::argocd::{Application, ApplicationName, Digest, FIELD_MANAGER, NoSync};
use crate::cluster::describe_error;
use crate::refresh::ledger::{Event, Warning};
use crate::refresh::record::Staleness;

/// The API server limits an Event's note to 1,024 bytes.
const LONGEST_NOTE: usize = 1000;
/// The controller writes an Application often, and a sync must be written at the version that was judged.
const SYNC_ATTEMPTS: usize = 5;

impl Refresher {
    /// Asks for a hard refresh. If the request fails, the ledger repeats it, as it does one that Argo CD loses.
    pub(super) async fn refresh(self, application: ApplicationName, Staleness { reason, note }: Staleness) {
        let mut request = json!({"metadata": {"annotations": {Application::REFRESH: "hard"}}});
        // The controller can overlook a request until the object changes again, and the same value changes nothing.
        let is_asked = |application: &Application| application.annotation(Application::REFRESH).is_some();
        if self.0.view.borrow().argo.applications.get(&application).is_some_and(is_asked) {
            request["metadata"]["annotations"][Application::REFRESH_TIMESTAMP] = json!(jiff::Timestamp::now());
        }
        if let Err(error) = self.patch(&application, request).await {
            return tracing::warn!(%application, error = describe_error(&error), "cannot ask for a refresh");
        }
        tracing::info!(%application, reason = reason.label(), note, "refresh");
        self.0.options.counters.refreshes.get_or_create(&[("reason", reason.label())]).inc();
        self.publish(&application, EventType::Normal, "Refreshed", note).await;
    }

    pub(super) async fn sync(self, application: ApplicationName) {
        let mut started = self.start_sync(&application).await;
        for _ in 1..SYNC_ATTEMPTS {
            if started.as_ref().is_err_and(|error| has_status(error, &[409])) {
                started = self.start_sync(&application).await;
            }
        }
        let postponed = match &started {
            Ok(Ok(())) | Ok(Err(NoSync::NotAutomated | NoSync::BeingDeleted)) => false,
            Ok(Err(obstacle)) => !matches!(obstacle, NoSync::OnlyPruning | NoSync::WouldBeEmpty),
            Err(_) => true,
        };
        self.send(Event::SyncEnded { application: application.clone(), postponed });
        match started {
            Ok(Ok(())) => {
                tracing::info!(%application, "sync");
                self.0.options.counters.syncs.inc();
                let note = "Its manifests have changed, and on-change is sync".to_owned();
                self.publish(&application, EventType::Normal, "SyncStarted", note).await;
            }
            Ok(Err(NoSync::Busy | NoSync::NotCompared | NoSync::BeingDeleted)) => {}
            Ok(Err(obstacle)) => {
                let note = format!("Its manifests have changed, but {obstacle}");
                self.publish(&application, EventType::Warning, "SyncHeld", note).await;
            }
            Err(error) => tracing::warn!(%application, error = describe_error(&error), "cannot start a sync"),
        }
    }

    async fn start_sync(&self, name: &ApplicationName) -> kube::Result<Result<(), NoSync>> {
        let Some((api, bare_name)) = self.application_api(name) else { return Ok(Err(NoSync::BeingDeleted)) };
        let Some(application) = in_time(api.get_opt(bare_name)).await? else { return Ok(Err(NoSync::BeingDeleted)) };
        let project = self.0.view.borrow().argo.permissions(&application.project);
        let Some(project) = project else { return Ok(Err(NoSync::NotCompared)) };
        let operation = match application.automated_sync(&project, jiff::Timestamp::now()) {
            Ok(operation) => operation,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let patch = json!({
            "metadata": {"resourceVersion": application.metadata.resource_version},
            "operation": operation,
            // The controller would take the last sync's results for this one's, and skip what they list.
            "status": {"operationState": null},
        });
        self.patch(name, patch).await.map(Ok)
    }

    pub(super) async fn warn(self, application: ApplicationName, warning: Warning) {
        let (reason, note) = match &warning {
            Warning::LookupRefused(message) => ("LookupRefused", message.clone()),
            Warning::Flapping { change, delay } => (
                "Flapping",
                format!(
                    "{change}. That has happened after each of the Application's last syncs, so the next refresh \
                     waits {delay:?}. Make the output independent of that object, or set on-change to ignore."
                ),
            ),
            Warning::NeedsSelfHeal => (
                "NeedsSelfHeal",
                format!(
                    "Its manifests have changed, but it stays OutOfSync, because Argo CD has synced this revision \
                     already. Turn on selfHeal, or set the annotation {} to sync.",
                    Application::ON_CHANGE
                ),
            ),
            Warning::RollingSync => {
                ("RollingSync", format!("Its manifests have changed, but {}", Application::ROLLING_SYNC_ADVICE))
            }
            Warning::RefreshHeld { change, missing } => (
                "RefreshHeld",
                format!(
                    "The refresh waits, because {missing} has been deleted and the cached manifests may hold its only \
                     copy. Sync the Application to bring it back. The refresh is due to this: {change}"
                ),
            ),
            Warning::Notice(notice) => (notice.reason.as_str(), notice.message.clone()),
        };
        tracing::warn!(%application, reason, note, "event");
        self.publish(&application, EventType::Warning, reason, note).await;
    }

    async fn publish(&self, name: &ApplicationName, type_: EventType, reason: &str, mut note: String) {
        let reference = self.0.view.borrow().argo.applications.get(name).map(|it| it.object_ref(&()));
        let Some(reference) = reference else { return };
        let regarding = ObjectReference { resource_version: None, ..reference };
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        // The recorder folds Events into one series whatever their notes, unless their actions differ.
        let action = format!("Follow-{}", Digest::of(&note));
        let event = KubeEvent { type_, reason: reason.to_owned(), note: Some(note), action, secondary: None };
        if let Err(error) = in_time(self.0.recorder.publish(&event, &regarding)).await {
            tracing::warn!(application = %name, error = describe_error(&error), "cannot write an Event");
        }
    }

    async fn patch(&self, application: &ApplicationName, patch: Json) -> kube::Result<()> {
        let Some((api, name)) = self.application_api(application) else { return Ok(()) };
        let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        in_time(api.patch_metadata(name, &parameters, &Patch::Merge(patch))).await.map(drop)
    }

    /// Returns `None` for a name that no object can have. A validation's name is unchecked, and goes into a URL's path.
    pub(super) fn application_api<'a>(
        &'a self,
        application: &'a ApplicationName,
    ) -> Option<(Api<Application>, &'a str)> {
        let (namespace, name) = application.split(&self.0.options.namespace);
        let is_name = |text: &str| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        if !is_name(namespace) || !is_name(name) {
            return None;
        }
        Some((Api::namespaced(self.0.options.cluster.client(), namespace), name))
    }
}
