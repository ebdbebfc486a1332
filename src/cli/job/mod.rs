//! Turns a command line into renders that are ready to run.

mod application;
mod arguments;
mod cluster;
mod deployed;
pub mod needs;
mod recording;
mod tracker;

use std::path::Path;
use std::rc::Rc;

use serde_json::Value as Json;

use application::Resolved;
use arguments::ValueArguments;
pub use arguments::{ClusterArguments, SourceArguments};
pub use cluster::ClusterReader;
pub use recording::Recording;
use tracker::LazyTracker;

use super::checkouts::{Checkouts, Downloads, SourceLocation};
use super::console::Failure;
use super::limits::RenderLimits;
use crate::argocd::{Application, RenderRequest, Source, without_vendor_suffix};
use crate::cluster::Reader;
use crate::engine::functions::Entropy;
use crate::release::{self, Environment, Report, Tracker};
use crate::source::{self, Discover, Error, Inputs, Parameter, ParameterShape, ParameterValue, Parameters, ValueFlags};

/// A job is the render of one source.
pub struct LocalJob {
    pub inputs: Inputs,
    pub limits: RenderLimits,
    pub cluster: ClusterArguments,
    application: Option<Application>,
    downloads: Downloads,
}

/// Holds a job for each source that a command line names. There is at least one.
pub struct LocalJobs {
    pub jobs: Vec<LocalJob>,
    /// Keeps the files that were downloaded for the jobs from being removed.
    pub checkouts: Checkouts,
}

/// Builds the jobs of one command from the settings that they have in common.
struct JobBuilder<'a> {
    name: Option<&'a str>,
    namespace: Option<&'a str>,
    cluster: &'a ClusterArguments,
    limits: RenderLimits,
    checkouts: &'a Checkouts,
}

impl LocalJobs {
    pub fn new(arguments: SourceArguments) -> Result<Self, Failure> {
        let SourceArguments { folder, name, namespace, app, repositories, parameters, values, cluster, limits } =
            arguments;
        let canonical = |folder: &Path| {
            folder.canonicalize().map_err(|error| Error::at(folder.display(), source::describe_io(&error)))
        };
        let folder = folder.as_deref().map(canonical).transpose()?;
        let mut checkouts = Checkouts::new(&repositories, &limits)?;
        if cluster.offline {
            checkouts = checkouts.offline();
        }
        if let Some(file) = &app {
            checkouts = checkouts.around(file);
        }
        let builder = JobBuilder {
            name: name.as_deref(),
            namespace: namespace.as_deref(),
            cluster: &cluster,
            limits,
            checkouts: &checkouts,
        };

        let mut jobs = Vec::new();
        match (&app, &folder) {
            (Some(file), Some(folder)) => jobs = builder.jobs(&read_one_application(file)?, Some(folder))?,
            (Some(file), None) => {
                for object in application::read_applications(file)? {
                    jobs.extend(builder.jobs(&object, None)?);
                }
            }
            (None, Some(folder)) => {
                let namespace = namespace.clone().unwrap_or_else(|| ClusterReader::default_namespace(&cluster));
                let request =
                    RenderRequest { instance: "release-name".to_owned(), namespace, ..RenderRequest::default() };
                jobs.push(builder.job(request, application::locate(folder), None)?);
            }
            (None, None) => return Err(Failure::wrong_call("name a source with DIR, or an Application with --app")),
        }

        let ValueArguments { files, set, set_string, set_json, set_file, set_literal, skip_schema_validation } = values;
        let flags = ValueFlags { files, set_json, set, set_string, set_file, set_literal, ..ValueFlags::default() };
        if jobs.len() > 1 && flags.files.iter().any(|file| file == Path::new("-")) {
            return Err(Failure::wrong_call("several sources cannot all read standard input: give --values a file"));
        }
        for LocalJob { inputs, .. } in &mut jobs {
            for text in &parameters {
                assign_parameter(&mut inputs.parameters, text)?;
            }
            inputs.parameters.skip_schema_validation |= skip_schema_validation;
            inputs.flags = flags.clone();
        }
        Ok(Self { jobs, checkouts })
    }
}

