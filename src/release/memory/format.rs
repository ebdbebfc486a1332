//! The memory is stored as gzipped JSON in one key of a Secret. Version 1 may gain optional fields only.

use std::io::{Read, Write};

use data_encoding::{BASE64, HEXLOWER};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::pins::Pins;
use super::place::Place;
use crate::engine::Query;
use crate::engine::functions::{CallId, Generated};
use crate::source::{Error, Inputs, Result};

pub const SECRET_TYPE: &str = "argocd-templating.io/memory";
pub const DATA_KEY: &str = "memory.json.gz";
const VERSION: u32 = 1;
/// The API server allows this much data in one Secret.
const MAX_BYTES: usize = 1 << 20;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_NAME_BYTES: usize = 253;
/// Argo CD applies lower waves first, and moves a Namespace of the source's own ahead of what it holds.
const SYNC_WAVE: i32 = -1_000_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    version: u32,
    /// Templates see this as `.Release.Revision`. Revision 1 is the install.
    pub revision: u32,
    /// This is a digest of the revision's files and parameters.
    pub source: String,
    /// The function `now` returns this time throughout the revision.
    pub clock: Timestamp,
    pub values: Vec<Remembered>,
    pub pins: Pins,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remembered {
    pub call: CallId,
    #[serde(flatten)]
    pub generated: Generated,
    pub places: Vec<Place>,
    pub standing: ValueState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ValueState {
    /// A template generates the value.
    Drawn,
    /// The value only names a Job or marks a Pod template, so the next revision generates a new one.
    PerRevision,
    /// A template generates the value, but a lookup or a Helm value fills its place.
    Overridden,
    /// No template generates the value, but its place is still in the output, as when a chart keeps it by `lookup`.
    LookedUp,
    /// The value left the output in the given revision.
    UnusedSince(u32),
}

impl ValueState {
    pub fn is_drawn(self) -> bool {
        matches!(self, Self::Drawn | Self::PerRevision | Self::Overridden)
    }

    pub fn is_in_use(self) -> bool {
        !matches!(self, Self::UnusedSince(_))
    }
}

impl Memory {
    pub fn new(revision: u32, clock: Timestamp) -> Self {
        Self { version: VERSION, revision, source: String::new(), clock, values: Vec::new(), pins: Pins::default() }
    }

    /// Decodes a stored memory. An error says what is wrong with the data, but quotes none of it.
    pub fn unpack(packed: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let mut json = Vec::new();
        let unpacked = GzDecoder::new(packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut json);
        unpacked.map_err(|error| format!("is damaged ({error})"))?;
        let invalid = |error: serde_json::Error| format!("is damaged (its JSON is wrong at column {})", error.column());
        match serde_json::from_slice::<Versioned>(&json).map_err(invalid)?.version {
            VERSION => serde_json::from_slice(&json).map_err(invalid),
            other => Err(format!("has version {other}, which only a later release of the plugin can read")),
        }
    }

    pub fn pack(&self) -> Result<Vec<u8>> {
        let failure = |error: std::io::Error| Error::at("the memory", error);
        let json = serde_json::to_vec(self).map_err(|error| failure(error.into()))?;
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&json).map_err(failure)?;
        let packed = packer.finish().map_err(failure)?;
        if packed.len() <= MAX_BYTES && json.len() as u64 <= MAX_UNPACKED_BYTES {
            return Ok(packed);
        }
        if self.values.iter().any(|value| !value.standing.is_in_use()) {
            let mut smaller = self.clone();
            smaller.values.retain(|value| value.standing.is_in_use());
            return smaller.pack();
        }
        Err(Error::new(format_args!("the memory would take {} bytes, and a Secret holds {MAX_BYTES}", packed.len()))
            .note(format_args!(
                "it has {} generated values, and copies of {} objects that the source looks up and deploys",
                self.values.len(),
                self.pins.shown().count()
            ))
            .help("split the source into several Applications, or generate less"))
    }
}

/// Returns the query for the Secret that holds a source's memory. The name does not depend on the source's location.
pub fn query(inputs: &Inputs) -> Query {
    let release = inputs.parameters.release_name.as_ref().unwrap_or(&inputs.name);
    Query::new("v1", "Secret", &inputs.namespace, &secret_name(&inputs.name, release))
}

/// Returns `APPLICATION.RELEASE.memory`, or a name with a digest if that would be invalid or ambiguous.
pub fn secret_name(application: &str, release: &str) -> String {
    let is_allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-');
    let is_label = |text: &str| text.chars().all(is_allowed) && !text.is_empty() && text.trim_matches('-') == text;
    let name = format!("{application}.{release}.memory");
    if is_label(application) && is_label(release) && name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let readable: String = application.to_lowercase().replace(|it| !is_allowed(it), "-").chars().take(63).collect();
    let digest = HEXLOWER.encode(&Sha256::digest(format!("{application}/{release}"))[..8]);
    format!("{readable}-{digest}.memory").trim_start_matches('-').to_owned()
}

/// Returns the manifest of the memory's Secret. It asks for a server-side apply, because a client-side apply copies the
/// data into an annotation, which can hold only a quarter as much as a Secret.
pub fn manifest(secret: &Query, packed: &[u8]) -> String {
    let namespace = serde_json::Value::from(secret.namespace.as_str());
    format!(
        "---
# What the parameter remember keeps of this source.
apiVersion: v1
kind: Secret
metadata:
  name: {}
  namespace: {namespace}
  annotations:
    argocd.argoproj.io/sync-options: ServerSideApply=true
    argocd.argoproj.io/sync-wave: \"{SYNC_WAVE}\"
type: {SECRET_TYPE}
data:
  {DATA_KEY}: {}
",
        secret.name,
        BASE64.encode(packed)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_application_and_release_have_a_valid_name_of_their_own() {
        assert_eq!(secret_name("shop", "db"), "shop.db.memory");
        let long = "a".repeat(253);
        let pairs = [("a.b", "c"), ("a", "b.c"), ("a", "B"), ("a", "b"), ("_", ""), (&long, "a"), (&long, "b")];
        let names = pairs.map(|(application, release)| secret_name(application, release));
        let valid = regex::Regex::new(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$").unwrap();
        assert!(names.iter().all(|name| valid.is_match(name) && name.len() <= MAX_NAME_BYTES), "{names:?}");
        assert_eq!(std::collections::BTreeSet::from(names.clone()).len(), names.len());
    }
}
