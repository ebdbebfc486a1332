//! Writes values in block style, in the two dialects that Helm has.

mod emitter;
mod order;
mod style;
mod through_json;

use std::io::Write;

use data_encoding::BASE64;

use super::resolve::write_number;
use crate::engine::value::{Depth, Map, Object, Str, TooDeep, Value};
use emitter::Emitter;

/// Writes what `toYaml` writes, with a final line break.
pub fn write(value: &Value) -> Result<Vec<u8>, WriteError> {
    Writer::document(value, Dialect::Standard)
}

/// Writes what `toYamlPretty` writes, with a final line break.
pub fn write_pretty(value: &Value) -> Result<Vec<u8>, WriteError> {
    Writer::document(value, Dialect::Pretty)
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("the value is {0}")]
    TooDeep(#[from] TooDeep),
    #[error("{0} cannot be written as YAML")]
    Unsupported(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// `toYaml` passes the value through JSON and then to go-yaml 2, which folds long lines.
    Standard,
    /// `toYamlPretty` passes the value itself to go-yaml 3, which indents lists.
    Pretty,
}

/// Says what stands before a node on its line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum After {
    Nothing,
    /// After a key and its colon, a collection starts on the next line.
    Key,
    /// After a `-`, or the `:` of a long key, a collection starts on the same line.
    Mark,
}

const STEP: usize = 2;

struct Writer {
    emitter: Emitter,
    dialect: Dialect,
    open_maps: Vec<usize>,
}

impl Writer {
    fn document(value: &Value, dialect: Dialect) -> Result<Vec<u8>, WriteError> {
        let mut writer = Self { emitter: Emitter::new(), dialect, open_maps: Vec::new() };
        writer.node(value, After::Nothing, 0, Depth::top())?;
        writer.emitter.start_line(0);
        Ok(writer.emitter.bytes)
    }

    /// Writes a node whose own lines, if it needs any, are indented by `indent`.
    fn node(&mut self, value: &Value, after: After, indent: usize, depth: Depth) -> Result<(), WriteError> {
        match value {
            Value::Map(map) if !map.is_empty() => self.map(map, after, indent, depth),
            Value::List(list) if !list.is_empty() => self.list(list, after, indent, depth),
            Value::Object(object) => self.object(&**object, after, indent, depth),
            Value::Bytes(bytes) => {
                let value = match self.dialect {
                    Dialect::Standard => BASE64.encode(bytes).into(),
                    Dialect::Pretty => bytes.iter().copied().map(Value::Byte).collect::<Vec<_>>().into(),
                };
                self.node(&value, after, indent, depth)
            }
            _ => {
                self.separate(after);
                self.scalar(value, indent.max(STEP))
            }
        }
    }

    fn separate(&mut self, after: After) {
        if after != After::Nothing {
            self.emitter.bytes.push(b' ');
        }
    }

    fn start_entry(&mut self, index: usize, after: After, indent: usize) {
        if index > 0 || after == After::Key { self.emitter.start_line(indent) } else { self.separate(after) }
    }

    fn scalar(&mut self, value: &Value, indent: usize) -> Result<(), WriteError> {
        let is_standard = self.dialect == Dialect::Standard;
        let output = &mut self.emitter.bytes;
        match value {
            Value::String(text) => self.emitter.value(&style::prepare(text, self.dialect)?, indent, is_standard),
            Value::Bool(boolean) => output.extend_from_slice(if *boolean { b"true" } else { b"false" }),
            Value::Float(number) if is_standard => through_json::write_float(output, *number)?,
            Value::Float(number) => write_number(output, *number),
            Value::Complex(..) => return Err(WriteError::Unsupported("a complex number")),
            Value::Map(map) if !(is_standard && map.is_nil()) => output.extend_from_slice(b"{}"),
            Value::List(list) if !(is_standard && list.is_nil()) => output.extend_from_slice(b"[]"),
            _ => match value.as_integer() {
                Some(number) => drop(write!(output, "{number}")),
                None => output.extend_from_slice(b"null"),
            },
        }
        Ok(())
    }

    fn list(&mut self, items: &[Value], after: After, indent: usize, depth: Depth) -> Result<(), WriteError> {
        let indent = if after == After::Key && self.dialect == Dialect::Standard { indent - STEP } else { indent };
        depth.descend(|depth| {
            items.iter().enumerate().try_for_each(|(index, item)| {
                self.start_entry(index, after, indent);
                self.emitter.bytes.push(b'-');
                self.node(item, After::Mark, indent + STEP, depth)
            })
        })
    }

    fn map(&mut self, map: &Map, after: After, indent: usize, depth: Depth) -> Result<(), WriteError> {
        // Indentation grows with depth, so a cycle would fill the memory before it reached the depth limit.
        if self.open_maps.len().is_multiple_of(32) && self.open_maps.contains(&map.address()) {
            return Err(TooDeep.into());
        }
        self.open_maps.push(map.address());
        let mut entries = map.entries();
        if self.dialect == Dialect::Standard {
            through_json::repair_keys(&mut entries)?;
        }
        self.entries(&order::sorted(entries, self.dialect), after, indent, depth)?;
        self.open_maps.pop();
        Ok(())
    }

    fn entries(
        &mut self,
        entries: &[(Str, Value)],
        after: After,
        indent: usize,
        depth: Depth,
    ) -> Result<(), WriteError> {
        depth.descend(|depth| {
            entries.iter().enumerate().try_for_each(|(index, (key, value))| {
                self.start_entry(index, after, indent);
                let key = style::prepare(key, self.dialect)?;
                let after = if key.fits_before_colon() {
                    self.emitter.value(&key, indent, false);
                    After::Key
                } else {
                    self.emitter.bytes.extend_from_slice(b"? ");
                    self.emitter.value(&key, indent + STEP, self.dialect == Dialect::Standard);
                    self.emitter.start_line(indent);
                    After::Mark
                };
                self.emitter.bytes.push(b':');
                self.node(value, after, indent + STEP, depth)
            })
        })
    }

    fn object(&mut self, object: &dyn Object, after: After, indent: usize, depth: Depth) -> Result<(), WriteError> {
        let stand_in = match (self.dialect, object.type_name(), object.json_value()) {
            (Dialect::Pretty, "time.Time", Some(Value::String(time))) => {
                self.separate(after);
                self.emitter.bytes.extend_from_slice(&time);
                return Ok(());
            }
            (Dialect::Pretty, "time.Duration", _) => object.to_go_string().into(),
            (_, _, Some(value)) => value,
            (Dialect::Standard, ..) => Map::from_iter(object.json_fields()).into(),
            (Dialect::Pretty, ..) => {
                let exported = object.fields().into_iter().filter(|(name, _)| name.starts_with(char::is_uppercase));
                let fields = exported.map(|(name, value)| (name.to_lowercase().into(), value));
                match fields.collect::<Vec<_>>().as_slice() {
                    [] => Map::new().into(),
                    fields => return self.entries(fields, after, indent, depth),
                }
            }
        };
        self.node(&stand_in, after, indent, depth)
    }
}
