//! Defines template errors, and shows each with its message, its line, and the calls that led there.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use bstr::ByteSlice;

use super::parse::{ParseError, extent};
use super::{FileOrigin, ParsedFile, Site, actions};
use crate::engine::value::Str;

/// This stands in for the file's name when the text was given to `tpl`.
const TPL_STRING: &str = "(the string given to tpl)";
/// An error shows this many calls at each end of a long chain.
const CALLS_AT_EACH_END: usize = 5;

/// Says why a template could not be parsed or run.
#[derive(Clone, Debug)]
pub struct Error(Box<ErrorDetails>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A file has a syntax error.
    Parse,
    /// A value was missing where one is needed.
    Nil,
    /// A function failed.
    Function,
    Limit,
    Other,
}

#[derive(Clone, Debug)]
struct ErrorDetails {
    kind: ErrorKind,
    message: String,
    file: String,
    line: usize,
    column: usize,
    excerpt: Option<Excerpt>,
    /// Holds the whole template text, if it was given to `tpl`.
    tpl_string: Option<String>,
    notes: Vec<String>,
    helps: Vec<String>,
    /// See [`Error::public_phrases`].
    public: Vec<String>,
}

#[derive(Clone, Debug)]
struct Excerpt {
    line: String,
    underlined: Range<usize>,
}

impl Error {
    pub fn new(kind: ErrorKind, site: Site<'_>, message: impl Into<String>) -> Self {
        let (line, column) = site.line_and_column();
        let message = message.into();
        // A string given to `tpl` may be made of anything. A file is parsed before any value can get into a message.
        let mut public = if site.file == TPL_STRING { Vec::new() } else { written_phrases(site) };
        if kind == ErrorKind::Parse {
            public.push(message.clone());
        }
        Self(Box::new(ErrorDetails {
            kind,
            message,
            public,
            file: site.file.into(),
            line,
            column,
            excerpt: Excerpt::new(site),
            tpl_string: None,
            notes: Vec::new(),
            helps: Vec::new(),
        }))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Adds a fact below the excerpt.
    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Adds a place from which the failing file was included.
    pub fn included_from(mut self, site: Site<'_>) -> Self {
        self.0.public.push(site.to_string());
        self.with_note(format!("included from {site}"))
    }

    /// Returns the parts of the printed error that come from the repository, and so are no secret: the location, the
    /// excerpt, and what the message may quote of the template.
    pub fn public_phrases(&self) -> Vec<String> {
        let mut phrases = self.0.public.clone();
        if self.0.file != TPL_STRING {
            phrases.extend(Renderer::plain().render(&[self.place()]).lines().map(str::to_owned));
        }
        phrases
    }

    /// Lays out the file's name, the position and the excerpt.
    fn place(&self) -> Group<'_> {
        let ErrorDetails { file, line, column, excerpt, .. } = &*self.0;
        let group = Group::with_level(Level::ERROR);
        match excerpt {
            Some(excerpt) => {
                let snippet = Snippet::source(&excerpt.line).path(file).line_start(*line);
                group.element(snippet.annotation(AnnotationKind::Primary.span(excerpt.underlined.clone())))
            }
            None => group.element(annotate_snippets::Origin::path(file).line(*line).char_column(*column)),
        }
    }

    /// Adds a way to mend the template.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.helps.push(help.into());
        self
    }

    /// Leaves out the excerpt of a `tpl` string that holds a secret. Masking the printed error would not do: the
    /// excerpt may show only a part of the secret.
    pub fn without_secret_excerpt(mut self, holds_secret: impl FnOnce(&str) -> bool) -> Self {
        if self.0.tpl_string.take().is_some_and(|text| holds_secret(&text)) {
            self.0.excerpt = None;
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ErrorDetails { message, notes, helps, .. } = &*self.0;
        let group = self.place().elements(notes.iter().map(|note| Level::NOTE.message(note)));
        let group = group.elements(helps.iter().map(|help| Level::HELP.message(help)));
        write!(formatter, "{}\n{}", message.trim_end(), Renderer::plain().render(&[group]))
    }
}

impl std::error::Error for Error {}

/// Returns what a message may quote of a file: its name, its string literals, and the fields in the failing action.
fn written_phrases(site: Site<'_>) -> Vec<String> {
    let mut phrases = vec![site.file.to_owned()];
    for action in actions(site.source) {
        for token in action.tokens.iter().map(|token| &site.source[token.clone()]) {
            if let [b'"' | b'`' | b'\'', literal @ .., _] = token {
                // A verb of `printf` or an escape is not printed as it is written.
                let mut pieces = literal.split(|byte| b"%\\".contains(byte));
                let first = pieces.next();
                let pieces = first.into_iter().chain(pieces.filter_map(|piece| piece.get(1..)));
                phrases.extend(pieces.map(|piece| piece.trim().to_str_lossy().into_owned()));
            } else if action.span.contains(&site.offset) && token.contains(&b'.') {
                let chain = token.to_str_lossy();
                phrases.extend(chain.split('.').skip(1).map(|field| format!(".{field}")));
                phrases.push(chain.into_owned());
            }
        }
    }
    phrases
}

