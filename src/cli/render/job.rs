//! From a command line to a render's inputs and its cluster.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::arguments::{ClusterArguments, SourceArguments, ValueArguments};
use crate::cli::console::Failure;
use crate::cli::limits::RenderLimits;
use crate::cluster::{Offline, Query, ReadError, Reader};
use crate::functions::Chance;
use crate::source::{
    self, Given, Inputs, NoDownloads, NoOwner, Outside, Parameter, Parameters, Report, Shape, ValueFlags,
};

/// A render that is ready to run. Nothing has been asked of a cluster yet.
pub struct Job {
    pub inputs: Inputs,
    pub limits: RenderLimits,
    pub cluster: ClusterArguments,
}

impl Job {
    pub fn new(arguments: SourceArguments) -> Result<Self, Failure> {
        let SourceArguments { folder, name, namespace, app: _, parameters: overrides, values, cluster, limits } =
            arguments;
        let folder = folder.canonicalize().map_err(|error| {
            Failure::wrong_call(format_args!("{}: {}", folder.display(), source::describe_io(&error)))
        })?;
        let mut parameters = Parameters::default();
        for text in &overrides {
            assign_parameter(&mut parameters, text).map_err(Failure::wrong_call)?;
        }
        let ValueArguments { files, set, set_string, set_json, set_file, set_literal, skip_schema_validation } = values;
        parameters.skip_schema_validation |= skip_schema_validation;
        let inputs = Inputs {
            repository: repository_of(&folder),
            folder,
            name: name.unwrap_or_else(|| "release-name".to_owned()),
            namespace: namespace.unwrap_or_else(|| "default".to_owned()),
            kube_version: cluster.kube_version.clone(),
            api_versions: cluster.api_versions.clone(),
            parameters,
            flags: ValueFlags { files, set_json, set, set_string, set_file, set_literal },
            request: serde_json::Value::Null,
            limits: limits.for_source(),
        };
        Ok(Self { inputs, limits, cluster })
    }

    pub fn open_cluster(&self) -> Result<ClusterReader, Failure> {
        Ok(ClusterReader(Rc::new(RefCell::new(Offline))))
    }

    /// Lookups go to `reader`, which is `cluster` or wraps it.
    pub fn render(&self, _cluster: &ClusterReader, reader: &mut dyn Reader, chance: &mut Chance) -> Report {
        source::render(&self.inputs, Outside::new(reader, &NoOwner, &mut NoDownloads), chance)
    }
}

/// Clones share one connection.
#[derive(Clone)]
pub struct ClusterReader(Rc<RefCell<Offline>>);

impl Reader for ClusterReader {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.0.borrow_mut().read(query)
    }
}

/// The Git work tree around a source, or else its own folder.
fn repository_of(source: &Path) -> PathBuf {
    let folder = if source.is_dir() { source } else { source.parent().unwrap_or(source) };
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists()).unwrap_or(folder).to_owned()
}

fn assign_parameter(parameters: &mut Parameters, text: &str) -> Result<(), source::Error> {
    let (name, value) = text.split_once('=').ok_or_else(|| source::Error::at("--param", "write it as NAME=VALUE"))?;
    let misshapen = |example: &str| {
        source::Error::at("--param", format_args!("write {name} in YAML, as in --param '{name}={example}'"))
    };
    let given = match Parameter::named(name)?.shape() {
        _ if value.is_empty() => Given::String(String::new()),
        Shape::String => Given::String(value.to_owned()),
        Shape::Array => Given::Array(serde_yaml::from_str(value).map_err(|_| misshapen("[one, two]"))?),
        Shape::Map => Given::Map(serde_yaml::from_str::<BTreeMap<_, _>>(value).map_err(|_| misshapen("{key: value}"))?),
    };
    parameters.assign(name, given)
}
