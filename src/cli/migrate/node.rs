//! Models YAML that is yet to be written, with its keys in order.

use serde::ser::{Serialize, Serializer};
use serde_json::Value as Json;

use crate::engine::value::Numbers;
use crate::engine::yaml::{self, Located, NodeForm};

#[derive(Clone, Debug)]
pub enum NewNode {
    Data(Json),
    Map(Vec<(String, NewNode)>),
    List(Vec<NewNode>),
    /// Holds a list's item, with the comments that go above it.
    Commented(Vec<String>, Box<NewNode>),
    /// Holds the place of an item that its list no longer has.
    Removed,
}

impl NewNode {
    pub fn text(text: &str) -> Self {
        Self::Data(text.into())
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, node)| (key.to_owned(), node)).collect())
    }

    /// Converts `value`, with the keys in the order that they have in `written`.
    pub fn ordered(value: &Json, written: Option<&Located>) -> Self {
        match value {
            Json::Array(items) => {
                let item = |(index, item)| Self::ordered(item, written.and_then(|list| list.children.get(index)));
                Self::List(items.iter().enumerate().map(item).collect())
            }
            Json::Object(fields) => {
                let entry = |key: &str| written.filter(|map| map.form != NodeForm::Alias)?.entry(key);
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_key(|(key, _)| entry(key).map(|(key, _)| key.span.start));
                let node = |key: &str, value| Self::ordered(value, entry(key).map(|(_, value)| value));
                Self::map(fields.into_iter().map(|(key, value)| (key.as_str(), node(key, value))))
            }
            _ => Self::Data(value.clone()),
        }
    }

    /// Returns the value of a mapping's key, which is added as `default` if it is missing or null.
    pub fn entry(&mut self, key: &str, default: Self) -> Option<&mut Self> {
        let Self::Map(entries) = self else { return None };
        let index = entries.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
            entries.push((key.to_owned(), Self::Data(Json::Null)));
            entries.len() - 1
        });
        let node = &mut entries[index].1;
        if matches!(node, Self::Data(Json::Null)) {
            *node = default;
        }
        Some(node)
    }

    pub fn to_json(&self) -> Json {
        serde_json::to_value(self).unwrap_or_default()
    }

    /// Returns the lines of a mapping's entry, or without a key those of a list's item, in block style.
    pub fn to_block(&self, key: Option<&str>, column: usize) -> String {
        let margin = " ".repeat(column);
        let head = key.map_or("-".to_owned(), |key| one_line(key) + ":");
        let body: String = match self {
            Self::Removed => return String::new(),
            Self::Commented(comments, node) => {
                let comments: String = comments.iter().map(|comment| format!("{margin}{comment}\n")).collect();
                return comments + &node.to_block(key, column);
            }
            Self::Data(Json::String(text)) => {
                let literal = if text.contains('\n') { literal_block(text, column, "") } else { None };
                return format!("{margin}{head} {}\n", literal.unwrap_or_else(|| one_line(text)));
            }
            Self::Data(_) => String::new(),
            Self::Map(entries) => entries.iter().map(|(key, node)| node.to_block(Some(key), column + 2)).collect(),
            Self::List(items) => items.iter().map(|item| item.to_block(None, column + 2)).collect(),
        };
        match key {
            _ if body.is_empty() => format!("{margin}{head} {}\n", self.to_json()),
            Some(_) => format!("{margin}{head}\n{body}"),
            None => format!("{margin}{head} {}", body.trim_start()),
        }
    }
}

impl Serialize for NewNode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Data(data) => data.serialize(serializer),
            Self::Map(entries) => serializer.collect_map(entries.iter().map(|(key, node)| (key, node))),
            Self::List(items) => serializer.collect_seq(items.iter().filter(|item| !matches!(item, Self::Removed))),
            Self::Commented(_, node) => node.serialize(serializer),
            Self::Removed => serializer.serialize_unit(),
        }
    }
}

/// Writes a `|` scalar for a key or dash in `column`, without the last line break. `comment` follows its header.
pub fn literal_block(text: &str, column: usize, comment: &str) -> Option<String> {
    let starts_with_blank = text.trim_start_matches('\n').starts_with([' ', '\t']);
    let indentation = if starts_with_blank { "2" } else { "" };
    let chomping = if text.ends_with('\n') { "" } else { "-" };
    let write = |column: usize| {
        let lines = text.split_terminator('\n');
        let indented =
            lines.map(|line| format!("\n{}{line}", " ".repeat(if line.is_empty() { 0 } else { column + 2 })));
        format!("|{indentation}{chomping}{comment}{}", indented.collect::<String>())
    };
    reads_back(&write(0), text).then(|| write(column))
}

/// Writes a string on one line, in the plainest form that every YAML reader takes for that string.
pub fn one_line(text: &str) -> String {
    let starts_like_a_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || matches!(first, '/' | '$'));
    if (starts_like_a_word || text == ".") && reads_back(text, text) {
        return text.to_owned();
    }
    let single_quoted = format!("'{}'", text.replace('\'', "''"));
    if text.contains(['"', '\\']) && reads_back(&single_quoted, text) { single_quoted } else { double_quoted(text) }
}

/// Quotes a string so that YAML, JSON and Go all read it alike.
pub fn double_quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(character))
        }
        _ => character.to_string(),
    };
    Json::from(text).to_string().chars().map(escape).collect()
}

fn reads_back(scalar: &str, text: &str) -> bool {
    let is_printable = !scalar.contains(['\r', '\u{85}', '\u{2028}', '\u{2029}', '\u{feff}']);
    let read = yaml::read(format!("key: {scalar}\n").as_bytes(), Numbers::Whole).ok();
    is_printable && read.and_then(|map| map.at(&["key"])).is_some_and(|value| value.as_str() == Some(text))
}
