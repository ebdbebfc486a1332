//! Keeps the values of Secrets out of messages.

mod redactor;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use bstr::ByteSlice;
use data_encoding::BASE64;

use crate::engine::value::{Map, Numbers, Value, json};
use crate::engine::yaml;
use redactor::{Redactor, searcher};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Any part of a value that is this long is hidden, so the value stays hidden where a message cuts, folds or escapes
/// it.
const FRAGMENT: usize = 12;
/// A value shorter than this occurs in ordinary words, so it is hidden only where it stands alone.
const DISTINCT: usize = 4;
/// A setting must be this long to be hidden. Shorter ones are often ordinary words, such as `http` and `Always`.
const DISTINCT_SETTING: usize = 8;
/// A text that holds this much of the start of a value counts as holding the value.
const MATCHED_PREFIX: usize = 256;

/// Hides the values that a render has read from Secrets. It only prevents accidents: a template can disguise a value.
#[derive(Clone, Default)]
pub struct Mask {
    values: BTreeSet<Vec<u8>>,
    /// These texts come from the repository, so they are no secret even where a value is part of them.
    public: BTreeSet<String>,
    /// Finds the values for [`Self::occurs_in`]. It is built on first use, and again after a value is added.
    searcher: OnceLock<AhoCorasick>,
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
        if !value.trim_ascii().is_empty() && self.values.insert(value) {
            self.searcher.take();
        }
    }

    /// Keeps a text from the repository readable, such as the name `admin.yaml` when a Secret holds `admin`.
    pub fn exempt(&mut self, phrase: &str) {
        if !self.public.contains(phrase) {
            self.public.insert(phrase.to_owned());
        }
    }

    /// Hides every value in the message, whether it is plain or base64, quoted or not, whole or in part.
    pub fn apply(&self, message: &str) -> String {
        self.apply_except(message, &[])
    }

    /// Works like [`Self::apply`], with further phrases that are [exempt](Self::exempt).
    pub fn apply_except(&self, message: &str, public: &[String]) -> String {
        self.hide(&[message], public).remove(0)
    }

    /// Masks each message. Every call reads all the values, so one call for many messages is cheaper than many calls.
    pub fn apply_to_each(&self, messages: &[impl AsRef<str>]) -> Vec<String> {
        self.hide(&messages.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &[])
    }

    fn hide(&self, messages: &[&str], public: &[String]) -> Vec<String> {
        if self.values.is_empty() || messages.is_empty() {
            return messages.iter().map(ToString::to_string).collect();
        }
        let mut redactor = Redactor::new(messages);
        self.values.iter().for_each(|value| redactor.add_value(value));
        // A phrase that equals a value is not exempt, because the message could have it from the Secret.
        let public = self.public.iter().chain(public).filter(|phrase| !self.values.contains(phrase.as_bytes()));
        redactor.hide(messages, &public.map(String::as_str).collect::<Vec<_>>())
    }

    /// Tells whether a name was made from a value. A short value, such as `postgres`, is part of too many names, so it
    /// counts only as the whole name. A value shorter than `DISTINCT` never counts.
    pub fn is_in_name(&self, name: &str) -> bool {
        let decoded = BASE64.decode(name.as_bytes()).unwrap_or_default();
        let mut distinct = self.values.iter().map(|value| value.trim_ascii()).filter(|value| value.len() >= DISTINCT);
        distinct.any(|value| {
            let is_in = |text: &[u8]| text == value || (value.len() >= FRAGMENT && text.contains_str(value));
            is_in(name.as_bytes()) || is_in(decoded.trim_ascii())
        })
    }

    /// Returns a copy that also hides the strings inside those values that are YAML or JSON maps.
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

    /// Tells whether `text` holds a value, plain or base64, that is too long to be there by chance.
    pub fn occurs_in(&self, text: &[u8]) -> bool {
        let build = || {
            let distinct = self.values.iter().filter(|value| value.trim_ascii().len() >= DISTINCT);
            searcher(distinct.flat_map(|value| {
                // Base64 takes three bytes at a time, so a cut elsewhere would change its last characters.
                let encoded = BASE64.encode(value.get(..MATCHED_PREFIX / 3 * 3).unwrap_or(value));
                let plain = value.trim_ascii();
                [plain.get(..MATCHED_PREFIX).unwrap_or(plain).to_vec(), encoded.into_bytes()]
            }))
        };
        self.searcher.get_or_init(build).is_match(text)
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
            (b"S3cr3tPassw0rd", "auth: cm9ib3QxOlMzY3IzdFBhc3N3MHJk", "auth: cm9ib3QxOlMz***"),
            (b"p@ss w0rd/&x", "db://u:p%40ss+w0rd%2F%26x@h", "db://u:***@h"),
            (b"postgres://app:Tr0ub4dor@db:5432/shop", "wrong password Tr0ub4dor", "wrong password ***"),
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
    fn a_value_stays_readable_only_as_a_part_of_a_public_phrase() {
        let mut mask = mask_of(serde_json::json!({"stringData": {"user": "admin", "url": "https://admin.yaml/x"}}));
        mask.exempt("admin.yaml");
        mask.exempt("admin");
        assert_eq!(mask.apply("admin.yaml:1: admin at https://admin.yaml/x"), "admin.yaml:1: *** at ***");
        assert_eq!(mask.apply_except("no .admin in admin", &[".admin".into()]), "no .admin in ***");
    }

    #[test]
    fn a_long_binary_value_is_hidden_from_any_point_on() {
        let value: Vec<u8> = (0..9000_u32).map(|index| (index.pow(2) % 251) as u8).chain(*b"a-readable-tail").collect();
        let encoded = BASE64.encode(&value);
        let mask = mask_of(serde_json::json!({"data": {"key": encoded}}));
        let pieces: Vec<_> = (0..30).map(|start| &encoded[start * 101..][..FRAGMENT]).collect();
        assert_eq!(mask.apply_to_each(&pieces), ["***"; 30]);
        assert_eq!(mask.apply_to_each(&["a-readable-tail", "a-tail"]), ["***", "a-tail"]);
        assert_eq!(mask.apply(&value.to_str_lossy()), "***");
        assert!(mask.occurs_in(encoded.as_bytes()));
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
