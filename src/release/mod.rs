//! This module keeps a render consistent with earlier ones, through own objects, the memory and rotations.

mod hooks;
mod last_seen;
mod memory;
mod notice;
mod own_objects;
pub mod rotation;
mod tracker;
mod unstable;

pub use hooks::is_kept_by_policy;
pub use last_seen::{LastSeen, OwnReads};
use last_seen::{RestoringReader, TrackerWithHistory};
pub use memory::{SECRET_TYPE as MEMORY_TYPE, query as memory_query, redact as redact_memory};
pub use notice::Notice;
use own_objects::KeptObjects;
pub use tracker::{ApplicationStatus, Inventory, Tracker};
use unstable::CachedStability;
pub use unstable::Instability;

use std::time::Instant;

use jiff::Timestamp;

use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::{LoggedLookup, Lookups, Mask, ObjectId};
use crate::engine::{Reader, value};
use crate::source::{self, Discover, Error, Inputs, Remote, Result, Session};

/// Renders a source. Given the same answers and `entropy` as this call leaves it, a second call returns the same bytes.
pub fn render(inputs: &Inputs, environment: Environment<'_>, entropy: &mut Entropy) -> Report {
    value::set_max_depth(inputs.limits.data_depth);
    let Environment { reader, tracker, remote, discover, mut last_seen } = environment;
    let inherited = last_seen.entropy_of_unfinished_sync(inputs, tracker);
    let draws_as_unfinished_sync = inherited.is_some();
    if let Some(inherited) = inherited {
        *entropy = inherited;
    }
    let rehearsed = last_seen.rehearsed.clone().filter(|rehearsed| rehearsed.is_for(inputs));
    let inputs = if rehearsed.is_some() { &Inputs { rehearse_within: None, ..inputs.clone() } } else { inputs };
    loop {
        let tracker = TrackerWithHistory { tracker, last_seen: &last_seen, draws_as_unfinished_sync };
        let mut reader = RestoringReader::new(reader, &tracker);
        let environment = Environment { discover: discover.clone(), ..Environment::new(&mut reader, &tracker, remote) };
        let mut report = rotation::render(inputs, environment, entropy, render_release);

        let Ok(output) = &report.result else { return Report { last_seen, ..report } };
        let mut review = reader.review(output, &inputs.namespace);
        if review.wrongly_restored.is_empty() {
            if let Some(error) = review.missing_hook.and_then(|hook| wait_for_hook(&hook, inputs, &tracker, entropy)) {
                return Report { result: Err(error.masked(&report.mask)), is_blocked: true, last_seen, ..report };
            }
            if review.own_reads.awaits_sync {
                review.last_seen.await_sync(inputs, entropy, tracker.status());
            }
            report.notices.extend(rehearsed.iter().flat_map(|rehearsed| rehearsed.notices.clone()));
            let newly_rehearsed = inputs.rehearse_within.map(|_| CachedStability::new(inputs, &report.instability));
            review.last_seen.rehearsed = rehearsed.or(newly_rehearsed);
            return Report { last_seen: review.last_seen, own_reads: review.own_reads, ..report };
        }
        last_seen.forget(&review.wrongly_restored);
    }
}

/// Returns an error if the render may have generated new values for a hook that a running sync has deleted to recreate.
///
/// That sync has the hook's values in Argo CD's cache, so a render of any other revision can wait for it to end.
fn wait_for_hook(hook: &ObjectId, inputs: &Inputs, tracker: &dyn Tracker, entropy: &Entropy) -> Option<Error> {
    if inputs.parameters.remember || entropy.usage().all(|usage| usage.draws == 0) {
        return None;
    }
    let status = tracker.status();
    let is_other_revision = !status.unfinished_sync.is_empty() && !status.is_unfinished(&inputs.request["revision"]);
    if !(status.is_syncing && status.was_deployed && is_other_revision) {
        return None;
    }
    Some(
        Error::new(format_args!("the hook {hook} is absent, and a sync of another revision is running"))
            .note("a render now could change the hook's generated values, so it is tried again later")
            .help("if that sync does not end, terminate it, and sync its revision again to bring the hook back"),
    )
}

