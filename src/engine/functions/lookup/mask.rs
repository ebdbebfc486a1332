//! Keeps the values of Secrets out of messages.

use std::collections::BTreeSet;
use std::fmt;

use bstr::ByteSlice;
use data_encoding::BASE64;
use foldhash::HashSet;

use crate::engine::value::{Map, Numbers, Value, fmt::write_quoted, json};
use crate::engine::yaml;

const STAND_IN: &str = "***";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Any run this long is hidden, so a value stays hidden where a message cuts, folds or escapes it.
const FRAGMENT: usize = 12;
/// Anything shorter occurs in ordinary words, so it is hidden only where it stands alone.
const DISTINCT: usize = 4;
/// A values file has many shorter settings that are ordinary words, such as `http` and `Always`.
const DISTINCT_SETTING: usize = 8;
/// How much of a long scalar a YAML error shows.
const YAML_PREVIEW: usize = 7;

/// The values that a render has read from Secrets. It prevents accidents: a template can always disguise a value.
#[derive(Clone, Default)]
pub struct Mask {
    values: BTreeSet<Vec<u8>>,
}

impl Mask {
    /// Takes in a Secret's data, and the earlier data that `kubectl apply` left in its annotation.
    pub fn learn(&mut self, secret: &Map) {
        let secret = Value::from(secret.clone());
        self.learn_data(&secret);
        if let Some(Value::String(applied)) = secret.at(&["metadata", "annotations", LAST_APPLIED]) {
            match json::read(&applied, Numbers::Whole) {
                Ok(earlier) => self.learn_data(&earlier),
                Err(_) => self.add(applied.to_vec()),
            }
        }
    }

    fn learn_data(&mut self, secret: &Value) {
        for stored in strings_in(secret.at(&["data"])) {
            self.add(BASE64.decode(&stored).unwrap_or(stored));
        }
        strings_in(secret.at(&["stringData"])).for_each(|plain| self.add(plain));
    }

    fn add(&mut self, value: Vec<u8>) {
        if !value.trim_ascii().is_empty() {
            self.values.insert(value);
        }
    }

    /// The message without any value, plain or base64, quoted or not, whole or in part.
    pub fn apply(&self, message: &str) -> String {
        if self.values.is_empty() {
            return message.to_owned();
        }
        let mut cover = Cover::new(message.as_bytes());
        for value in &self.values {
            parts(value).iter().flat_map(|part| spellings(part)).for_each(|spelling| cover.add(&spelling));
        }
        let hidden = cover.finish();
        let mut masked = String::new();
        let mut was_hidden = false;
        for (index, character) in message.char_indices() {
            let is_hidden = hidden[index..index + character.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => masked.push(character),
                (true, false) => masked.push_str(STAND_IN),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        masked
    }

    /// Whether a name was made from a value. A short one, such as `postgres`, is part of too many names to count there.
    pub fn is_in_name(&self, name: &str) -> bool {
        let decoded = BASE64.decode(name.as_bytes()).unwrap_or_default();
        let mut distinct = self.values.iter().map(|value| value.trim_ascii()).filter(|value| value.len() >= DISTINCT);
        distinct.any(|value| {
            let is_in = |text: &[u8]| text == value || (value.len() >= FRAGMENT && text.contains_str(value));
            is_in(name.as_bytes()) || is_in(decoded.trim_ascii())
        })
    }

    /// This mask, and the strings inside those of its values that are YAML or JSON maps.
    pub fn with_settings(&self) -> Self {
        let documents = self.values.iter().flat_map(|value| yaml::read_all(value, Numbers::Whole).unwrap_or_default());
        let mut pending: Vec<Value> = documents.filter(|document| document.as_map().is_some()).collect();
        let mut mask = self.clone();
        while let Some(value) = pending.pop() {
            match &value {
                Value::Map(map) => pending.extend(map.unsorted_entries().into_iter().map(|(_, value)| value)),
                Value::List(items) => pending.extend(items.to_vec()),
                Value::String(text) if text.len() >= DISTINCT_SETTING => mask.add(text.to_vec()),
                _ => {}
            }
        }
        mask
    }

    /// Whether `text` holds a whole value, plain or base64, that is too long to be there by chance.
    pub fn occurs_in(&self, text: &[u8]) -> bool {
        let mut distinct = self.values.iter().filter(|value| value.trim_ascii().len() >= DISTINCT);
        distinct.any(|value| text.contains_str(value.trim_ascii()) || text.contains_str(BASE64.encode(value)))
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Mask({} values)", self.values.len())
    }
}

fn strings_in(data: Option<Value>) -> impl Iterator<Item = Vec<u8>> {
    let entries = data.as_ref().and_then(Value::as_map).map(Map::unsorted_entries).unwrap_or_default();
    entries.into_iter().filter_map(|(_, value)| Some(value.as_string()?.to_vec()))
}

/// The value, and what a template may pick from it: its lines, and the settings of a YAML, JSON or env file.
fn parts(value: &[u8]) -> BTreeSet<&[u8]> {
    let settings = value.split(|byte| b"\n,;&".contains(byte)).filter_map(|entry| {
        let setting = entry.rsplit(|byte| b":=".contains(byte)).find(|piece| !piece.is_empty())?;
        Some(setting.trim_with(|character| character.is_whitespace() || "\"'[]{}".contains(character)))
    });
    let pieces = value.lines().map(<[u8]>::trim_ascii).chain(settings).filter(|piece| piece.len() >= DISTINCT);
    pieces.chain([value, value.trim_ascii()]).collect()
}

fn spellings(part: &[u8]) -> BTreeSet<Vec<u8>> {
    let unquoted = |quoted: &[u8]| quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default().to_vec();
    let as_json = |text: &[u8], style| unquoted(&json::write(&text.into(), style).unwrap_or_default());
    let mut go_quoted = Vec::new();
    write_quoted(&mut go_quoted, part);
    let (lossy, encoded) = (part.to_str_lossy(), BASE64.encode(part));
    let escaped = as_json(part, json::Style::Compact);
    BTreeSet::from([
        lossy.as_bytes().to_vec(),
        lossy.replace('\'', "''").into_bytes(),
        unquoted(format!("{lossy:?}").as_bytes()),
        unquoted(&go_quoted),
        as_json(part, json::Style::Raw),
        as_json(&escaped, json::Style::Compact),
        escaped,
        [part.get(..YAML_PREVIEW).unwrap_or(part), b"..."].concat(),
        // `fromSecret` gives base64 already, and is often encoded again by mistake.
        BASE64.encode(encoded.as_bytes()).into_bytes(),
        encoded.into_bytes(),
    ])
}

/// Finds the bytes of a message to hide, in time that grows in step with the message and with the Secrets.
struct Cover<'a> {
    message: &'a [u8],
    /// The message's fragments that no Secret has been seen to share.
    innocent: HashSet<&'a [u8]>,
    short: HashSet<Vec<u8>>,
}

impl<'a> Cover<'a> {
    fn new(message: &'a [u8]) -> Self {
        Self { message, innocent: message.windows(FRAGMENT).collect(), short: HashSet::default() }
    }

