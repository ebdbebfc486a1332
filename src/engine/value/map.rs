//! Implements Go's maps with string keys.

use std::cell::{LazyCell, OnceCell, Ref, RefCell, RefMut};
use std::collections::HashMap;
use std::rc::Rc;

use super::depth::drop_nested;
use super::{Str, Type, Value};

/// Up to this many entries, a scan is faster and smaller than hashing.
const FEW: usize = 16;

/// A `Map` is a reference to a mutable table, so clones see each other's changes. Its Go type is
/// `map[string]interface {}` unless another is given.
#[derive(Clone)]
pub struct Map {
    table: Rc<RefCell<Table>>,
    go_type: &'static Type,
}

#[derive(Clone)]
enum Table {
    Nil,
    Few(Vec<(Str, Value)>),
    /// Holds a hash table and its sorted keys. The first search by prefix caches those, until the keys change.
    Many(Hashed, OnceCell<Rc<Vec<Str>>>),
    /// The map is made on first use, and its table then replaces this one.
    Lazy(Rc<LazyCell<Map, Box<dyn FnOnce() -> Map>>>),
}

type Hashed = HashMap<Str, Value, foldhash::fast::FixedState>;

impl Map {
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    pub fn with_capacity(capacity: usize) -> Self {
        Self::holding(match capacity {
            0..=FEW => Table::Few(Vec::with_capacity(capacity)),
            _ => Table::Many(Hashed::with_capacity_and_hasher(capacity, Default::default()), OnceCell::new()),
        })
    }

    /// Makes Go's nil map, which is empty, but `null` in JSON. Go refuses to insert into one; here that makes it an
    /// ordinary map.
    pub fn nil() -> Self {
        Self::holding(Table::Nil)
    }

    /// Makes a map that calls `fill` on first use. Its entries must hold no maps, because copies share them.
    pub fn lazy(fill: impl FnOnce() -> Self + 'static) -> Self {
        Self::holding(Table::Lazy(Rc::new(LazyCell::new(Box::new(fill)))))
    }

    /// Tells whether this is a lazy map that nothing has looked into yet.
    pub fn is_unfilled(&self) -> bool {
        matches!(*self.table.borrow(), Table::Lazy(_))
    }

