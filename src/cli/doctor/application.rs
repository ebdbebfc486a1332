//! Checks whether one Application's lookups are served and followed. The broker's own code decides each question.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::access::{ApiAction, ServiceAccount};
use super::diagnosis::Diagnosis;
use super::sync_policy;
use crate::argocd::{
    AppProject, Application, ArgoState, CacheEntry, ClusterSecret, LookupTarget, PLUGIN_NAME, RenderRequest,
    RepositorySecrets, Source, SyncStatus,
};
use crate::cli::argocd::{ArgoCd, MAX_ANSWER};
use crate::cli::broker::FleetArguments;
use crate::cli::overview::RecordedApplication;
use crate::cluster::{ACCOUNT_NAME, Account, Cause, Cluster, Fleet, Grant, Options, Query, ReadError};
use crate::refresh::{Outcome, Record, State};

/// `replicas` names the broker's replicas that are alive.
pub async fn check(
    argocd: &ArgoCd,
    broker: &ServiceAccount<'_>,
    arguments: &FleetArguments,
    name: &str,
    replicas: &[String],
    diagnosis: &mut Diagnosis,
) -> Result<(), ReadError> {
    let found = RecordedApplication::get(argocd, name).await;
    let (namespace, name) = argocd.split_name(name);
    diagnosis.heading(format_args!("Application {namespace}/{name}"));
    let recorded = found?;
    let application = &recorded.application;
    let sources: Vec<_> = recorded.sources().collect();
    if sources.is_empty() {
        diagnosis
            .problem("none of its sources uses this plugin", format_args!("Set source.plugin.name to {PLUGIN_NAME}."));
        return Ok(());
    }
    for condition in application.status.conditions.iter().filter(|condition| condition.kind.ends_with("Error")) {
        let fix =
            format!("`argocd app get {namespace}/{name} --hard-refresh` tries again, and shows all of the message.");
        diagnosis.problem(format_args!("Argo CD reports a {}: {}", condition.kind, condition.message), fix);
    }

    let state = state(argocd, arguments).await?;
    if let Some(permissions) = state.permissions(&application.project) {
        if !permissions.permits_application_in(namespace, &argocd.namespace) {
            let problem = format!("the AppProject {} takes no Applications from {namespace}", application.project);
            diagnosis.problem(problem, "Add that namespace to its sourceNamespaces.");
        }
        sync_policy::check(application, &permissions, jiff::Timestamp::now(), diagnosis);
    }
    let checkup = SourceChecker { argocd, broker, state: &state, application, replicas };
    for source in sources {
        diagnosis.heading(format_args!("Source {} {}{}", source.repository, source.path, source.chart));
        checkup.source(source, &recorded.records_of(source).collect::<Vec<_>>(), diagnosis).await;
    }
    Ok(())
}

struct SourceChecker<'a> {
    argocd: &'a ArgoCd,
    broker: &'a ServiceAccount<'a>,
    state: &'a ArgoState,
    application: &'a Application,
    replicas: &'a [String],
}

