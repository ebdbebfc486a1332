//! `render`: the plugin's renderer, on a laptop or in CI.

mod arguments;
mod cluster;
mod job;

pub use arguments::SourceArguments;
pub use cluster::ClusterReader;
pub use job::Job;

use super::console::{self, Failure};
use super::guard;
use crate::functions::Chance;

const EXAMPLES: &str = "\
Examples:
  # With lookups in the cluster of your kubeconfig
  argocd-templating render charts/shop --name shop -n shop -f prod.yaml

  # As Argo CD would, with the Application's parameters and its service account
  argocd-templating render charts/shop --app application.yaml --as-plugin

  # In CI, with a file of objects in place of the cluster
  argocd-templating render charts/shop --state cluster.yaml

  # As `helm template` does: every lookup finds nothing
  argocd-templating render shop-1.2.0.tgz --offline --set replicas=3

Exit status: 0 if it rendered, 1 if the render failed (then nothing is on stdout), 2 for a wrong call.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RenderArguments {
    #[command(flatten)]
    source: SourceArguments,
}

pub fn run(arguments: RenderArguments) -> Result<(), Failure> {
    let job = Job::new(arguments.source)?;
    let limits = job.limits;
    let report = guard::run(&limits, move || {
        let cluster = job.open_cluster()?;
        Ok::<_, Failure>(job.render(&cluster, &mut cluster.clone(), &mut Chance::fresh()))
    })??;
    report.warnings.iter().for_each(console::warn);
    console::print(&report.result?)
}
