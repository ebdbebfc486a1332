//! `doctor`: what is wrong with the installation or with one Application, and how to fix it. It changes nothing.

mod access;
mod application;
mod deployment;
mod finding;
mod installation;

use super::argocd::{ArgoCd, ArgoCdArguments};
use super::broker::FleetArguments;
use super::console::{self, Failure};
use access::ServiceAccount;
use finding::Findings;

const EXAMPLES: &str = "\
Examples:
  # The CRD, the broker's RBAC, and which replicas are alive
  argocd-templating doctor

  # Also an Application: its project, account and reads, and if a change would be deployed
  argocd-templating doctor shop

  # One that lives outside Argo CD's namespace, and reads another cluster
  argocd-templating doctor team-a/shop --clusters-dir ./clusters

Exit status: 0 if nothing is broken (there may be warnings), 1 if something is, 2 for a wrong call.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArguments {
    /// An Application to check too, as NAME or NAMESPACE/NAME
    application: Option<String>,
    #[command(flatten)]
    argocd: ArgoCdArguments,
    /// The broker's service account [default: that of the Deployment that runs it, or else argocd-repo-server]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    #[command(flatten, next_help_heading = "As given to the broker")]
    fleet: FleetArguments,
}

pub fn run(arguments: DoctorArguments) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let findings = runtime.block_on(examine(&arguments))?;
    console::print(findings.to_string().as_bytes())?;
    match findings.problems() {
        0 => Ok(()),
        1 => Err(Failure::new("found 1 problem")),
        count => Err(Failure::new(format_args!("found {count} problems"))),
    }
}

async fn examine(arguments: &DoctorArguments) -> Result<Findings, Failure> {
    let argocd = ArgoCd::find(&arguments.argocd).await?;
    let account = match &arguments.service_account {
        Some(name) => name.clone(),
        None => installation::find_broker_account(&argocd).await,
    };
    let broker = ServiceAccount { cluster: &argocd.cluster, namespace: &argocd.namespace, name: &account };
    let mut findings = Findings::default();
    let replicas = installation::check(&argocd, &broker, &mut findings).await;
    if let Some(name) = &arguments.application {
        let outcome = application::check(&argocd, &broker, &arguments.fleet, name, &replicas, &mut findings).await;
        findings.unless_unreadable("the Application", outcome);
    }
    Ok(findings)
}