impl JobBuilder<'_> {
    fn jobs(&self, object: &Json, folder: Option<&Path>) -> Result<Vec<LocalJob>, Failure> {
        let Resolved { application, sources } = application::resolve(object, folder, self.checkouts)?;
        let job = |(source, location): (Source, SourceLocation)| {
            let mut request = RenderRequest::for_source(&application, &source);
            if let Some(revision) = &location.revision {
                request = request.at_revision(revision, &source);
            }
            self.job(request, location, Some(application.clone()))
        };
        sources.into_iter().map(job).collect()
    }

    fn job(
        &self,
        mut request: RenderRequest,
        location: SourceLocation,
        application: Option<Application>,
    ) -> Result<LocalJob, Failure> {
        request.instance = self.name.map_or(request.instance, str::to_owned);
        if request.instance.is_empty() {
            return Err(Error::new("the Application has no name").help("set its metadata.name, or pass --name").into());
        }
        request.namespace = self.namespace.map_or(request.namespace, str::to_owned);
        request.kube_version = self.cluster.kube_version.clone().unwrap_or_default();
        request.api_versions.clone_from(&self.cluster.api_versions);

        let mut inputs = request.inputs(location.repository, location.folder, self.limits.for_source())?;
        // Argo CD's names have the form `namespace_name`, but a name on the command line is meant whole.
        inputs.name.clone_from(&request.instance);
        inputs.request["name"] = request.instance.as_str().into();
        inputs.is_offline = self.cluster.offline;
        let downloads = self.checkouts.downloads.clone();
        Ok(LocalJob { inputs, limits: self.limits, cluster: self.cluster.clone(), application, downloads })
    }
}

impl LocalJob {
    /// Returns a job for each source of an Application.
    pub fn for_application(
        object: &Json,
        checkouts: &Checkouts,
        cluster: &ClusterArguments,
        limits: RenderLimits,
    ) -> Result<Vec<Self>, Failure> {
        JobBuilder { name: None, namespace: None, cluster, limits, checkouts }.jobs(object, None)
    }

    /// Returns the same job for another cluster.
    pub fn reading(self, cluster: ClusterArguments) -> Self {
        Self { cluster, ..self }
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
        let remote = &mut self.downloads.fetcher();
        let discover = if self.application.is_some() { discover.map(as_argo_cd_reports) } else { discover };
        release::render(&self.inputs, Environment { discover, ..Environment::new(reader, tracker, remote) }, entropy)
    }
}

fn as_argo_cd_reports(discover: Discover) -> Discover {
    Rc::new(move || {
        let mut served = discover()?;
        served.kube_version = served.kube_version.map(|version| without_vendor_suffix(&version).to_owned());
        Ok(served)
    })
}

pub fn read_one_application(file: &Path) -> Result<Json, Error> {
    let found = <[Json; 1]>::try_from(application::read_applications(file)?);
    let [object] = found.map_err(|found| {
        Error::at(file.display(), format_args!("it must hold one object of kind Application, not {}", found.len()))
    })?;
    Ok(object)
}

fn assign_parameter(parameters: &mut Parameters, text: &str) -> Result<(), Failure> {
    let wrong = |example: &str| Failure::wrong_call(format_args!("write this parameter like --param '{example}'"));
    let (name, value) = text.split_once('=').ok_or_else(|| wrong("NAME=VALUE"))?;
    let given = match Parameter::named(name)?.shape() {
        _ if value.is_empty() => ParameterValue::String(String::new()),
        ParameterShape::String => ParameterValue::String(value.to_owned()),
        ParameterShape::Array => {
            ParameterValue::Array(serde_yaml::from_str(value).map_err(|_| wrong(&format!("{name}=[one, two]")))?)
        }
        ParameterShape::Map => {
            ParameterValue::Map(serde_yaml::from_str(value).map_err(|_| wrong(&format!("{name}={{key: value}}")))?)
        }
    };
    Ok(parameters.assign(name, given)?)
}
