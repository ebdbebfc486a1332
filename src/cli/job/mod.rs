//! From a command line to a render that is ready to run.

mod arguments;
mod cluster;
mod deployed;
mod recording;
mod tracker;

use std::path::{Path, PathBuf};

pub use arguments::SourceArguments;
use arguments::{ClusterArguments, ValueArguments};
pub use cluster::ClusterReader;
pub use deployed::Deployed;
pub use recording::Recording;
use tracker::LazyTracker;

use crate::argocd::{Application, PLUGIN_NAME, Request, Source};
use crate::cli::console::Failure;
use crate::cli::limits::RenderLimits;
use crate::cluster::Reader;
use crate::engine::functions::Entropy;
use crate::registry::UserRemote;
use crate::release::{self, Environment, Report, Tracker};
use crate::source::{
    self, Discover, Error, Given, Inputs, NoDownloads, Parameter, Parameters, Remote, Shape, ValueFlags,
};

pub struct Job {
    pub inputs: Inputs,
    pub limits: RenderLimits,
    pub cluster: ClusterArguments,
    application: Option<Application>,
}

impl Job {
    pub fn new(arguments: SourceArguments) -> Result<Self, Failure> {
        let SourceArguments { folder, name, namespace, app, parameters, values, cluster, limits } = arguments;
        let missing = |error| Failure::new(format_args!("{}: {}", folder.display(), source::describe_io(&error)));
        let folder = folder.canonicalize().map_err(missing)?;
        let application = app.as_deref().map(Application::from_file).transpose().map_err(Failure::new)?;

        let mut request = match &application {
            Some(application) => Request::for_source(application, source_at(application, &folder)?),
            None => Request { instance: "release-name".to_owned(), ..Request::default() },
        };
        request.instance = name.unwrap_or(request.instance);
        if request.instance.is_empty() {
            return Err(Error::new("the Application has no name").help("set its metadata.name, or pass --name").into());
        }
        request.namespace = match namespace {
            Some(namespace) => namespace,
            None if application.is_some() => request.namespace,
            None => ClusterReader::default_namespace(&cluster),
        };
        request.kube_version = cluster.kube_version.clone().unwrap_or_default();
        request.api_versions.clone_from(&cluster.api_versions);

        let mut inputs = request.inputs(repository_of(&folder), folder, limits.for_source())?;
        // Argo CD's names have the form `namespace_name`, but a name on the command line is meant whole.
        inputs.name.clone_from(&request.instance);
        inputs.request["name"] = request.instance.as_str().into();
        inputs.is_offline = cluster.offline;
        for text in &parameters {
            assign_parameter(&mut inputs.parameters, text)?;
        }
        let ValueArguments { files, set, set_string, set_json, set_file, set_literal, skip_schema_validation } = values;
        inputs.parameters.skip_schema_validation |= skip_schema_validation;
        inputs.flags = ValueFlags { files, set_json, set, set_string, set_file, set_literal, ..ValueFlags::default() };
        Ok(Self { inputs, limits, cluster, application })
    }

    /// Reads a state file, but does not yet connect to a live cluster.
    pub fn open_cluster(&self) -> Result<ClusterReader, Failure> {
        ClusterReader::open(&self.cluster, &self.inputs.namespace, self.limits.max_answer.0).map_err(Failure::new)
    }

    /// Lookups go to `reader`, which is `cluster` or wraps it.
    pub fn render(&self, cluster: &ClusterReader, reader: &mut dyn Reader, entropy: &mut Entropy) -> Report {
        self.render_with(cluster, cluster.discover(), reader, entropy)
    }

    pub fn render_with(
        &self,
        cluster: &ClusterReader,
        discover: Option<Discover>,
        reader: &mut dyn Reader,
        entropy: &mut Entropy,
    ) -> Report {
        let tracker = LazyTracker::new(&self.inputs.name, &self.inputs.namespace, self.application.as_ref(), cluster);
        self.render_tracked(&tracker, discover, reader, entropy)
    }

    pub fn render_tracked(
        &self,
        tracker: &dyn Tracker,
        discover: Option<Discover>,
        reader: &mut dyn Reader,
        entropy: &mut Entropy,
    ) -> Report {
        let remote: &mut dyn Remote =
            if self.cluster.offline { &mut NoDownloads } else { &mut UserRemote::new(self.limits.max_chart.0) };
        release::render(&self.inputs, Environment { discover, ..Environment::new(reader, tracker, remote) }, entropy)
    }
}

/// The Git work tree around a source, or else its own folder.
fn repository_of(source: &Path) -> PathBuf {
    let folder = if source.is_dir() { source } else { source.parent().unwrap_or(source) };
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists()).unwrap_or(folder).to_owned()
}

/// The Application's source that uses the plugin. Of several, it is the one whose path or chart the folder ends in.
fn source_at<'a>(application: &'a Application, folder: &Path) -> Result<&'a Source, Failure> {
    let mut sources: Vec<_> = application.plugin_sources().collect();
    if sources.is_empty() {
        let problem = Error::new(format_args!("no source of the Application {} uses this plugin", application.name()));
        return Err(problem.help(format_args!("set source.plugin.name to {PLUGIN_NAME}")).into());
    } else if sources.len() > 1 {
        let base_name = folder.file_name().unwrap_or_default().to_string_lossy();
        sources.retain(|source| match (source.chart.as_str(), source.path.trim_start_matches("./")) {
            ("", "" | ".") => folder == repository_of(folder),
            ("", path) => folder.ends_with(path),
            (chart, _) => base_name == chart || base_name.ends_with(".tgz") && base_name.starts_with(chart),
        });
    }
    match sources[..] {
        [source] => Ok(source),
        _ => Err(Error::new("the Application has several sources for this plugin, and DIR does not single one out")
            .help("make DIR end in that source's path or chart, or give its parameters with --param")
            .into()),
    }
}

fn assign_parameter(parameters: &mut Parameters, text: &str) -> Result<(), Failure> {
    let wrong = |example: &str| Failure::wrong_call(format_args!("write this parameter like --param '{example}'"));
    let (name, value) = text.split_once('=').ok_or_else(|| wrong("NAME=VALUE"))?;
    let given = match Parameter::named(name)?.shape() {
        _ if value.is_empty() => Given::String(String::new()),
        Shape::String => Given::String(value.to_owned()),
        Shape::Array => Given::Array(serde_yaml::from_str(value).map_err(|_| wrong(&format!("{name}=[one, two]")))?),
        Shape::Map => Given::Map(serde_yaml::from_str(value).map_err(|_| wrong(&format!("{name}={{key: value}}")))?),
    };
    Ok(parameters.assign(name, given)?)
}
