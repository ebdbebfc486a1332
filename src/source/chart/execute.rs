//! This module runs the templates of a chart and its subcharts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Options;
use super::contents::SizeBudget;
use super::load::Chart;
use crate::engine::functions::lookup::ChartCrds;
use crate::engine::functions::{self, ocm};
use crate::engine::template::Templates;
use crate::engine::value::{Map, Str, Type, Value};
use crate::source::error::{Error, Result};
use crate::source::objects::{self, Capabilities, FILES, VALUES, at_path};
use crate::source::revision::looks_up_by_revision;
use crate::source::session::{Mentions, Session};
use crate::source::text;

/// This pairs a file's name, such as `shop/charts/db/templates/secret.yaml`, with its text.
pub type NamedText = (String, Str);

pub struct ChartOutput {
    /// These are the files in `crds/`, which are not templates.
    pub crds: Vec<NamedText>,
    /// These are the templates' outputs, sorted by name.
    pub rendered: Vec<NamedText>,
}

pub fn execute(
    session: &mut Session<'_>,
    chart: &Chart,
    values: Map,
    capabilities: Capabilities,
    options: &Options,
    budget: &SizeBudget,
) -> Result<ChartOutput> {
    let mut collected = Collected { budget, tops: Vec::new(), crds: Vec::new(), templates: BTreeMap::new() };
    collected.add(chart, chart.name(), values)?;

    // `helm install` applies `crds/` before it renders, and `helm template` does not.
    let applied = if options.include_crds && !session.inputs.is_offline { &collected.crds[..] } else { &[] };
    let definitions = Rc::new(ChartCrds::new(applied.iter().map(|(_, text)| text.clone()).collect()));
    session.context.lookups.definitions = Rc::clone(&definitions);
    let capabilities = capabilities.with_definitions(definitions).to_value();
    let release = options.release.to_value();
    for top in &collected.tops {
        top.insert("Release", release.clone());
        top.insert("Capabilities", capabilities.clone());
    }

    // Templates run deepest first, then in reverse order of name. The last `define` of a name wins, and each file sees
    // the `set`s of earlier files.
    let mut order: Vec<_> = collected.templates.into_iter().rev().collect();
    order.sort_by_cached_key(|(name, _)| Reverse(name.matches('/').count()));
    let mut templates = Templates::new(&functions::AllFunctions);
    for (name, template) in &order {
        session.exempt_from_mask(name);
        templates.add(name, template.text.clone())?;
        session.mentions.add(Mentions::of(&template.text));
        if !name.ends_with("NOTES.txt") && looks_up_by_revision(&template.text) {
            session.upgrade_lookups.insert(name.clone());
        }
    }

    let mut rendered = Vec::new();
    let mut size = 0;
    for (name, ChartTemplate { scope, .. }) in order {
        if text::base_name(&name).starts_with('_') {
            continue;
        }
        scope.top.insert("Template", objects::template(&name, &scope.base_path));
        let mut render = |session: &mut Session<'_>| {
            let output = templates.render(&name, &scope.top.clone().into(), &mut session.context);
            output.map_err(|error| session.explain(error))
        };
        if name.ends_with("NOTES.txt") {
            if let Err(refusal) = check_notes(session, &name, &mut render) {
                retry_notes_as_install(session, &scope.top, &name, refusal, render)?;
            }
            continue;
        }
        let output = render(session)?;
        size += output.len();
        session.check_output(size)?;
        rendered.push((name, Str::from(output)));
    }
    rendered.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(ChartOutput { crds: collected.crds, rendered })
}