impl Excerpt {
    fn new(site: Site<'_>) -> Option<Self> {
        let (before, after) = site.source.split_at_checked(site.offset)?;
        let before = before.rsplit(|byte| *byte == b'\n').next()?.to_str_lossy();
        let after = after.lines().next().unwrap_or_default();
        let token_length = after[..extent(site.source, site.offset).min(after.len())].to_str_lossy().len();
        let line = format!("{before}{}", after.to_str_lossy());
        let end = line.ceil_char_boundary(before.len() + token_length);
        (!line.is_empty()).then_some(Self { underlined: before.len()..end, line })
    }
}

/// Carries an error out of a running template. Adding a call to it is cheap, since a chain of calls may be very long.
pub(super) struct ExecError {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    text: ErrorSource,
    offset: u32,
    /// These calls led to the error. The innermost is first.
    calls: Vec<CallFrame>,
}

enum ErrorSource {
    Parsed(Rc<ParsedFile>),
    UnparsedTplString(Str),
}

struct CallFrame {
    file: Rc<ParsedFile>,
    offset: u32,
    /// Names the template that was called, or is `None` for `tpl`.
    name: Option<Str>,
    repeats: usize,
}

impl ExecError {
    pub fn new(kind: ErrorKind, file: Rc<ParsedFile>, offset: u32, message: String) -> Box<Self> {
        Box::new(Self { kind, message, help: None, text: ErrorSource::Parsed(file), offset, calls: Vec::new() })
    }

    #[cold]
    pub fn in_tpl_string(error: ParseError, text: Str) -> Box<Self> {
        let ParseError { kind, offset, message, help } = error;
        let kind = if kind == ErrorKind::Parse { ErrorKind::Other } else { kind };
        Box::new(Self {
            kind,
            message,
            help,
            text: ErrorSource::UnparsedTplString(text),
            offset: offset as u32,
            calls: Vec::new(),
        })
    }

    pub fn with_help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    #[cold]
    pub fn called_from(mut self: Box<Self>, file: &Rc<ParsedFile>, offset: u32, name: Option<&Str>) -> Box<Self> {
        match self.calls.last_mut() {
            Some(last)
                if Rc::ptr_eq(&last.file.tree, &file.tree) && (last.offset, last.name.as_ref()) == (offset, name) =>
            {
                last.repeats += 1;
            }
            _ => self.calls.push(CallFrame { file: file.clone(), offset, name: name.cloned(), repeats: 1 }),
        }
        self
    }

    pub fn into_error(self) -> Error {
        let site = match &self.text {
            ErrorSource::Parsed(file) => own_site(file, self.offset),
            ErrorSource::UnparsedTplString(text) => Site::new(TPL_STRING, text, self.offset as usize),
        };
        let mut error = Error::new(self.kind, site, self.message);
        if site.file == TPL_STRING {
            error.0.tpl_string = Some(site.source.to_str_lossy().into_owned());
        }
        error.0.helps.extend(self.help);
        let in_files = self.calls.iter().filter(|call| matches!(call.file.origin, FileOrigin::Named(_)));
        let ends = in_files.clone().take(CALLS_AT_EACH_END + 1).chain(in_files.rev().take(CALLS_AT_EACH_END + 1));
        error.0.public.extend(ends.map(CallFrame::to_string));
        error.0.notes = match self.calls.len().checked_sub(2 * CALLS_AT_EACH_END) {
            Some(hidden @ 2..) => {
                let (inner, rest) = self.calls.split_at(CALLS_AT_EACH_END);
                let (middle, outer) = rest.split_at(hidden);
                let gap = format!("... and {} more calls ...", middle.iter().map(|call| call.repeats).sum::<usize>());
                inner
                    .iter()
                    .map(CallFrame::to_string)
                    .chain([gap])
                    .chain(outer.iter().map(CallFrame::to_string))
                    .collect()
            }
            _ => self.calls.iter().map(CallFrame::to_string).collect(),
        };
        error
    }
}

impl fmt::Display for CallFrame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = own_site(&self.file, self.offset);
        match &self.name {
            Some(name) => write!(formatter, "in {name:?}, included from {site}")?,
            None => write!(formatter, "in tpl, called from {site}")?,
        }
        if self.repeats > 1 { write!(formatter, " ({} times)", self.repeats) } else { Ok(()) }
    }
}

/// Returns a position in the text itself. For a `tpl` string, `ParsedFile::site` would give the `tpl` call instead.
fn own_site(file: &ParsedFile, offset: u32) -> Site<'_> {
    match file.origin {
        FileOrigin::Named(_) => file.site(offset),
        FileOrigin::Tpl(..) => Site::new(TPL_STRING, &file.tree.source, offset as usize),
    }
}
