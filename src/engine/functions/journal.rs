//! In a render with `remember`, the journal offers remembered values to the functions that generate values, and records
//! what those functions returned.

use std::collections::{BTreeMap, HashMap};

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::template::Site;

/// Identifies a call by a digest of its address, and by the number of earlier calls with that address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallId {
    pub address: String,
    pub turn: u32,
}

/// Holds one result of a function that gives a different result each time.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Generated {
    pub kind: GeneratedKind,
    pub value: String,
    /// Holds the private key of a key pair. A pair that was taken over from a cluster may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Holds a digest of the arguments that the value was made from. A value that was taken over has none yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_from: Option<String>,
}

/// A value can stand in only for another of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GeneratedKind {
    Text,
    Number,
    Shuffle,
    Hash,
    Ciphertext,
    PrivateKey,
    /// The value is a certificate with a key of its own.
    KeyPair,
    /// The value is a certificate for a key that the template supplied.
    Certificate,
}

/// Records a call whose result a template has used.
#[derive(Clone)]
pub struct UsedCall {
    pub id: CallId,
    /// Digests the call's exact position, which the iterations of a loop over numbers or equal elements share.
    pub position: [u8; 32],
    pub generated: Generated,
}

#[derive(Clone)]
pub struct Journal {
    /// The template function `now` gives this time.
    pub(super) clock: Timestamp,
    offered: BTreeMap<CallId, Generated>,
    turns: HashMap<[u8; 32], u32>,
    used: Vec<UsedCall>,
    index_in_used: HashMap<CallId, usize>,
}

impl Generated {
    pub fn new(kind: GeneratedKind, value: String) -> Self {
        Self { kind, value, key: None, made_from: None }
    }
}

impl GeneratedKind {
    pub fn is_certificate(self) -> bool {
        matches!(self, Self::KeyPair | Self::Certificate)
    }
}

impl Journal {
    /// Each call takes the value that is `offered` to it, if that suits its arguments.
    pub fn new(clock: Timestamp, offered: BTreeMap<CallId, Generated>) -> Self {
        Self { clock, offered, turns: HashMap::new(), used: Vec::new(), index_in_used: HashMap::new() }
    }

    pub(super) fn rewind(&mut self) {
        self.turns.clear();
    }

    /// Returns the id and the position of the next call at this site.
    pub(super) fn enter(&mut self, site: Site<'_>) -> (CallId, [u8; 32]) {
        let address = site.address();
        let next = self.turns.entry(address.route).or_default();
        let id = CallId { address: HEXLOWER.encode(&address.name[..12]), turn: *next };
        *next += 1;
        (id, address.position)
    }

    /// A call that runs again, in a file that is also included for a checksum, is offered its first result.
    pub(super) fn offer(&self, id: &CallId) -> Option<&Generated> {
        self.index_in_used.get(id).map(|index| &self.used[*index].generated).or_else(|| self.offered.get(id))
    }

    pub(super) fn note(&mut self, used: UsedCall) {
        match self.index_in_used.get(&used.id) {
            Some(index) => self.used[*index].generated = used.generated,
            None => {
                self.index_in_used.insert(used.id.clone(), self.used.len());
                self.used.push(used);
            }
        }
    }

    pub(super) fn used(&self) -> &[UsedCall] {
        &self.used
    }
}
