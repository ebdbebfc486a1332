//! Reads a document into serde types by the rules that Helm has for Go structs.

use std::borrow::Cow;
use std::mem::discriminant;

use serde::de::value::{MapDeserializer, SeqDeserializer, StringDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use super::document::{NodeRef, NodeShape};
use super::error::{Error, YamlPhase};
use super::resolve::Atom;
use crate::engine::value::with_stack;

impl<'de> Deserializer<'de> for NodeRef<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.located(|| match self.shape() {
            NodeShape::Atom(Atom::Null) => visitor.visit_unit(),
            NodeShape::Atom(Atom::Bool(boolean)) => visitor.visit_bool(boolean),
            NodeShape::Atom(Atom::Int(number)) => visitor.visit_i64(number),
            NodeShape::Atom(Atom::Uint(number)) => visitor.visit_u64(number),
            NodeShape::Atom(Atom::Float(number)) => visitor.visit_f64(number),
            NodeShape::Atom(Atom::Text(text)) => visitor.visit_string(into_string(text)),
            NodeShape::List => visitor.visit_seq(SeqDeserializer::new(self.children())),
            NodeShape::Map => {
                let members = self.members().into_iter().map(|(key, value)| (into_string(key), value));
                visitor.visit_map(MapDeserializer::new(members))
            }
        })
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.shape() {
            NodeShape::Atom(atom) => self.located(|| visitor.visit_string(into_field_text(atom))),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_bool(false) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() {
            visitor.visit_seq(SeqDeserializer::new(self.children()))
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { self.deserialize_struct("", &[], visitor) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if !matches!(self.shape(), NodeShape::Map | NodeShape::Atom(Atom::Null)) {
            return Err(self.mismatch("a map", "struct"));
        }
        let mut values: Vec<Option<Self>> = vec![None; fields.len()];
        for (key, value) in self.members() {
            let exact = fields.iter().position(|field| field.as_bytes() == &*key);
            let similar = || fields.iter().position(|field| key.eq_ignore_ascii_case(field.as_bytes()));
            let Some(index) = exact.or_else(similar) else { continue };
            match values[index] {
                Some(_) if value.is_null() => {}
                // Field names match in any case, so Helm reads both keys into one field, and fails on the one that does
                // not fit.
                Some(other) if !other.is_null() && discriminant(&other.shape()) != discriminant(&value.shape()) => {
                    let problem = format!("{} is given twice, in different cases and shapes", fields[index]);
                    return Err(Error::new(YamlPhase::Shape, problem).at(other.node().offset()));
                }
                _ => values[index] = Some(value),
            }
        }
        let given = fields.iter().zip(values).filter_map(|(&field, value)| Some((field, value?)));
        self.located(|| visitor.visit_map(MapDeserializer::new(given)))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _name: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.located(|| visitor.visit_enum(StringDeserializer::new(into_string(self.key_text()))))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

impl IntoDeserializer<'_, Error> for NodeRef<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl NodeRef<'_> {
    pub fn is_null(self) -> bool {
        matches!(self.shape(), NodeShape::Atom(Atom::Null))
    }

    fn located<T>(self, read: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        with_stack(read).map_err(|error| error.at(self.node().offset()))
    }
}

fn into_field_text(atom: Atom<'_>) -> String {
    match atom {
        Atom::Float(number) if (number as f32).is_infinite() => if number > 0.0 { "+Inf" } else { "-Inf" }.into(),
        _ => into_string(atom.into_text()),
    }
}

fn into_string(text: Cow<'_, [u8]>) -> String {
    String::from_utf8(text.into_owned()).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
