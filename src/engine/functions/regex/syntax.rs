//! Translates Go's regular expressions into a plain form for the `regex` crate.
//!
//! The result has no flags, names or named classes: each is resolved here by Go's rules, which differ from Rust's.

use super::cursor::{Cursor, SyntaxError};
use super::sets::{self, Set};

/// Go puts this limit on a repeat count, and on the product of nested counts.
const MAX_COPIES: u32 = 1000;
pub const MAX_NESTING: usize = 1000;

pub struct TranslatedPattern {
    pub pattern: String,
    /// Lists each named group with its number. Go lets several groups share a name.
    pub names: Vec<(String, usize)>,
}

/// Says which characters a subject may have. A class such as `.` compiles several times as fast for ASCII alone.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Alphabet {
    Ascii,
    #[default]
    Unicode,
}

impl Alphabet {
    pub fn of(subject: &[u8]) -> Self {
        if subject.is_ascii() { Self::Ascii } else { Self::Unicode }
    }
}

pub fn translate(pattern: &[u8]) -> Result<TranslatedPattern, SyntaxError> {
    translate_for(Alphabet::Unicode, pattern)
}

pub fn translate_for(alphabet: Alphabet, pattern: &[u8]) -> Result<TranslatedPattern, SyntaxError> {
    let pattern =
        str::from_utf8(pattern).map_err(|_| SyntaxError::new("invalid UTF-8", &String::from_utf8_lossy(pattern)))?;
    let mut translator = Translator { cursor: Cursor::new(pattern), alphabet, ..Translator::default() };
    while translator.step()? {}
    if !translator.open.is_empty() {
        return Err(SyntaxError::new("missing closing )", pattern));
    }
    Ok(TranslatedPattern { pattern: translator.output, names: translator.names })
}

impl TranslatedPattern {
    /// Makes all the pattern's groups non-capturing.
    pub fn without_captures(self) -> Self {
        // A literal parenthesis is written by its code point, so each one here opens a group.
        Self { pattern: self.pattern.replace('(', "(?:").replace("(?:?", "(?"), names: Vec::new() }
    }
}

#[derive(Default)]
struct Translator<'a> {
    cursor: Cursor<'a>,
    alphabet: Alphabet,
    output: String,
    names: Vec<(String, usize)>,
    captures: usize,
    flags: RegexFlags,
    open: Vec<OpenGroup>,
    /// A repetition operator that comes next applies to this operand.
    operand: Option<Operand>,
    /// Tracks the most copies that any earlier operand of the innermost open group makes.
    copies: u32,
}

#[derive(Clone, Copy, Default)]
struct RegexFlags {
    ignore_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
    lazy: bool,
}

/// Records where an open group starts in the output, and what to restore when it closes.
struct OpenGroup {
    start: usize,
    flags: RegexFlags,
    copies: u32,
}

#[derive(Clone, Copy)]
struct Operand {
    start: usize,
    /// Nested repeat counts copy the operand's innermost part this many times.
    copies: u32,
    repetitions: usize,
}

#[derive(Clone, Copy)]
struct Count {
    least: u32,
    most: Option<u32>,
}

impl<'a> Translator<'a> {
    /// Translates one token, or returns false at the end.
    fn step(&mut self) -> Result<bool, SyntaxError> {
        let start = self.cursor;
        if let Some(count) = read_count(&mut self.cursor) {
            return self.repeat(count, start).map(|()| true);
        }
        if let Some(set) = sets::read(&mut self.cursor, self.flags.ignore_case)? {
            self.push_set(set);
            return Ok(true);
        }
        match self.cursor.next() {
            None => return Ok(false),
            Some('(') => self.open_group(start)?,
            Some(')') => self.close_group(start)?,
            Some('|') => {
                self.end_operand();
                self.output.push('|');
            }
            Some('^') => self.push(if self.flags.multi_line { "(?m:^)" } else { "(?:^)" }),
            Some('$') => self.push(if self.flags.multi_line { "(?m:$)" } else { "(?:$)" }),
            Some('.') => self.push_set(sets::dot(self.flags.dot_matches_newline)),
            Some('\\') => self.escape(start)?,
            Some(literal) => self.push_literal(literal.into()),
        }
        Ok(true)
    }

    fn escape(&mut self, start: Cursor<'a>) -> Result<(), SyntaxError> {
        match self.cursor.next() {
            Some('A') => self.push("(?:^)"),
            Some('z') => self.push("(?:$)"),
            Some('b') => self.push(r"(?-u:\b)"),
            Some('B') => self.push(r"(?-u:\B)"),
            Some('Q') => {
                let quoted = self.cursor.take_through(r"\E").unwrap_or_else(|| self.cursor.take_while(|_| true));
                quoted.chars().for_each(|literal| self.push_literal(literal.into()));
            }
            _ => {
                self.cursor = start;
                let literal = self.cursor.code_point()?;
                self.push_literal(literal);
            }
        }
        Ok(())
    }