/// Renders the source with its memory, if it has one.
fn render_release(inputs: &Inputs, environment: Environment<'_>, entropy: &mut Entropy) -> Report {
    let Environment { reader, tracker, remote, discover, .. } = environment;
    let environment = Environment { discover, ..Environment::new(reader, tracker, remote) };
    match inputs.parameters.remember {
        true => memory::render(inputs, environment, entropy),
        false => render_once(inputs, environment, entropy),
    }
}

/// Runs the source's templates, and adds the own objects that they leave out.
fn render_once(inputs: &Inputs, environment: Environment<'_>, entropy: &mut Entropy) -> Report {
    let Environment { reader, tracker, remote, discover, .. } = environment;
    let started_at = Instant::now();
    let lookups = Lookups::new(reader, tracker, inputs.limits.lookups);
    let mut session = match Session::open(inputs, lookups, remote, discover.clone(), entropy) {
        Ok(session) => session,
        Err(error) => return Report::new(Err(error)),
    };
    let mut kept = KeptObjects::default();
    let result = source::render(&mut session).and_then(|mut manifests| {
        own_objects::keep_omitted(&mut session, tracker, &mut manifests, &mut kept)?;
        let stream = manifests.into_bytes();
        session.check_output(stream.len())?;
        Ok(stream)
    });

    let lookups = &session.context.lookups;
    let mask = lookups.mask().clone();
    let result = session.capabilities.check().and(result).map_err(|error| error.masked(&mask));
    let may_rehearse =
        inputs.revision.is_none() && inputs.rehearse_within.is_some_and(|time| started_at.elapsed() < time);
    let instability = match &result {
        Ok(output) if may_rehearse => Instability::find(&session, tracker, discover, output),
        _ => Instability::default(),
    };
    Report {
        notices: instability.notices(),
        instability,
        is_blocked: kept.is_blocked,
        warnings: mask.apply_to_each(&session.context.warnings),
        lookups: lookups.log().to_vec(),
        kept: kept.objects,
        mask,
        ..Report::new(result)
    }
}

/// Holds everything that a render can reach besides its repository.
pub struct Environment<'a> {
    pub reader: &'a mut dyn Reader,
    pub tracker: &'a dyn Tracker,
    pub remote: &'a mut dyn Remote,
    /// Supplies `.Capabilities`. If this is `None`, they come from the inputs alone.
    pub discover: Option<Discover>,
    /// This comes from the [`Report`] of the source's previous render.
    pub last_seen: LastSeen,
}

impl<'a> Environment<'a> {
    pub fn new(reader: &'a mut dyn Reader, tracker: &'a dyn Tracker, remote: &'a mut dyn Remote) -> Self {
        Self { reader, tracker, remote, discover: None, last_seen: LastSeen::default() }
    }
}

/// Holds the result of a render. Values from Secrets are masked in the error and the warnings.
pub struct Report {
    /// The manifests are a YAML stream.
    pub result: Result<Vec<u8>>,
    /// This is true if the render failed for a temporary reason other than a failed lookup.
    pub is_blocked: bool,
    pub warnings: Vec<String>,
    pub lookups: Vec<LoggedLookup>,
    /// The templates left these own objects out because they exist, so their live state was added to the output.
    pub kept: Vec<ObjectId>,
    pub mask: Mask,
    pub own_reads: OwnReads,
    /// The next remembered certificate is due for renewal at this time.
    pub renew_at: Option<Timestamp>,
    /// The first remembered certificate expires at this time.
    pub expires_at: Option<Timestamp>,
    pub notices: Vec<Notice>,
    /// This is empty unless [`Inputs::rehearse_within`] is set.
    pub instability: Instability,
    /// Pass this to the [`Environment`] of the source's next render.
    pub last_seen: LastSeen,
}

impl Report {
    pub fn new(result: Result<Vec<u8>>) -> Self {
        Self {
            result,
            is_blocked: false,
            warnings: Vec::new(),
            lookups: Vec::new(),
            kept: Vec::new(),
            mask: Mask::default(),
            own_reads: OwnReads::default(),
            renew_at: None,
            expires_at: None,
            notices: Vec::new(),
            instability: Instability::default(),
            last_seen: LastSeen::default(),
        }
    }
}
