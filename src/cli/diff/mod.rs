//! The command `diff` shows what a sync would change in the live cluster.

mod compare;
mod ignored;
mod predict;
mod report;

use std::collections::BTreeSet;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value as Json;

use super::argocd::{ArgoCd, ArgoCdArguments};
use super::checkouts::{Checkouts, RepositoryArguments};
use super::console::{self, Failure};
use super::guard;
use super::job::{self, ClusterArguments, LocalJob};
use super::limits::RenderLimits;
use crate::argocd::native::NativeSpec;
use crate::argocd::{ArgoSettings, LOCAL_SERVER, ResourceFilter};
use crate::cluster::{self, Cluster, Options};
use crate::engine::functions::Entropy;
use crate::source::{Error, Mask};
use compare::{Differences, LiveComparison};
use ignored::Ignored;

const EXAMPLES: &str = "\
Examples:
  # The stored Application, at the revision that it follows
  argocd-templating diff shop

  # In a pull request: its file, with the files of the checkout
  argocd-templating diff --app apps/shop.yaml --repo https://git.example.com/shop.git=.

A source that does not use the plugin is rendered as it would be after `migrate`. The cluster is not changed.

Exit status: 0 if a sync would change nothing, 1 if it would, 2 for an error.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DiffArguments {
    /// A stored Application, as NAME or NAMESPACE/NAME
    #[arg(required_unless_present = "app", conflicts_with = "app")]
    application: Option<String>,
    /// A file with the Application, in place of the stored one
    #[arg(long, value_name = "FILE")]
    app: Option<PathBuf>,
    #[command(flatten)]
    repositories: RepositoryArguments,
    #[command(flatten)]
    argocd: ArgoCdArguments,
    /// The kubeconfig's context for the Application's destination, if that is not Argo CD's own cluster
    #[arg(long, value_name = "NAME")]
    destination_context: Option<String>,
    /// Look up as the service account argocd-templating of the destination namespace
    #[arg(long)]
    as_plugin: bool,
    #[command(flatten)]
    limits: RenderLimits,
}

pub fn run(arguments: DiffArguments) -> Result<(), Failure> {
    let report = diff(&arguments).and_then(|report| console::print(report.as_bytes()).map(|()| report));
    let report = report.map_err(|failure| failure.with_status(2))?;
    if report.is_empty() { Ok(()) } else { Err(Failure::silent()) }
}

