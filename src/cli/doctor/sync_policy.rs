//! Checks whether a change of what an Application read would reach its cluster.

use jiff::Timestamp;

use super::diagnosis::Diagnosis;
use crate::argocd::{Application, OnChange, Permissions};

pub fn check(application: &Application, project: &Permissions, now: Timestamp, diagnosis: &mut Diagnosis) {
    let annotation = Application::ON_CHANGE;
    let on_change = application.on_change().unwrap_or_else(|unknown| {
        let problem = format!("its annotation {annotation} is {unknown:?}, which is taken as refresh");
        diagnosis.warning(problem, "Set it to refresh, sync or ignore.");
        OnChange::Refresh
    });
    let (problem, fix) = match (on_change, application.sync_policy.automated()) {
        _ if application.is_hydrated => {
            ("a change would not be deployed: its sourceHydrator renders only for a new commit", "Push one.".into())
        }
        _ if application.skips_reconcile() => (
            "a change would be ignored: Argo CD does not reconcile it",
            "Remove its annotation argocd.argoproj.io/skip-reconcile.".into(),
        ),
        (OnChange::Ignore, _) => ("a change would be ignored", format!("Remove its annotation {annotation}.")),
        _ if application.is_under_rolling_sync() => {
            ("a change would not be deployed:", Application::ROLLING_SYNC_ADVICE.into())
        }
        (_, None) => (
            "a change would make it OutOfSync, but not be deployed until someone syncs it",
            "To deploy changes unaided, set syncPolicy.automated with selfHeal: true.".into(),
        ),
        (OnChange::Refresh, Some(automated)) if !automated.self_heal => (
            "a change would make it OutOfSync, but not be deployed: Argo CD syncs each revision only once",
            format!("Set syncPolicy.automated.selfHeal to true, or annotate it with {annotation}: sync."),
        ),
        _ => match project.permits_automated_sync(application, now) {
            Ok(true) if on_change == OnChange::Sync => return diagnosis.fine("a change would be deployed at once"),
            Ok(true) => return diagnosis.fine("a change would be deployed, by selfHeal"),
            Ok(false) => (
                "a change would not be deployed now: a sync window forbids automated syncs",
                format!("`argocd proj windows list {}` shows the windows.", application.project),
            ),
            Err(reason) => {
                ("a change would not be deployed: its project has an invalid sync window", format!("{reason}."))
            }
        },
    };
    diagnosis.warning(problem, fix);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    #[test]
    fn rolling_sync_is_named_in_place_of_advice_that_it_would_undo() {
        let application = Application { is_synced_by_application_set: true, ..Application::default() };
        let mut diagnosis = Diagnosis::default();
        check(&application, &Permissions::default(), Timestamp::now(), &mut diagnosis);
        assert!(diagnosis.to_string().contains("RollingSync"), "{diagnosis}");
    }

    #[test]
    fn the_verdict_follows_the_annotation_and_the_policy() {
        for (on_change, automated, verdict) in [
            ("refresh", json!({"selfHeal": true}), "a change would be deployed, by selfHeal"),
            ("sync", json!({}), "a change would be deployed at once"),
            ("refresh", json!({}), "only once"),
            ("sync", Json::Null, "until someone syncs it"),
            ("ignore", json!({"selfHeal": true}), "would be ignored"),
            ("snyc", json!({"selfHeal": true}), "Set it to refresh, sync or ignore"),
        ] {
            let metadata = json!({"annotations": {Application::ON_CHANGE: on_change}});
            let application = json!({"metadata": metadata, "spec": {"syncPolicy": {"automated": automated}}});
            let mut diagnosis = Diagnosis::default();
            check(
                &serde_json::from_value(application).unwrap(),
                &Permissions::default(),
                Timestamp::now(),
                &mut diagnosis,
            );
            assert!(diagnosis.to_string().contains(verdict), "{diagnosis}");
        }
    }
}
