//! Reads which keys the user wants changed. No message here quotes a value.

use crate::cli::console::{self, Failure};
use crate::release::rotation::{Changes, SecretData};

/// Holds the keys to change, and any values given for them. A request that names no key is for the whole Secret.
pub struct RequestedKeys(Changes);

impl RequestedKeys {
    pub fn new(keys: &[String], values: &[String], files: &[String]) -> Result<Self, Failure> {
        let mut wanted: Vec<_> = keys.iter().map(|key| (key.as_str(), None)).collect();
        for assignment in values {
            let (key, value) = split(assignment, "--set takes KEY=VALUE")?;
            wanted.push((key, Some(value.into())));
        }
        for assignment in files {
            let (key, path) = split(assignment, "--set-file takes KEY=FILE")?;
            wanted.push((key, Some(read(path)?)));
        }

        let mut changes = Changes::new();
        for (key, value) in wanted {
            if value.as_ref().is_some_and(Vec::is_empty) {
                return Err(Failure::wrong_call(format_args!("the value for {key} is empty. --key {key} draws one.")));
            }
            if changes.insert(key.to_owned(), value).is_some() {
                return Err(Failure::wrong_call(format_args!("the key {key} is named twice")));
            }
        }
        Ok(Self(changes))
    }

    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns what there is to change in the live Secret.
    pub fn changes(&self, secret: &str, live: &SecretData) -> Result<Changes, Failure> {
        if live.is_empty() {
            return Err(Failure::new(format_args!("the Secret {secret} has no keys")));
        }
        if self.is_whole() {
            return Ok(live.keys().map(|key| (key.clone(), None)).collect());
        }
        if let Some(unknown) = self.0.keys().find(|key| !live.contains_key(*key)) {
            let known = list(&live.keys().collect::<Vec<_>>());
            return Err(Failure::new(format_args!("the Secret {secret} has no key {unknown}. It has: {known}")));
        }
        let mut changes = self.0.clone();
        changes.retain(|key, value| value.as_ref() != live.get(key));
        Ok(changes)
    }
}

/// Joins the names of keys for a message.
pub fn list(keys: &[&String]) -> String {
    keys.iter().map(|key| key.as_str()).collect::<Vec<_>>().join(", ")
}

fn split<'a>(assignment: &'a str, usage: &str) -> Result<(&'a str, &'a str), Failure> {
    assignment.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| Failure::wrong_call(usage))
}

/// The bytes are kept as they are, as by `kubectl create secret --from-file`, since a value need not be text.
fn read(path: &str) -> Result<Vec<u8>, Failure> {
    let bytes = std::fs::read(path).map_err(|error| Failure::new(format_args!("cannot read {path}: {error}")))?;
    if encoding_rs::Encoding::for_bom(&bytes).is_some() {
        console::warn(format_args!("{path} starts with a byte order mark, which becomes part of the value"));
    }
    if bytes.strip_suffix(b"\n").is_some_and(|line| !line.contains(&b'\n')) {
        console::warn(format_args!("{path} ends with a line break, which becomes part of the value"));
    }
    Ok(bytes)
}