impl SourceChecker<'_> {
    async fn source(&self, source: &Source, records: &[&Record], diagnosis: &mut Diagnosis) {
        if let Err(error) = RenderRequest::for_source(self.application, source).parameters() {
            diagnosis.problem(error, "");
        }
        for record in records {
            self.record(record, diagnosis);
        }
        // If a source is known to make no lookups, whatever would block one is only a warning.
        let status = &self.application.status;
        let is_rendered = status.is_for_spec && status.sync != SyncStatus::Unknown;
        let is_self_contained = is_rendered && !records.iter().any(|record| record.render.depends_on_cluster());
        let obstacle = |diagnosis: &mut Diagnosis, error: ReadError| {
            if is_self_contained { diagnosis.warning("a lookup would fail:", error) } else { diagnosis.failure(&error) }
        };
        if is_self_contained {
            diagnosis.fine("no lookup is recorded for it, so there is nothing to follow");
        } else if records.is_empty() {
            diagnosis
                .unknown("Argo CD has not rendered it yet, so its reads are not known", "Run this again once it has.");
        }
        let cluster = match self.admit(source, diagnosis) {
            Ok(Some(cluster)) => cluster,
            Ok(None) => return,
            Err(error) => return obstacle(diagnosis, error),
        };
        let account = cluster.account(&self.application.destination.namespace);
        match account.log_in().await {
            Ok(()) => diagnosis.fine(format_args!("the service account {account} exists")),
            Err(error) if error.cause == Cause::Forbidden => {
                return diagnosis.unknown(format_args!("cannot try its reads as {account}"), error);
            }
            Err(error) => return obstacle(diagnosis, error),
        }
        let is_local = |name: &str| self.state.find(name).is_ok_and(|target| target == Some(LookupTarget::Local));
        if source.cluster_parameter().is_none_or(is_local) {
            self.minting(diagnosis).await;
        }
        let reads = || records.iter().flat_map(|record| &record.render.reads);
        for query in reads().filter_map(|read| read.public_query()).collect::<BTreeSet<_>>() {
            self.read(&cluster, &account, query, diagnosis).await;
        }
        if reads().any(|read| read.public_query().is_none()) {
            let fix = "`argocd-templating render --as-plugin --explain` tries them.";
            diagnosis.unknown("some queries were made from a Secret's value, and so are not recorded", fix);
        }
    }

    /// Gives the cluster that the source reads, or `None` if we have no credentials for it here.
    fn admit(&self, source: &Source, diagnosis: &mut Diagnosis) -> Result<Option<Cluster>, ReadError> {
        let Application { project, destination, .. } = self.application;
        let entry = CacheEntry {
            project: project.clone(),
            namespace: destination.namespace.clone(),
            cluster: source.cluster_parameter().map(str::to_owned),
            repository: source.repository.clone(),
            path: source.path.clone(),
            ..CacheEntry::default()
        };
        self.state.admit_source(&entry)?;
        if let Some(name) = &entry.cluster
            && self.state.find(name)?.is_none()
        {
            let fix = "Pass the broker's --clusters-dir, --local-cluster-name or --argocd-cluster-secrets here too.";
            diagnosis.unknown(format_args!("cannot check the cluster {name:?} without credentials for it"), fix);
            return Ok(None);
        }
        let (name, cluster) = match self.state.admit_lookups(&entry, Some(self.application))?.target {
            LookupTarget::Local => ("the local cluster".to_owned(), self.argocd.cluster.clone()),
            LookupTarget::Remote(member) => (format!("the cluster {}", member.name), member.cluster),
        };
        diagnosis.fine(format_args!("the AppProject {project} permits its lookups on {name}"));
        Ok(Some(cluster))
    }

    async fn minting(&self, diagnosis: &mut Diagnosis) {
        let namespace = &self.application.destination.namespace;
        if self.broker.may(ApiAction::minting_in(namespace)).await == Ok(false) {
            let fix = format!("Apply manifests/base, or manifests/namespaced/destination.yaml in {namespace}.");
            diagnosis.problem(format_args!("the broker may not mint tokens in {namespace}"), fix);
        }
    }

    fn record(&self, Record { render, status }: &Record, diagnosis: &mut Diagnosis) {
        let when = format!("{} at {:.0}", render.entry.revision, render.finished_at);
        match render.outcome {
            Outcome::Rendered => diagnosis.fine(format_args!("rendered {when}")),
            Outcome::Failed | Outcome::Blocked => diagnosis.problem(
                format_args!("the render of {when} failed\n{}", render.findings.error.as_deref().unwrap_or_default()),
                "It is tried again once its files, what it read, or what kept it from reading have changed.",
            ),
        }
        for notice in &render.findings.notices {
            diagnosis.warning(&notice.message, "");
        }
        if !self.replicas.contains(&status.holder) {
            let fix = "A live replica takes over within 30 s.";
            diagnosis
                .warning(format_args!("the replica {}, which follows its reads, is not alive", status.holder), fix);
        }
        if status.state == State::Flapping {
            let fix = "Its Events name the object. Make the output settle, or stop looking that object up.";
            diagnosis.warning("it keeps changing its own input, so its refreshes are slowed down", fix);
        } else if let Some(stale) = &status.stale {
            let fix = "If this lasts, see whether Argo CD's controller is running, and what the broker logs.";
            diagnosis.warning(format_args!("a refresh is due: {}", stale.note), fix);
        }
    }

    async fn read(&self, cluster: &Cluster, account: &Account, query: &Query, diagnosis: &mut Diagnosis) {
        let outcome = match account.read(query, MAX_ANSWER).await {
            Ok(reading) if reading.json.is_some() => "found",
            Ok(_) => "not found",
            Err(error) => return diagnosis.failure(&error),
        };
        diagnosis.fine(format_args!("reads {query}: {outcome}"));
        let resource = account.resource(query).await.ok().flatten().filter(|resource| resource.watchable);
        let Ok(Some(grant)) = Grant::needed(query, resource) else { return };
        let Grant { namespace, group, plural, name } = &grant;
        let own_namespace = &self.application.destination.namespace;
        let action = ApiAction { verb: "watch", group, resource: plural, namespace, name };
        let tenant = ServiceAccount { cluster, namespace: own_namespace, name: ACCOUNT_NAME };
        if tenant.may(action).await == Ok(false) {
            let problem = format!("{account} may not watch {query}, so changes are polled for. To allow it:");
            diagnosis.warning(problem, grant.manifests(own_namespace));
        }
    }
}

/// Reads Argo CD's objects, as the broker would see them.
async fn state(argocd: &ArgoCd, arguments: &FleetArguments) -> Result<ArgoState, ReadError> {
    let namespace = &argocd.namespace;
    let fleet = Fleet::new(arguments.clusters_dir.clone(), Options::default());
    fleet.reload().await;
    let mut state = ArgoState::new(namespace.clone(), arguments.local_cluster_name.clone(), fleet);
    let projects = argocd.list::<AppProject>(namespace, "").await?;
    state.projects = projects.into_iter().map(|project| (project.name_any(), project)).collect();
    state.settings = argocd.settings().await?;
    if arguments.argocd_cluster_secrets {
        let secrets = argocd.list::<Secret>(namespace, ClusterSecret::SELECTOR).await?;
        secrets.iter().for_each(|it| state.put_cluster_secret(it.name_any(), Some(ClusterSecret::new(it))));
    }
    if arguments.argocd_repository_secrets {
        for secret in argocd.list::<Secret>(namespace, RepositorySecrets::SELECTOR).await? {
            state.repository_secrets.put(secret.name_any(), Some(&secret));
        }
    }
    Ok(state)
}
