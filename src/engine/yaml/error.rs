//! Explains why a text could not be read, in our words and in Helm's.

use std::borrow::Cow;
use std::fmt;

use bstr::ByteSlice;

use crate::engine::value::TooDeep;

/// Reports a text that is not YAML, or not of the expected shape. The message quotes no value, which may be a secret.
#[derive(Debug, Clone)]
pub struct Error(Box<ErrorDetails>);

#[derive(Debug, Clone)]
struct ErrorDetails {
    phase: YamlPhase,
    problem: Cow<'static, str>,
    advice: &'static str,
    /// Holds Helm's words for the problem, where they differ from ours.
    go_problem: Option<String>,
    /// The error was noticed at this offset. One past the text's length stands for the place after the last line.
    offset: Option<usize>,
    /// Holds the offset of the mistake, if that is before the place where it was noticed.
    cause: Option<usize>,
    position: Option<LineColumn>,
    /// go-yaml would report this line, counted from zero.
    go_line: usize,
}

/// Lines and columns count from one, and the column is in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LineColumn {
    pub line: usize,
    pub column: usize,
}

impl LineColumn {
    fn of(offset: usize, text: &[u8]) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let last_line = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        Self { line: memchr::memchr_iter(b'\n', before).count() + 1, column: last_line.chars().count() + 1 }
    }
}

/// The phase that failed decides how Helm frames its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum YamlPhase {
    Tokens,
    Grammar,
    /// There is a mistake in the encoding, or in an anchor, a tag or a merge.
    Meaning,
    /// The YAML is valid, but JSON cannot hold it.
    Json,
    /// The data is valid, but has another shape than the caller wants.
    Shape,
    /// The text exceeds one of our own limits.
    Limit,
}

impl Error {
    #[cold]
    pub(super) fn new(phase: YamlPhase, problem: impl Into<Cow<'static, str>>) -> Self {
        let problem = problem.into();
        Self(Box::new(ErrorDetails {
            phase,
            problem,
            advice: "",
            go_problem: None,
            offset: None,
            cause: None,
            position: None,
            go_line: 0,
        }))
    }

    #[cold]
    pub(super) fn token(offset: usize, problem: &'static str) -> Self {
        Self::new(YamlPhase::Tokens, problem).at(offset)
    }

    /// Sets the place, unless a more exact one is known already.
    pub(super) fn at(mut self, offset: usize) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    pub(super) fn shown_at(mut self, cause: usize) -> Self {
        self.0.cause = Some(cause);
        self
    }

    pub(super) fn offset(&self) -> usize {
        self.0.offset.unwrap_or_default()
    }

    pub(super) fn advise(mut self, advice: &'static str) -> Self {
        self.0.advice = advice;
        self
    }

    pub(super) fn in_go(mut self, problem: String) -> Self {
        self.0.go_problem = Some(problem);
        self
    }

    /// Turns the offset into a line and a column, so that only a failure pays for counting them.
    pub(super) fn locate(mut self, text: &[u8]) -> Self {
        let Some(offset) = self.0.offset else { return self };
        let noticed = LineColumn::of(offset, text);
        self.0.go_line = noticed.line - 1 + usize::from(offset > text.len() && noticed.column > 1);
        self.0.position = Some(self.0.cause.map_or(noticed, |cause| LineColumn::of(cause, text)));
        self
    }

    /// Counts lines from the top of a file, for a document that has this many lines above it.
    pub fn below(mut self, lines: usize) -> Self {
        if let Some(position) = &mut self.0.position {
            position.line += lines;
        }
        self
    }

    pub fn position(&self) -> Option<LineColumn> {
        self.0.position
    }

    /// Tells whether the text is past a limit, which must stop a render even where Helm would carry on.
    pub fn is_limit(&self) -> bool {
        self.0.phase == YamlPhase::Limit
    }

    /// Says what is wrong and how to mend it, without the position.
    pub fn reason(&self) -> String {
        match self.0.advice {
            "" => self.0.problem.to_string(),
            advice => format!("{}; {advice}", self.0.problem),
        }
    }

    /// Returns the text that Helm hands to a template for this failure. It may quote the input.
    pub fn go_message(&self) -> String {
        const TO_JSON: &str = "error converting YAML to JSON";
        let problem = self.0.go_problem.as_deref().unwrap_or(&self.0.problem);
        match (self.0.phase, self.0.go_line) {
            (YamlPhase::Meaning | YamlPhase::Limit, _) | (YamlPhase::Tokens | YamlPhase::Grammar, 0) => {
                format!("{TO_JSON}: yaml: {problem}")
            }
            (YamlPhase::Tokens, line) => format!("{TO_JSON}: yaml: line {}: {problem}", line + 1),
            (YamlPhase::Grammar, line) => format!("{TO_JSON}: yaml: line {line}: {problem}"),
            (YamlPhase::Json, _) => format!("{TO_JSON}: {problem}"),
            (YamlPhase::Shape, _) => format!("error unmarshaling JSON: while decoding JSON: {problem}"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(LineColumn { line, column }) = self.0.position {
            write!(formatter, "line {line}, column {column}: ")?;
        }
        formatter.write_str(&self.reason())
    }
}

impl std::error::Error for Error {}

impl From<TooDeep> for Error {
    fn from(too_deep: TooDeep) -> Self {
        Self::new(YamlPhase::Limit, too_deep.to_string())
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(YamlPhase::Shape, message.to_string())
    }

    fn invalid_type(found: serde::de::Unexpected<'_>, expected: &dyn serde::de::Expected) -> Self {
        use serde::de::Unexpected;
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            Unexpected::Unit | Unexpected::Option => "null",
            _ => "a string",
        };
        Self::custom(format_args!("expected {expected}, found {found}"))
    }
}
