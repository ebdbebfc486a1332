//! This module parses a Handlebars file with the handlebars crate, and finds the positions that errors name.

use ::handlebars::{Template, TemplateError, TemplateErrorReason};

use super::annotate::Annotations;
use crate::engine::template::{self, ErrorKind, LineBreaks, Site};
use crate::engine::{text, value};
use crate::source::error::Error;
use crate::source::templates::TemplateFile;

pub struct HandlebarsFile {
    pub name: String,
    pub text: String,
    pub annotations: Annotations,
    line_breaks: LineBreaks,
}

impl HandlebarsFile {
    pub fn new(source: &TemplateFile) -> Result<Self, Error> {
        let text = text::decode(&source.text).map_err(|error| Error::at(&source.name, error))?;
        Ok(Self {
            name: source.name.clone(),
            // A string literal of Handlebars cannot hold a line break, so none needs to keep its carriage return.
            text: text::with_line_feeds(&text).into_owned(),
            annotations: Annotations::default(),
            line_breaks: LineBreaks::new(),
        })
    }

    pub fn parse(&self) -> Result<Template, template::Error> {
        let unclosed = self.estimate_nesting()?;
        Template::compile(&self.text).map_err(|error| self.syntax_error(&error, unclosed))
    }

    pub fn site(&self, offset: usize) -> Site<'_> {
        Site::new(&self.name, self.text.as_bytes(), offset).sharing(&self.line_breaks)
    }

    /// Converts the crate's line and column to a byte offset. Both count from 1, and the column counts characters.
    pub fn offset(&self, line: usize, column: usize) -> usize {
        let breaks = self.line_breaks.get_or_init(|| memchr::memchr_iter(b'\n', self.text.as_bytes()).collect());
        let start = line.checked_sub(2).map_or(0, |above| breaks.get(above).map_or(self.text.len(), |end| end + 1));
        let within = self.text[start..].char_indices().nth(column.saturating_sub(1));
        within.map_or(self.text.len(), |(offset, _)| start + offset)
    }

    pub fn error(&self, offset: usize, message: impl Into<String>) -> template::Error {
        template::Error::new(ErrorKind::Other, self.site(offset), message)
    }

    pub fn too_deep(&self, offset: usize) -> template::Error {
        self.error(offset, format!("this nests more than {} levels deep (--max-depth)", value::max_depth()))
    }

    /// Refuses nesting so deep that the crate would take minutes to parse it, and returns the innermost tag or block
    /// that seems never to be closed. Comments and strings can mislead it, so a lower limit is left to `annotate`.
    fn estimate_nesting(&self) -> Result<Option<usize>, template::Error> {
        let limit = value::max_depth().max(value::DEFAULT_MAX_DEPTH);
        let mut open_blocks = Vec::new();
        let mut open_tag = None;
        for ((offset, _), piece) in self.text.match_indices("{{").zip(self.text.split("{{").skip(1)) {
            let end = piece.find("}}");
            let tag = piece[..end.unwrap_or(piece.len())].trim_start_matches(['~', ' ']);
            open_tag = end.is_none().then_some(offset);
            if tag.starts_with('#') {
                open_blocks.push(offset);
            } else if tag.starts_with('/') {
                open_blocks.pop();
            }
            if open_blocks.len().max(bracket_depth(tag)) > limit {
                return Err(self.too_deep(offset));
            }
        }
        Ok(open_tag.or(open_blocks.pop()))
    }

    fn syntax_error(&self, error: &TemplateError, unclosed: Option<usize>) -> template::Error {
        let offset = error.pos().map_or(0, |(line, column)| self.offset(line, column));
        // The parser's own reason lists the rules of its grammar, which help nobody.
        let TemplateErrorReason::InvalidSyntax(reason) = error.reason() else {
            return self.error(offset, error.reason().to_string());
        };
        if reason.contains("stack limit") {
            self.too_deep(offset)
        } else if offset >= self.text.trim_end().len() {
            self.error(unclosed.unwrap_or(offset), "the file ends inside this Handlebars block or expression")
        } else {
            self.error(offset, "this is not valid Handlebars")
                .with_help("write \\{{ for braces that are meant for another system")
        }
    }
}

fn bracket_depth(tag: &str) -> usize {
    let depths = tag.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'(' | b'[' | b'{' => *depth += 1,
            b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
