//! Whether one Application's lookups are served and followed. The broker's own code decides each question.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::access::{Action, ServiceAccount};
use super::deployment;
use super::finding::Findings;
use crate::argocd::{
    AppProject, Application, ApplicationName, ArgoState, CacheEntry, ClusterSecret, PLUGIN_NAME, Place, Request,
    Source, SyncStatus,
};
use crate::cli::argocd::{ArgoCd, MAX_ANSWER};
use crate::cli::broker::FleetArguments;
use crate::cluster::{ACCOUNT_NAME, Account, Cause, Cluster, Fleet, Grant, Options, Query, ReadError};
use crate::refresh::{Outcome, Record, RenderObject, State};

/// `replicas` are those that are alive.
pub async fn check(
    argocd: &ArgoCd,
    broker: &ServiceAccount<'_>,
    arguments: &FleetArguments,
    name: &str,
    replicas: &[String],
    findings: &mut Findings,
) -> Result<(), ReadError> {
    let found = argocd.application::<Application>(name).await;
    let (namespace, name) = argocd.split_name(name);
    findings.heading(format_args!("Application {namespace}/{name}"));
    let application = found?;
    let records = current_records(argocd, &application).await?;
    let is_recorded =
        |source: &Source| records.iter().any(|record| record.render.entry.location() == source.location());
    let sources: Vec<_> =
        application.sources.iter().filter(|source| source.names_plugin() || is_recorded(source)).collect();
    if sources.is_empty() {
        findings
            .problem("none of its sources uses this plugin", format_args!("Set source.plugin.name to {PLUGIN_NAME}."));
        return Ok(());
    }
    for condition in application.status.conditions.iter().filter(|condition| condition.kind.ends_with("Error")) {
        let fix =
            format!("`argocd app get {namespace}/{name} --hard-refresh` tries again, and shows all of the message.");
        findings.problem(format_args!("Argo CD reports a {}: {}", condition.kind, condition.message), fix);
    }

    let directory = directory(argocd, arguments).await?;
    if let Some(permissions) = directory.permissions(&application.project) {
        if !permissions.permits_application_in(namespace, &argocd.namespace) {
            let problem = format!("the AppProject {} takes no Applications from {namespace}", application.project);
            findings.problem(problem, "Add that namespace to its sourceNamespaces.");
        }
        deployment::check(&application, &permissions, jiff::Timestamp::now(), findings);
    }
    let checkup = Checkup { argocd, broker, directory: &directory, application: &application, replicas };
    for source in sources {
        findings.heading(format_args!("Source {} {}{}", source.repository, source.path, source.chart));
        let records = records.iter().filter(|record| record.render.entry.location() == source.location());
        checkup.source(source, &records.collect::<Vec<_>>(), findings).await;
    }
    Ok(())
}

struct Checkup<'a> {
    argocd: &'a ArgoCd,
    broker: &'a ServiceAccount<'a>,
    directory: &'a ArgoState,
    application: &'a Application,
    replicas: &'a [String],
}

