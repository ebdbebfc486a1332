//! The command `status` shows the state of every Application that uses the plugin, or of those that read one object.

mod object;
mod row;
mod table;

use kube::ResourceExt;
use serde::Serialize;

use super::argocd::{ArgoCd, ArgoCdArguments};
use super::console::{self, Failure};
use super::overview::{self, RecordedApplication};
use crate::refresh::RenderObject;
use object::{ObjectName, RequestedObject};
use row::Row;

const EXAMPLES: &str = "\
Examples:
  # Every Application that uses the plugin
  argocd-templating status

  # Those that read this Secret, by its name, in a list or through a selector
  argocd-templating status --reads secret/db -n shop

  # The names of those that cannot render
  argocd-templating status -o json | jq -r '.applications[] | select(.error) | .name'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct StatusArguments {
    /// Show only the Applications that read this object. Write its kind as for kubectl
    #[arg(long, value_name = "KIND/NAME")]
    reads: Option<ObjectName>,
    /// That object's namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NS", requires = "reads")]
    namespace: Option<String>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: OutputFormat,
    #[command(flatten)]
    argocd: ArgoCdArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    Table,
    Json,
}

/// This document is what `-o json` prints.
#[derive(Serialize)]
struct JsonOutput<'a> {
    applications: &'a [Row],
}

pub fn run(arguments: StatusArguments) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (rows, object) = runtime.block_on(gather(&arguments))?;
    let text = match (arguments.output, &object) {
        (OutputFormat::Json, _) => serde_json::to_string_pretty(&JsonOutput { applications: &rows })? + "\n",
        (OutputFormat::Table, _) if !rows.is_empty() => table::layout(&rows, object.is_some(), jiff::Timestamp::now()),
        (OutputFormat::Table, Some(object)) => format!("No Application is known to read {object}.\n"),
        (OutputFormat::Table, None) => "No Application uses the plugin.\n".to_owned(),
    };
    console::print(text.as_bytes())
}

async fn gather(arguments: &StatusArguments) -> Result<(Vec<Row>, Option<RequestedObject>), Failure> {
    let argocd = ArgoCd::find(&arguments.argocd).await?;
    if !argocd.serves::<RenderObject>().await? {
        return Err(Failure::new("the plugin is not installed here. `argocd-templating doctor` says what is missing."));
    }
    let (applications, (alive, _)) = tokio::try_join!(RecordedApplication::list(&argocd), overview::replicas(&argocd))?;
    let replicas: Vec<_> = alive.iter().map(ResourceExt::name_any).collect();
    let mut rows: Vec<_> = applications.iter().map(|it| Row::new(it, it.name(&argocd), &replicas)).collect();
    let Some(name) = &arguments.reads else { return Ok((rows, None)) };

    let recorded = rows.iter().flat_map(|row| &row.reads).map(|read| &read.query);
    let object = RequestedObject::find(&argocd.cluster, name, arguments.namespace.as_deref(), recorded).await?;
    for row in &mut rows {
        row.keep_reads_of(&object);
    }
    let undecided = rows.iter().filter(|row| row.reads.is_empty() && row.has_unknown_reads());
    let undecided: Vec<_> = undecided.map(|row| row.label.as_str()).collect();
    if !undecided.is_empty() {
        let names = undecided.join(", ");
        console::warn(format_args!("not all that these read is recorded, so they may read it too: {names}"));
    }
    rows.retain(|row| !row.reads.is_empty());
    Ok((rows, Some(object)))
}
