//! Decides whether a request is served, and from which cluster.
//!
//! Argo CD renders before it checks the project, and shows the caller what a failed render says. So the request's
//! namespace and repository are the caller's word, and only the project's name has been checked.

use super::entry::Overridden;
use super::state::{ArgoState, LookupTarget};
use super::{Application, CacheEntry, Permissions, Source};
use crate::cluster::{Cause, Query, ReadError};

/// An admission lets a render read one cluster as the service account of the request's namespace.
#[derive(Clone)]
pub struct Admission {
    pub target: LookupTarget,
    is_hydrated: bool,
}

impl Admission {
    pub fn permits(&self, query: &Query) -> Result<(), ReadError> {
        if self.is_hydrated && query.reads_secrets() {
            return refuse(
                "an Application with a sourceHydrator may not read Secrets, because its output is committed to Git\n\
                 Deploy what needs the Secret from an Application without one.",
            );
        }
        Ok(())
    }
}

impl ArgoState {
    /// Checks the project and the repository. Every lookup and download must pass this check first.
    pub fn admit_source(&self, entry: &CacheEntry) -> Result<Permissions, ReadError> {
        let CacheEntry { project, repository, .. } = entry;
        if entry.is_uploaded() {
            return refuse(
                "uploaded files may not use the cluster, because anyone who may view an Application can upload some\n\
                 Push them to a branch and pass --revision, or run `argocd-templating render` as yourself.",
            );
        }
        let Some(permissions) = self.permissions(project) else {
            return refuse(format!("there is no AppProject {project:?} in the namespace {}", self.namespace));
        };
        if !permissions.permits_repository(repository) {
            return refuse(format!(
                "the AppProject {project} does not permit the repository {repository:?}\nAdd it to its sourceRepos."
            ));
        }
        Ok(permissions)
    }

    /// Decides which cluster the request may read. `application` is the one stored under the request's name, if any.
    pub fn admit_lookups(&self, entry: &CacheEntry, application: Option<&Application>) -> Result<Admission, ReadError> {
        let permissions = self.admit_source(entry)?;
        let CacheEntry { project, namespace, .. } = entry;
        if namespace.is_empty() {
            return refuse(
                "lookups run as a service account of the destination namespace, and the Application has none\n\
                 Set spec.destination.namespace.",
            );
        }
        let stored = application.filter(|application| is_request_of(application, entry));
        check_parameter_is_the_applications(entry, stored)?;

        let target =
            entry.cluster.as_deref().map_or(Ok(LookupTarget::Local), |cluster| self.require_cluster(cluster))?;
        let reads_hub = permissions.hub_lookups && target == LookupTarget::Local;
        let is_permitted = permissions.permits_any_of(&self.destinations(&target, namespace))
            || (reads_hub && permissions.permits_namespace(namespace));
        if let Some(application) = stored
            && !reads_hub
        {
            self.check_is_destination(&target, entry, application)?;
        }
        if !is_permitted {
            let cluster = cluster_read_by(entry);
            return refuse(format!(
                "the AppProject {project} does not permit the namespace {namespace:?} of {cluster}\n\
                 Add it to its destinations. If the Application deploys to another cluster, set the parameter `cluster`."
            ));
        }
        Ok(Admission { target, is_hydrated: application.is_some_and(|application| application.is_hydrated) })
    }

    fn require_cluster(&self, cluster: &str) -> Result<LookupTarget, ReadError> {
        self.find(cluster)?.map_or_else(
            || {
                refuse(format!(
                    "the broker has no credentials for the cluster {cluster:?}\n\
                     Put a kubeconfig of that name into its --clusters-dir, or name the cluster with \
                     --local-cluster-name if it is the one that Argo CD runs in."
                ))
            },
            Ok,
        )
    }

