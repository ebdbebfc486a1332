//! Treats a render's output as if Argo CD had synced it, to learn what the renders after the first sync will read.

use std::cell::RefCell;

use serde_json::Value as Json;

use crate::cluster::{self, Query, ReadError, Reader, Resource, StateFile};
use crate::engine::functions::lookup::{ObjectId, Ownership};
use crate::engine::value::Map;
use crate::release::{self, ApplicationStatus, Tracker};
use crate::source::heads_in;

pub struct SimulatedSync {
    objects: RefCell<StateFile>,
    /// Lists the kinds that the output's CRDs define.
    defined: Vec<Resource>,
    status: ApplicationStatus,
}

impl SimulatedSync {
    pub fn new(output: &[u8], destination: &str) -> Self {
        let documents = cluster::documents(output).unwrap_or_default();
        let objects: Vec<_> = documents.into_iter().flat_map(cluster::unwrap_lists).collect();
        let definitions = objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        let defined = definitions.flat_map(|definition| cluster::defined_by(definition).unwrap_or_default()).collect();
        let objects = RefCell::new(StateFile::of_manifests(objects, destination));

        let mut status = ApplicationStatus { was_deployed: true, ..ApplicationStatus::default() };
        for head in heads_in(output, |_| true) {
            let version = head.api_version.rsplit('/').next().unwrap_or_default();
            // The kind may or may not be namespaced, so both ids are added. An id that names no object does no harm.
            ObjectId::of_head(&head).candidates(destination).iter().for_each(|id| status.inventory.add(id, version));
        }
        Self { objects, defined, status }
    }

    /// Returns how the cluster will serve the query's kind, if the output defines it.
    pub fn resource(&self, query: &Query) -> Option<Resource> {
        self.defined.iter().find(|it| it.api_version() == query.api_version && it.kind == query.kind).cloned()
    }

    /// Returns the reads by which a later render keeps an object with Helm's keep policy, should the source drop it.
    pub fn reads_of_orphans(output: &[u8], destination: &str) -> Vec<Query> {
        let heads = heads_in(output, |text| text.contains("resource-policy")).into_iter();
        let kept = heads.filter(|head| release::is_kept_by_policy(|key| head.annotation(key).map(str::to_owned)));
        let prunable =
            kept.map(|head| (ObjectId::of_head(&head), head.api_version)).filter(|(id, _)| !id.is_definition());
        let read = |(id, api_version): (ObjectId, String)| {
            let [ObjectId { kind, namespace, name, .. }, _] = id.candidates(destination);
            Query::new(&api_version, &kind, &namespace, &name)
        };
        prunable.map(read).collect()
    }

    /// Returns a reader of `cluster` in which the output's objects exist too.
    pub fn over<'a>(&'a self, cluster: &'a mut dyn Reader) -> impl Reader + 'a {
        Overlay { deployed: self, cluster }
    }
}

impl Ownership for SimulatedSync {
    fn owns(&self, object: &Map) -> bool {
        self.status.inventory.has(&ObjectId::of(object))
    }
}

impl Tracker for SimulatedSync {
    fn status(&self) -> &ApplicationStatus {
        &self.status
    }
}

struct Overlay<'a> {
    deployed: &'a SimulatedSync,
    cluster: &'a mut dyn Reader,
}

impl Reader for Overlay<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let live = self.cluster.read(query);
        let Ok(Some(synced)) = self.deployed.objects.borrow_mut().read(query) else { return live };
        let Ok(Some(live)) = live else { return Ok(Some(synced)) };
        if !query.name.is_empty() {
            return Ok(Some(live));
        }
        let [mut list, mut synced] =
            [live, synced].map(|text| serde_json::from_slice::<Json>(&text).unwrap_or_default());
        if let (Some(items), Some(more)) = (list["items"].as_array_mut(), synced["items"].as_array_mut()) {
            items.append(more);
        }
        Ok(Some(list.to_string().into_bytes()))
    }
}