impl Checkup<'_> {
    async fn source(&self, source: &Source, records: &[&Record], findings: &mut Findings) {
        if let Err(error) = Request::for_source(self.application, source).parameters() {
            findings.problem(error, "");
        }
        for record in records {
            self.record(record, findings);
        }
        // What lookups would need is no problem for a source that is known to make none.
        let status = &self.application.status;
        let is_rendered = status.is_for_spec && status.sync != SyncStatus::Unknown;
        let is_self_contained = is_rendered && !records.iter().any(|record| record.render.depends_on_cluster());
        let obstacle = |findings: &mut Findings, error: ReadError| {
            if is_self_contained { findings.warning("a lookup would fail:", error) } else { findings.failure(&error) }
        };
        if is_self_contained {
            findings.fine("no lookup is recorded for it, so there is nothing to follow");
        } else if records.is_empty() {
            findings
                .unknown("Argo CD has not rendered it yet, so its reads are not known", "Run this again once it has.");
        }
        let cluster = match self.admit(source, findings) {
            Ok(Some(cluster)) => cluster,
            Ok(None) => return,
            Err(error) => return obstacle(findings, error),
        };
        let account = cluster.account(&self.application.destination.namespace);
        match account.log_in().await {
            Ok(()) => findings.fine(format_args!("the service account {account} exists")),
            Err(error) if error.cause == Cause::Forbidden => {
                return findings.unknown(format_args!("cannot try its reads as {account}"), error);
            }
            Err(error) => return obstacle(findings, error),
        }
        if source
            .cluster_parameter()
            .is_none_or(|name| self.directory.find(name).is_ok_and(|it| it == Some(Place::Local)))
        {
            self.minting(findings).await;
        }
        let reads = || records.iter().flat_map(|record| &record.render.reads);
        for query in reads().filter_map(|read| read.public_query()).collect::<BTreeSet<_>>() {
            self.read(&cluster, &account, query, findings).await;
        }
        if reads().any(|read| read.public_query().is_none()) {
            let fix = "`argocd-templating render --as-plugin --explain` tries them.";
            findings.unknown("some queries were made from a Secret's value, and so are not recorded", fix);
        }
    }

    /// The cluster that the source reads, or `None` if we have no credentials for it here.
    fn admit(&self, source: &Source, findings: &mut Findings) -> Result<Option<Cluster>, ReadError> {
        let Application { project, destination, .. } = self.application;
        let entry = CacheEntry {
            project: project.clone(),
            namespace: destination.namespace.clone(),
            cluster: source.cluster_parameter().map(str::to_owned),
            repository: source.repository.clone(),
            path: source.path.clone(),
            ..CacheEntry::default()
        };
        self.directory.admit_source(&entry)?;
        if let Some(name) = &entry.cluster
            && self.directory.find(name)?.is_none()
        {
            let fix = "Pass the broker's --clusters-dir, --local-cluster-name or --argocd-cluster-secrets here too.";
            findings.unknown(format_args!("cannot check the cluster {name:?} without credentials for it"), fix);
            return Ok(None);
        }
        let (name, cluster) = match self.directory.admit_lookups(&entry, Some(self.application))?.place {
            Place::Local => ("the local cluster".to_owned(), self.argocd.cluster.clone()),
            Place::Remote(member) => (format!("the cluster {}", member.name), member.cluster),
        };
        findings.fine(format_args!("the AppProject {project} permits its lookups on {name}"));
        Ok(Some(cluster))
    }

    async fn minting(&self, findings: &mut Findings) {
        let namespace = &self.application.destination.namespace;
        if self.broker.may(Action::minting_in(namespace)).await == Ok(false) {
            let fix = format!("Apply manifests/base, or manifests/namespaced/destination.yaml in {namespace}.");
            findings.problem(format_args!("the broker may not mint tokens in {namespace}"), fix);
        }
    }

    fn record(&self, Record { render, status }: &Record, findings: &mut Findings) {
        let when = format!("{} at {:.0}", render.entry.revision, render.finished_at);
        match render.outcome {
            Outcome::Rendered => findings.fine(format_args!("rendered {when}")),
            Outcome::Failed | Outcome::Blocked => findings.problem(
                format_args!("the render of {when} failed"),
                "It is tried again once its files, what it read, or what kept it from reading have changed.",
            ),
        }
        if !self.replicas.contains(&status.holder) {
            let fix = "A live replica takes over within 30 s.";
            findings.warning(format_args!("the replica {}, which follows its reads, is not alive", status.holder), fix);
        }
        if status.state == State::Flapping {
            let fix = "Its Events name the object. Make the output settle, or stop looking that object up.";
            findings.warning("it keeps changing its own input, so its refreshes are slowed down", fix);
        } else if let Some(stale) = &status.stale {
            let fix = "If this lasts, see whether Argo CD's controller is running, and what the broker logs.";
            findings.warning(format_args!("a refresh is due: {}", stale.note), fix);
        }
    }

    async fn read(&self, cluster: &Cluster, account: &Account, query: &Query, findings: &mut Findings) {
        let outcome = match account.read(query, MAX_ANSWER).await {
            Ok(reading) if reading.json.is_some() => "found",
            Ok(_) => "not found",
            Err(error) => return findings.failure(&error),
        };
        findings.fine(format_args!("reads {query}: {outcome}"));
        let resource = account.resource(query).await.ok().flatten().filter(|resource| resource.watchable);
        let Ok(Some(grant)) = Grant::needed(query, resource) else { return };
        let Grant { namespace, group, plural, name } = &grant;
        let own_namespace = &self.application.destination.namespace;
        let action = Action { verb: "watch", group, resource: plural, namespace, name };
        let tenant = ServiceAccount { cluster, namespace: own_namespace, name: ACCOUNT_NAME };
        if tenant.may(action).await == Ok(false) {
            let problem = format!("{account} may not watch {query}, so changes are polled for. To allow it:");
            findings.warning(problem, grant.manifests(own_namespace));
        }
    }
}

/// The records of the entries that the Application uses, without those of previews.
async fn current_records(argocd: &ArgoCd, application: &Application) -> Result<Vec<Record>, ReadError> {
    let objects =
        if argocd.serves::<RenderObject>().await? { argocd.list(&argocd.namespace, "").await? } else { vec![] };
    let instance = ApplicationName::new(application.namespace(), application.name(), &argocd.namespace);
    let records = objects.into_iter().filter_map(|object: RenderObject| object.record);
    let is_current =
        |record: &Record| record.render.entry.application == instance && record.status.state != State::Standby;
    Ok(records.filter(is_current).collect())
}

/// Argo CD's objects, as the broker would see them.
async fn directory(argocd: &ArgoCd, arguments: &FleetArguments) -> Result<ArgoState, ReadError> {
    let namespace = &argocd.namespace;
    let fleet = Fleet::new(arguments.clusters_dir.clone(), Options::default());
    fleet.reload().await;
    let mut directory = ArgoState::new(namespace.clone(), arguments.local_cluster_name.clone(), fleet);
    let projects = argocd.list::<AppProject>(namespace, "").await?;
    directory.projects = projects.into_iter().map(|project| (project.name_any(), project)).collect();
    directory.settings = argocd.settings().await?;
    if arguments.argocd_cluster_secrets {
        let secrets = argocd.list::<Secret>(namespace, ClusterSecret::SELECTOR).await?;
        secrets.iter().for_each(|it| directory.put_cluster_secret(it.name_any(), Some(ClusterSecret::new(it))));
    }
    Ok(directory)
}
