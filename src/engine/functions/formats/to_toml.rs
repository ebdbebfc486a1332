//! Writes TOML as Helm does: plain keys first, then tables, indented by their depth.

use std::borrow::Cow;
use std::io::Write;

use super::from_toml::local_part;
use crate::engine::value::{Depth, Str, TooDeep, Value, fmt};

pub fn write(value: &Value) -> Result<Vec<u8>, Error> {
    let mut writer = Writer::default();
    match TomlForm::of(value)? {
        TomlForm::Absent if value.is_nil() => return Err(Error::Nil),
        TomlForm::Absent if value.as_map().is_some() => {}
        TomlForm::Absent | TomlForm::Inline => writer.inline(value, Depth::top())?,
        TomlForm::Table => writer.members(value, Depth::top())?,
        TomlForm::Tables => return Err(Error::NoKey),
    }
    Ok(writer.output)
}

/// The messages are Go's, because `toToml` hands them to templates.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("toml: cannot encode array with nil element")]
    NilItem,
    #[error("toml: top-level values must be Go maps or structs")]
    NoKey,
    #[error("unsupported type: complex128")]
    Complex,
    #[error("there is no value to write as TOML")]
    Nil,
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TomlForm {
    Absent,
    Inline,
    Table,
    /// The value is a list that holds only tables.
    Tables,
}

impl TomlForm {
    fn of(value: &Value) -> Result<Self, Error> {
        match value {
            Value::List(list) if !list.is_empty() => {
                list.iter().try_fold(Self::Tables, |form, item| match Self::shallow(item)? {
                    Self::Absent => Err(Error::NilItem),
                    Self::Table => Ok(form),
                    _ => Ok(Self::Inline),
                })
            }
            _ => Self::shallow(value),
        }
    }

    fn shallow(value: &Value) -> Result<Self, Error> {
        Ok(match value {
            Value::Nil => Self::Absent,
            Value::List(list) if list.is_nil() => Self::Absent,
            Value::Map(map) if map.is_nil() => Self::Absent,
            Value::Map(_) => Self::Table,
            Value::Object(object) if object.json_value().is_none() => Self::Table,
            Value::Complex(..) => return Err(Error::Complex),
            _ => Self::Inline,
        })
    }
}

/// Returns a map's entries or a struct's fields, with the tables last.
fn arranged(table: &Value) -> Result<Vec<(Str, Value, TomlForm)>, Error> {
    let members = match table {
        Value::Map(map) => map.entries(),
        Value::Object(object) => {
            let exported = object.fields().into_iter().filter(|(name, _)| name.starts_with(char::is_uppercase));
            exported.map(|(name, value)| (name.into(), value)).collect()
        }
        _ => Vec::new(),
    };
    let members = members.into_iter().map(|(key, value)| TomlForm::of(&value).map(|form| (key, value, form)));
    let mut members = members.collect::<Result<Vec<_>, _>>()?;
    members.sort_by_key(|&(_, _, form)| matches!(form, TomlForm::Table | TomlForm::Tables));
    Ok(members)
}

#[derive(Default)]
struct Writer {
    output: Vec<u8>,
    path: Vec<Str>,
    open_maps: Vec<usize>,
}

impl Writer {
    fn members(&mut self, table: &Value, depth: Depth) -> Result<(), Error> {
        // A cycle must be caught early: headers grow with depth, and would fill the memory before the depth limit.
        let address = table.as_map().map(|map| map.address());
        if address.is_some_and(|address| self.open_maps.contains(&address)) {
            return Err(TooDeep.into());
        }
        self.open_maps.push(address.unwrap_or_default());
        for (key, value, form) in arranged(table)? {
            self.path.push(key.clone());
            depth.descend(|depth| self.member(&key, &value, form, depth))?;
            self.path.pop();
        }
        self.open_maps.pop();
        Ok(())
    }

