//! `render --explain` shows what a render read, and what in its output is likely to cause trouble.

mod objects;

use std::fmt::Write;

use serde_json::Value as Json;

use super::job::LocalJob;
use crate::cluster::{ACCOUNT_NAME, Cause};
use crate::engine::functions::lookup::{LoggedLookup, LookupOutcome, Mask};
use crate::engine::functions::{Entropy, SiteUsage};
use crate::release::{Instability, Report};
use objects::OutputObjects;

/// Explains a render that has just left `report` and `entropy` behind.
pub fn explain(job: &LocalJob, report: &Report, entropy: &Entropy) -> String {
    let mut sections = vec![lookups(&report.lookups, &identity(job))];
    if let Ok(manifests) = &report.result {
        let objects = OutputObjects::parse(manifests);
        sections.extend(changing_output(&report.instability, entropy));
        sections.extend(upgrade_lookups(&report.instability));
        sections.extend(exposed_secrets(&objects, &report.mask.with_settings()));
        let kept = report.kept.iter().map(objects::describe);
        sections.extend(section("Left out by the templates because they exist, and output as they are live:", kept));
    }
    report.mask.apply(&sections.join("\n"))
}

fn identity(job: &LocalJob) -> String {
    let cluster = &job.cluster;
    match (&cluster.state, &cluster.context) {
        _ if cluster.offline => "as nobody (--offline)".to_owned(),
        (Some(path), _) => format!("as nobody, in the state file {}", path.display()),
        _ if cluster.as_plugin => format!("as system:serviceaccount:{}:{ACCOUNT_NAME}", job.inputs.namespace),
        (None, Some(context)) => format!("as the user of the context {context}"),
        (None, None) => "as the user of the kubeconfig's current context".to_owned(),
    }
}

fn lookups(lookups: &[LoggedLookup], identity: &str) -> String {
    let width = |text: fn(&LoggedLookup) -> String| lookups.iter().map(|lookup| text(lookup).chars().count()).max();
    let site_width = width(|lookup| lookup.site.clone()).unwrap_or(0);
    let query_width = width(|lookup| lookup.query.to_string()).unwrap_or(0);
    let rows = lookups.iter().map(|LoggedLookup { query, site, outcome }| {
        let outcome = match outcome {
            LookupOutcome::Found(0) | LookupOutcome::NotFound => "empty".to_owned(),
            LookupOutcome::Found(count) if query.name.is_empty() => format!("found {count}"),
            LookupOutcome::Found(_) => "found".to_owned(),
            LookupOutcome::Failed(cause @ (Cause::Forbidden | Cause::NoAccount | Cause::Refused)) => {
                format!("refused ({})", cause.as_str())
            }
            LookupOutcome::Failed(cause) => format!("failed ({})", cause.as_str()),
        };
        format!("{site:site_width$}  {:query_width$}  {outcome}", query.to_string())
    });
    section(&format!("Lookups, {identity}:"), rows).unwrap_or_else(|| "No lookups.\n".to_owned())
}

fn changing_output(instability: &Instability, entropy: &Entropy) -> Option<String> {
    let mut text = match &instability.failure {
        None => section("Output that changes on every render:", instability.changes.iter().cloned())?,
        Some(error) => {
            format!("Output may change on every render. A second one, to compare with, was not possible:\n{error}\n")
        }
    };
    for SiteUsage { site, draws, .. } in entropy.usage() {
        _ = writeln!(text, "note: {site} {}", if *draws > 0 { "draws a random value" } else { "reads the clock" });
    }
    Some(text + "help: set the parameter remember to \"true\", or every hard refresh changes it\n")
}

fn upgrade_lookups(instability: &Instability) -> Option<String> {
    let title = "Templates that ask .Release.IsUpgrade or .Release.IsInstall beside a lookup:";
    let text = section(title, instability.upgrade_lookups.iter().cloned())?;
    Some(text + "help: every render is an install, unless the parameter remember is \"true\"\n")
}

fn exposed_secrets(objects: &OutputObjects, mask: &Mask) -> Option<String> {
    let others = objects.iter().filter(|(id, _)| !(id.group.is_empty() && id.kind == "Secret"));
    let exposed = others.filter_map(|(id, object)| {
        let holds_secret = |value: &Json| match value {
            Json::String(text) => mask.occurs_in(text.as_bytes()),
            Json::Number(number) => mask.occurs_in(number.to_string().as_bytes()),
            _ => false,
        };
        let fields = objects::leaves(object).into_iter().filter(|(_, value)| holds_secret(value));
        objects::list_fields(id, fields.map(|(path, _)| path))
    });
    let text = section("Secret values outside a Secret:", exposed)?;
    Some(text + "help: Argo CD shows these to all who may view the Application; refer to a Secret instead\n")
}

/// Returns `None` if there are no rows.
fn section(title: &str, rows: impl IntoIterator<Item = String>) -> Option<String> {
    let rows: String = rows.into_iter().flat_map(|row| ["  ".to_owned(), row, "\n".to_owned()]).collect();
    (!rows.is_empty()).then(|| format!("{title}\n{rows}"))
}
