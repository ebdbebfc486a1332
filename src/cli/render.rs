//! `render`: the plugin's renderer, on a laptop or in CI.

use std::io::{self, Write};
use std::path::PathBuf;

use super::console::{self, Failure};
use super::job::{Job, Recording, SourceArguments};
use super::save_state::{self, Secrets};
use super::{explain, guard};
use crate::engine::functions::Entropy;
use crate::release::Report;

const EXAMPLES: &str = "\
Examples:
  # With lookups in the cluster of your kubeconfig
  argocd-templating render charts/shop --name shop -n shop -f prod.yaml

  # As Argo CD would, with the Application's parameters and its service account
  argocd-templating render charts/shop --app application.yaml --as-plugin

  # See what it reads, and record that
  argocd-templating render charts/shop --explain --save-state cluster.yaml

  # In CI, with a file of objects in place of the cluster
  argocd-templating render charts/shop --state cluster.yaml

  # As `helm template` does: every lookup finds nothing
  argocd-templating render shop-1.2.0.tgz --offline --set replicas=3

Exit status: 0 if it rendered, 1 if the render failed (then nothing is on stdout), 2 for a wrong call.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct RenderArguments {
    #[command(flatten)]
    source: SourceArguments,
    #[command(flatten)]
    tools: ToolArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Looking into a render")]
struct ToolArguments {
    /// List each lookup on stderr, and point out output that changes on every render or exposes a Secret's value
    #[arg(long)]
    explain: bool,
    /// Write what the render read to a file for --state, with the values of Secrets replaced
    #[arg(long, value_name = "FILE", conflicts_with = "offline")]
    save_state: Option<PathBuf>,
    /// Keep the real values of Secrets in that file
    #[arg(long, requires = "save_state")]
    save_secrets: bool,
}

pub fn run(arguments: RenderArguments) -> Result<(), Failure> {
    let job = Job::new(arguments.source)?;
    let limits = job.limits;
    let report = guard::run(&limits, move || render(&job, &arguments.tools))??;
    report.warnings.iter().for_each(console::warn);
    console::print(&report.result?)
}

fn render(job: &Job, tools: &ToolArguments) -> Result<Report, Failure> {
    let (cluster, mut entropy) = (job.open_cluster()?, Entropy::fresh());
    if !tools.explain && tools.save_state.is_none() {
        return Ok(job.render(&cluster, &mut cluster.clone(), &mut entropy));
    }
    let mut recording = Recording::of(cluster);
    let report = job.render_with(&recording.cluster.clone(), recording.discover(), &mut recording, &mut entropy);
    // A failed render has read only a part of what it needs, which should not replace a good file.
    if let (Some(path), Ok(_)) = (&tools.save_state, &report.result) {
        save_state::save(&mut recording, path, if tools.save_secrets { Secrets::Kept } else { Secrets::Replaced })?;
    }
    if tools.explain {
        _ = io::stderr().write_all(explain::explain(job, &report, &entropy, &mut recording).as_bytes());
    }
    Ok(report)
}
