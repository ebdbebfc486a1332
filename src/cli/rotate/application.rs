//! Takes an Application through the refresh and the sync that a rotation needs.

use std::time::Duration;

use jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

use super::secrets::TargetSecret;
use crate::argocd::{AppProject, Application, NoSync, OnChange, Permissions, SyncStatus};
use crate::cli::argocd::ArgoCd;
use crate::cli::console::Failure;
use crate::cluster::describe_error;
use crate::engine::ReadError;
use crate::release::rotation::SecretData;

const POLL: Duration = Duration::from_millis(150);
/// The controller can overlook a request for a refresh until the Application changes again.
const REMIND_AFTER: Duration = Duration::from_secs(5);

pub struct SyncDriver<'a> {
    argocd: &'a ArgoCd,
    name: &'a str,
    deadline: Instant,
}

/// Says what the next sync would do to the marked Secret.
pub enum NextSync {
    Changes,
    Unchanged,
    /// The source no longer renders, with this error.
    Fails(String),
}

/// Holds an Application, with the parts of its status that [`Application`] leaves out.
struct DetailedApplication {
    application: Application,
    details: StatusDetails,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StatusDetails {
    resources: Vec<ResourceStatus>,
    operation_state: OperationState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceStatus {
    kind: String,
    namespace: String,
    name: String,
    status: SyncStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OperationState {
    phase: String,
    message: String,
}

impl<'a> SyncDriver<'a> {
    pub fn new(argocd: &'a ArgoCd, name: &'a str, timeout: Duration) -> Self {
        Self { argocd, name, deadline: Instant::now() + timeout }
    }

    /// Waits for a running sync, which may be replacing the Secret, and refuses an Application that cannot render.
    pub async fn wait_until_idle(&self) -> Result<Application, Failure> {
        let snapshot = self.wait("ended its sync. Nothing was changed.", |it| !it.is_operating).await?;
        match snapshot.error() {
            Some(error) => Err(Failure::new(format_args!("the Application {} has an error: {error}", self.name))),
            None => Ok(snapshot.application),
        }
    }

    pub async fn refresh_for(&self, target: &TargetSecret) -> Result<NextSync, Failure> {
        // A refresh that began before the mark was written can pass for ours, so "unchanged" is checked once more.
        for _ in 0..2 {
            self.refresh().await?;
            let snapshot = self.get().await?;
            if let Some(error) = snapshot.error() {
                return Ok(NextSync::Fails(error.to_owned()));
            }
            if target.is_hook() || snapshot.differs_in(target) || target.changed().await?.is_some() {
                return Ok(NextSync::Changes);
            }
        }
        Ok(NextSync::Unchanged)
    }

    /// Asks for a hard refresh, and waits for its end.
    pub async fn refresh(&self) -> Result<(), Failure> {
        let is_done = |application: &Application| application.annotation(Application::REFRESH).is_none();
        let mut asked_at = None;
        loop {
            let application = self.get().await?.application;
            match asked_at {
                Some(_) if is_done(&application) => return Ok(()),
                // A request that is made during another refresh is lost, so this waits for that one to end.
                None if is_done(&application) => {
                    let request = json!({"metadata": {"annotations": {Application::REFRESH: "hard"}}});
                    asked_at = self.patch(&application, request).await?.then(Instant::now);
                }
                Some(time) if time.elapsed() > REMIND_AFTER => {
                    let reminder = json!({Application::REFRESH_TIMESTAMP: Timestamp::now()});
                    self.patch(&application, json!({"metadata": {"annotations": reminder}})).await?;
                    asked_at = Some(Instant::now());
                }
                _ => {}
            }
            self.pause("been refreshed. The Secret changes with the first sync after that.").await?;
        }
    }

    /// Syncs the Application. Returns the Secret's data afterwards, or why no sync can be started.
    ///
    /// Self-heal would sync too, but it backs off for minutes after changes in a row, and never syncs for a hook.
    pub async fn deploy(&self, target: &TargetSecret) -> Result<Result<SecretData, String>, Failure> {
        let mut has_started = false;
        loop {
            let DetailedApplication { application, details } = self.get().await?;
            if let Some(after) = target.changed().await? {
                return Ok(Ok(after));
            }
            if has_started && !application.is_operating {
                details.operation_state.check()?;
                return Ok(Ok(target.before.clone()));
            }
            match self.sync_operation(&application).await? {
                Ok(operation) => {
                    // The controller would take the last sync's results for this one's, and skip what they list.
                    let patch = json!({"operation": operation, "status": {"operationState": null}});
                    has_started = self.patch(&application, patch).await?;
                }
                Err(None) => {}
                Err(Some(obstacle)) => return Ok(Err(obstacle)),
            }
            self.pause("been synced. The Secret changes when it is.").await?;
        }
    }

    /// Waits for the sync to end, and says whether another is needed.
    pub async fn finish(&self) -> Result<String, Failure> {
        let snapshot = self.wait("ended its sync.", |application| !application.is_operating).await?;
        snapshot.details.operation_state.check()?;
        Ok(format!("The Application {} has been synced. No further sync is needed.", self.name))
    }

    /// Returns the sync operation or its obstacle. The obstacle is `None` if a sync can start in a moment.
    async fn sync_operation(&self, application: &Application) -> Result<Result<Json, Option<String>>, Failure> {
        if application.is_operating {
            return Ok(Err(None));
        }
        let is_healed = application.sync_policy.automated().is_none_or(|automated| automated.self_heal);
        if !is_healed && application.on_change() != Ok(OnChange::Sync) {
            return Ok(Err(Some("selfHeal is off".into())));
        }
        let project = match self.permissions(&application.project).await {
            Ok(Some(project)) => project,
            Ok(None) | Err(_) => return Ok(Err(Some("its project cannot be read for sync windows".into()))),
        };
        Ok(application.automated_sync(&project, Timestamp::now()).map_err(|obstacle| match obstacle {
            NoSync::Busy | NoSync::NotCompared => None,
            obstacle => Some(obstacle.to_string()),
        }))
    }

    async fn permissions(&self, project: &str) -> Result<Option<Permissions>, ReadError> {
        let projects = self.argocd.list::<AppProject>(&self.argocd.namespace, "").await?;
        let settings = self.argocd.settings().await?;
        let find = |name: &str| projects.iter().find(|project| project.name() == name);
        Ok(find(project).map(|project| project.permissions(&settings, find, [])))
    }

    async fn wait(
        &self,
        awaited: &str,
        is_ready: impl Fn(&Application) -> bool,
    ) -> Result<DetailedApplication, Failure> {
        loop {
            let snapshot = self.get().await?;
            if is_ready(&snapshot.application) {
                return Ok(snapshot);
            }
            self.pause(awaited).await?;
        }
    }

    async fn pause(&self, awaited: &str) -> Result<(), Failure> {
        if Instant::now() > self.deadline {
            let name = self.name;
            return Err(Failure::new(format_args!(
                "--timeout has passed, and the Application {name} has not {awaited}"
            )));
        }
        sleep(POLL).await;
        Ok(())
    }

    async fn get(&self) -> Result<DetailedApplication, Failure> {
        let object: Json = self.argocd.application(self.name).await?;
        let details = Option::deserialize(&object["status"])?.unwrap_or_default();
        Ok(DetailedApplication { application: serde_json::from_str(&object.to_string())?, details })
    }

    /// Writes only if the Application is still as it was read, and says whether it was.
    async fn patch(&self, application: &Application, mut patch: Json) -> Result<bool, Failure> {
        patch["metadata"]["resourceVersion"] = json!(application.metadata.resource_version);
        let api = Api::<Application>::namespaced(self.argocd.cluster.client(), application.namespace());
        match api.patch_metadata(application.name(), &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            Err(error) => Err(Failure::new(format_args!(
                "cannot patch the Application {}: {}\nThe Secret changes with the next refresh and sync.",
                self.name,
                describe_error(&error)
            ))),
        }
    }
}

impl DetailedApplication {
    fn error(&self) -> Option<&str> {
        let mut conditions = self.application.status.conditions.iter();
        conditions.find(|condition| condition.kind == "ComparisonError").map(|condition| condition.message.as_str())
    }

    fn differs_in(&self, target: &TargetSecret) -> bool {
        let secrets = self.details.resources.iter().filter(|resource| resource.kind == "Secret");
        let mut involved = secrets.filter(|secret| target.involves(&secret.namespace, &secret.name));
        involved.any(|secret| secret.status == SyncStatus::OutOfSync)
    }
}

impl OperationState {
    fn check(&self) -> Result<(), Failure> {
        if matches!(self.phase.as_str(), "Failed" | "Error") {
            return Err(Failure::new(format_args!("the sync has failed, so another is needed: {}", self.message)));
        }
        Ok(())
    }
}
