//! In a strict context, a template may test for a missing top-level field, but may not print it or pass it on.
//!
//! Reading such a field still gives nil, and notes the field. The note travels with the expression's value. A condition
//! or a testing function clears it, and an action that ends with a note is an error.

use super::{Executor, Frame, Result};
use crate::engine::template::{ErrorKind, nearest};
use crate::engine::value::{Str, Value};

/// These functions exist to deal with a value that may be absent.
const TESTS: [&str; 12] =
    ["default", "coalesce", "empty", "all", "any", "kindIs", "typeIs", "and", "or", "not", "eq", "ne"];

/// Records a top-level field that the context lacks, and where the template asked for it.
pub(super) struct UndefinedField {
    name: Str,
    offset: u32,
}

impl Executor<'_> {
    /// Notes the field if `receiver` is the strict context and lacks it.
    #[inline]
    pub(super) fn note_if_undefined(&mut self, receiver: &Value, name: &Str, offset: u32) {
        if let (Some(context), Value::Map(map)) = (self.strict_context, receiver)
            && map.is_same(context)
            && !map.contains_key(name)
            && !receiver.methods().iter().any(|method| *name == method.name)
        {
            self.undefined.get_or_insert_with(|| Box::new(UndefinedField { name: name.clone(), offset }));
        }
    }

    /// Clears the noted field after a testing function, unless the function passes the nil on, as `or .a .b` does.
    #[inline]
    pub(super) fn clear_if_tested(&mut self, function: &str, result: &Value) {
        if self.undefined.is_some() && !result.is_nil() && TESTS.contains(&function) {
            self.undefined = None;
        }
    }

    /// Runs a step that must neither see nor clear what earlier arguments have noted.
    #[inline]
    pub(super) fn with_own_note<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let earlier = self.undefined.take();
        let result = step(self);
        if earlier.is_some() {
            self.undefined = earlier;
        }
        result
    }

    /// Fails if the value that an action is about to use comes from an undefined field.
    #[inline]
    pub(super) fn refuse_undefined(&mut self, frame: Frame) -> Result<()> {
        match self.undefined.take() {
            None => Ok(()),
            Some(field) => self.undefined_field(frame, &field),
        }
    }

    #[cold]
    fn undefined_field(&self, frame: Frame, field: &UndefinedField) -> Result<()> {
        let name = &field.name;
        let fields = self.strict_context.map(|context| context.keys()).unwrap_or_default();
        let help = match nearest(name, fields.iter().map(Str::as_bytes)) {
            Some(nearest) => format!("did you mean .{nearest}?"),
            None => format!(
                "a value is .Values.{name}; to print the braces themselves, write {{{{ `{{{{ .{name} }}}}` }}}}"
            ),
        };
        Err(frame.error(ErrorKind::Other, field.offset, format!("the field .{name} is not defined")).with_help(help))
    }
}
