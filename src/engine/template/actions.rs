//! Finds the `{{ … }}` in a template's text without parsing it, for code that edits the text around them.

use std::ops::Range;

use bstr::ByteSlice;

/// An action is one `{{ … }}`.
pub struct TemplateAction {
    /// The span includes the braces.
    pub span: Range<usize>,
    /// The tokens are comments, string literals, words and single other bytes. White space is left out.
    pub tokens: Vec<Range<usize>>,
}

/// Yields the actions up to the first that is not closed. The parser reports that one.
pub fn actions(source: &[u8]) -> impl Iterator<Item = TemplateAction> {
    let next = move |from: usize| read_action(source, from + source[from..].find("{{")?);
    std::iter::successors(next(0), move |action| next(action.span.end))
}

fn read_action(source: &[u8], start: usize) -> Option<TemplateAction> {
    let mut tokens = Vec::new();
    let mut position = start + 2;
    loop {
        let rest = source.get(position..)?;
        if rest.starts_with(b"}}") {
            return Some(TemplateAction { span: start..position + 2, tokens });
        }
        let end = position + token_length(rest)?;
        if !rest[0].is_ascii_whitespace() {
            tokens.push(position..end);
        }
        position = end;
    }
}

/// Measures the comment, string, word or single byte that `text` starts with.
fn token_length(text: &[u8]) -> Option<usize> {
    match text {
        [] => None,
        [b'/', b'*', rest @ ..] => Some(rest.find("*/")? + 4),
        [b'`', rest @ ..] => Some(rest.find_byte(b'`')? + 2),
        [quote @ (b'"' | b'\''), ..] => {
            let mut position = 1;
            while text.get(position)? != quote {
                position += if text[position] == b'\\' { 2 } else { 1 };
            }
            Some(position + 1)
        }
        _ => {
            let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte) || !byte.is_ascii();
            Some(text.iter().take_while(in_word).count().max(1))
        }
    }
}
