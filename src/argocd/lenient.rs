//! Reads Argo CD's objects leniently, so that one odd object cannot stop the list or watch that carries it.

use std::fmt;

use serde::de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

/// This is deeper than any field that we read, and well within serde_json's limit of 128, which `helm.valuesObject` may
/// exceed.
const DEPTH: u8 = 32;

/// A field that is malformed is taken as empty.
pub fn or_empty<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Trimmed { levels: DEPTH }.deserialize(deserializer)?).unwrap_or_default())
}

/// As in Go, null is the same as absent.
pub fn from_json<T: DeserializeOwned>(json: Json) -> Result<T, serde_json::Error> {
    serde_json::from_value(Trimmed { levels: DEPTH }.deserialize(json)?)
}

/// Reads JSON without its null fields, and skips whatever is nested deeper than `levels`.
#[derive(Clone, Copy)]
struct Trimmed {
    levels: u8,
}

impl<'de> DeserializeSeed<'de> for Trimmed {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        match self.levels.checked_sub(1) {
            Some(levels) => deserializer.deserialize_any(Self { levels }),
            None => IgnoredAny::deserialize(deserializer).map(|_| Json::Null),
        }
    }
}

impl<'de> Visitor<'de> for Trimmed {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut fields = serde_json::Map::new();
        while let Some(name) = map.next_key()? {
            let value = map.next_value_seed(self)?;
            if !value.is_null() {
                fields.insert(name, value);
            }
        }
        Ok(fields.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(text.into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(number.into())
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }
}
