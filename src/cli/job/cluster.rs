//! What stands for the cluster on the command line: nothing, a file, or the kubeconfig's.

use std::cell::RefCell;
use std::rc::Rc;

use super::arguments::ClusterArguments;
use crate::cluster::{Catalog, LiveOptions, LiveReader, Offline, Query, ReadError, Reader, Resource, StateFile};
use crate::source::{Discover, Served};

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

    /// The namespace that kubectl would use.
    pub fn default_namespace(arguments: &ClusterArguments) -> String {
        let is_live = !arguments.offline && arguments.state.is_none();
        let of_context = is_live.then(|| live(arguments, None, 0).default_namespace().ok());
        of_context.flatten().unwrap_or_else(|| "default".to_owned())
    }

    pub fn discover(&self) -> Option<Discover> {
        match self.clone() {
            Self::Offline => None,
            Self::State(state) => Some(Box::new(move || {
                let state = state.borrow();
                Ok(Served { kube_version: state.kube_version(), api_versions: state.api_versions() })
            })),
            Self::Live(live) => Some(Box::new(move || {
                let served = live.capabilities().map_err(|error| error.message)?;
                Ok(Served { kube_version: Some(served.version), api_versions: served.api_versions })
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