    fn add(&mut self, spelling: &[u8]) {
        if spelling.len() < FRAGMENT {
            self.short.insert(spelling.to_vec());
        }
        // The indentation of a file in a Secret is no secret, and that of the message must stay.
        for fragment in spelling.windows(FRAGMENT).filter(|fragment| fragment.trim_ascii().len() >= DISTINCT) {
            self.innocent.remove(fragment);
        }
    }

    fn finish(self) -> Vec<bool> {
        let mut hidden = vec![false; self.message.len()];
        for start in 0..self.message.len() {
            let ends = start + 1..=self.message.len().min(start + FRAGMENT);
            for end in ends.filter(|&end| self.is_secret(start, end)) {
                hidden[start..end].fill(true);
            }
        }
        hidden
    }

    fn is_secret(&self, start: usize, end: usize) -> bool {
        let run = &self.message[start..end];
        // After a colon, a short number is a line or a column.
        let joined_before = || self.message[..start].last().is_some_and(|b| b.is_ascii_alphanumeric() || *b == b':');
        let joined_after = || self.message.get(end).is_some_and(u8::is_ascii_alphanumeric);
        match run.len() {
            FRAGMENT => !self.innocent.contains(run),
            DISTINCT.. => self.short.contains(run),
            _ => self.short.contains(run) && !joined_before() && !joined_after(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask_of(secret: serde_json::Value) -> Mask {
        let mut mask = Mask::default();
        mask.learn(json::from_serde(&secret, Numbers::Whole).as_map().unwrap());
        mask
    }

    #[test]
    fn a_value_is_hidden_however_it_is_shown() {
        let cases: &[(&[u8], &str, &str)] = &[
            (b"hunter2", "bad: hunter2!", "bad: ***!"),
            (b"hunter2", "bad: aHVudGVyMg==", "bad: ***"),
            (b"hunter2", "bad: YUhWdWRHVnlNZz09", "bad: ***"),
            (b"hunter2\n", "<hunter2> <aHVudGVyMg==> <aHVudGVyMgo=>", "<***> <***> <***>"),
            (b"a\"b<c\td", r#"["a\"b<c\td" "a\"b\u003cc\td"]"#, r#"["***" "***"]"#),
            (b"it's me", "key: 'it''s me'", "key: '***'"),
            (b"ab\xffcd", "ab\u{fffd}cd \"ab\\xffcd\"", "*** \"***\""),
            (b"first one\n  second\n", "3 | second\n2 | first one", "3 | ***\n2 | ***"),
            (b"0123456789abcdefghij", "[23456789abcdef] `0123456...`", "[***] `***`"),
            (b"user: bob\npassword: 's3cret'\n", "wrong password s3cret", "wrong password ***"),
            (br#"{"auths":{"r":{"password":"s3cret"}}}"#, "wrong password s3cret", "wrong password ***"),
            ("пароль".as_bytes(), "«пароль»", "«***»"),
            (b"1", "a.yaml:1:12: got \"1\" in v1", "a.yaml:1:12: got \"***\" in v1"),
            (b"", "nothing to hide", "nothing to hide"),
        ];
        for (value, message, expected) in cases {
            let mask = mask_of(serde_json::json!({"data": {"key": BASE64.encode(value)}}));
            assert_eq!(mask.apply(message), *expected, "{:?}", value.as_bstr());
        }
    }

    #[test]
    fn earlier_values_in_the_annotation_are_hidden() {
        let applied = r#"{"kind":"Secret","data":{"a":"b2xkLW9uZQ=="},"stringData":{"b":"old-two"}}"#;
        let mask = mask_of(serde_json::json!({"metadata": {"annotations": {LAST_APPLIED: applied}}}));
        assert_eq!(mask.apply(applied), r#"{"kind":"Secret","data":{"a":"***"},"stringData":{"b":"***"}}"#);
    }

    #[test]
    fn only_a_whole_and_distinct_value_is_said_to_occur() {
        let mask = mask_of(serde_json::json!({"stringData": {"password": "hunter2", "database": "0"}}));
        let found = ["x: hunter2", "x: aHVudGVyMg==", "x: hunter 0"].map(|text| mask.occurs_in(text.as_bytes()));
        assert_eq!(found, [true, true, false]);
    }
}
