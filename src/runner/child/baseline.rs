//! What a trial needs of the render that it repeats.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::argocd::Digest;
use crate::engine::functions::Entropy;
use crate::refresh::Outline;
use crate::release::Notice;
use crate::sidecar::protocol::Comparison;
use crate::source::{Error, Mask};

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    /// The clock and the random values that the render had.
    pub entropy: Entropy,
    /// A trial spares itself the further render that finding some of these takes.
    pub notices: Vec<Notice>,
    /// Stands for the manifests, or for the error.
    digest: Digest,
    /// A render that has failed has none.
    outline: Option<Outline>,
}

/// A render's objects as lines of JSON, or its error.
pub type Output = Result<Vec<u8>, Error>;

impl Baseline {
    pub fn new(entropy: Entropy, notices: Vec<Notice>, output: &Output, mask: &Mask) -> Self {
        Self { entropy, notices, digest: digest(output), outline: outline(output, mask) }
    }

    pub fn compare(&self, output: &Output, mask: &Mask, own: BTreeSet<String>) -> Comparison {
        if digest(output) == self.digest {
            return Comparison::Same;
        }
        let fields = match (&self.outline, outline(output, mask)) {
            (Some(earlier), Some(now)) => now.changes(earlier),
            (Some(_), None) => vec!["the render now fails".to_owned()],
            (None, Some(_)) => vec!["the render now succeeds".to_owned()],
            (None, None) => vec!["the render fails with another error".to_owned()],
        };
        Comparison::Different { own, fields }
    }
}

fn digest(output: &Output) -> Digest {
    output.as_ref().map_or_else(|error| Digest::of(&error.message()), |lines| Digest::of_bytes(lines))
}

fn outline(output: &Output, mask: &Mask) -> Option<Outline> {
    let lines = str::from_utf8(output.as_ref().ok()?).ok()?;
    Some(Outline::of(lines.lines(), |texts| mask.apply_to_each(texts)))
}
