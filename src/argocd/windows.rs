//! Decides whether a project's sync windows permit an automated sync.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::cron::Schedule;
use super::patterns::{Wildcards, glob_matches};
use super::{Application, Destination};
use crate::engine::functions::GoDuration;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Window {
    kind: String,
    schedule: String,
    duration: String,
    time_zone: String,
    applications: Vec<String>,
    clusters: Vec<String>,
    namespaces: Vec<String>,
    and_operator: bool,
}

/// Permits a sync if no `deny` window is open and, where there are `allow` windows, one of those is open.
pub fn permit_automated_sync(windows: &[Window], application: &Application, now: Timestamp) -> Result<bool, String> {
    let applicable = windows.iter().filter(|window| window.applies_to(application));
    let states = applicable.map(|window| Ok((window.kind.as_str(), window.is_open(now)?)));
    let states = states.collect::<Result<Vec<_>, String>>()?;
    let is_denied = states.contains(&("deny", true));
    let is_allowed = states.contains(&("allow", true)) || !states.contains(&("allow", false));
    Ok(!is_denied && is_allowed)
}

impl Window {
    fn applies_to(&self, application: &Application) -> bool {
        let Destination { name, server, namespace } = &application.destination;
        let cluster: Vec<_> = [name.as_str(), server].into_iter().filter(|text| !text.is_empty()).collect();
        let criteria = [
            (&self.applications, &[application.name()][..]),
            (&self.clusters, &cluster),
            (&self.namespaces, &[namespace]),
        ];
        let given = criteria.into_iter().filter(|(patterns, _)| !patterns.is_empty());
        let met: Vec<bool> = given
            .map(|(patterns, texts)| {
                patterns
                    .iter()
                    .any(|pattern| texts.iter().any(|text| glob_matches(pattern, text, Wildcards::MatchSlash)))
            })
            .collect();
        met.contains(&true) && !(self.and_operator && met.contains(&false))
    }

    fn is_open(&self, now: Timestamp) -> Result<bool, String> {
        let invalid_schedule = || format!("{:?} is no schedule", self.schedule);
        let (schedule_zone, fields) = split_zone(&self.schedule).ok_or_else(invalid_schedule)?;
        let schedule = Schedule::parse(fields).ok_or_else(invalid_schedule)?;
        let duration = GoDuration::parse(&self.duration).map_err(|_| format!("{:?} is no duration", self.duration))?;
        let duration = SignedDuration::from_nanos(duration.0);
        // Argo CD shifts the clock by the zone's present offset, and takes an unknown zone for UTC.
        let offset = TimeZone::get(&self.time_zone).unwrap_or(TimeZone::UTC).to_offset(now);
        let shifted = now.checked_add(SignedDuration::from_secs(offset.seconds().into())).unwrap_or(now);
        let clock = schedule_zone.to_datetime(shifted);
        // To Argo CD, a schedule that never fires has always just fired.
        Ok(schedule.next_after(clock.saturating_sub(duration)).is_none_or(|start| start < clock))
    }
}

/// A schedule may begin with a zone of its own.
fn split_zone(schedule: &str) -> Option<(TimeZone, &str)> {
    let Some(rest) = schedule.strip_prefix("TZ=").or_else(|| schedule.strip_prefix("CRON_TZ=")) else {
        return Some((TimeZone::UTC, schedule));
    };
    let (zone, fields) = rest.split_once(' ')?;
    Some((TimeZone::get(zone).ok()?, fields))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    /// Returns whether `web`, which deploys to `shop` on `east`, may sync at 12:30 UTC on a day in winter.
    fn permitted(windows: &[Json]) -> Result<bool, String> {
        let application =
            json!({"metadata": {"name": "web"}, "spec": {"destination": {"name": "east", "namespace": "shop"}}});
        let windows: Vec<Window> = serde_json::from_value(json!(windows)).unwrap();
        let now = "2026-12-25T12:30:00Z".parse().unwrap();
        permit_automated_sync(&windows, &serde_json::from_value(application).unwrap(), now)
    }

    fn window(kind: &str, schedule: &str, duration: &str) -> Json {
        json!({"kind": kind, "schedule": schedule, "duration": duration, "applications": ["*"], "manualSync": true})
    }

    #[test]
    fn denying_outranks_allowing() {
        let open = |kind| window(kind, "0 12 * * *", "1h");
        let closed = |kind| window(kind, "0 12 * * *", "30m");
        for (windows, expected) in [
            (vec![], true),
            (vec![open("deny")], false),
            (vec![closed("deny")], true),
            (vec![closed("allow")], false),
            (vec![closed("allow"), open("allow")], true),
            (vec![open("allow"), open("deny")], false),
            (vec![window("deny", "0 22 * * thu", "14h31m")], false),
            (vec![window("deny", "CRON_TZ=Asia/Tokyo 0 21 * * *", "1h")], false),
        ] {
            assert_eq!(permitted(&windows), Ok(expected), "{windows:?}");
        }
    }

    #[test]
    fn a_window_keeps_its_own_time() {
        for (zone, expected) in [("Europe/Berlin", true), ("", false), ("Nowhere/Known", false)] {
            let mut window = window("allow", "0 13 * * *", "1h");
            window["timeZone"] = json!(zone);
            assert_eq!(permitted(&[window]), Ok(expected), "{zone}");
        }
    }

    #[test]
    fn a_window_applies_by_any_criterion_or_by_all() {
        for (mut window, applies) in [
            (json!({}), false),
            (json!({"andOperator": true}), false),
            (json!({"applications": ["api"], "clusters": ["e*"]}), true),
            (json!({"applications": ["api"], "clusters": ["e*"], "andOperator": true}), false),
            (json!({"applications": ["web"], "namespaces": ["bank"], "andOperator": true}), false),
            (json!({"applications": ["web"], "namespaces": ["bank", "shop"], "andOperator": true}), true),
        ] {
            for (key, value) in [("kind", "deny"), ("schedule", "* * * * *"), ("duration", "1h")] {
                window[key] = json!(value);
            }
            assert_eq!(permitted(std::slice::from_ref(&window)), Ok(!applies), "{window}");
        }
    }

    #[test]
    fn an_invalid_window_is_named() {
        assert_eq!(permitted(&[window("allow", "daily", "1h")]), Err("\"daily\" is no schedule".into()));
        assert_eq!(permitted(&[window("allow", "* * * * *", "1d")]), Err("\"1d\" is no duration".into()));
    }
}
