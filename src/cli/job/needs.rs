//! Finds the rights that a source's lookups need, for `rbac` and `migrate`.

use std::collections::BTreeSet;

use super::LocalJob;
use super::cluster::ClusterReader;
use super::deployed::SimulatedSync;
use crate::cluster::{Catalog, Cause, Grant, Query, ReadError, Reader, Resource};
use crate::engine::functions::Entropy;
use crate::release::{Report, memory_query};

#[derive(Default)]
pub struct Needs {
    /// The source needs the service account. Any lookup does, even one that needs no role.
    pub account: bool,
    pub grants: BTreeSet<Grant>,
    /// The cluster lacks these kinds. Their grants use the usual plural as the resource's name.
    pub unknown_kinds: BTreeSet<String>,
    /// If the render failed although every read was answered, this is the last read that found nothing.
    pub stopped_after: Option<Query>,
}

impl Needs {
    /// Renders the source as it is now, and as it would be after a sync. The report is that of the first render.
    pub fn of(job: &LocalJob, cluster: &ClusterReader, entropy: &mut Entropy) -> (Report, Self) {
        let mut recorder =
            Recorder { cluster: cluster.clone(), queries: BTreeSet::new(), missing: None, has_failed: false };
        let report = job.render(cluster, &mut recorder, entropy);
        let mut needs = Self { account: !recorder.queries.is_empty(), ..Self::default() };
        if !needs.account {
            return (report, needs);
        }
        if report.result.is_err() && !recorder.has_failed {
            needs.stopped_after = recorder.missing.take();
        }

        // Once its objects exist, a source takes other branches, and what a guard then leaves out is read to be kept.
        let output = report.result.as_deref().unwrap_or_default();
        recorder.queries.extend(SimulatedSync::reads_of_orphans(output, &job.inputs.namespace));
        let deployed = SimulatedSync::new(output, &job.inputs.namespace);
        job.render_tracked(&deployed, cluster.discover(), &mut deployed.over(&mut recorder), entropy);
        // With its memory, a source stays in its revision. Without, it is an upgrade, as after the next commit.
        if job.inputs.parameters.remember {
            let mut reader = HidingReader { query: memory_query(&job.inputs), reader: deployed.over(&mut recorder) };
            job.render_tracked(&deployed, cluster.discover(), &mut reader, entropy);
        }

        for query in &recorder.queries {
            let known = recorder.cluster.resource(query).ok().flatten().or_else(|| deployed.resource(query));
            let resource = known.unwrap_or_else(|| {
                needs.unknown_kinds.insert(format!("{:?} in {:?}", query.kind, query.api_version));
                Resource::by_convention(&query.api_version, &query.kind, !query.namespace.is_empty())
            });
            // No right helps a query that is malformed.
            needs.grants.extend(Grant::needed(query, Some(resource)).ok().flatten());
        }
        (report, needs)
    }
}

/// Wraps a reader so that one query finds nothing.
struct HidingReader<R> {
    query: Query,
    reader: R,
}

impl<R: Reader> Reader for HidingReader<R> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        if *query == self.query { Ok(None) } else { self.reader.read(query) }
    }
}

/// Notes each query. A kind that is yet to be defined has no objects, so that the render goes on.
struct Recorder {
    cluster: ClusterReader,
    queries: BTreeSet<Query>,
    missing: Option<Query>,
    has_failed: bool,
}

impl Reader for Recorder {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        self.queries.insert(query.clone());
        let answer = match self.cluster.read(query) {
            Err(error) if error.cause == Cause::UnknownKind => Ok(None),
            answer => answer,
        };
        let is_empty_list = |json: &[u8]| {
            query.name.is_empty()
                && serde_json::from_slice::<serde_json::Value>(json).is_ok_and(|list| list["items"][0].is_null())
        };
        match &answer {
            Ok(Some(json)) if !is_empty_list(json) => {}
            Ok(_) => self.missing = Some(query.clone()),
            Err(_) => self.has_failed = true,
        }
        answer
    }
}