    #[inline]
    fn table(&self) -> Ref<'_, Table> {
        if self.is_unfilled() {
            self.fill();
        }
        self.table.borrow()
    }

    fn table_mut(&self) -> RefMut<'_, Table> {
        if self.is_unfilled() {
            self.fill();
        }
        self.table.borrow_mut()
    }

    #[cold]
    fn fill(&self) {
        let mut table = self.table.borrow_mut();
        if let Table::Lazy(source) = &*table {
            let filled = source.table().clone();
            *table = filled;
        }
    }

    fn holding(table: Table) -> Self {
        Self { table: Rc::new(RefCell::new(table)), go_type: &Type::MAP }
    }

    /// Returns the same map under another type, as a conversion does in Go.
    pub fn with_type(self, go_type: &'static Type) -> Self {
        Self { go_type, ..self }
    }

    pub fn go_type(&self) -> &'static Type {
        self.go_type
    }

    pub fn is_nil(&self) -> bool {
        matches!(*self.table.borrow(), Table::Nil)
    }

    /// Tells whether both refer to the same table.
    pub fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.table, &other.table)
    }

    /// Returns a number that no other living map has.
    pub fn address(&self) -> usize {
        Rc::as_ptr(&self.table).addr()
    }

    pub fn len(&self) -> usize {
        match &*self.table() {
            Table::Nil | Table::Lazy(_) => 0,
            Table::Few(entries) => entries.len(),
            Table::Many(entries, _) => entries.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.table().get(key.as_ref()).cloned()
    }

    /// Works like [`Self::get`], but is faster for a key that is a `Str` already.
    #[inline]
    pub fn get_str(&self, key: &Str) -> Option<Value> {
        match &*self.table() {
            Table::Nil | Table::Lazy(_) => None,
            Table::Few(entries) => entries.iter().find(|entry| entry.0 == *key).map(|entry| entry.1.clone()),
            Table::Many(entries, _) => entries.get(key).cloned(),
        }
    }

    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.table().get(key.as_ref()).is_some()
    }

    /// Sets a key, and returns what it held.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) -> Option<Value> {
        let key = key.into();
        let value = value.into();
        self.table_mut().insert(key, value)
    }

    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let key = key.as_ref();
        match &mut *self.table_mut() {
            Table::Nil | Table::Lazy(_) => None,
            Table::Few(entries) => Some(entries.remove(entries.iter().position(|entry| *entry.0 == *key)?).1),
            Table::Many(entries, sorted_keys) => {
                sorted_keys.take();
                entries.remove(key)
            }
        }
    }

    /// Returns a snapshot of the entries, sorted by the bytes of their keys.
    pub fn entries(&self) -> Vec<(Str, Value)> {
        let mut entries = self.unsorted_entries();
        entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        entries
    }

    /// Returns a snapshot of the entries, in an order that is arbitrary but the same in every run.
    pub fn unsorted_entries(&self) -> Vec<(Str, Value)> {
        match &*self.table() {
            Table::Nil | Table::Lazy(_) => Vec::new(),
            Table::Few(entries) => entries.clone(),
            Table::Many(entries, _) => entries.iter().map(|(key, value)| (key.clone(), value.clone())).collect(),
        }
    }

    /// Returns the keys, sorted by their bytes.
    pub fn keys(&self) -> Vec<Str> {
        self.entries().into_iter().map(|(key, _)| key).collect()
    }

    /// Returns the keys that start with `prefix`. Only the first search of a large map goes through all its keys.
    pub fn keys_with_prefix(&self, prefix: &[u8]) -> Vec<Str> {
        let sorted = match &*self.table() {
            Table::Many(_, sorted_keys) => sorted_keys.get_or_init(|| self.keys().into()).clone(),
            _ => self.keys().into(),
        };
        let first = sorted.partition_point(|key| key.as_bytes() < prefix);
        sorted[first..].iter().take_while(|key| key.starts_with(prefix)).cloned().collect()
    }

    /// Makes a new map of the same type, which shares the nested maps with this one.
    pub fn shallow_copy(&self) -> Self {
        Self::holding(self.table.borrow().clone()).with_type(self.go_type)
    }

    /// Makes a new map of the same type and keys, with each value converted.
    pub fn try_map_values<E>(&self, mut convert: impl FnMut(&Value) -> Result<Value, E>) -> Result<Self, E> {
        let mut table = self.table().clone();
        let mut replace = |value: &mut Value| convert(value).map(|converted| *value = converted);
        match &mut table {
            Table::Nil | Table::Lazy(_) => {}
            Table::Few(entries) => entries.iter_mut().try_for_each(|entry| replace(&mut entry.1))?,
            Table::Many(entries, _) => entries.values_mut().try_for_each(replace)?,
        }
        Ok(Self::holding(table).with_type(self.go_type))
    }
}

impl Table {
    fn get(&self, key: &[u8]) -> Option<&Value> {
        match self {
            Self::Nil | Self::Lazy(_) => None,
            Self::Few(entries) => entries.iter().find(|entry| *entry.0 == *key).map(|entry| &entry.1),
            Self::Many(entries, _) => entries.get(key),
        }
    }

    fn insert(&mut self, key: Str, value: Value) -> Option<Value> {
        match self {
            Self::Nil | Self::Lazy(_) => *self = Self::Few(vec![(key, value)]),
            Self::Few(entries) => {
                if let Some(entry) = entries.iter_mut().find(|entry| entry.0 == key) {
                    return Some(std::mem::replace(&mut entry.1, value));
                }
                if entries.len() < FEW {
                    entries.push((key, value));
                } else {
                    *self = Self::Many(entries.drain(..).chain([(key, value)]).collect(), OnceCell::new());
                }
            }
            Self::Many(entries, sorted_keys) => {
                sorted_keys.take();
                return entries.insert(key, value);
            }
        }
        None
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        match self {
            Self::Nil | Self::Lazy(_) => {}
            Self::Few(entries) => drop_nested(std::mem::take(entries)),
            Self::Many(entries, _) => drop_nested(std::mem::take(entries)),
        }
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Str>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let map = Self::with_capacity(entries.size_hint().0);
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }
}

impl std::fmt::Debug for Map {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_map().entries(self.entries()).finish()
    }
}
