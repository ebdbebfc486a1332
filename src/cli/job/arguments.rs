//! These flags name a source, its values and its cluster.

use std::path::PathBuf;

use crate::cli::checkouts::RepositoryArguments;
use crate::cli::limits::RenderLimits;

#[derive(clap::Args)]
pub struct SourceArguments {
    /// A chart, a Kustomize tree, a folder of templates, or a packaged chart [default: each source of --app]
    #[arg(value_name = "DIR", required_unless_present = "app")]
    pub folder: Option<PathBuf>,
    /// The Application's name, which is also the release's [default: release-name]
    #[arg(long)]
    pub name: Option<String>,
    /// The destination namespace [default: the kubeconfig's, or else default]
    #[arg(short, long, value_name = "NS")]
    pub namespace: Option<String>,
    /// Take the name, the namespace and the sources from an Application, which need not use the plugin
    #[arg(long, value_name = "FILE")]
    pub app: Option<PathBuf>,
    #[command(flatten)]
    pub repositories: RepositoryArguments,
    /// A parameter of the plugin; write an array or a map in YAML
    #[arg(long = "param", value_name = "NAME=VALUE")]
    pub parameters: Vec<String>,
    #[command(flatten)]
    pub values: ValueArguments,
    #[command(flatten)]
    pub cluster: ClusterArguments,
    #[command(flatten)]
    pub limits: RenderLimits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Values, as in Helm")]
pub struct ValueArguments {
    /// A file of values, or - for stdin; a *.gotmpl file is rendered first
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    pub files: Vec<PathBuf>,
    /// Set values: a.b=1,list={x,y}
    #[arg(long, value_name = "K=V", allow_hyphen_values = true)]
    pub set: Vec<String>,
    /// Set values that stay strings
    #[arg(long, value_name = "K=V", allow_hyphen_values = true)]
    pub set_string: Vec<String>,
    /// Set values from JSON, or merge a whole JSON object
    #[arg(long, value_name = "K=JSON", allow_hyphen_values = true)]
    pub set_json: Vec<String>,
    /// Set values to the contents of files
    #[arg(long, value_name = "K=FILE", allow_hyphen_values = true)]
    pub set_file: Vec<String>,
    /// Set one string, with no escapes
    #[arg(long, value_name = "K=V", allow_hyphen_values = true)]
    pub set_literal: Vec<String>,
    /// Do not check values against values.schema.json
    #[arg(long)]
    pub skip_schema_validation: bool,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArguments {
    /// Use no cluster: every lookup finds nothing, and nothing is downloaded
    #[arg(long, conflicts_with_all = ["state", "context", "as_plugin"])]
    pub offline: bool,
    /// A YAML file of objects that stands in for the cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["context", "as_plugin"])]
    pub state: Option<PathBuf>,
    /// The kubeconfig's context, if not its current one
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// Look up as the service account argocd-templating of the destination namespace
    #[arg(long)]
    pub as_plugin: bool,
    /// The version of Kubernetes in .Capabilities [default: the cluster's, or else Helm's]
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
    /// Further APIs for .Capabilities, as group/version or group/version/Kind
    #[arg(short = 'a', long, value_name = "API", value_delimiter = ',')]
    pub api_versions: Vec<String>,
}
