//! A baseline is what a trial needs from the render that it repeats.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::argocd::Digest;
use crate::engine::functions::Entropy;
use crate::refresh::Outline;
use crate::release::Notice;
use crate::sidecar::protocol::TrialResult;
use crate::source::{Error, Mask};

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    /// Holds the clock and the random values of the original render.
    pub entropy: Entropy,
    /// A trial reuses these notices, because finding some of them takes an extra render.
    pub notices: Vec<Notice>,
    /// This is a digest of the manifests, or of the error.
    digest: Digest,
    /// A failed render has no outline.
    outline: Option<Outline>,
}

/// Holds a render's objects as lines of JSON, or its error.
pub type JsonOutput = Result<Vec<u8>, Error>;

impl Baseline {
    pub fn new(entropy: Entropy, notices: Vec<Notice>, output: &JsonOutput, mask: &Mask) -> Self {
        Self { entropy, notices, digest: digest(output), outline: outline(output, mask) }
    }

    pub fn compare(&self, output: &JsonOutput, mask: &Mask, own: BTreeSet<String>) -> TrialResult {
        if digest(output) == self.digest {
            return TrialResult::Same;
        }
        let fields = match (&self.outline, outline(output, mask)) {
            (Some(earlier), Some(now)) => now.changes(earlier),
            (Some(_), None) => vec!["the render now fails".to_owned()],
            (None, Some(_)) => vec!["the render now succeeds".to_owned()],
            (None, None) => vec!["the render fails with another error".to_owned()],
        };
        TrialResult::Different { own, fields }
    }
}

fn digest(output: &JsonOutput) -> Digest {
    output.as_ref().map_or_else(|error| Digest::of(&error.message()), |lines| Digest::of_bytes(lines))
}

fn outline(output: &JsonOutput, mask: &Mask) -> Option<Outline> {
    let lines = str::from_utf8(output.as_ref().ok()?).ok()?;
    Some(Outline::of(lines.lines(), |texts| mask.apply_to_each(texts)))
}
