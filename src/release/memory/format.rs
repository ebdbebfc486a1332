//! The memory as it is stored: gzipped JSON in one key of a Secret. Version 1 may gain optional fields only.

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
/// What the API server allows for all the data of a Secret.
const MAX_BYTES: usize = 1 << 20;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_NAME_BYTES: usize = 253;
/// Argo CD applies lower waves first, and moves a Namespace of the source's own ahead of what it holds.
const SYNC_WAVE: i32 = -1_000_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    version: u32,
    /// `.Release.Revision`. The first is the install.
    pub revision: u32,
    /// A digest of the files and parameters of this revision.
    pub source: String,
    /// What `now` gives in this revision.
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
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    /// A template asks for it.
    Drawn,
    /// A template asks for it only to name a Job or to mark a Pod template, so the next revision draws anew.
    PerRevision,
    /// A template asks for it, but a lookup or a value fills its place.
    Overridden,
    /// No template asks for it, but its place is still in the output, as when a chart keeps it by `lookup`.
    LookedUp,
    /// It left the output in this revision.
    UnusedSince(u32),
}

impl Standing {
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

    /// The error says what is wrong with the data, and quotes none of it.
    pub fn unpack(packed: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let mut json = Vec::new();
        let unpacked = GzDecoder::new(packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut json);
        unpacked.map_err(|error| format!("is damaged ({error})"))?;
        let invalid = |error: serde_json::Error| format!("is damaged (its JSON is wrong at column {})", error.column());
        match serde_json::from_slice::<Header>(&json).map_err(invalid)?.version {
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

/// The Secret that holds a source's memory. Its name does not depend on where the source's files are.
pub fn query(inputs: &Inputs) -> Query {
    let release = inputs.parameters.release_name.as_ref().unwrap_or(&inputs.name);
    Query::new("v1", "Secret", &inputs.namespace, &secret_name(&inputs.name, release))
}

/// `APPLICATION.RELEASE.memory`. Where that is no valid name or could be another pair's, a digest sets it apart.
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

/// A server-side apply leaves no copy of the data in an annotation, which could hold only a quarter of it.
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