    fn repeat(&mut self, count: Count, start: Cursor<'a>) -> Result<(), SyntaxError> {
        let lazy = self.cursor.eat("?") != self.flags.lazy;
        if read_count(&mut self.cursor).is_some() {
            return Err(self.cursor.error("invalid nested repetition operator", start));
        }
        let Some(operand) = &mut self.operand else {
            return Err(self.cursor.error("missing argument to repetition operator", start));
        };
        let factor = count.most.unwrap_or(count.least.max(1));
        operand.copies = operand.copies.max(1).saturating_mul(factor);
        if operand.copies > MAX_COPIES || count.least > factor {
            return Err(self.cursor.error("invalid repeat count", start));
        }
        operand.repetitions += 1;
        if operand.repetitions > MAX_NESTING {
            return Err(self.cursor.error("expression nests too deeply", start));
        }
        // A repetition can be repeated if a token that adds nothing stands between them, as in `a*(?i)+`.
        if operand.repetitions > 1 {
            self.output.insert_str(operand.start, "(?:");
            self.output.push(')');
        }
        match (count.least, count.most) {
            (0, None) => self.output.push('*'),
            (1, None) => self.output.push('+'),
            (least, None) => self.output.push_str(&format!("{{{least},}}")),
            (least, Some(most)) => self.output.push_str(&format!("{{{least},{most}}}")),
        }
        if lazy {
            self.output.push('?');
        }
        Ok(())
    }

    fn open_group(&mut self, start: Cursor<'a>) -> Result<(), SyntaxError> {
        let outer = self.flags;
        let opening = if self.cursor.eat("?P<") || self.cursor.eat("?<") {
            let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric());
            let name = self.cursor.take_through(">").filter(is_name);
            let name = name.ok_or_else(|| self.cursor.error("invalid named capture", start))?;
            self.captures += 1;
            self.names.push((name.to_owned(), self.captures));
            "("
        } else if self.cursor.eat("?") {
            match self.read_flags() {
                Some(':') => "(?:",
                Some(')') => return Ok(()),
                _ => return Err(self.cursor.error("invalid or unsupported Perl syntax", start)),
            }
        } else {
            self.captures += 1;
            "("
        };
        if self.open.len() >= MAX_NESTING {
            return Err(self.cursor.error("expression nests too deeply", start));
        }
        self.end_operand();
        self.open.push(OpenGroup { start: self.output.len(), flags: outer, copies: std::mem::take(&mut self.copies) });
        self.output.push_str(opening);
        Ok(())
    }

    /// Applies flags such as `i-s`, and returns the character after them.
    fn read_flags(&mut self) -> Option<char> {
        let is_flag = |letter| "imsU".contains(letter);
        self.flags.assign(self.cursor.take_while(is_flag), true);
        if self.cursor.eat("-") {
            let cleared = self.cursor.take_while(is_flag);
            if cleared.is_empty() {
                return None;
            }
            self.flags.assign(cleared, false);
        }
        self.cursor.next()
    }

    fn close_group(&mut self, start: Cursor<'a>) -> Result<(), SyntaxError> {
        let group = self.open.pop().ok_or_else(|| self.cursor.error("unexpected )", start))?;
        self.end_operand();
        self.output.push(')');
        self.operand = Some(Operand { start: group.start, copies: self.copies, repetitions: 0 });
        self.flags = group.flags;
        self.copies = group.copies;
        Ok(())
    }

    fn push_literal(&mut self, code_point: u32) {
        match char::from_u32(code_point) {
            Some(literal) if !self.flags.ignore_case => {
                self.begin_operand();
                sets::write_char(literal, &mut self.output);
            }
            _ => self.push_set(sets::between(code_point, code_point, self.flags.ignore_case)),
        }
    }

    fn push_set(&mut self, mut set: Set) {
        if self.alphabet == Alphabet::Ascii {
            set.intersect(&sets::between(0, 0x7F, false));
        }
        self.begin_operand();
        sets::write(&set, &mut self.output);
    }

    fn push(&mut self, operand: &str) {
        self.begin_operand();
        self.output.push_str(operand);
    }

    fn begin_operand(&mut self) {
        self.end_operand();
        self.operand = Some(Operand { start: self.output.len(), copies: 1, repetitions: 0 });
    }

    fn end_operand(&mut self) {
        if let Some(operand) = self.operand.take() {
            self.copies = self.copies.max(operand.copies);
        }
    }
}

impl RegexFlags {
    fn assign(&mut self, letters: &str, on: bool) {
        for letter in letters.chars() {
            match letter {
                'i' => self.ignore_case = on,
                'm' => self.multi_line = on,
                's' => self.dot_matches_newline = on,
                _ => self.lazy = on,
            }
        }
    }
}

/// Reads a repetition operator if one is next. A brace that starts no well-formed count is a literal.
fn read_count(cursor: &mut Cursor<'_>) -> Option<Count> {
    let mut ahead = *cursor;
    let count = match ahead.next()? {
        '*' => Count { least: 0, most: None },
        '+' => Count { least: 1, most: None },
        '?' => Count { least: 0, most: Some(1) },
        '{' => {
            let least = read_number(&mut ahead)?;
            let most = if ahead.eat(",") { read_number(&mut ahead) } else { Some(least) };
            ahead.eat("}").then_some(Count { least, most })?
        }
        _ => return None,
    };
    *cursor = ahead;
    Some(count)
}

fn read_number(cursor: &mut Cursor<'_>) -> Option<u32> {
    let mut ahead = *cursor;
    let digits = ahead.take_while(|c| c.is_ascii_digit());
    if digits.is_empty() || (digits.len() > 1 && digits.starts_with('0')) {
        return None;
    }
    *cursor = ahead;
    Some(digits.parse().unwrap_or(u32::MAX))
}
