//! Parsing a long Handlebars file piece by piece.
//!
//! The crate counts lines from the start of the text for every tag, so its time grows with the square of the text's size.

use ::handlebars::TemplateError;
use ::handlebars::template::Template;

/// A piece ends at the first place after this many bytes where it can.
const PIECE_BYTES: usize = 1024;

pub struct Piece {
    pub lines_before: usize,
    pub template: Template,
}

/// The pieces' elements, in their order, render as the whole text's do.
pub fn parse(text: &str) -> Result<Vec<Piece>, TemplateError> {
    // A piece fails if the file is wrong, or if a cut fell inside a raw block or a string. The whole text tells which.
    parse_apart(text, PIECE_BYTES)
        .or_else(|_| Template::compile(text).map(|template| vec![Piece { lines_before: 0, template }]))
}

/// Where blocks, or the brackets of a tag, first nest deeper than `limit`. The crate would take long to get that far.
pub fn find_too_deep(text: &str, limit: usize) -> Option<usize> {
    let mut scanner = Scanner::default();
    marks(text).find(|&offset| {
        scanner.read_mark(text, offset);
        scanner.open_blocks.max(scanner.open_brackets) > limit
    })
}

fn parse_apart(text: &str, piece_bytes: usize) -> Result<Vec<Piece>, TemplateError> {
    let mut pieces = Vec::new();
    let mut scanner = Scanner::default();
    let (mut start, mut end, mut lines_before) = (0, 0, 0);
    for (number, line) in text.split_inclusive('\n').enumerate() {
        marks(line).for_each(|offset| scanner.read_mark(line, offset));
        end += line.len();
        let rest = &text[end..];
        if rest.is_empty() || (end - start >= piece_bytes && scanner.may_cut_before(rest)) {
            pieces.push(Piece { lines_before, template: Template::compile(&text[start..end])? });
            (start, lines_before) = (end, number + 1);
        }
    }
    Ok(pieces)
}

fn marks(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices(['{', '}', '(', ')', '[', ']', '~']).map(|(offset, _)| offset)
}

/// Follows the tags just closely enough to tell how deep in them a place is.
#[derive(Default)]
struct Scanner {
    open_blocks: usize,
    open_brackets: usize,
    in_tag: bool,
    /// Half of a `{{!-- --}}` could parse as a short comment, so this errs towards true.
    in_long_comment: bool,
    /// After `~}}` the crate trims every text up to the next tag that is no comment.
    trims_what_follows: bool,
}

impl Scanner {
    fn read_mark(&mut self, text: &str, offset: usize) {
        let (before, from) = text.split_at(offset);
        if let Some(tag) = from.strip_prefix("{{") {
            self.open(tag, before.ends_with('\\'));
        } else if from.starts_with("}}") {
            (self.in_tag, self.open_brackets) = (false, 0);
            self.in_long_comment &= !before.ends_with("--") || before.trim_end_matches('-').ends_with('!');
        } else if let Some(after) = from.strip_prefix('~') {
            self.trims_what_follows |= after.trim_start().chars().next().is_none_or(|next| next == '}');
        } else if from.starts_with([')', ']']) {
            self.open_brackets = self.open_brackets.saturating_sub(1);
        } else if self.in_tag && from.starts_with(['(', '[']) {
            self.open_brackets += 1;
        }
    }

    fn open(&mut self, tag: &str, is_escaped: bool) {
        let comment = tag.strip_prefix('!').map(str::trim_start);
        self.in_long_comment |= comment.is_some_and(|comment| comment.is_empty() || comment.starts_with("--"));
        if is_escaped || self.in_tag || self.in_long_comment {
            return;
        }
        self.in_tag = true;
        self.trims_what_follows &= comment.is_some();
        match tag.trim_start_matches(['~', ' ']).chars().next() {
            Some('#') => self.open_blocks += 1,
            Some('/') => self.open_blocks = self.open_blocks.saturating_sub(1),
            _ => {}
        }
    }

    /// No `~` may trim across a cut.
    fn may_cut_before(&self, rest: &str) -> bool {
        let is_text = |character: char| character != '~' && !character.is_whitespace();
        let is_outside = self.open_blocks == 0 && !self.in_tag && !self.in_long_comment;
        is_outside && !self.trims_what_follows && rest.trim_start_matches(['{', ' ', '\t']).starts_with(is_text)
    }
}

#[cfg(test)]
mod tests {
    use ::handlebars::Handlebars;

    use super::*;

    const LINES: [&str; 13] = [
        "a: {{x}}\n",
        "  {{x}} \r\n",
        "\n",
        "{{x~}}\n",
        " {{~x}}\n",
        "  {{> part}}\n",
        "  {{#if x}}\nb\n{{else}}\nc\n  {{/if}}\n",
        "{{~#if x}}d{{/if~}}\n",
        "{{!-- {{#if x}}\ne --}}\n",
        "{{! g}} h\n",
        "{{len\nx}}\n",
        "\\{{#if x}}\n",
        "f",
    ];

    /// Both as a file and as an indented partial.
    fn rendered(templates: impl IntoIterator<Item = Template>) -> String {
        let mut joined = Template::new();
        joined.elements = templates.into_iter().flat_map(|template| template.elements).collect();
        let mut registry = Handlebars::new();
        registry.register_partial("part", "one\ntwo\n").unwrap();
        registry.register_template("joined", joined);
        registry.render_template("{{> joined}}|\n  {{> joined}}\n", &serde_json::json!({"x": "X"})).unwrap()
    }

    #[test]
    fn pieces_render_as_the_whole_does() {
        for first in LINES {
            for second in LINES {
                for third in LINES {
                    let text = [first, second, third].concat();
                    let pieces = parse_apart(&text, 0).unwrap().into_iter().map(|piece| piece.template);
                    assert_eq!(rendered(pieces), rendered([Template::compile(&text).unwrap()]), "{text:?}");
                }
            }
        }
    }

    #[test]
    fn a_long_file_is_cut_between_its_blocks() {
        let text = "{{!-- a --}}\n{{#if x}}\na: {{x}}\n{{/if}}\n".repeat(1000);
        assert!(parse(&text).unwrap().len() > text.len() / PIECE_BYTES / 2);
    }

    #[test]
    fn a_long_raw_block_stays_whole() {
        let text = ["{{{{raw}}}}", &"a: {{x}}\n".repeat(1000), "{{{{/raw}}}}"].concat();
        assert_eq!(parse(&text).unwrap().len(), 1);
    }
}
