//! Reads what the command line gives as the cluster: nothing, a state file, or the kubeconfig's cluster.

use std::cell::RefCell;
use std::rc::Rc;

use super::arguments::ClusterArguments;
use crate::argocd::Application;
use crate::cluster::{self, Catalog, LiveOptions, LiveReader, Offline, Query, ReadError, Reader, Resource, StateFile};
use crate::source::{Discover, ServedApis};

/// Clones share one file or one connection.
#[derive(Clone)]
pub enum ClusterReader {
    Offline,
    State(Rc<RefCell<StateFile>>),
    Live(LiveReader),
}

impl ClusterReader {
    pub fn open(arguments: &ClusterArguments, namespace: &str, max_answer: usize) -> Result<Self, String> {
        Ok(match &arguments.state {
            _ if arguments.offline => Self::Offline,
            Some(path) => Self::State(Rc::new(RefCell::new(StateFile::load(path)?.with_max_answer(max_answer)))),
            None => Self::Live(live(arguments, arguments.as_plugin.then_some(namespace), max_answer)),
        })
    }

    /// Returns a cluster with Kubernetes' own kinds and no objects.
    pub fn empty() -> Self {
        Self::State(Rc::new(RefCell::new(StateFile::empty())))
    }

    /// Returns the namespace that kubectl would use.
    pub fn default_namespace(arguments: &ClusterArguments) -> String {
        let is_live = !arguments.offline && arguments.state.is_none();
        let of_context = if is_live { live(arguments, None, 0).default_namespace().ok() } else { None };
        of_context.unwrap_or_else(|| "default".to_owned())
    }

    /// Returns the stored Applications of a name that the user may see. An empty namespace stands for any in a state
    /// file, and for `argocd` in a live cluster.
    pub fn applications_named(&self, namespace: &str, name: &str) -> Vec<Application> {
        let query = |namespace, name| Query::new("argoproj.io/v1alpha1", "Application", namespace, name);
        let answer = match self {
            Self::Offline => Ok(None),
            Self::State(state) => state.borrow_mut().read(&query(namespace, "")),
            // To list all of a live cluster's Applications would take longer than most renders.
            Self::Live(live) => {
                live.read_as_user(&query(if namespace.is_empty() { "argocd" } else { namespace }, name))
            }
        };
        let answer = answer.ok().flatten().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let named = cluster::unwrap_lists(answer).into_iter().filter(|object| object["metadata"]["name"] == name);
        named.filter_map(|object| serde_json::from_str(&object.to_string()).ok()).collect()
    }

    pub fn discover(&self) -> Option<Discover> {
        match self.clone() {
            Self::Offline => None,
            Self::State(state) => Some(Rc::new(move || {
                let state = state.borrow();
                Ok(ServedApis { kube_version: state.kube_version(), api_versions: state.api_versions() })
            })),
            Self::Live(live) => Some(Rc::new(move || {
                let served = live.capabilities().map_err(|error| error.message)?;
                Ok(ServedApis { kube_version: Some(served.version), api_versions: served.api_versions })
            })),
        }
    }
}

fn live(arguments: &ClusterArguments, account_namespace: Option<&str>, max_answer: usize) -> LiveReader {
    let account_namespace = account_namespace.map(str::to_owned);
    LiveReader::new(LiveOptions { context: arguments.context.clone(), account_namespace, max_answer })
}

impl Reader for ClusterReader {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        match self {
            Self::Offline => Offline.read(query),
            Self::State(state) => state.borrow_mut().read(query),
            Self::Live(live) => live.read(query),
        }
    }
}

impl Catalog for ClusterReader {
    fn resource(&mut self, query: &Query) -> Result<Option<Resource>, ReadError> {
        match self {
            Self::Offline => Ok(None),
            Self::State(state) => state.borrow_mut().resource(query),
            Self::Live(live) => live.resource(query),
        }
    }
}