    fn member(&mut self, key: &[u8], value: &Value, form: TomlForm, depth: Depth) -> Result<(), Error> {
        match (form, value) {
            (TomlForm::Absent, _) => {}
            (TomlForm::Tables, Value::List(tables)) => {
                for table in tables {
                    self.header(true, "[[", "]]");
                    self.members(table, depth)?;
                }
            }
            (TomlForm::Table, _) => {
                self.header(self.path.len() == 1, "[", "]");
                self.members(value, depth)?;
            }
            _ => {
                self.indent();
                self.assignment(key, value, depth)?;
                self.output.push(b'\n');
            }
        }
        Ok(())
    }

    fn header(&mut self, after_blank_line: bool, open: &str, close: &str) {
        if after_blank_line && !self.output.is_empty() {
            self.output.push(b'\n');
        }
        self.indent();
        let path = self.path.iter().map(|key| quoted_if_needed(key)).collect::<Vec<_>>().join(&b'.');
        self.output.extend([open.as_bytes(), &path, close.as_bytes(), b"\n"].concat());
    }

    fn indent(&mut self) {
        self.output.resize(self.output.len() + 2 * self.path.len().saturating_sub(1), b' ');
    }

    fn assignment(&mut self, key: &[u8], value: &Value, depth: Depth) -> Result<(), Error> {
        self.output.extend_from_slice(&quoted_if_needed(key));
        self.output.extend_from_slice(b" = ");
        self.inline(value, depth)
    }

    fn inline(&mut self, value: &Value, depth: Depth) -> Result<(), Error> {
        match value {
            Value::String(text) => self.output.extend(quoted(text)),
            Value::Float(number) => self.float(*number),
            Value::List(list) => {
                TomlForm::of(value)?;
                self.array(list, |writer, item| depth.descend(|depth| writer.inline(item, depth)))?;
            }
            Value::Bytes(bytes) => {
                self.array(bytes, |writer, &byte| writer.inline(&Value::Byte(byte), depth))?;
            }
            Value::Object(object) if let Some(stand_in) = object.json_value() => match (object.type_name(), stand_in) {
                ("time.Time", Value::String(time)) => self.output.extend_from_slice(local_part(value, &time)),
                ("time.Duration", _) => self.inline(&object.to_go_string().into(), depth)?,
                (_, stand_in) => self.inline(&stand_in, depth)?,
            },
            Value::Map(_) | Value::Object(_) => self.inline_table(value, depth)?,
            _ => fmt::write_value(&mut self.output, value)?,
        }
        Ok(())
    }

    fn inline_table(&mut self, table: &Value, depth: Depth) -> Result<(), Error> {
        let members = arranged(table)?;
        self.output.push(b'{');
        for (index, (key, value, _)) in members.iter().enumerate().filter(|(_, member)| member.2 != TomlForm::Absent) {
            depth.descend(|depth| self.assignment(key, value, depth))?;
            // Helm writes this comma even if all the members that follow are left out.
            if index + 1 < members.len() {
                self.output.extend_from_slice(b", ");
            }
        }
        self.output.push(b'}');
        Ok(())
    }

    fn array<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T) -> Result<(), Error>) -> Result<(), Error> {
        self.output.push(b'[');
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.output.extend_from_slice(b", ");
            }
            write(self, item)?;
        }
        self.output.push(b']');
        Ok(())
    }

    fn float(&mut self, number: f64) {
        if !number.is_finite() {
            return self.output.extend(number.to_string().to_lowercase().bytes());
        }
        let start = self.output.len();
        fmt::write_float(&mut self.output, number, b'g', None);
        if !self.output[start..].iter().any(|byte| matches!(byte, b'.' | b'e')) {
            self.output.extend_from_slice(b".0");
        }
    }
}

fn quoted_if_needed(key: &[u8]) -> Cow<'_, [u8]> {
    let is_bare = !key.is_empty() && key.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if is_bare { key.into() } else { quoted(key).into() }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let mut output = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' | b'\t' | b'\n' | b'\r' => output.extend(byte.escape_ascii()),
            0x08 => output.extend_from_slice(br"\b"),
            0x0c => output.extend_from_slice(br"\f"),
            _ if byte.is_ascii_control() => drop(write!(output, r"\u{byte:04x}")),
            _ => output.push(byte),
        }
    }
    output.push(b'"');
    output
}
