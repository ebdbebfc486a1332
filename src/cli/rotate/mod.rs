//! The command `rotate` changes generated values of an Application's Secret.
//!
//! An edit of the Secret would race with self-heal. So this leaves a mark that makes the next render give the new
//! values, and Argo CD deploys them like any other change.

mod application;
mod request;
mod secrets;

use super::argocd::{ArgoCd, ArgoCdArguments};
use super::console::{self, Failure};
use super::limits::TimeSpan;
use crate::release::rotation::{Changes, SecretData};
use application::{NextSync, SyncDriver};
use request::{RequestedKeys, list};
use secrets::TargetSecret;

const EXAMPLES: &str = "\
Examples:
  # Draw one password anew. What is derived from it follows, and the other keys stay.
  argocd-templating rotate shop db --key password

  # Choose its value
  argocd-templating rotate shop db --set-file password=./password.txt

  # Make the whole Secret anew
  argocd-templating rotate shop db

Exit status: 0 if the Secret has changed or will with the next sync, 1 if not, 2 for a wrong call.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RotateArguments {
    /// The Application, as NAME or NAMESPACE/NAME
    application: String,
    /// Its Secret, as NAME in the destination namespace or NAMESPACE/NAME
    secret: String,
    /// Draw this key anew
    #[arg(long, value_name = "KEY")]
    key: Vec<String>,
    /// Give a key this value
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Give a key the bytes of this file
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    #[command(flatten)]
    argocd: ArgoCdArguments,
    /// The kubeconfig's context for the destination, if that is not Argo CD's own cluster
    #[arg(long, value_name = "NAME")]
    destination_context: Option<String>,
    /// How long to wait for Argo CD
    #[arg(long, value_name = "TIME", default_value = "5m")]
    timeout: TimeSpan,
}

pub fn run(arguments: RotateArguments) -> Result<(), Failure> {
    let request = RequestedKeys::new(&arguments.key, &arguments.set, &arguments.set_file)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(rotate(&arguments, &request))
}

async fn rotate(arguments: &RotateArguments, request: &RequestedKeys) -> Result<(), Failure> {
    let argocd = ArgoCd::find(&arguments.argocd).await?;
    let driver = SyncDriver::new(&argocd, &arguments.application, arguments.timeout.0);
    let application = driver.wait_until_idle().await?;
    let context = arguments.destination_context.as_deref();
    let target = TargetSecret::find(&argocd, &application, &arguments.secret, context).await?;
    let changes = request.changes(&target.name(), &target.before)?;
    if changes.is_empty() {
        return say(format!("The Secret {} has those values already.", target.name()));
    }

    target.request(&changes).await?;
    let after = match driver.refresh_for(&target).await? {
        NextSync::Fails(error) => {
            target.withdraw(changes.keys()).await?;
            driver.refresh().await?;
            let message = "the source does not render with the new values, so nothing was changed";
            return Err(Failure::new(format_args!("{message}: {error}")));
        }
        NextSync::Unchanged => target.before.clone(),
        NextSync::Changes => match driver.deploy(&target).await? {
            Ok(after) => after,
            Err(obstacle) => {
                let secret = target.name();
                let name = &arguments.application;
                return say(format!(
                    "The Secret {secret} changes with the next sync. None was started, because {obstacle}.\n\
                     A sync is still needed: argocd app sync {name}"
                ));
            }
        },
    };

    let outcome = RotatedKeys::new(&changes, &target.before, &after);
    target.record(&after).await?;
    target.withdraw(outcome.missed.iter().copied()).await?;
    if !outcome.changed.is_empty() {
        let stayed = if outcome.stayed.is_empty() { "none".to_owned() } else { list(&outcome.stayed) };
        let secret = target.name();
        let changed = list(&outcome.changed);
        say(format!("Rotated the Secret {secret}.\nChanged: {changed}\nStayed: {stayed}"))?;
        say(driver.finish().await?)?;
    }
    if outcome.changed.is_empty() || !(request.is_whole() || outcome.missed.is_empty()) {
        return Err(Failure::new(format_args!(
            "the source gives the Secret {} the same {} as before. Change a value that comes from the source's files \
             or values there. Also see that no ignoreDifferences covers the Secret's data.",
            target.name(),
            list(&outcome.missed)
        )));
    }
    Ok(())
}

/// Says what became of a Secret's keys.
struct RotatedKeys<'a> {
    changed: Vec<&'a String>,
    stayed: Vec<&'a String>,
    /// These keys were to be changed, and yet stayed.
    missed: Vec<&'a String>,
}

impl<'a> RotatedKeys<'a> {
    fn new(changes: &Changes, before: &SecretData, after: &'a SecretData) -> Self {
        let (stayed, changed): (Vec<_>, _) = after.keys().partition(|key| before.get(*key) == after.get(*key));
        let missed = stayed.iter().copied().filter(|key| changes.contains_key(*key)).collect();
        Self { changed, stayed, missed }
    }
}

fn say(text: String) -> Result<(), Failure> {
    console::print(format!("{text}\n").as_bytes())
}
