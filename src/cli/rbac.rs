//! `rbac`: the service account and the roles that a source's lookups need.

use std::collections::BTreeSet;

use super::console::{self, Failure};
use super::guard;
use super::job::{ClusterReader, Deployed, Job, SourceArguments};
use crate::cluster::{self, Catalog, Grant, Query, ReadError, Reader};
use crate::engine::functions::Entropy;

const EXAMPLES: &str = "\
Examples:
  # Render with your own credentials, and grant what was looked up
  argocd-templating rbac charts/shop --app application.yaml | kubectl apply -f -

  # With a file of objects in place of the cluster
  argocd-templating rbac charts/shop --name shop -n shop --state cluster.yaml

It renders the source as it is now, and as it would be after a sync. Only the lookups that these renders make are
seen, so give it the values that Argo CD will.";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    args_override_self = true,
    mut_arg("offline", |flag| flag.hide(true)),
    mut_arg("as_plugin", |flag| flag.hide(true))
)]
pub struct RbacArguments {
    #[command(flatten)]
    source: SourceArguments,
}

pub fn run(arguments: RbacArguments) -> Result<(), Failure> {
    if arguments.source.cluster.offline || arguments.source.cluster.as_plugin {
        return Err(Failure::wrong_call(
            "rbac must see all that the source looks up, so it takes neither --offline nor --as-plugin\n\
             help: let it use your kubeconfig, or pass --state FILE",
        ));
    }
    let job = Job::new(arguments.source)?;
    let (limits, name, namespace) = (job.limits, job.inputs.name.clone(), job.inputs.namespace.clone());
    if namespace.is_empty() {
        return Err(Failure::wrong_call("the account belongs in the destination namespace: give one with --namespace"));
    }
    let (report, needs) = guard::run(&limits, move || {
        let mut cluster = job.open_cluster()?;
        let mut recorder = Recorder { cluster: cluster.clone(), queries: BTreeSet::new() };
        let mut entropy = Entropy::fresh();
        let report = job.render(&cluster, &mut recorder, &mut entropy);
        if recorder.queries.is_empty() {
            return Ok((report, Needs::default()));
        }
        // Once its objects exist, a source takes other branches, and what a guard then leaves out is read to be kept.
        let output = report.result.as_deref().unwrap_or_default();
        recorder.queries.extend(Deployed::reads_of_orphans(output, &job.inputs.namespace));
        let deployed = Deployed::new(output, &job.inputs.namespace);
        job.render_tracked(&deployed, cluster.discover(), &mut deployed.over(&mut recorder), &mut entropy);
        Ok::<_, Failure>((report, Needs::of(&recorder.queries, &mut cluster, &deployed)))
    })??;
    report.warnings.iter().for_each(console::warn);
    // A render that stopped halfway has not made all its lookups.
    report.result?;
    for kind in &needs.unknown_kinds {
        console::warn(format_args!("the cluster has no kind {kind}. Run this again once its CRD is installed."));
    }
    if !needs.account {
        console::warn("the source looks nothing up, so it needs no account and no role");
        return Ok(());
    }
    let documents = [cluster::service_account(&namespace), cluster::roles(&namespace, &name, &needs.grants)];
    console::print(documents.join("---\n").trim_end_matches("---\n").as_bytes())
}

#[derive(Default)]
struct Needs {
    account: bool,
    grants: BTreeSet<Grant>,
    /// Without a definition there is no resource name to grant.
    unknown_kinds: BTreeSet<String>,
}

impl Needs {
    fn of(queries: &BTreeSet<Query>, cluster: &mut ClusterReader, deployed: &Deployed) -> Self {
        let mut needs = Self { account: !queries.is_empty(), ..Self::default() };
        for query in queries {
            let resource = cluster.resource(query).ok().flatten().or_else(|| deployed.resource(query));
            if resource.is_none() {
                needs.unknown_kinds.insert(format!("{:?} in {:?}", query.kind, query.api_version));
            }
            // No right helps a query that is malformed.
            needs.grants.extend(Grant::needed(query, resource).ok().flatten());
        }
        needs
    }
}

struct Recorder {
    cluster: ClusterReader,
    queries: BTreeSet<Query>,
}

impl Reader for Recorder {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.queries.insert(query.clone());
        self.cluster.read(query)
    }
}
