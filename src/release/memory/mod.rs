//! This module implements the parameter `remember`: a source keeps what it generated in a Secret of its own output.
//!
//! A render first runs the templates with the remembered values, each offered to the call that last used it. If the
//! source is unchanged and the values are where they were, the render is done. Otherwise it finds where in the output
//! each call's result goes (`trace`), gives each call the value that was in that place before (`matching`), and runs
//! the templates again. If there is no memory yet, the values come from the live Secrets (`takeover`).

mod context;
mod format;
mod matching;
mod objects;
mod passes;
mod pins;
mod place;
mod redact;
mod renewal;
mod rotate;
mod start;
mod takeover;
mod trace;
mod transient;
mod unchanged;

use data_encoding::BASE64;

use format::{DATA_KEY, Memory, Remembered, ValueState};
pub use format::{SECRET_TYPE, query};
pub(super) use objects::IndexedObjects;
use objects::text_at;
use passes::{Pass, Passes};
use place::{DISTINCT_BYTES, Place, ValuePart};
pub use redact::redact;
pub use rotate::{Overlay, rotate, secret_id, secrets_in};
use trace::ValuesByCall;

use super::{Environment, Notice, Report};
use crate::engine::Query;
use crate::engine::functions::Entropy;
use crate::engine::value::{Map, Value};
use crate::source::{Error, Inputs, Result};

/// A call's id may depend on another call's value, and each round can correct one more level of that dependency.
const MAX_ROUNDS: usize = 8;

/// Renders a source with its memory, and adds the memory to the output.
pub(super) fn render<'a>(inputs: &'a Inputs, environment: Environment<'a>, entropy: &'a Entropy) -> Report {
    let mut passes = Passes::new(inputs, environment, entropy);
    let mut report = remember(&mut passes).unwrap_or_else(|error| Report::new(Err(error)));
    report.lookups.splice(..0, passes.lookups);
    report
}

fn remember(passes: &mut Passes<'_>) -> Result<Report> {
    let secret = format::query(passes.inputs);
    let stored = read(passes, &secret)?;
    let (mut memory, mut pass, running) = match &stored {
        Some((memory, _)) => {
            let (memory, pass) = start::resume(passes, memory.clone());
            (memory, pass, None)
        }
        None => start::take_over(passes).map(|(memory, pass, running)| (memory, pass, Some(running)))?,
    };
    if pass.report.result.is_ok() {
        memory.pins = pass.pins.clone();
        if renewal::renew(&mut memory, passes.entropy)? {
            pass = passes.run(&memory, remembered_by_call(&memory.values));
        }
        pass = assign_values(passes, &mut memory, pass)?;
    }

    let mut notices = Vec::new();
    if let Some(running) = running {
        notices.extend(running.losses(passes.trace(&memory, &pass), &pass.output));
    }
    if let Some(stream) = transient::without_finished(passes, &memory, &pass) {
        pass.report.result = Ok(stream);
    }
    let Pass { mut report, source, pins, .. } = pass;
    hide_values(&mut report, &memory.values);
    let Ok(stream) = &mut report.result else { return Ok(report) };
    memory.source = source;
    memory.pins = pins;
    // Another release of the plugin may pack the same memory differently, and that must not cause a sync.
    let packed = match stored {
        Some((before, packed)) if before == memory => packed,
        _ => memory.pack()?,
    };
    stream.extend_from_slice(format::manifest(&secret, &packed).as_bytes());

    let now = passes.entropy.time();
    (report.renew_at, report.expires_at) = renewal::deadlines(&memory.values, now);
    notices.extend(renewal::overdue(&memory.values, now));
    report.warnings.extend(notices.iter().map(|notice: &Notice| notice.message.clone()));
    report.notices.extend(notices);
    Ok(report)
}

