//! `rotate` leaves a mark that tells renders: "while this key has that digest, give it this value".
//!
//! The mark is an extra data key in a live Secret. No manifest has that key, so Argo CD neither compares nor removes
//! it, and it outlasts a rollback. It is a stored format: every later release must read version 1.

use std::collections::{BTreeMap, BTreeSet};

use data_encoding::HEXLOWER;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;

/// Maps each key of a Secret to its decoded value.
pub type SecretData = BTreeMap<String, Vec<u8>>;
/// Maps each key that must change to its new value, or to `None` if the value must be generated.
pub type Changes = BTreeMap<String, Option<Vec<u8>>>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    version: u32,
    /// Every render generates the new values from this seed, so all renders before the sync agree on them.
    seed: ByteString,
    /// Rotations are indexed by the Secret's `NAMESPACE/NAME`, and then by key.
    secrets: BTreeMap<String, BTreeMap<String, Rotation>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Rotation {
    /// Holds the digests of the replaced values. The rotation is due while the key has one of them.
    replaces: BTreeSet<String>,
    /// A generated value is absent here until it has been deployed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<ByteString>,
}

/// These errors never quote the mark, because it contains secret values.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MarkError {
    #[error("its key {key} is damaged. Remove that key, and rotate again if a rotation was under way.", key = Mark::KEY)]
    Damaged,
    #[error("its key {key} was written by a later release (version {0}). Upgrade argocd-templating.", key = Mark::KEY)]
    Newer(u32),
}

impl Mark {
    /// The leading dot hides the key's file when the Secret is mounted as a volume.
    pub const KEY: &str = ".argocd-templating.rotations";

    pub fn new() -> Self {
        Self { version: VERSION, seed: ByteString::default(), secrets: BTreeMap::new() }
    }

    pub fn parse(json: &[u8]) -> Result<Self, MarkError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice(json).map_err(|_| MarkError::Damaged)? {
            Versioned { version: VERSION } => serde_json::from_slice(json).map_err(|_| MarkError::Damaged),
            Versioned { version } => Err(MarkError::Newer(version)),
        }
    }

    /// Serializes the mark, or returns `None` if there is nothing to store.
    pub fn to_json(&self) -> Option<Vec<u8>> {
        if self.secrets.is_empty() { None } else { serde_json::to_vec(self).ok() }
    }

    pub fn seed(&self) -> [u8; 32] {
        Sha256::digest(&self.seed.0).into()
    }

    /// Returns the changes that are due in a Secret that has, or would be given, this data.
    pub fn due(&self, secret: &str, data: &SecretData) -> Changes {
        let rotations = self.secrets.get(secret).into_iter().flatten();
        let due = rotations.filter(|(key, rotation)| data.get(*key).is_some_and(|value| rotation.is_due_for(value)));
        due.map(|(key, rotation)| (key.clone(), rotation.value.clone().map(|value| value.0))).collect()
    }

    /// Asks for changes to keys that the live Secret has.
    pub fn request(&mut self, secret: &str, live: &SecretData, changes: &Changes, seed: [u8; 32]) {
        let rotations = self.secrets.entry(secret.to_owned()).or_default();
        // A rotation may have been synced after its command ended. Record its live value now, because the new seed
        // would generate a different one.
        for (key, rotation) in rotations.iter_mut().filter(|(_, rotation)| rotation.value.is_none()) {
            rotation.value = live.get(key).filter(|value| !rotation.is_due_for(value)).cloned().map(ByteString);
        }
        for (key, value) in changes {
            let Some(old) = live.get(key) else { continue };
            rotations.entry(key.clone()).or_default().replace(old, value.clone());
        }
        self.seed = ByteString(seed.to_vec());
    }

    /// Records the values that a sync has changed, derived ones too, so that they can be restored after a rollback.
    pub fn record(&mut self, secret: &str, before: &SecretData, after: &SecretData) {
        let rotations = self.secrets.entry(secret.to_owned()).or_default();
        for (key, old) in before {
            if let Some(new) = after.get(key).filter(|new| *new != old) {
                rotations.entry(key.clone()).or_default().replace(old, Some(new.clone()));
            }
        }
    }

    /// Cancels the request for these keys by resetting them to their state in the `earlier` mark.
    pub fn withdraw<'a>(&mut self, secret: &str, keys: impl IntoIterator<Item = &'a String>, earlier: &Self) {
        let rotations = self.secrets.entry(secret.to_owned()).or_default();
        for key in keys {
            match earlier.secrets.get(secret).and_then(|rotations| rotations.get(key)) {
                Some(rotation) => rotations.insert(key.clone(), rotation.clone()),
                None => rotations.remove(key),
            };
        }
        self.secrets.retain(|_, rotations| !rotations.is_empty());
    }
}

