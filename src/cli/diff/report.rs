//! The changes as text: a line for each object, and then a unified diff of each.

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
/// Eight bytes in base64. Shorter values of the Application's own Secrets are mostly user names, ports and switches.
const SHORTEST_SECRET: usize = 12;

/// At least one of the two sides is there.
pub struct Change {
    pub id: ObjectId,
    pub before: Option<Json>,
    pub after: Option<Json>,
}

/// What would be pruned comes first. `masks` hold the values of Secrets.
pub fn write(mut changes: Vec<Change>, masks: &[Mask]) -> Result<String> {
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
    for change in &mut changes {
        hide_data(change);
        report += &unified_diff(change, masks)?;
    }
    Ok(report)
}

/// The longer values of these Secrets, which a template may have put into other objects too.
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

/// Of a Secret, only the keys show, and whether their values change.
fn hide_data(Change { id, before, after }: &mut Change) {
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

fn unified_diff(change: &Change, masks: &[Mask]) -> Result<String> {
    let yaml = |side: &Option<Json>| side.as_ref().map_or(Ok(String::new()), to_yaml);
    let (before, after) = (yaml(&change.before)?, yaml(&change.after)?);
    let hunks = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&before, &after).unified_diff().to_string();

    let name = describe(&change.id);
    let mut diff = format!("\n--- live {name}\n+++ synced {name}\n");
    let [removed, added] = [AnsiColor::Red, AnsiColor::Green].map(|colour| console::style(&io::stdout(), colour));
    let masked = masks.iter().fold(hunks, |text, mask| mask.apply(&text));
    for line in masked.lines() {
        let style = match line.chars().next() {
            Some('-') => removed,
            Some('+') => added,
            _ => Style::new(),
        };
        _ = writeln!(diff, "{style}{line}{style:#}");
    }
    Ok(diff)
}