/// Runs a `NOTES.txt`. Its text is thrown away, so its lookups are not made, but charts also check their values in it.
fn check_notes(
    session: &mut Session<'_>,
    name: &str,
    mut render: impl FnMut(&mut Session<'_>) -> Result<Vec<u8>>,
) -> Result<()> {
    let refusals = session.context.refusals;
    session.context.lookups.skipped_reads = Some(0);
    let result = render(session);
    let skipped_lookups = session.context.lookups.skipped_reads.take() != Some(0);
    let refusal = match result {
        Err(error) if !skipped_lookups => return Err(error),
        Err(error) if session.context.refusals > refusals => error,
        // After a skipped lookup, any other error is most likely about a field of the object that was not read.
        Ok(_) | Err(_) => return Ok(()),
    };
    // The chart refuses to be installed, perhaps only because a lookup was skipped. So run it with real lookups.
    match render(session) {
        Err(_) if std::mem::take(&mut session.context.lookups.has_failed) => {
            session.warn(format!("a lookup in {name} failed, so this check of it is ignored: {refusal}"));
            Ok(())
        }
        result => result.map(drop),
    }
}

/// Turns a refusal by `NOTES.txt` into a warning if the notes would allow an install. Many charts refuse an upgrade
/// that is not given the passwords from the install, but only a source that remembers them is ever an upgrade.
fn retry_notes_as_install(
    session: &mut Session<'_>,
    top: &Map,
    name: &str,
    refusal: Error,
    render: impl FnMut(&mut Session<'_>) -> Result<Vec<u8>>,
) -> Result<()> {
    let Some(Value::Map(release)) = top.get("Release") else { return Err(refusal) };
    if session.release().revision == 1 {
        return Err(refusal);
    }
    let install = release.shallow_copy();
    install.insert("IsInstall", true);
    install.insert("IsUpgrade", false);
    top.insert("Release", install);
    let result = check_notes(session, name, render);
    top.insert("Release", release);
    if result.is_err() {
        return Err(refusal);
    }
    let reason = refusal.message().split("-->").next().unwrap_or_default().split_whitespace();
    session.warn(format!("{name} would refuse this upgrade, which goes ahead: {}", Vec::from_iter(reason).join(" ")));
    Ok(())
}

struct Collected<'a> {
    budget: &'a SizeBudget,
    /// This holds the top object (`.`) of the chart and of each subchart.
    tops: Vec<Map>,
    crds: Vec<NamedText>,
    templates: BTreeMap<String, ChartTemplate>,
}

struct ChartTemplate {
    text: Str,
    scope: Rc<ChartScope>,
}

/// The templates of one chart share this scope.
struct ChartScope {
    top: Map,
    base_path: String,
}

impl Collected<'_> {
    /// Collects the templates and files of a chart and its subcharts, and returns the chart's top object.
    fn add(&mut self, chart: &Chart, path: &str, values: Map) -> Result<Map> {
        let top = Map::new().with_type(&VALUES);
        self.tops.push(top.clone());
        top.insert("Values", values.clone().with_type(&VALUES));
        top.insert("Chart", chart.metadata.to_value(path == chart.name()));
        top.insert("Files", self.files(chart, path)?);

        let subcharts = Map::new();
        for subchart in &chart.subcharts {
            let name = subchart.name();
            let section = at_path(&values, name).and_then(|section| section.as_map().cloned()).unwrap_or_default();
            let their_top = self.add(subchart, &format!("{path}/charts/{name}"), section)?;
            subcharts.insert(name, their_top.with_type(&Type::MAP));
        }
        top.insert("Subcharts", subcharts);

        let scope = Rc::new(ChartScope { top: top.clone(), base_path: format!("{path}/templates") });
        for file in &chart.parts.templates {
            if chart.metadata.is_library() && !text::base_name(&file.name).starts_with('_') {
                continue;
            }
            let name = format!("{path}/{}", file.name);
            let saved = file.read(self.budget)?;
            if text::is_utf16(&saved) && !name.ends_with("NOTES.txt") {
                return Err(text::utf16_error(name));
            }
            let text = match ocm::prepare(&saved) {
                std::borrow::Cow::Borrowed(_) => saved.clone(),
                std::borrow::Cow::Owned(prepared) => prepared.into(),
            };
            self.templates.insert(name, ChartTemplate { text, scope: scope.clone() });
        }
        Ok(top)
    }

    fn files(&mut self, chart: &Chart, path: &str) -> Result<Map> {
        let files = Map::with_capacity(chart.parts.files.len()).with_type(&FILES);
        for file in &chart.parts.files {
            let name = file.name.as_str();
            let content = file.read(self.budget)?;
            if name.starts_with("crds/") && ["yaml", "yml", "json"].iter().any(|end| text::has_extension(name, end)) {
                self.crds.push((format!("{path}/{name}"), content.clone()));
            }
            files.insert(name, Value::bytes(content));
        }
        Ok(files)
    }
}
