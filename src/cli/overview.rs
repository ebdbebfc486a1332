//! Pairs the Applications that use the plugin with what the brokers have recorded, for `status` and `doctor`.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use regex::Regex;

use super::argocd::ArgoCd;
use super::console;
use crate::argocd::{Application, ApplicationName, Source};
use crate::cluster::{Cause, ReadError};
use crate::refresh::{LEASE_SELECTOR, Notice, Outcome, Record, Render, RenderObject, State};

pub struct RecordedApplication {
    pub application: Application,
    /// Holds the records of the cache entries in use, without those of previews and earlier revisions.
    pub records: Vec<Record>,
}

impl RecordedApplication {
    /// Reads the Application that the user has named, whether or not it uses the plugin.
    pub async fn get(argocd: &ArgoCd, name: &str) -> Result<Self, ReadError> {
        let application = argocd.application(name).await?;
        Ok(Self::new(argocd, application, &mut current_records(argocd).await?))
    }

    /// Lists every Application of this Argo CD that uses the plugin, sorted by namespace and name.
    pub async fn list(argocd: &ArgoCd) -> Result<Vec<Self>, ReadError> {
        let mut records = current_records(argocd).await?;
        let mut applications = match argocd.list::<Application>("", "").await {
            Err(error) if error.cause == Cause::Forbidden => list_by_namespace(argocd, records.keys()).await?,
            outcome => outcome?,
        };
        applications.retain(|application| ["", &argocd.namespace].contains(&&*application.status.controller_namespace));
        applications.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
        let recorded = applications.into_iter().map(|application| Self::new(argocd, application, &mut records));
        Ok(recorded.filter(|recorded| recorded.sources().next().is_some()).collect())
    }

    fn new(argocd: &ArgoCd, application: Application, records: &mut Records) -> Self {
        let name = ApplicationName::new(application.namespace(), application.name(), &argocd.namespace);
        Self { records: records.remove(&name).unwrap_or_default(), application }
    }

    /// Returns the name as the other commands take it: bare in Argo CD's namespace, and else `NAMESPACE/NAME`.
    pub fn name(&self, argocd: &ArgoCd) -> String {
        match self.application.namespace() {
            namespace if namespace == argocd.namespace => self.application.name().to_owned(),
            namespace => format!("{namespace}/{}", self.application.name()),
        }
    }

    /// Returns the sources that name the plugin, and those that a `.argocd-source.yaml` has switched to it.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let uses_plugin = |source: &&Source| source.names_plugin() || self.records_of(source).next().is_some();
        self.application.sources.iter().filter(uses_plugin)
    }

    pub fn records_of(&self, source: &Source) -> impl Iterator<Item = &Record> {
        let location = source.location();
        self.records.iter().filter(move |record| record.render.entry.location() == location)
    }

    /// Returns why the Application cannot render, if it cannot.
    ///
    /// Both its conditions and its records are checked. Argo CD hides the first failures behind the last good
    /// manifests, and a render that never reached the plugin has no record.
    pub fn error(&self) -> Option<String> {
        let mut conditions = self.application.status.conditions.iter();
        if let Some(condition) = conditions.find(|it| ["ComparisonError", "InvalidSpecError"].contains(&&*it.kind)) {
            return Some(without_wrappers(&condition.message).to_owned());
        }
        let failed = self.records.iter().find(|record| record.render.outcome != Outcome::Rendered)?;
        let Render { entry, findings, .. } = &failed.render;
        Some(findings.error.clone().unwrap_or_else(|| format!("the render of {} failed", entry.revision)))
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.records.iter().flat_map(|record| &record.render.findings.notices)
    }
}

/// Returns the Leases of the broker's replicas: first those that are alive, and then those that have expired.
pub async fn replicas(argocd: &ArgoCd) -> Result<(Vec<Lease>, Vec<Lease>), ReadError> {
    let leases = argocd.list::<Lease>(&argocd.namespace, LEASE_SELECTOR).await?;
    let now = Timestamp::now();
    Ok(leases.into_iter().partition(|lease| is_alive(lease, now)))
}

fn is_alive(lease: &Lease, now: Timestamp) -> bool {
    let Some(spec) = &lease.spec else { return false };
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or_default().into());
    spec.renew_time.as_ref().is_some_and(|renewed| now.duration_since(renewed.0) <= duration)
}

type Records = HashMap<ApplicationName, Vec<Record>>;

async fn current_records(argocd: &ArgoCd) -> Result<Records, ReadError> {
    let mut records = Records::new();
    if !argocd.serves::<RenderObject>().await? {
        return Ok(records);
    }
    let objects = argocd.list::<RenderObject>(&argocd.namespace, "").await?;
    for record in objects.into_iter().filter_map(|object| object.record) {
        if record.status.state != State::Standby {
            records.entry(record.render.entry.application.clone()).or_default().push(record);
        }
    }
    Ok(records)
}

/// Lists Applications for a user who may read only some namespaces, as is usual with a namespace-scoped Argo CD.
async fn list_by_namespace(
    argocd: &ArgoCd,
    recorded: impl Iterator<Item = &ApplicationName>,
) -> Result<Vec<Application>, ReadError> {
    let mut applications = argocd.list(&argocd.namespace, "").await?;
    let mut others: BTreeSet<_> = recorded.map(|name| name.split(&argocd.namespace).0).collect();
    others.remove(&*argocd.namespace);
    for namespace in others {
        match argocd.list(namespace, "").await {
            Err(error) if error.cause == Cause::Forbidden => {
                console::warn(format_args!("you may not list the Applications in {namespace}, so they are left out"));
            }
            outcome => applications.extend(outcome?),
        }
    }
    Ok(applications)
}

/// Removes the prefixes that Argo CD's layers put on an error, which alone would fill a terminal's line.
fn without_wrappers(message: &str) -> &str {
    static WRAPPERS: LazyLock<Regex> = LazyLock::new(|| {
        let wrappers = [
            "Failed to load target state: ",
            r"failed to generate manifest for source \d+ of \d+: ",
            r"rpc error: code = \w+ desc = ",
            r"Manifest generation error \(cached\): ",
            r#"CMP processing failed for application "[^"]*": "#,
            r"plugin sidecar failed\. ",
            "error generating manifests( in cmp)?: ",
            r"`[^`]*` failed exit status \d+: ",
            "error: ",
        ];
        Regex::new(&format!("^({})+", wrappers.join("|"))).expect("the pattern is valid")
    });
    let outer = WRAPPERS.find(message).map_or(0, |found| found.end());
    &message[outer..]
}
