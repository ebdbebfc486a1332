//! The command `rbac` prints the service account and the roles that a source's lookups need.

use std::collections::{BTreeMap, BTreeSet};

use super::console::{self, Failure};
use super::guard;
use super::job::needs::Needs;
use super::job::{ClusterReader, LocalJob, LocalJobs, SourceArguments};
use crate::cluster::{self, ACCOUNT_NAME, Grant, Query, Reader};
use crate::engine::functions::Entropy;

const EXAMPLES: &str = "\
Examples:
  # Render with your own credentials, and grant what was looked up
  argocd-templating rbac charts/shop --app application.yaml | kubectl apply -f -

  # A second Application of that namespace, to commit beside the first
  argocd-templating rbac --app reports.yaml --no-account > rbac/reports.yaml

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
    /// Print the roles alone, for a namespace that gets its account from elsewhere
    #[arg(long, help_heading = "Output")]
    no_account: bool,
}

/// Maps each destination namespace to namespace, the grants of each Application that looks something up.
type Rights = BTreeMap<String, BTreeMap<String, BTreeSet<Grant>>>;

pub fn run(RbacArguments { source, no_account }: RbacArguments) -> Result<(), Failure> {
    if source.cluster.offline || source.cluster.as_plugin {
        return Err(Failure::wrong_call(
            "rbac must see all that the source looks up, so it takes neither --offline nor --as-plugin\n\
             help: let it use your kubeconfig, or pass --state FILE",
        ));
    }
    let limits = source.limits;
    let LocalJobs { jobs, checkouts: _checkouts } = LocalJobs::new(source)?;
    if jobs.iter().any(|job| job.inputs.namespace.is_empty()) {
        return Err(Failure::wrong_call("the account belongs in the destination namespace: give one with --namespace"));
    }
    let documents = guard::run(&limits, move || {
        let mut cluster = jobs[0].open_cluster()?;
        let mut rights = Rights::new();
        for job in &jobs {
            let needs = needs_of(job, &cluster)?;
            if needs.account {
                let of_namespace = rights.entry(job.inputs.namespace.clone()).or_default();
                of_namespace.entry(job.inputs.name.clone()).or_default().extend(needs.grants);
            }
        }
        if rights.is_empty() {
            console::warn("the source looks nothing up, so it needs no account and no role");
        }
        let mut documents = Vec::new();
        for (namespace, applications) in &rights {
            if !no_account && !has_account_from_elsewhere(&mut cluster, namespace, applications) {
                documents.push(cluster::service_account(namespace));
            }
            documents.extend(applications.iter().map(|(name, grants)| cluster::roles(namespace, name, grants)));
        }
        documents.retain(|document| !document.is_empty());
        Ok::<_, Failure>(documents)
    })??;
    console::print(documents.join("---\n").as_bytes())
}

fn needs_of(job: &LocalJob, cluster: &ClusterReader) -> Result<Needs, Failure> {
    let (report, needs) = Needs::of(job, cluster, &mut Entropy::fresh());
    report.warnings.iter().for_each(console::warn);
    let warn = |message: String| console::warn(report.mask.apply(&message));
    match (&report.result, &needs.stopped_after) {
        (Ok(_), _) => {}
        (Err(error), Some(missing)) => warn(format!(
            "the render stopped after it had found no {missing}. These are the rights found so far, and there may \
             be more: run this again once that exists.\n{error}"
        )),
        (Err(error), _) => return Err(error.clone().into()),
    }
    for kind in &needs.unknown_kinds {
        warn(format!(
            "the cluster has no kind {kind}, so its rule has the usual plural. There may be more rights to \
             grant: run this again once its CRD is installed."
        ));
    }
    Ok(needs)
}

/// Decides whether to leave out an account that exists, since one that is printed twice cannot be committed twice. But
/// if these Applications have roles already, an earlier output may hold the account, and leaving it out now would have
/// it pruned.
fn has_account_from_elsewhere(
    cluster: &mut ClusterReader,
    namespace: &str,
    applications: &BTreeMap<String, BTreeSet<Grant>>,
) -> bool {
    if !matches!(cluster.read(&Query::new("v1", "ServiceAccount", namespace, ACCOUNT_NAME)), Ok(Some(_))) {
        return false;
    }
    let role = |name: &str, grant: &Grant| {
        let kind = if grant.namespace.is_empty() { "ClusterRole" } else { "Role" };
        Query::new(
            "rbac.authorization.k8s.io/v1",
            kind,
            &grant.namespace,
            &format!("{ACCOUNT_NAME}:{namespace}:{name}"),
        )
    };
    let roles = applications.iter().flat_map(|(name, grants)| grants.iter().map(|grant| role(name, grant)));
    let is_first_time = BTreeSet::from_iter(roles).iter().all(|role| matches!(cluster.read(role), Ok(None)));
    if is_first_time {
        console::note(format_args!(
            "the account {namespace}/{ACCOUNT_NAME} exists, so it is left out. Pass --no-account when you run this again."
        ));
    }
    is_first_time
}