impl Rotation {
    fn is_due_for(&self, value: &[u8]) -> bool {
        self.replaces.contains(&digest(value))
    }

    fn replace(&mut self, old: &[u8], new: Option<Vec<u8>>) {
        self.replaces.insert(digest(old));
        // A key may be set back to a value that it once had.
        if let Some(new) = &new {
            self.replaces.remove(&digest(new));
        }
        self.value = new.map(ByteString);
    }
}

fn digest(value: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "shop/db";

    fn data(password: &str) -> SecretData {
        let url = format!("db://app:{password}@db");
        [("password", password), ("url", &url), ("user", "app")].map(|(key, value)| (key.into(), value.into())).into()
    }

    fn password(value: Option<&str>) -> Changes {
        [("password".into(), value.map(Vec::from))].into()
    }

    fn rotated(mark: &mut Mark, old: &str, new: &str) {
        mark.request(SECRET, &data(old), &password(None), [1; 32]);
        mark.record(SECRET, &data(old), &data(new));
    }

    #[test]
    fn a_request_is_due_until_the_key_has_another_value() {
        let mut mark = Mark::new();
        mark.request(SECRET, &data("a"), &password(None), [1; 32]);
        assert_eq!(mark.due(SECRET, &data("a")), password(None));
        assert!(mark.due(SECRET, &data("b")).is_empty() && mark.due("shop/other", &data("a")).is_empty());
    }

    #[test]
    fn a_rollback_to_any_earlier_value_leads_to_the_latest_with_what_was_derived() {
        let mut mark = Mark::new();
        rotated(&mut mark, "a", "b");
        rotated(&mut mark, "b", "c");
        let mut latest: Changes = data("c").into_iter().map(|(key, value)| (key, Some(value))).collect();
        latest.remove("user");
        assert_eq!([mark.due(SECRET, &data("a")), mark.due(SECRET, &data("b"))], [latest.clone(), latest]);
    }

    #[test]
    fn a_key_can_be_set_back() {
        let mut mark = Mark::new();
        rotated(&mut mark, "a", "b");
        mark.request(SECRET, &data("b"), &password(Some("a")), [2; 32]);
        mark.record(SECRET, &data("b"), &data("a"));
        assert!(mark.due(SECRET, &data("a")).is_empty());
    }

    #[test]
    fn the_next_request_records_what_a_later_sync_has_deployed() {
        let mut mark = Mark::new();
        mark.request(SECRET, &data("a"), &password(None), [1; 32]);
        mark.request(SECRET, &data("b"), &[("user".into(), None)].into(), [2; 32]);
        assert_eq!(mark.due(SECRET, &data("a"))["password"], Some("b".into()));
    }

    #[test]
    fn a_withdrawn_request_leaves_earlier_rotations() {
        let mut mark = Mark::new();
        mark.request(SECRET, &data("a"), &password(None), [1; 32]);
        mark.withdraw(SECRET, password(None).keys(), &Mark::new());
        assert_eq!(mark.to_json(), None);

        rotated(&mut mark, "a", "b");
        let earlier = mark.clone();
        mark.request(SECRET, &data("b"), &password(Some("c")), [1; 32]);
        mark.withdraw(SECRET, password(None).keys(), &earlier);
        assert!(mark == earlier);
    }

    #[test]
    fn version_1_opens_and_others_are_told_from_damage() {
        let stored = format!(
            r#"{{"version":1,"seed":"AQ==","secrets":{{"shop/db":{{"password":{{"replaces":["{}"],"value":"Yg=="}}}}}}}}"#,
            "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"
        );
        let mark = Mark::parse(stored.as_bytes()).unwrap();
        assert_eq!(mark.due(SECRET, &data("a")), password(Some("b")));
        assert_eq!(mark.to_json().unwrap(), stored.as_bytes());
        assert_eq!(Mark::parse(br#"{"version":2}"#).err(), Some(MarkError::Newer(2)));
        assert_eq!(Mark::parse(br#"{"version":1}"#).err(), Some(MarkError::Damaged));
    }
}
