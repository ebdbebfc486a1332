//! Records all that a render learns from its cluster, for `--explain` and `--save-state`.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::cluster::ClusterReader;
use crate::cluster::{Query, ReadError, Reader};
use crate::source::{Discover, ServedApis};

/// This reader asks its cluster each query once, so that a second render sees the same cluster as the first.
pub struct Recording {
    pub cluster: ClusterReader,
    pub answers: BTreeMap<Query, Option<Vec<u8>>>,
    served: Rc<OnceCell<ServedApis>>,
}

impl Recording {
    pub fn of(cluster: ClusterReader) -> Self {
        Self { cluster, answers: BTreeMap::new(), served: Rc::default() }
    }

    pub fn discover(&self) -> Option<Discover> {
        let discover = self.cluster.discover()?;
        let recorded = self.served.clone();
        Some(Rc::new(move || {
            let served = recorded.get().cloned().map_or_else(&*discover, Ok)?;
            Ok(recorded.get_or_init(|| served).clone())
        }))
    }

    /// Returns the cluster's version and APIs, if a template looked at them.
    pub fn served(&self) -> Option<&ServedApis> {
        self.served.get()
    }
}

impl Reader for Recording {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        if let Some(answer) = self.answers.get(query) {
            return Ok(answer.clone());
        }
        let answer = self.cluster.read(query)?;
        self.answers.insert(query.clone(), answer.clone());
        Ok(answer)
    }
}
