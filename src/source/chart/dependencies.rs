//! This module applies a chart's `dependencies` to its subcharts: aliases, conditions, tags and `import-values`.

use super::coalesce::{Nulls, fill, with_defaults};
use super::load::Chart;
use super::metadata::Dependency;
use crate::engine::value::{Map, Value};
use crate::source::error::Result;
use crate::source::objects::at_path;
use crate::source::values;

/// Keeps the subcharts that `given` enables, renames them to their aliases, and imports the values that they export.
pub fn apply(chart: &mut Chart, given: &Map) -> Result<()> {
    select(chart, given, "")?;
    import_values(chart)
}

/// Drops the disabled subcharts. At every level `values` are the root chart's, and `prefix` is the path to this
/// chart's.
fn select(chart: &mut Chart, values: &Map, prefix: &str) -> Result<()> {
    let Some(mut declared) = chart.metadata.dependencies.take() else { return Ok(()) };
    chart.subcharts = with_aliases(std::mem::take(&mut chart.subcharts), &declared);
    let values = with_defaults(chart, values, Nulls::Delete)?;

    for dependency in &mut declared {
        dependency.name = dependency.local_name().to_owned();
        dependency.enabled = is_enabled(dependency, &values, prefix);
        if !dependency.enabled {
            chart.subcharts.retain(|subchart| subchart.name() != dependency.name);
        }
    }
    declared.retain(|dependency| dependency.enabled);
    chart.metadata.dependencies = Some(declared).filter(|declared| !declared.is_empty());

    for subchart in &mut chart.subcharts {
        select(subchart, &values, &format!("{prefix}{}.", subchart.name()))?;
    }
    Ok(())
}

/// Gives the subcharts their aliases. One that matches no dependency by name and version keeps its own name.
fn with_aliases(present: Vec<Chart>, declared: &[Dependency]) -> Vec<Chart> {
    let (wanted, mut subcharts): (Vec<_>, Vec<_>) =
        present.into_iter().partition(|chart| declared.iter().any(|dependency| dependency.is_met_by(&chart.metadata)));
    subcharts.extend(declared.iter().filter_map(|dependency| {
        let mut chart = wanted.iter().find(|chart| dependency.is_met_by(&chart.metadata))?.clone();
        chart.metadata.name = dependency.local_name().to_owned();
        Some(chart)
    }));
    subcharts
}

/// The first condition that is a boolean decides. Failing that, any true tag enables, and else any false tag disables.
fn is_enabled(dependency: &Dependency, values: &Map, prefix: &str) -> bool {
    let mut conditions = dependency.condition.trim().split(',').filter(|path| !path.is_empty());
    conditions.find_map(|path| at_path(values, &format!("{prefix}{path}"))?.as_bool()).unwrap_or_else(|| {
        let tags = values.get("tags").unwrap_or_default();
        dependency.tags.iter().filter_map(|tag| tags.at(&[tag])?.as_bool()).max().unwrap_or(true)
    })
}

/// Applies `import-values`. Imports come from defaults alone, and the parent's own defaults win over them. As a side
/// effect that charts rely on, the parent's defaults come to hold those of its subcharts.
fn import_values(chart: &mut Chart) -> Result<()> {
    chart.subcharts.iter_mut().try_for_each(import_values)?;
    let Some(declared) = &chart.metadata.dependencies else { return Ok(()) };
    let mut defaults = with_defaults(chart, &Map::new(), Nulls::Stay)?;
    let imported = Map::new();
    for dependency in declared {
        for (child, parent) in dependency.imports() {
            if let Some(Value::Map(table)) = at_path(&defaults, &format!("{}.{child}", dependency.name)) {
                fill(&imported, &nest(&parent, table), Nulls::Stay)?;
            }
        }
    }
    if !imported.is_empty() {
        defaults = values::copy(&defaults)?;
        fill(&defaults, &imported, Nulls::Stay)?;
    }
    chart.values = defaults;
    Ok(())
}

fn nest(path: &str, table: Map) -> Map {
    if path == "." { table } else { path.rsplit('.').fold(table, |inner, key| Map::from_iter([(key, inner)])) }
}
