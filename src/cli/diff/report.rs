//! Writes the changes as text: a line for each object, and then a unified diff of each.

use std::fmt::Write;
use std::io;
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Value as Json, json};
use similar::TextDiff;

use crate::argocd::native::to_yaml;
use crate::cli::console;
use crate::engine::value::{Numbers, json::from_serde};
use crate::source::{Mask, ObjectId, Result};

/// After this long the diff of one object is still right, but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_secs(2);
/// This is eight bytes in base64. Shorter values in an Application's Secrets are mostly user names, ports and switches.
const SHORTEST_SECRET: usize = 12;

/// A change has at least one of `before` and `after`.
pub struct ObjectChange {
    pub id: ObjectId,
    pub before: Option<Json>,
    pub after: Option<Json>,
}

/// What would be pruned comes first. `masks` hold the values of Secrets.
pub fn write(mut changes: Vec<ObjectChange>, masks: &[Mask]) -> Result<String> {
    changes.sort_by_key(|change| (change.after.is_some(), change.before.is_some()));
    let mut report = String::new();
    for change in &changes {
        let (verb, colour) = match (&change.before, &change.after) {
            (_, None) => ("prune ", AnsiColor::Red),
            (None, _) => ("create", AnsiColor::Green),
            _ => ("change", AnsiColor::Yellow),
        };
        let style = console::style(&io::stdout(), colour);
        _ = writeln!(report, "{style}{verb}{style:#} {}", describe(&change.id));
    }
    let mut diffs = Vec::new();
    for change in &mut changes {
        hide_data(change);
        if let (Some(before), Some(after)) = (&mut change.before, &change.after) {
            hide_replaced(before, after, masks);
        }
        diffs.push(unified_diff(change)?);
    }
    let diffs = masks.iter().fold(diffs, |texts, mask| mask.apply_to_each(&texts));
    for (change, diff) in changes.iter().zip(diffs) {
        let name = describe(&change.id);
        _ = write!(report, "\n--- live {name}\n+++ synced {name}\n{}", coloured(&diff));
    }
    Ok(report)
}

/// Builds a mask from the longer values of the Secrets in `objects`, which a template may have put elsewhere too.
pub fn mask_of<'a>(objects: impl Iterator<Item = &'a Json>) -> Mask {
    let mut mask = Mask::default();
    for secret in objects.filter(|object| object["apiVersion"] == "v1" && object["kind"] == "Secret") {
        let mut data = secret["data"].as_object().cloned().unwrap_or_default();
        data.retain(|_, value| value.as_str().is_some_and(|text| text.len() >= SHORTEST_SECRET));
        if let Some(secret) = from_serde(&json!({"data": data}), Numbers::Whole).as_map() {
            mask.learn(secret);
        }
    }
    mask
}

pub fn describe(ObjectId { kind, namespace, name, .. }: &ObjectId) -> String {
    let described = if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") };
    described.escape_debug().to_string()
}

/// Hides a Secret's values, so that the diff shows only its keys and whether their values change.
fn hide_data(ObjectChange { id, before, after }: &mut ObjectChange) {
    if !(id.group.is_empty() && id.kind == "Secret") {
        return;
    }
    let data_of = |side: &Option<Json>| side.as_ref().map(|secret| secret["data"].clone()).unwrap_or_default();
    let others = [data_of(after), data_of(before)];
    for ((side, label), other) in [(before, "*** (before)"), (after, "*** (after)")].into_iter().zip(others) {
        match side.as_mut().and_then(|secret| secret.get_mut("data")) {
            Some(Json::Object(data)) => {
                for (key, value) in data {
                    *value = if other.get(key).is_some_and(|other| other != value) { label } else { "***" }.into();
                }
            }
            Some(malformed) => *malformed = "***".into(),
            None => {}
        }
    }
}

/// Where a Secret's value is to go, the live object probably has its earlier value, which no mask knows.
fn hide_replaced(before: &mut Json, after: &Json, masks: &[Mask]) {
    match (before, after) {
        (Json::Object(fields), _) => {
            fields.iter_mut().for_each(|(key, field)| hide_replaced(field, &after[key], masks))
        }
        (Json::Array(items), _) => {
            items.iter_mut().enumerate().for_each(|(index, item)| hide_replaced(item, &after[index], masks));
        }
        (Json::String(old), Json::String(new))
            if *old != *new && masks.iter().any(|mask| mask.occurs_in(new.as_bytes())) =>
        {
            *old = "*** (before)".to_owned();
        }
        _ => {}
    }
}

fn unified_diff(change: &ObjectChange) -> Result<String> {
    let yaml = |side: &Option<Json>| side.as_ref().map_or(Ok(String::new()), to_yaml);
    let before = yaml(&change.before)?;
    let after = yaml(&change.after)?;
    Ok(TextDiff::configure().timeout(DIFF_TIME).diff_lines(&before, &after).unified_diff().to_string())
}

fn coloured(diff: &str) -> String {
    let [removed, added] = [AnsiColor::Red, AnsiColor::Green].map(|colour| console::style(&io::stdout(), colour));
    let mut coloured = String::new();
    for line in diff.lines() {
        let style = match line.chars().next() {
            Some('-') => removed,
            Some('+') => added,
            _ => Style::new(),
        };
        _ = writeln!(coloured, "{style}{line}{style:#}");
    }
    coloured
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_the_new_nor_the_old_value_of_a_secret_shows_in_another_object() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"token": "c2Vjb25kLXRva2Vu"}});
        let id = ObjectId { group: String::new(), kind: "ConfigMap".into(), namespace: "a".into(), name: "b".into() };
        let before = Some(json!({"data": {"url": "db://first-token@db", "size": "small"}}));
        let after = Some(json!({"data": {"url": "db://second-token@db", "size": "large"}}));
        let report = write(vec![ObjectChange { id, before, after }], &[mask_of([&secret].into_iter())]).unwrap();
        assert!(
            !report.contains("token") && report.contains("size: small") && report.contains("db://***@db"),
            "{report}"
        );
    }
}
