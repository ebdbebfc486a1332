//! The caller of a template supplies its functions and limits through these traits.

use std::cell::OnceCell;
use std::fmt;

use super::trail::TrailStep;
use crate::engine::value::{Parameter, Value};

/// Declares the functions that templates may name, besides the builtins.
pub trait Library {
    /// A function's place in this list is the index that [`Host::call`] knows it by.
    fn signatures(&self) -> Vec<&'static Signature>;
}

/// Runs the functions of a [`Library`] during one render.
pub trait Host {
    /// Calls a function with arguments that fit its signature. It may take them out of the slice.
    fn call(&mut self, index: usize, arguments: &mut [Value], site: Site<'_>) -> Result<Value, String>;

    fn limits(&self) -> TemplateLimits;

    /// Is asked when a missing value is given for a string. If it agrees, the string is empty and the template goes on.
    fn excuse_missing_string(&mut self) -> bool {
        false
    }

    /// Says whether sites must know the includes and loops around them, for [`Site::address`].
    fn wants_trail(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Signature {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    /// If this is true, the last parameter takes any number of arguments.
    pub variadic: bool,
}

impl Signature {
    /// Returns the parameter that the argument at `position` goes to.
    pub fn parameter(&self, position: usize) -> Parameter {
        self.parameters.get(position).or(self.parameters.last()).copied().unwrap_or(Parameter::Any)
    }

    #[inline]
    pub fn check_count(&self, given: usize) -> Result<(), String> {
        let wanted = self.parameters.len() - usize::from(self.variadic);
        if given == wanted || self.variadic && given > wanted {
            return Ok(());
        }
        let at_least = if self.variadic { "at least " } else { "" };
        Err(format!("wrong number of args for {}: want {at_least}{wanted} got {given}", self.name))
    }
}

/// A site is where a function is called. For a call inside a `tpl` string, it is the `tpl` call in a file.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub file: &'a str,
    pub source: &'a [u8],
    pub offset: usize,
    /// This tells the calls of one `tpl` string apart.
    pub(super) offset_in_tpl: u32,
    line_breaks: Option<&'a LineBreaks>,
    pub(super) trail: &'a [TrailStep],
}

/// Caches the offsets of a text's line breaks. They are found when the first site in the text is shown.
pub type LineBreaks = OnceCell<Vec<usize>>;

impl<'a> Site<'a> {
    pub fn new(file: &'a str, source: &'a [u8], offset: usize) -> Self {
        Self { file, source, offset, offset_in_tpl: 0, line_breaks: None, trail: &[] }
    }

    pub(super) fn in_tpl(self, offset_in_tpl: u32) -> Self {
        Self { offset_in_tpl, ..self }
    }

    pub(super) fn along(self, trail: &'a [TrailStep]) -> Self {
        Self { trail, ..self }
    }

    /// Shares one index of line breaks among a text's sites, so that each need not count the lines from the top.
    pub fn sharing(self, line_breaks: &'a LineBreaks) -> Self {
        Self { line_breaks: Some(line_breaks), ..self }
    }

    /// Returns the line and the column, both from 1. The column counts characters.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = self.source.get(..self.offset).unwrap_or(self.source);
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let column = bstr::ByteSlice::chars(&before[line_start..]).count();
        let own = LineBreaks::new();
        let breaks = self.line_breaks.unwrap_or(&own).get_or_init(|| memchr::memchr_iter(b'\n', self.source).collect());
        (breaks.partition_point(|offset| *offset < line_start) + 1, column + 1)
    }
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_and_column();
        write!(formatter, "{}:{line}:{column}", self.file)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TemplateLimits {
    /// Limits the size of a file's output, and of any string on the way to it.
    pub output_bytes: usize,
    /// Limits how often one name may be included within itself.
    pub include_depth: usize,
    /// Limits how deep `template` actions and `tpl` calls may nest.
    pub template_depth: usize,
}

impl TemplateLimits {
    #[inline]
    pub fn check_size(&self, bytes: usize) -> Result<(), String> {
        if bytes <= self.output_bytes {
            return Ok(());
        }
        Err(format!("the output would be larger than {} bytes (the limit is --max-output)", self.output_bytes))
    }
}

impl Default for TemplateLimits {
    fn default() -> Self {
        Self { output_bytes: 100 << 20, include_depth: 1_001, template_depth: 100_000 }
    }
}
