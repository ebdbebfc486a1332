//! Models Go's structs, and methods on any type.

use std::any::Any;

use super::{Parameter, Str, Value};

/// An object is a struct, a pointer to one, or a named scalar such as `time.Duration`. Objects never change.
pub trait Object: Any {
    /// Names the Go type as `%T` prints it. A leading `*` makes the object a pointer.
    fn type_name(&self) -> &'static str;

    /// Lists the fields under their Go names, in the order of their declaration.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// Returns one field, if the type has it. Only a field that is computed on demand can fail.
    fn field(&self, name: &str) -> Result<Option<Value>, String> {
        Ok(self.fields().into_iter().find(|field| field.0 == name).map(|field| field.1))
    }

    fn methods(&self) -> &'static [Method] {
        &[]
    }

    /// Returns the result of `String()`, if the type itself has that method. Go's `fmt` prints it instead of the
    /// fields.
    fn to_go_string(&self) -> Option<Str> {
        None
    }

    /// Returns what an action prints. That differs from [`Self::to_go_string`] for a struct whose `String()` takes a
    /// pointer: a template can take a field's address, and a function cannot.
    fn to_printed_string(&self) -> Option<Str> {
        self.to_go_string()
    }

    /// Returns the scalar that a named scalar type wraps.
    fn underlying(&self) -> Option<Value> {
        None
    }

    /// Lists the JSON object's members in order. A struct whose tags rename or omit fields overrides this.
    fn json_fields(&self) -> Vec<(&'static str, Value)> {
        self.fields()
    }

    /// Returns a value to write in JSON and YAML instead of [`Self::json_fields`], as Go's `MarshalJSON` does.
    fn json_value(&self) -> Option<Value> {
        self.underlying()
    }
}

/// Describes a method that a template may call on a value.
pub struct Method {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    /// Takes the receiver, and arguments whose number and types fit `parameters`.
    pub call: fn(&Value, &[Value]) -> Result<Value, String>,
}

impl std::fmt::Debug for dyn Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple(self.type_name()).field(&self.to_go_string()).field(&self.fields()).finish()
    }
}
