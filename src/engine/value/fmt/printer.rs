//! Prints any value under one `printf` directive, which applies to each element of a list, a map or a struct.

use std::rc::Rc;

use super::FormatError;
use super::scalar::{FormatSpec, WrongVerb};
use crate::engine::value::{Depth, Map, Object, Value};

type Result<T = ()> = std::result::Result<T, FormatError>;

/// Stands for every address, since real ones would make the output differ from run to run.
const ADDRESS: &[u8] = b"0xc000000000";

pub struct Printer<'a> {
    pub output: &'a mut Vec<u8>,
    pub limit: usize,
}

impl Printer<'_> {
    pub fn write(&mut self, text: impl AsRef<[u8]>) {
        self.output.extend_from_slice(text.as_ref());
    }

    pub fn check_size(&self) -> Result {
        if self.output.len() > self.limit { Err(FormatError::TooLarge { limit: self.limit }) } else { Ok(()) }
    }

    /// Prints a value that was given to `printf` itself.
    pub fn argument(&mut self, value: &Value, spec: FormatSpec, depth: Depth) -> Result {
        match (value, spec.verb) {
            (Value::Nil, 'v' | 'T') => spec.pad(self.output, b"<nil>"),
            (Value::Nil, verb) => self.write(format!("%!{verb}(<nil>)")),
            (_, 'T') => spec.pad(self.output, spec.truncate(value.type_name().as_bytes())),
            (_, 'p') if matches!(value.kind(), "map" | "slice" | "ptr") => spec.pad(self.output, ADDRESS),
            (_, 'p' | 'w') => self.write_wrong_verb(value, spec, depth)?,
            (Value::Bytes(bytes), _) => self.bytes("[]byte", bytes, spec, depth)?,
            _ => self.value(value, spec, depth)?,
        }
        Ok(())
    }

    fn value(&mut self, value: &Value, spec: FormatSpec, depth: Depth) -> Result {
        let printed = match value {
            Value::Bytes(bytes) => return self.bytes(value.type_name(), bytes, spec, depth),
            Value::List(list) if list.is_nil() => return self.nil(value, "[]", spec),
            Value::List(list) => return self.list(value.type_name(), list, spec, depth),
            Value::Map(map) if map.is_nil() => return self.nil(value, "map[]", spec),
            Value::Map(map) => return self.map(map, spec, depth),
            Value::Object(object) => return self.object(object, spec, depth),
            _ => self.scalar(value, spec),
        };
        printed.or_else(|WrongVerb| self.write_wrong_verb(value, spec, depth))
    }

    fn scalar(&mut self, value: &Value, spec: FormatSpec) -> std::result::Result<(), WrongVerb> {
        match *value {
            Value::Nil => self.write(if spec.go_syntax { "interface {}(nil)" } else { "<nil>" }),
            Value::Bool(boolean) if matches!(spec.verb, 't' | 'v') => {
                spec.pad(self.output, if boolean { b"true" } else { b"false" });
            }
            Value::String(ref string) => spec.string(self.output, string)?,
            Value::Float(number) => spec.float(self.output, number)?,
            Value::Complex(real, imaginary) => spec.complex(self.output, real, imaginary)?,
            _ => {
                let as_hexadecimal = spec.go_syntax && matches!(value, Value::Uint64(_) | Value::Byte(_));
                let spec = if as_hexadecimal { FormatSpec { verb: 'x', alternate: true, ..spec } } else { spec };
                spec.integer(self.output, value.as_integer().ok_or(WrongVerb)?)?;
            }
        }
        Ok(())
    }

    /// Prints what Go prints for a wrong verb: `%!d(string=a)`.
    fn write_wrong_verb(&mut self, value: &Value, spec: FormatSpec, depth: Depth) -> Result {
        self.write(format!("%!{}({}=", spec.verb, value.type_name()));
        self.argument(value, FormatSpec { verb: 'v', in_wrong_verb: true, ..spec }, depth)?;
        self.write(")");
        Ok(())
    }

    fn nil(&mut self, value: &Value, empty: &str, spec: FormatSpec) -> Result {
        self.write(if spec.go_syntax { format!("{}(nil)", value.type_name()) } else { empty.into() });
        Ok(())
    }

    fn bytes(&mut self, type_name: &str, bytes: &[u8], spec: FormatSpec, depth: Depth) -> Result {
        if spec.verb != 'v' && spec.string(self.output, bytes).is_ok() {
            return Ok(());
        }
        if spec.is_plain_decimal() {
            return self.decimal_bytes(bytes);
        }
        let brackets = Brackets { type_name, plain: ["[", "]"] };
        self.elements(brackets, bytes, spec, depth, |printer, byte, depth| {
            printer.value(&Value::Byte(*byte), spec, depth)
        })
    }

    /// This fast path serves charts that print their whole top object, with megabytes of files in it.
    fn decimal_bytes(&mut self, bytes: &[u8]) -> Result {
        self.output.push(b'[');
        for byte in bytes {
            match (byte / 100, byte / 10 % 10, byte % 10) {
                (0, 0, ones) => self.write([b'0' + ones, b' ']),
                (0, tens, ones) => self.write([b'0' + tens, b'0' + ones, b' ']),
                (hundreds, tens, ones) => self.write([b'0' + hundreds, b'0' + tens, b'0' + ones, b' ']),
            }
        }
        self.output.pop_if(|last| *last == b' ');
        self.output.push(b']');
        self.check_size()
    }

    fn list(&mut self, type_name: &str, items: &[Value], spec: FormatSpec, depth: Depth) -> Result {
        let brackets = Brackets { type_name, plain: ["[", "]"] };
        self.elements(brackets, items, spec, depth, |printer, item, depth| printer.value(item, spec, depth))
    }

    fn map(&mut self, map: &Map, spec: FormatSpec, depth: Depth) -> Result {
        let brackets = Brackets { type_name: map.go_type().name, plain: ["map[", "]"] };
        self.elements(brackets, &map.entries(), spec, depth, |printer, (key, value), depth| {
            printer.value(&key.clone().into(), spec, depth)?;
            printer.write(":");
            printer.value(value, spec, depth)
        })
    }

    fn object(&mut self, object: &Rc<dyn Object>, spec: FormatSpec, depth: Depth) -> Result {
        if !spec.go_syntax
            && !spec.in_wrong_verb
            && let Some(text) = object.to_go_string()
            && spec.string(self.output, &text).is_ok()
        {
            return Ok(());
        }
        if let Some(scalar) = object.underlying() {
            let printed = self.scalar(&scalar, spec);
            return printed.or_else(|WrongVerb| self.write_wrong_verb(&Value::Object(object.clone()), spec, depth));
        }
        let type_name = object.type_name().trim_start_matches('*');
        if type_name != object.type_name() {
            self.write("&");
        }
        let brackets = Brackets { type_name, plain: ["{", "}"] };
        self.elements(brackets, &object.fields(), spec, depth, |printer, (name, value), depth| {
            if spec.field_names || spec.go_syntax {
                printer.write(format!("{name}:"));
            }
            printer.value(value, spec, depth)
        })
    }

    fn elements<T>(
        &mut self,
        brackets: Brackets,
        elements: &[T],
        spec: FormatSpec,
        depth: Depth,
        print: impl Fn(&mut Self, &T, Depth) -> Result,
    ) -> Result {
        let [open, close] = if spec.go_syntax { ["{", "}"] } else { brackets.plain };
        if spec.go_syntax {
            self.write(brackets.type_name);
        }
        self.write(open);
        for (index, element) in elements.iter().enumerate() {
            if index > 0 {
                self.write(if spec.go_syntax { ", " } else { " " });
            }
            depth.descend(|depth| print(self, element, depth))?;
            self.check_size()?;
        }
        self.write(close);
        Ok(())
    }
}

/// Under `%#v`, the type's name and braces surround the elements. Otherwise the `plain` pair does.
struct Brackets<'a> {
    type_name: &'a str,
    plain: [&'a str; 2],
}
