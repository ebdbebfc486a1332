//! This module measures what the plugin holds while it is idle, in order to find leaks.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use super::installation::Installation;
use super::workload::Workload;
use crate::rig::{Process, Sidecar, eventually, eventually_within};

/// A record that is no longer used goes within a minute or so.
const PATIENCE: Duration = Duration::from_secs(300);
/// Watches that were opened again may be spread over more connections.
const SPARE_DESCRIPTORS: usize = 2;
/// Allows for pages that are only partly free, and for recent Events, which the broker keeps to count repeats.
const SPARE_KIBIBYTES: usize = 2 << 10;
/// Both containers give freed memory back within this time.
const TRIMMING_TIME: Duration = Duration::from_secs(11);

#[derive(Debug)]
pub struct Footprint {
    counts: Counts,
    broker: Usage,
    runner: Usage,
}

#[derive(Debug, PartialEq)]
struct Counts {
    stored_records: usize,
    /// Each pair has the survivor's count, and then the victim's.
    held_records: [usize; 2],
    watches: [usize; 2],
    failing_watches: usize,
    kept_files: [usize; 2],
}

#[derive(Debug)]
struct Usage {
    descriptors: usize,
    anonymous_kibibytes: usize,
}

impl Footprint {
    pub fn at_rest(installation: &Installation, workload: &Workload) -> Self {
        gather_on_survivor(installation, workload);
        std::thread::sleep(TRIMMING_TIME);
        let count = workload.applications.len();
        eventually("each Application has one record, and each read a watch", || {
            let footprint = Self::now(installation);
            let held_records = [count, 0];
            let watches = [distinct_reads(installation), 0];
            let kept_files = [count + 1, 0];
            let expected = Counts { stored_records: count, held_records, watches, failing_watches: 0, kept_files };
            if footprint.counts == expected { Ok(footprint) } else { Err(footprint) }
        })
    }

    pub fn expect_again(&self, installation: &Installation, workload: &Workload) {
        gather_on_survivor(installation, workload);
        let after = eventually_within(PATIENCE, &format!("the plugin is back at {self:?}"), || {
            let now = Self::now(installation);
            let is_back =
                now.counts == self.counts && now.broker.is_near(&self.broker) && now.runner.is_near(&self.runner);
            if is_back { Ok(now) } else { Err(now) }
        });
        println!("before: {self:?}\nafter:  {after:?}");
    }

    fn now(installation: &Installation) -> Self {
        let sidecars @ [survivor, _] = [&installation.survivor.sidecar, &installation.victim.sidecar];
        let metric = |name: &str, labels: &[&str]| {
            sidecars.map(|sidecar| sidecar.metric(&format!("argocd_templating_{name}"), labels) as usize)
        };
        let counts = Counts {
            stored_records: installation.argo.cluster.list("Render", "argocd").len(),
            held_records: metric("records", &[]),
            watches: metric("watches", &[]),
            failing_watches: metric("watches", &[r#"state="failing""#]).iter().sum(),
            kept_files: sidecars.map(Sidecar::kept_files),
        };
        Self { counts, broker: Usage::of(&survivor.broker), runner: Usage::of(&survivor.runner) }
    }
}

/// Counts the watches to expect. The Applications of one tenant share a watch for each query.
fn distinct_reads(installation: &Installation) -> usize {
    let mut reads = BTreeSet::new();
    for record in installation.argo.cluster.list("Render", "argocd") {
        let render = &record["spec"];
        let queries = render["reads"].as_array().into_iter().flatten().map(|read| &read["query"]);
        reads.extend(queries.map(|query| format!("{} {query}", render["entry"]["namespace"])));
    }
    reads.len()
}

/// Moves all records to the survivor, since footprints compare only if the same replica holds the same records.
fn gather_on_survivor(installation: &Installation, workload: &Workload) {
    installation.argo.route_to(&installation.survivor.sidecar);
    workload.applications.iter().for_each(|(_, application)| application.hard_refresh());
}

impl Usage {
    fn of(process: &Process) -> Self {
        Self {
            descriptors: fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().count(),
            anonymous_kibibytes: process.anonymous_kibibytes(),
        }
    }

    fn is_near(&self, before: &Self) -> bool {
        self.descriptors <= before.descriptors + SPARE_DESCRIPTORS
            && self.anonymous_kibibytes <= before.anonymous_kibibytes + SPARE_KIBIBYTES
    }
}
