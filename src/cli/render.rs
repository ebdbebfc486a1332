//! The command `render` runs the plugin's renderer on a laptop or in CI.

use std::io::{self, Write};
use std::path::PathBuf;

use super::console::{self, Failure};
use super::job::{LocalJob, LocalJobs, Recording, SourceArguments};
use super::save_state::{self, Secrets};
use super::{explain, guard, show_only};
use crate::engine::functions::Entropy;
use crate::release::Report;

const EXAMPLES: &str = "\
Examples:
  # With lookups in the cluster of your kubeconfig
  argocd-templating render charts/shop --name shop -n shop -f prod.yaml

  # As Argo CD would, with the Application's parameters and its service account
  argocd-templating render charts/shop --app application.yaml --as-plugin

  # Every source of an Application, native or not, with a checkout for its repository
  argocd-templating render --app application.yaml --repo https://git.example.com/shop.git=.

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
    /// Print only what these files give, such as templates/service.yaml; a glob works too
    #[arg(short, long, value_name = "FILE", help_heading = "Looking into a render")]
    show_only: Vec<String>,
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

pub fn run(RenderArguments { source, show_only, tools }: RenderArguments) -> Result<(), Failure> {
    let limits = source.limits;
    let LocalJobs { mut jobs, checkouts: _checkouts } = LocalJobs::new(source)?;
    for job in &mut jobs {
        job.inputs.rehearse_within = tools.explain.then_some(std::time::Duration::MAX);
    }
    let mut manifests = Vec::new();
    for report in guard::run(&limits, move || render(&jobs, &tools))?? {
        report.warnings.iter().for_each(console::warn);
        let output = report.result?;
        if manifests.is_empty() { manifests = output } else { manifests.extend(output) }
    }
    if !show_only.is_empty() {
        manifests = show_only::select(&manifests, &show_only)?;
    }
    console::print(&manifests)
}

/// Returns a report for each job up to the first that fails.
fn render(jobs: &[LocalJob], tools: &ToolArguments) -> Result<Vec<Report>, Failure> {
    let mut reports = Vec::new();
    let mut recording = None;
    for job in jobs {
        let cluster = job.open_cluster()?;
        let mut entropy = Entropy::fresh();
        let report = if tools.explain || tools.save_state.is_some() {
            let recording = recording.get_or_insert_with(|| Recording::of(cluster.clone()));
            recording.cluster = cluster.clone();
            let report = job.render_with(&cluster, recording.discover(), recording, &mut entropy);
            if tools.explain {
                _ = io::stderr().write_all(explain::explain(job, &report, &entropy).as_bytes());
            }
            report
        } else {
            job.render(&cluster, &mut cluster.clone(), &mut entropy)
        };
        let has_failed = report.result.is_err();
        reports.push(report);
        // A failed render has read only a part of what it needs, which should not replace a good file.
        if has_failed {
            return Ok(reports);
        }
    }
    if let (Some(path), Some(recording)) = (&tools.save_state, &mut recording) {
        save_state::save(recording, path, if tools.save_secrets { Secrets::Kept } else { Secrets::Replaced })?;
    }
    Ok(reports)
}
