//! Reports which of all the Applications that use the plugin need someone's attention.

use std::collections::BTreeMap;

use super::diagnosis::Diagnosis;
use crate::argocd::Application;
use crate::cli::argocd::ArgoCd;
use crate::cli::overview::RecordedApplication;

/// A finding that many Applications share names this many of them.
const NAMES_SHOWN: usize = 10;

pub async fn check(argocd: &ArgoCd, diagnosis: &mut Diagnosis) {
    diagnosis.heading("Applications");
    let applications = match RecordedApplication::list(argocd).await {
        Ok(applications) => applications,
        Err(error) => return diagnosis.unknown("cannot check the Applications", error),
    };
    // One cause often strikes hundreds of Applications, so those with the same text share a finding.
    let mut errors = BTreeMap::<String, Vec<String>>::new();
    let mut warnings = BTreeMap::<String, Vec<String>>::new();
    for recorded in &applications {
        let name = recorded.name(argocd);
        if let Some(error) = recorded.error() {
            errors.entry(error.lines().next().unwrap_or_default().to_owned()).or_default().push(name.clone());
        }
        let mut messages: Vec<_> = recorded.notices().map(|notice| notice.message.as_str()).collect();
        let has_reads = recorded.records.iter().any(|record| record.render.depends_on_cluster());
        if has_reads && recorded.application.is_under_rolling_sync() {
            messages.push(Application::ROLLING_SYNC_ADVICE);
        }
        for message in messages {
            warnings.entry(message.to_owned()).or_default().push(name.clone());
        }
    }

    match applications.len() {
        0 => diagnosis.fine("no Application uses the plugin yet"),
        count if errors.is_empty() => diagnosis.fine(format_args!("no Application fails to render ({count} checked)")),
        _ => {}
    }
    for (error, names) in &errors {
        let fix = format!("`argocd-templating doctor {}` says more.", names[0]);
        diagnosis.problem(format_args!("{} cannot render: {error}", names.join(", ")), fix);
    }
    for (message, mut names) in warnings {
        names.dedup();
        if names.len() > NAMES_SHOWN {
            let others = names.split_off(NAMES_SHOWN).len();
            names.push(format!("and {others} more"));
        }
        diagnosis.warning(format_args!("{}: {message}", names.join(", ")), "");
    }
}