    fn check_is_destination(
        &self,
        target: &LookupTarget,
        entry: &CacheEntry,
        application: &Application,
    ) -> Result<(), ReadError> {
        let given = [&application.destination.server, &application.destination.name];
        let destination = given.into_iter().find(|text| !text.is_empty()).map_or("", String::as_str);
        if self.find(destination).ok().flatten().as_ref() == Some(target) {
            return Ok(());
        }
        let read = cluster_read_by(entry);
        refuse(format!(
            "the Application deploys to {destination:?}, but its lookups would read {read}\n\
             Set its plugin parameter `cluster` to {destination:?}. To read the local cluster from anywhere, annotate \
             the AppProject with argocd-templating.io/hub-lookups: \"true\"."
        ))
    }
}

/// Returns whether the request is for the Application as it is stored.
///
/// If not, it is for a spec that is being validated, and its record is checked again once that spec is stored.
fn is_request_of(application: &Application, entry: &CacheEntry) -> bool {
    // A rollback is an operation that renders with the parameters of an earlier deployment.
    let may_have_other_parameters = entry.overridden == Some(Overridden::Parameters) || application.is_operating;
    let names_cluster = |source: &Source| source.cluster_parameter() == entry.cluster.as_deref();
    application.project == entry.project
        && application.destination.namespace == entry.namespace
        && (may_have_other_parameters || application.sources.iter().any(names_cluster))
}

/// Refuses a `cluster` that an override file changed: Argo CD's cache key has only the Application's own parameters.
fn check_parameter_is_the_applications(entry: &CacheEntry, stored: Option<&Application>) -> Result<(), ReadError> {
    let sources = stored.iter().flat_map(|application| &application.sources);
    let source = sources.into_iter().find(|source| source.location() == entry.location());
    if entry.overridden == Some(Overridden::Parameters)
        && source.and_then(Source::cluster_parameter) != entry.cluster.as_deref()
    {
        return refuse(
            "a .argocd-source.yaml changes the parameter `cluster`, which only the Application may set\n\
             The file's parameters replace all of the Application's: remove them, or repeat `cluster` unchanged.",
        );
    }
    Ok(())
}

fn cluster_read_by(entry: &CacheEntry) -> String {
    entry.cluster.as_ref().map_or("the local cluster".into(), |name| format!("the cluster {name:?}"))
}

