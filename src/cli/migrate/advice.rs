//! Finds out what a migrated Application will need, by rendering it against an empty cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value as Json;

use crate::cli::checkouts::Checkouts;
use crate::cli::guard;
use crate::cli::job::needs::Needs;
use crate::cli::job::{ClusterArguments, ClusterReader, LocalJob};
use crate::cli::limits::RenderLimits;
use crate::cluster::{ACCOUNT_NAME, Grant};
use crate::engine::functions::Entropy;

pub struct Adviser {
    limits: RenderLimits,
    /// A render that has passed a limit goes on in the background, so no other is started.
    is_stopped: bool,
}

impl Adviser {
    pub fn new(limits: RenderLimits) -> Self {
        Self { limits, is_stopped: false }
    }

    pub fn advise(&mut self, object: &Json, checkouts: &Checkouts) -> Vec<String> {
        let unchecked = |reason: &str| format!("not checked for lookups: {reason}");
        if object["kind"] == "ApplicationSet" {
            return vec![unchecked("give one of its Applications to `rbac --app`")];
        }
        if self.is_stopped {
            return vec![unchecked("an earlier render has passed a limit")];
        }
        let Ok(jobs) = LocalJob::for_application(object, checkouts, &ClusterArguments::default(), self.limits) else {
            return vec![unchecked("its files are not all here. `rbac --app` and `diff --app` download them.")];
        };
        let mut notes = Vec::new();
        for mut job in jobs {
            job.inputs.rehearse_within = Some(Duration::MAX);
            match guard::run(&self.limits, move || examine(&job)) {
                Ok(found) => notes.extend(found),
                Err(stopped) => {
                    self.is_stopped = true;
                    notes.push(unchecked(&stopped.to_string()));
                    break;
                }
            }
        }
        notes
    }
}

fn examine(job: &LocalJob) -> Vec<String> {
    let cluster = ClusterReader::empty();
    let mut entropy = Entropy::fresh();
    let (report, needs) = Needs::of(job, &cluster, &mut entropy);

    let mut notes = Vec::new();
    if needs.account {
        notes.push(describe_rights(&job.inputs.namespace, &needs.grants));
    }
    notes.extend(report.warnings.iter().cloned());
    match &report.result {
        Err(_) if needs.stopped_after.is_some() => {
            notes.push("it stops at a missing object, so it may need more".to_owned())
        }
        Err(error) => notes.push(format!(
            "it does not render offline. Unless it only lacks a download, it will fail in Argo CD too: {error}"
        )),
        Ok(_) => {
            let changing = &report.instability.changes;
            if !changing.is_empty() {
                notes.push(format!(
                    "--remember would help, since these change on every render:\n{}",
                    changing.join("\n")
                ));
            }
        }
    }
    notes
}

fn describe_rights(namespace: &str, grants: &BTreeSet<Grant>) -> String {
    let describe = |Grant { namespace, group, plural, name }: &Grant| {
        let resource = [plural.as_str(), group].join(".");
        let objects = format!("{} {name}", resource.trim_end_matches('.'));
        let place = if namespace.is_empty() { "the whole cluster" } else { namespace };
        format!("{} in {place}\n", objects.trim_end().escape_debug())
    };
    let rights: String = grants.iter().map(describe).collect();
    format!(
        "its lookups now read the cluster, so the account {namespace}/{ACCOUNT_NAME} must exist, and may list and watch:\n\
         {rights}`rbac --app` prints the account and its roles."
    )
}
