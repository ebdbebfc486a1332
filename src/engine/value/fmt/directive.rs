//! Reads a `printf` format. A mistake in it does not fail: Go prints a note such as `%!(NOVERB)` in its place.

use super::{FormatError, FormatSpec, Printer, characters};
use crate::engine::value::{Depth, Value};

/// Go refuses a width or precision larger than this.
const MAX_NUMBER: usize = 1_000_000;

/// Implements Go's `Sprintf`. It gives up once the result is longer than `limit`.
pub fn sprintf(format: &[u8], arguments: &[Value], limit: usize) -> Result<Vec<u8>, FormatError> {
    let mut output = Vec::with_capacity(format.len() + 48);
    let printer = Printer { output: &mut output, limit };
    let mut format = FormatParser { printer, rest: format, arguments, next: 0, has_indexes: false, bad_index: false };
    while let Some(percent) = format.rest.iter().position(|byte| *byte == b'%') {
        format.printer.write(&format.rest[..percent]);
        format.rest = &format.rest[percent + 1..];
        format.directive()?;
        format.printer.check_size()?;
    }
    format.printer.write(format.rest);
    format.write_unused_arguments()?;
    Ok(output)
}

struct FormatParser<'a> {
    printer: Printer<'a>,
    rest: &'a [u8],
    arguments: &'a [Value],
    /// The next verb or `*` takes the argument at this index.
    next: usize,
    /// This is true once any directive has chosen an argument with `[n]`.
    has_indexes: bool,
    bad_index: bool,
}

impl<'a> FormatParser<'a> {
    fn directive(&mut self) -> Result<(), FormatError> {
        if let ([b's' | b'v', rest @ ..], Some(Value::String(string))) = (self.rest, self.arguments.get(self.next)) {
            self.printer.write(string);
            self.rest = rest;
            self.next += 1;
            return Ok(());
        }
        self.bad_index = false;
        let mut spec = self.flags();
        self.width_and_precision(&mut spec);
        let Some(verb) = characters(&self.rest[..self.rest.len().min(4)]).next() else {
            self.printer.write("%!(NOVERB)");
            return Ok(());
        };
        self.rest = &self.rest[verb.map_or(1, char::len_utf8)..];
        spec.verb = verb.unwrap_or(char::REPLACEMENT_CHARACTER);
        if matches!(spec.verb, 'v' | 'w') {
            spec =
                FormatSpec { go_syntax: spec.alternate, field_names: spec.plus, alternate: false, plus: false, ..spec };
        }
        match spec.verb {
            '%' => self.printer.write("%"),
            verb if self.bad_index => self.printer.write(format!("%!{verb}(BADINDEX)")),
            verb => match self.take_argument() {
                Some(argument) => self.printer.argument(argument, spec, Depth::top())?,
                None => self.printer.write(format!("%!{verb}(MISSING)")),
            },
        }
        Ok(())
    }

    fn flags(&mut self) -> FormatSpec {
        let (flags, rest) = self.rest.split_at(self.rest.iter().take_while(|byte| b"#0+- ".contains(byte)).count());
        self.rest = rest;
        let [alternate, zeros, plus, left, space] = b"#0+- ".map(|flag| flags.contains(&flag));
        FormatSpec { alternate, zeros, plus, left, space, ..FormatSpec::default() }
    }

    /// Reads all between the flags and the verb. An index may stand only before a `*` or the verb.
    fn width_and_precision(&mut self, spec: &mut FormatSpec) {
        let mut after_index = self.index();
        if self.skip(b'*') {
            let width = self.take_number("%!(BADWIDTH)", i128::MIN).unwrap_or(0);
            spec.width = width.unsigned_abs() as usize;
            spec.left |= width < 0;
            after_index = false;
        } else if let Some(width) = leading_number(&mut self.rest) {
            spec.width = width;
            self.bad_index |= after_index;
        }
        if self.rest.len() > 1 && self.skip(b'.') {
            self.bad_index |= after_index;
            after_index = self.index();
            if self.skip(b'*') {
                spec.precision = self.take_number("%!(BADPREC)", 0).map(|precision| precision as usize);
                after_index = false;
            } else {
                spec.precision = leading_number(&mut self.rest).or(Some(0));
            }
        }
        if !after_index {
            self.index();
        }
    }

    /// Reads `[n]` if it comes next, and tells whether it was well formed.
    fn index(&mut self) -> bool {
        if !self.skip(b'[') {
            return false;
        }
        self.has_indexes = true;
        let close = if self.rest.len() > 1 { memchr::memchr(b']', self.rest) } else { None };
        let number = close.and_then(|close| {
            let mut inside = &self.rest[..close];
            self.rest = &self.rest[close + 1..];
            let number = leading_number(&mut inside);
            if inside.is_empty() { number } else { None }
        });
        match number {
            Some(number) if (1..=self.arguments.len()).contains(&number) => self.next = number - 1,
            _ => self.bad_index = true,
        }
        number.is_some()
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).inspect(|rest| self.rest = rest).is_some()
    }

    fn take_argument(&mut self) -> Option<&'a Value> {
        self.arguments.get(self.next).inspect(|_| self.next += 1)
    }

    /// Takes the argument that a `*` stands for.
    fn take_number(&mut self, note: &str, least: i128) -> Option<i128> {
        let fits = |number: &i128| *number >= least && number.unsigned_abs() <= MAX_NUMBER as u128;
        let number = self.take_argument().and_then(Value::as_integer).filter(fits);
        if number.is_none() {
            self.printer.write(note);
        }
        number
    }

    fn write_unused_arguments(&mut self) -> Result<(), FormatError> {
        if self.has_indexes || self.next >= self.arguments.len() {
            return Ok(());
        }
        for (position, argument) in self.arguments[self.next..].iter().enumerate() {
            self.printer.write(if position == 0 { "%!(EXTRA " } else { ", " });
            if !argument.is_nil() {
                self.printer.write(format!("{}=", argument.type_name()));
            }
            self.printer.argument(argument, FormatSpec::default(), Depth::top())?;
        }
        self.printer.write(")");
        Ok(())
    }
}

/// Takes decimal digits from the front of `text`. As in Go, a number that is too large uses up all of the text.
fn leading_number(text: &mut &[u8]) -> Option<usize> {
    let mut number = None;
    while let [digit @ b'0'..=b'9', rest @ ..] = *text {
        if number > Some(MAX_NUMBER) {
            *text = b"";
            return None;
        }
        number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
        *text = rest;
    }
    number
}