fn diff(arguments: &DiffArguments) -> Result<String, Failure> {
    let mut checkouts = Checkouts::new(&arguments.repositories, &arguments.limits)?;
    let mut given = None;
    if let Some(path) = &arguments.app {
        checkouts = checkouts.around(path);
        given = Some(job::read_one_application(path)?);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let argocd = runtime.block_on(ArgoCd::find(&arguments.argocd))?;
    let application = runtime.block_on(with_stored_status(&argocd, arguments.application.as_deref(), given))?;
    let spec = NativeSpec::new(application["metadata"]["name"].as_str().unwrap_or_default(), &application["spec"])?;
    let destination = runtime.block_on(destination(&argocd, &spec, arguments.destination_context.as_deref()))?;
    let (manifests, mut masks) = render(arguments, &application, &spec, &checkouts)?;

    let settings = runtime.block_on(argocd.get::<ConfigMap>(&argocd.namespace, ArgoSettings::CONFIG_MAP));
    let settings = settings.inspect_err(|_| console::warn("argocd-cm cannot be read, so its settings are not applied"));
    let settings = settings.ok().flatten().and_then(|config_map| config_map.data).unwrap_or_default();
    let ignored = Ignored::new(&application["spec"], &settings);
    for expression in ignored.unsupported() {
        console::warn(format_args!("ignoreDifferences: `{expression}` is more than a path, and is not applied"));
    }
    let namespace = application["spec"]["destination"]["namespace"].as_str().unwrap_or_default();
    let comparison = LiveComparison {
        cluster: &destination,
        name: &spec.name,
        namespace,
        manages_namespace: !application["spec"]["syncPolicy"]["managedNamespaceMetadata"].is_null(),
        ignored: &ignored,
        filter: &ResourceFilter::new(&settings, spec.remote_cluster().unwrap_or(LOCAL_SERVER)),
    };
    let deployed = application["status"]["resources"].as_array().map_or(&[][..], Vec::as_slice);
    let Differences { changes, warnings } = runtime.block_on(comparison.run(&manifests, deployed))?;

    let stored: Vec<_> = manifests.iter().filter(|it| it["kind"] == "Secret").map(predict::as_stored).collect();
    masks.push(report::mask_of(changes.iter().flat_map(|change| &change.before).chain(&stored)));
    for warning in BTreeSet::from_iter(warnings) {
        console::warn(masks.iter().fold(warning, |text, mask| mask.apply(&text)));
    }
    Ok(report::write(changes, &masks)?)
}

/// Returns the stored Application with the given spec in place of its own. If none is stored, nothing is deployed.
async fn with_stored_status(argocd: &ArgoCd, name: Option<&str>, given: Option<Json>) -> Result<Json, Failure> {
    let Some(mut given) = given else { return Ok(argocd.application(name.unwrap_or_default()).await?) };
    let text = |key: &str| given["metadata"][key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let name = text("name").ok_or_else(|| Error::new("the Application has no metadata.name"))?;
    let namespace = text("namespace").unwrap_or_else(|| argocd.namespace.clone());
    match argocd.find_application::<Json>(&namespace, &name).await? {
        Some(mut stored) => {
            stored["spec"] = given["spec"].take();
            Ok(stored)
        }
        None => {
            console::note(format_args!("there is no Application {namespace}/{name} yet"));
            Ok(given)
        }
    }
}

async fn destination(argocd: &ArgoCd, spec: &NativeSpec, context: Option<&str>) -> Result<Cluster, Failure> {
    match (context, spec.remote_cluster()) {
        (Some(_), _) => Ok(Cluster::new(cluster::find_config(context).await?, &Options::default())?),
        (None, None) => Ok(argocd.cluster.clone()),
        (None, Some(cluster)) => Err(Error::new(format_args!("the Application deploys to the cluster {cluster}"))
            .help("name your kubeconfig's context for it with --destination-context")
            .into()),
    }
}

/// Returns the objects of all sources, and the values that they read from Secrets.
fn render(
    arguments: &DiffArguments,
    application: &Json,
    spec: &NativeSpec,
    checkouts: &Checkouts,
) -> Result<(Vec<Json>, Vec<Mask>), Failure> {
    let access = |context: &Option<String>| ClusterArguments {
        context: context.clone().or_else(|| arguments.argocd.context.clone()),
        as_plugin: arguments.as_plugin,
        ..ClusterArguments::default()
    };
    if spec.sources.iter().any(|source| source.deploys() && !source.names_plugin()) {
        console::note("not every source uses the plugin, so this is what a sync would change after `migrate`");
    }
    let mut manifests = Vec::new();
    let mut masks = Vec::new();
    for job in
        LocalJob::for_application(application, checkouts, &access(&arguments.destination_context), arguments.limits)?
    {
        // Without the parameter `cluster`, lookups read Argo CD's own cluster wherever the Application deploys.
        let lookups = if job.inputs.parameters.cluster.is_some() { job.cluster.clone() } else { access(&None) };
        let report = guard::run(&arguments.limits, move || {
            let destination = job.open_cluster()?;
            let job = job.reading(lookups);
            Ok::<_, Failure>(job.render(&destination, &mut job.open_cluster()?, &mut Entropy::fresh()))
        })??;
        report.warnings.iter().for_each(console::warn);
        let documents = cluster::documents(&report.result?).map_err(Failure::new)?;
        manifests.extend(documents.into_iter().flat_map(cluster::unwrap_lists));
        masks.push(report.mask);
    }
    Ok((manifests, masks))
}