/// Returns the memory and its stored bytes, if its Secret exists.
fn read(passes: &mut Passes<'_>, secret: &Query) -> Result<Option<(Memory, Vec<u8>)>> {
    if secret.namespace.is_empty() {
        return Err(Error::new(
            "the parameter remember needs a destination namespace, for the Secret that is the memory",
        )
        .help("set spec.destination.namespace"));
    }
    let Inputs { name, parameters, .. } = passes.inputs;
    if passes.tracker.status().shared_memories.contains(parameters.release_name.as_ref().unwrap_or(name)) {
        return Err(Error::new(format_args!("two sources of the Application would share one memory, {secret}"))
            .help("give each source that has the parameter remember a releaseName of its own"));
    }
    let unreadable = |error| Error::at("cannot read the memory of the parameter remember", error);
    let Some(answer) = passes.read(secret).map_err(unreadable)? else { return Ok(None) };
    let object = Value::from(pins::parse(&answer));
    let packed = BASE64.decode(text_at(&object, &["data", DATA_KEY]).as_bytes()).unwrap_or_default();
    let memory = match text_at(&object, &["type"]) {
        other if other != SECRET_TYPE => Err(format!("has the type {other:?}, and not {SECRET_TYPE}")),
        _ if packed.is_empty() => Err(format!("is damaged (it has no key {DATA_KEY})")),
        _ => Memory::unpack(&packed),
    };
    let memory = memory.map_err(|problem| {
        Error::new(format_args!("the memory, {secret}, {problem}")).help(
            "restore it from a backup. Or delete it and refresh hard: the values that stand in live Secrets are then \
             taken over, and all others are made anew. `argocd-templating diff` shows which, before a sync.",
        )
    })?;
    Ok(Some((memory, packed)))
}

/// Renders until each call has been offered the value that belongs to it, and puts the values into the memory.
fn assign_values(passes: &mut Passes<'_>, memory: &mut Memory, mut pass: Pass) -> Result<Pass> {
    if unchanged::is_as_remembered(&pass, memory)
        && (!unchanged::may_hide_moves(&pass, memory) || unchanged::confirms(passes.trace(memory, &pass), memory))
    {
        return Ok(pass);
    }
    for _ in 0..MAX_ROUNDS {
        if pass.report.result.is_err() {
            return Ok(pass);
        }
        let calls = passes.trace(memory, &pass);
        let assigned = matching::assign(calls, &memory.values, &pass.output);
        let value_of = |index: &Option<usize>| Some(memory.values[(*index)?].generated.clone());
        let offered =
            calls.iter().zip(&assigned).filter_map(|(call, index)| Some((call.used.id.clone(), value_of(index)?)));
        let offered: ValuesByCall = offered.collect();
        if calls.iter().all(|call| offered.get(&call.used.id) == pass.offered.get(&call.used.id)) {
            memory.values = matching::merge(calls, &assigned, &memory.values, &pass.output, memory.revision);
            return Ok(pass);
        }
        pass = passes.run(memory, offered);
    }
    Err(Error::new("the parameter remember cannot tell which generated value belongs where")
        .note("where the templates put a value depends on the value itself")
        .help("give each generated value a fixed key in a Secret with a fixed name"))
}

/// Pairs each value with the call that last used it, as a first guess. Values in use come first in the memory, and win.
fn remembered_by_call(values: &[Remembered]) -> ValuesByCall {
    values.iter().rev().map(|value| (value.call.clone(), value.generated.clone())).collect()
}

/// Masks the remembered values that are in Secrets, as if a lookup had read them there.
fn hide_values(report: &mut Report, values: &[Remembered]) {
    let mut texts = Vec::new();
    for value in values.iter().filter(|value| value.standing != ValueState::PerRevision) {
        let part = if value.generated.kind.is_certificate() { ValuePart::Key } else { ValuePart::Value };
        let Some(text) = part.of(&value.generated) else { continue };
        if value.places.iter().any(Place::is_in_secret) || value.places.is_empty() && text.len() >= DISTINCT_BYTES {
            texts.push(text.to_owned());
        }
        // A template may have transformed the value, and a change of case is the most common transformation.
        if value.places.iter().any(|place| place.is_in_secret() && place.is_derived()) {
            texts.extend([text.to_lowercase(), text.to_uppercase()]);
        }
    }
    let data: Map = texts.iter().map(|text| (text.as_str(), text.as_str())).collect();
    report.mask.learn(&Map::from_iter([("stringData", data)]));
    if let Err(error) = &mut report.result {
        *error = error.masked(&report.mask);
    }
    report.warnings = report.mask.apply_to_each(&report.warnings);
}
