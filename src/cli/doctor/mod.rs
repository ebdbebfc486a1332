//! The command `doctor` says what is wrong with the installation or one Application, and the fix. It changes nothing.

mod access;
mod application;
mod applications;
mod diagnosis;
mod installation;
mod pods;
mod sync_policy;

use super::argocd::{ArgoCd, ArgoCdArguments};
use super::broker::FleetArguments;
use super::console::{self, Failure};
use access::ServiceAccount;
use diagnosis::Diagnosis;

const EXAMPLES: &str = "\
Examples:
  # The CRD, the broker's RBAC, the containers, and which Applications cannot render
  argocd-templating doctor

  # One Application in depth: its project, account and reads, and if a change would be deployed
  argocd-templating doctor shop

  # One that lives outside Argo CD's namespace, and reads another cluster
  argocd-templating doctor team-a/shop --clusters-dir ./clusters

Exit status: 0 if nothing is broken (there may be warnings), 1 if something is, 2 for a wrong call.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArguments {
    /// An Application to check in depth, as NAME or NAMESPACE/NAME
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
    let diagnosis = runtime.block_on(examine(&arguments))?;
    console::print(diagnosis.to_string().as_bytes())?;
    match diagnosis.problems() {
        0 => Ok(()),
        1 => Err(Failure::new("found 1 problem")),
        count => Err(Failure::new(format_args!("found {count} problems"))),
    }
}

async fn examine(arguments: &DoctorArguments) -> Result<Diagnosis, Failure> {
    let argocd = ArgoCd::find(&arguments.argocd).await?;
    let deployment = pods::find_deployment(&argocd).await;
    let found_account = deployment.as_ref().map_or(installation::USUAL_BROKER, pods::service_account);
    let account = arguments.service_account.as_deref().unwrap_or(found_account);
    let broker = ServiceAccount { cluster: &argocd.cluster, namespace: &argocd.namespace, name: account };

    let mut diagnosis = Diagnosis::default();
    let replicas = installation::check(&argocd, &broker, &mut diagnosis).await;
    installation::check_secret_rights(&broker, &arguments.fleet, &mut diagnosis).await;
    pods::check(&argocd, deployment.as_ref(), &mut diagnosis).await;
    match &arguments.application {
        Some(name) => {
            let outcome = application::check(&argocd, &broker, &arguments.fleet, name, &replicas, &mut diagnosis).await;
            diagnosis.unless_unreadable("the Application", outcome);
        }
        None => applications::check(&argocd, &mut diagnosis).await,
    }
    Ok(diagnosis)
}
