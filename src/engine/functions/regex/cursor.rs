//! Steps through a Go regular expression, and reads the escapes that stand for one character.

#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    rest: &'a str,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("error parsing regexp: {problem}: `{excerpt}`")]
pub struct SyntaxError {
    problem: &'static str,
    excerpt: String,
}

impl SyntaxError {
    pub fn new(problem: &'static str, excerpt: &str) -> Self {
        Self { problem, excerpt: excerpt.to_owned() }
    }
}

impl<'a> Cursor<'a> {
    pub fn new(pattern: &'a str) -> Self {
        Self { rest: pattern }
    }

    pub fn rest(self) -> &'a str {
        self.rest
    }

    pub fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    /// Moves past `prefix` if it is next.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()))
    }

    /// Returns the text before `end` and moves past both, if `end` occurs.
    pub fn take_through(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// Makes an error that quotes what was read since `start`.
    pub fn error(self, problem: &'static str, start: Self) -> SyntaxError {
        SyntaxError::new(problem, start.rest.strip_suffix(self.rest).unwrap_or(start.rest))
    }

    /// Reads one character, plain or escaped. The result is not a `char`, because an escape can name a surrogate.
    pub fn code_point(&mut self) -> Result<u32, SyntaxError> {
        let start = *self;
        match self.next() {
            None => Err(SyntaxError::new("missing closing ]", "[")),
            Some('\\') => self.escaped().ok_or_else(|| self.error("invalid escape sequence", start)),
            Some(plain) => Ok(plain.into()),
        }
    }

    fn escaped(&mut self) -> Option<u32> {
        let octal = self.take_digits(8, 3);
        if !octal.is_empty() {
            let is_back_reference = octal.len() == 1 && octal != "0";
            return if is_back_reference { None } else { u32::from_str_radix(octal, 8).ok() };
        }
        match self.next()? {
            'a' => Some(0x07),
            't' => Some(0x09),
            'n' => Some(0x0A),
            'v' => Some(0x0B),
            'f' => Some(0x0C),
            'r' => Some(0x0D),
            'x' if self.eat("{") => {
                let code_point = u32::from_str_radix(self.take_digits(16, usize::MAX), 16).ok()?;
                (self.eat("}") && code_point <= char::MAX.into()).then_some(code_point)
            }
            'x' => {
                let digits = self.take_digits(16, 2);
                if digits.len() == 2 { u32::from_str_radix(digits, 16).ok() } else { None }
            }
            other => (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other.into()),
        }
    }

    fn take_digits(&mut self, radix: u32, most: usize) -> &'a str {
        self.take(self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}