fn refuse<T>(message: impl Into<String>) -> Result<T, ReadError> {
    Err(ReadError::new(Cause::Refused, message))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::cluster::{Fleet, Options, Registration};

    const REPOSITORY: &str = "https://git.example/shop.git";
    const LOCAL: &str = "https://kubernetes.default.svc";
    const EDGE: &str = "https://edge.example";

    /// Each case is a request of the project `shop`, which permits the namespace `shop` of every cluster.
    struct Case {
        project: Json,
        application: Option<Json>,
        entry: CacheEntry,
    }

    fn case() -> Case {
        let spec = json!({"sourceRepos": [REPOSITORY], "destinations": [{"server": "*", "namespace": "shop"}]});
        let project = "shop".into();
        let namespace = "shop".into();
        let repository = REPOSITORY.into();
        let entry = CacheEntry { project, namespace, repository, ..CacheEntry::default() };
        Case { project: json!({"metadata": {"name": "shop"}, "spec": spec}), application: None, entry }
    }

    impl Case {
        fn asks(mut self, change: impl FnOnce(&mut CacheEntry)) -> Self {
            change(&mut self.entry);
            self
        }

        fn reads(self, cluster: &str) -> Self {
            self.asks(|entry| entry.cluster = Some(cluster.into()))
        }

        fn overridden(self) -> Self {
            self.asks(|entry| entry.overridden = Some(Overridden::Parameters))
        }

        /// Stores an Application with this destination and this parameter `cluster`.
        fn stored(mut self, destination: &str, cluster: &str) -> Self {
            let field = if destination.contains("://") { "server" } else { "name" };
            let plugin = json!({"parameters": [{"name": "cluster", "string": cluster}]});
            let source = json!({"repoURL": REPOSITORY, "plugin": plugin});
            let destination = json!({field: destination, "namespace": "shop"});
            self.application = Some(json!({"spec": {"project": "shop", "destination": destination, "source": source}}));
            self
        }

        fn rolling_back(mut self) -> Self {
            self.application.as_mut().unwrap()["operation"] = json!({"sync": {}});
            self
        }

        fn permitting(mut self, destinations: Json) -> Self {
            self.project["spec"]["destinations"] = destinations;
            self
        }

        fn with_hub_lookups(mut self) -> Self {
            self.project["metadata"]["annotations"] = json!({"argocd-templating.io/hub-lookups": "true"});
            self
        }

        /// Returns the cluster that is read, or the refusal.
        fn outcome(self) -> String {
            let fleet = Fleet::new(None, Options::default());
            let config = Ok(kube::Config::new(EDGE.parse().unwrap()));
            fleet.register(Registration { key: "edge".into(), name: "edge".into(), version: "1".into(), config });
            let mut directory = ArgoState::new("argocd".into(), vec!["hub".into()], fleet);
            directory.projects.insert("shop".into(), serde_json::from_value(self.project).unwrap());
            let application = self.application.map(|stored| serde_json::from_value(stored).unwrap());
            match directory.admit_lookups(&self.entry, application.as_ref()).map(|admission| admission.target) {
                Ok(LookupTarget::Local) => "reads local".into(),
                Ok(LookupTarget::Remote(member)) => format!("reads {}", member.name),
                Err(refusal) => refusal.message,
            }
        }
    }

    #[tokio::test]
    async fn a_request_reads_its_own_destination_or_nothing() {
        let only_edge = json!([{"name": "edge", "namespace": "shop"}]);
        let cases = [
            (case(), "reads local"),
            (case().stored(LOCAL, ""), "reads local"),
            (case().stored("hub", ""), "reads local"),
            (case().stored("in-cluster", "hub").reads("hub"), "reads local"),
            (case().stored(EDGE, "edge").reads("edge"), "reads edge"),
            (case().stored(LOCAL, "").reads(EDGE), "reads edge"),
            (case().asks(|entry| entry.revision = "streamed".into()), "uploaded files"),
            (case().asks(|entry| entry.project = "none".into()), "no AppProject"),
            (case().asks(|entry| entry.repository = "https://git.example/other".into()), "sourceRepos"),
            (case().asks(|entry| entry.namespace = "victim".into()), "does not permit the namespace \"victim\""),
            (case().asks(|entry| entry.namespace.clear()), "spec.destination.namespace"),
            (case().permitting(only_edge.clone()), "does not permit"),
            (case().permitting(json!([{"server": "*", "namespace": "*"}, {"name": "!hub"}])), "does not permit"),
            (case().reads("mars"), "no credentials"),
            (case().stored(EDGE, ""), "`cluster` to \"https://edge.example\""),
            (case().stored(EDGE, "edge").rolling_back(), "deploys to"),
            (case().stored("mars", ""), "`cluster` to \"mars\""),
            (case().stored(LOCAL, "edge").reads("edge"), "deploys to"),
            (case().stored(EDGE, "").reads("edge").overridden(), "only the Application may set"),
            (case().reads("edge").overridden(), "only the Application may set"),
            (case().stored(EDGE, "edge").reads("edge").overridden(), "reads edge"),
            (case().stored(EDGE, "edge").overridden().with_hub_lookups(), "only the Application may set"),
            (case().stored("mars", "").permitting(only_edge).with_hub_lookups(), "reads local"),
            (case().asks(|entry| entry.namespace = "victim".into()).with_hub_lookups(), "does not permit"),
        ];
        for (index, (case, expected)) in cases.into_iter().enumerate() {
            let outcome = case.outcome();
            assert!(outcome.contains(expected), "case {index}: {outcome}");
        }
    }
}
