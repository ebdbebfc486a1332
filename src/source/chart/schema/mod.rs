//! This module checks values against `values.schema.json`.

mod validator;

use super::contents::SizeBudget;
use super::load::Chart;
use crate::engine::value::{Map, Value};
use crate::source::error::{Error, Result};
use crate::source::session::Session;
use crate::source::text;

/// Checks the values of the chart and of each subchart against its own schema.
pub fn validate(session: &mut Session<'_>, chart: &Chart, values: &Map, budget: &SizeBudget) -> Result<()> {
    let mut faults = Vec::new();
    let mut pending = vec![(chart, Value::from(values.clone()))];
    while let Some((chart, values)) = pending.pop() {
        let subcharts = chart.subcharts.iter().rev();
        pending.extend(subcharts.filter_map(|subchart| Some((subchart, values.at(&[subchart.name()])?))));

        let Some(file) = &chart.parts.schema else { continue };
        let place = format!("{}/{}", chart.name(), file.name);
        let schema = file.read(budget)?;
        if text::is_utf16(&schema) {
            return Err(text::utf16_error(place));
        }
        let validation = validator::check(&schema, &values).map_err(|problem| Error::at(&place, problem))?;
        for url in validation.skipped {
            session.warn(format!("{place} refers to {url}, which is not fetched: that part of the schema is skipped"));
        }
        faults.extend(validation.faults.map(|list| format!("the values do not meet {place}:\n{list}")));
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(Error::new(faults.join("\n"))
        .help("correct the values, or set the parameter skipSchemaValidation (--skip-schema-validation)"))
}
