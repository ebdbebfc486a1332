//! A source with `remember` has a revision, whose digest tells the next render whether the source has changed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use bstr::ByteSlice;
use data_encoding::HEXLOWER;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::Inputs;
use crate::engine::template::actions;

/// All clones of a revision add to the same digest.
#[derive(Clone, Debug)]
pub struct Revision {
    /// Revision 1 is the install.
    pub number: u32,
    parts: Arc<Mutex<BTreeSet<[u8; 32]>>>,
}

impl Revision {
    pub fn new(number: u32, inputs: &Inputs) -> Self {
        let revision = Self { number, parts: Arc::default() };
        // What is not set is left out, so that a parameter which a later release adds starts no revision.
        for settings in [json!(inputs.parameters), json!(inputs.flags), inputs.request["env"].clone()] {
            for (name, value) in settings.as_object().into_iter().flatten().filter(|(_, value)| !is_unset(value)) {
                revision.add(name.as_bytes(), value.to_string().as_bytes());
            }
        }
        revision
    }

    /// Counts something that the render has read as part of the source.
    pub(super) fn add(&self, name: &[u8], content: &[u8]) {
        let part = Sha256::new().chain_update(name).chain_update([0]).chain_update(content).finalize();
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).insert(part.into());
    }

    /// Runs `work`, and does not count what it reads.
    pub fn without_adding<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.parts.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let result = work();
        *self.parts.lock().unwrap_or_else(PoisonError::into_inner) = before;
        result
    }

    /// Returns the digest of all that was added, which does not depend on the order of the reads.
    pub fn digest(&self) -> String {
        let parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        HEXLOWER.encode(&parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize()[..16])
    }
}

fn is_unset(parameter: &Json) -> bool {
    [json!(null), json!(false), json!(""), json!([]), json!({})].contains(parameter)
}

/// Returns whether a template reads `IsUpgrade` or `IsInstall` and also calls `lookup`, outside comments and strings.
pub(super) fn looks_up_by_revision(text: &[u8]) -> bool {
    if !text.contains_str(".Release.Is") {
        return false;
    }
    let words: Vec<&[u8]> = actions(text).flat_map(|action| action.tokens).map(|token| &text[token]).collect();
    let is_question = |word: &&[u8]| word.ends_with(b".Release.IsUpgrade") || word.ends_with(b".Release.IsInstall");
    words.iter().any(is_question) && words.contains(&&b"lookup"[..])
}
