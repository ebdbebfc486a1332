//! Implements Go's `reflect.DeepEqual`.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Depth, List, Map, Object, TooDeep, Value};

impl Value {
    /// Tells whether both values have the same type and the same content. So `1`, `int64(1)` and `1.0` all differ.
    pub fn deep_equal(&self, other: &Self) -> Result<bool, TooDeep> {
        match (self, other) {
            (Self::String(left), Self::String(right)) => Ok(left == right),
            _ => DeepEqual::default().values(self, other, Depth::top()),
        }
    }
}

/// Compares by [`Value::deep_equal`]. Values that nest too deeply to compare count as different.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.deep_equal(other) == Ok(true)
    }
}

#[derive(Default)]
struct DeepEqual {
    /// Pairs of maps or lists that were already met are taken as equal, which ends a cycle and compares a shared part
    /// once.
    /// A pair is two addresses and a length, since a list and a slice of it may start at the same address.
    visited: HashSet<(usize, usize, usize), foldhash::fast::FixedState>,
}

impl DeepEqual {
    fn values(&mut self, left: &Value, right: &Value, depth: Depth) -> Result<bool, TooDeep> {
        Ok(match (left, right) {
            (Value::Nil, Value::Nil) => true,
            (Value::Bool(left), Value::Bool(right)) => left == right,
            (Value::Int(left), Value::Int(right)) | (Value::Int64(left), Value::Int64(right)) => left == right,
            (Value::Uint64(left), Value::Uint64(right)) => left == right,
            (Value::Byte(left), Value::Byte(right)) => left == right,
            (Value::Float(left), Value::Float(right)) => left == right,
            (Value::Complex(a, b), Value::Complex(c, d)) => (a, b) == (c, d),
            (Value::String(left), Value::String(right)) => left == right,
            (Value::Bytes(left), Value::Bytes(right)) => left == right,
            (Value::List(left), Value::List(right)) => self.lists(left, right, depth)?,
            (Value::Map(left), Value::Map(right)) => self.maps(left, right, depth)?,
            (Value::Object(left), Value::Object(right)) => {
                Rc::ptr_eq(left, right) || self.objects(&**left, &**right, depth)?
            }
            _ => false,
        })
    }

    fn lists(&mut self, left: &List, right: &List, depth: Depth) -> Result<bool, TooDeep> {
        if (left.go_type(), left.is_nil(), left.len()) != (right.go_type(), right.is_nil(), right.len()) {
            return Ok(false);
        }
        let is_new = self.visited.insert((left.as_ptr().addr(), right.as_ptr().addr(), left.len()));
        Ok(!is_new || self.pairs(left.iter().zip(right), depth)?)
    }

    fn maps(&mut self, left: &Map, right: &Map, depth: Depth) -> Result<bool, TooDeep> {
        if (left.go_type(), left.is_nil(), left.len()) != (right.go_type(), right.is_nil(), right.len()) {
            return Ok(false);
        }
        if left.is_same(right) || !self.visited.insert((left.address(), right.address(), left.len())) {
            return Ok(true);
        }
        let left = left.entries();
        let right = right.entries();
        let pairs = left.iter().zip(&right);
        Ok(pairs.clone().all(|(left, right)| left.0 == right.0)
            && self.pairs(pairs.map(|(left, right)| (&left.1, &right.1)), depth)?)
    }

    fn objects(&mut self, left: &dyn Object, right: &dyn Object, depth: Depth) -> Result<bool, TooDeep> {
        let left_fields = left.fields();
        let right_fields = right.fields();
        Ok(left.type_name() == right.type_name()
            && left.to_go_string() == right.to_go_string()
            && left.underlying() == right.underlying()
            && self.pairs(left_fields.iter().zip(&right_fields).map(|(left, right)| (&left.1, &right.1)), depth)?)
    }

    fn pairs<'a>(
        &mut self,
        pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
        depth: Depth,
    ) -> Result<bool, TooDeep> {
        depth.descend(|depth| {
            for (left, right) in pairs {
                if !self.values(left, right, depth)? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }
}
