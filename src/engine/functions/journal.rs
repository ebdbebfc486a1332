//! What a remembering render offers to the functions that generate values, and what they then gave.

use std::collections::{BTreeMap, HashMap};

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::template::Site;

/// Names a call: a digest of its address, and how many calls with that address came before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallId {
    pub address: String,
    pub turn: u32,
}

/// A result of a function that gives another each time.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Generated {
    pub kind: Kind,
    pub value: String,
    /// The private key of a key pair. One that was taken over from a cluster may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A digest of the arguments that the value stands for. One that was taken over has none yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_from: Option<String>,
}

/// A value can stand in only for another of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Text,
    Number,
    Shuffle,
    Hash,
    Ciphertext,
    PrivateKey,
    /// A certificate with a key of its own.
    KeyPair,
    /// A certificate for a key that the template supplied.
    Certificate,
}

/// A call whose result a template has used.
#[derive(Clone)]
pub struct Used {
    pub id: CallId,
    /// The turns of one loop share this.
    pub position: [u8; 32],
    pub generated: Generated,
}

#[derive(Clone)]
pub struct Journal {
    /// What `now` gives.
    pub(super) clock: Timestamp,
    offered: BTreeMap<CallId, Generated>,
    turns: HashMap<[u8; 32], u32>,
    used: Vec<Used>,
    index_in_used: HashMap<CallId, usize>,
}

impl Generated {
    pub fn new(kind: Kind, value: String) -> Self {
        Self { kind, value, key: None, made_from: None }
    }
}

impl Kind {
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

    /// The id and the position of the next call at this site.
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

    pub(super) fn note(&mut self, used: Used) {
        match self.index_in_used.get(&used.id) {
            Some(index) => self.used[*index].generated = used.generated,
            None => {
                self.index_in_used.insert(used.id.clone(), self.used.len());
                self.used.push(used);
            }
        }
    }

    pub(super) fn used(&self) -> &[Used] {
        &self.used
    }
}
