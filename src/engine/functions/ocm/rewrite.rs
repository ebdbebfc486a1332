//! Rewrites a template's text before it is parsed, as some of Open Cluster Management's functions require.
//!
//! Policy templates are valid YAML, so each action stands in quotes. A function that gives a number, a boolean or a
//! structure therefore removes them: `size: '{{ … | toInt }}'` yields `size: 3`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use memchr::memmem::Finder;

use crate::engine::template;

/// These functions remove the quotes around their action when something is piped into them.
const CONVERSIONS: [&str; 3] = ["toInt", "toBool", "toLiteral"];
/// These functions remove the quotes around their action wherever they are called.
const COPIES: [&str; 2] = ["copyConfigMapData", "copySecretData"];
const AUTOINDENT: &str = "autoindent";

/// Removes the quotes around calls such as `toInt`, and gives `autoindent` its width. Lines keep their numbers.
///
/// Only calls count, not names in text, strings or comments, so a template that Helm accepts is never changed.
pub fn prepare(source: &[u8]) -> Cow<'_, [u8]> {
    static NAMES: LazyLock<Vec<Finder>> =
        LazyLock::new(|| CONVERSIONS.into_iter().chain(COPIES).chain([AUTOINDENT]).map(Finder::new).collect());
    if NAMES.iter().all(|name| name.find(source).is_none()) {
        return Cow::Borrowed(source);
    }
    let actions: Vec<_> =
        template::actions(source).map(|found| ScannedAction::new(source, found.span, &found.tokens)).collect();
    let on_one_line =
        |left: &ScannedAction, right: &ScannedAction| !source[left.span.end..right.span.start].contains(&b'\n');
    let mut edits: Vec<_> = actions.chunk_by(on_one_line).flat_map(|line| edits_for(source, line)).collect();
    if edits.is_empty() {
        return Cow::Borrowed(source);
    }
    edits.sort_by_key(|edit| edit.span.start);
    let mut edited = Vec::with_capacity(source.len());
    let mut copied = 0;
    for Edit { span, text } in edits {
        edited.extend_from_slice(source.get(copied..span.start).unwrap_or_default());
        edited.extend_from_slice(text.as_bytes());
        copied = span.end;
    }
    edited.extend_from_slice(&source[copied..]);
    Cow::Owned(edited)
}

struct Edit {
    span: Range<usize>,
    text: String,
}

impl Edit {
    fn delete(span: Range<usize>) -> Self {
        Self { span, text: String::new() }
    }
}

/// Returns the edits for the actions that share a line.
fn edits_for(source: &[u8], line: &[ScannedAction]) -> Vec<Edit> {
    let (Some(first), Some(last)) = (line.first(), line.last()) else { return Vec::new() };
    let width = indentation(last_line(&source[..first.span.start]));
    let mut edits: Vec<_> = (line.iter().flat_map(|action| &action.autoindents))
        .map(|&end| Edit { span: end..end, text: format!(" {width}") })
        .collect();
    if line.iter().any(|action| action.unquotes) {
        edits.extend(unquote(source, first.span.start..last.span.end).unwrap_or_default());
    }
    edits
}

/// Makes `actions` a plain scalar, if they are the whole value of a key: in quotes, in a block scalar, or both.
fn unquote(source: &[u8], actions: Range<usize>) -> Option<Vec<Edit>> {
    let mut edits = Vec::new();
    let mut before = source[..actions.start].trim_ascii_end();
    let mut after = &source[actions.end..];
    if let [unquoted @ .., quote @ (b'\'' | b'"')] = before {
        after = after.trim_start_with(|character| character == ' ').strip_prefix(&[*quote])?;
        edits.push(Edit::delete(unquoted.len()..before.len()));
        edits.push(Edit::delete(actions.end..source.len() - after.len()));
        before = unquoted.trim_ascii_end();
    }
    if let [key @ .., b'|' | b'>'] | [key @ .., b'|' | b'>', b'-'] = before {
        let depth = indentation(last_line(&source[..actions.start]));
        let mut later_lines = after.lines().map(<[u8]>::trim_ascii_end);
        let ends_line = later_lines.next().is_none_or(<[u8]>::is_empty);
        let ends_block = later_lines.find(|line| !line.is_empty()).is_none_or(|line| indentation(line) < depth);
        if !(ends_line && ends_block) {
            return None;
        }
        edits.push(Edit::delete(key.len()..before.len()));
        before = key.trim_ascii_end();
    }
    if edits.is_empty() || !before.ends_with(b":") {
        return None;
    }
    // Without the quotes to stop them, trim markers would join the value to its key or to the next line.
    if let [b'{', b'{', b'-', b' ', ..] = source[actions.clone()] {
        edits.push(Edit::delete(actions.start + 2..actions.start + 3));
    }
    if let [.., b' ', b'-', b'}', b'}'] = source[actions.clone()] {
        edits.push(Edit::delete(actions.end - 3..actions.end - 2));
    }
    Some(edits)
}

fn last_line(text: &[u8]) -> &[u8] {
    text.rsplit_once_str("\n").map_or(text, |(_, line)| line)
}

fn indentation(line: &[u8]) -> usize {
    line.iter().take_while(|byte| **byte == b' ').count()
}

/// Records where an action is, and which edits its calls need from [`prepare`].
struct ScannedAction {
    span: Range<usize>,
    unquotes: bool,
    /// Lists the end offset of each `autoindent` that has no width.
    autoindents: Vec<usize>,
}

impl ScannedAction {
    fn new(source: &[u8], span: Range<usize>, tokens: &[Range<usize>]) -> Self {
        let mut action = Self { span, unquotes: false, autoindents: Vec::new() };
        let mut is_piped = false;
        for token in tokens {
            let is_one_of = |names: &[&str]| names.iter().any(|name| *name.as_bytes() == source[token.clone()]);
            action.unquotes |= is_one_of(&COPIES) || is_piped && is_one_of(&CONVERSIONS);
            if is_piped && is_one_of(&[AUTOINDENT]) {
                let has_width = source[token.end..].trim_ascii_start().first().is_some_and(u8::is_ascii_digit);
                if !has_width {
                    action.autoindents.push(token.end);
                }
            }
            is_piped = is_one_of(&["|"]);
        }
        action
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_rewritten() {
        let cases = [
            ("a: '{{ 1 | toInt }}'\nb: 'x'", "a: {{ 1 | toInt }}\nb: 'x'"),
            ("a: \"{{ $x|toBool }}\" # why\r\n", "a: {{ $x|toBool }} # why\r\n"),
            ("a: '{{- $x | toLiteral -}}'\n", "a: {{ $x | toLiteral }}\n"),
            ("a: '{{ if $x }}{{ 1 | toInt | add 1 }}{{ end }}'", "a: {{ if $x }}{{ 1 | toInt | add 1 }}{{ end }}"),
            ("data: '{{ copySecretData \"a\" \"b\" }}'", "data: {{ copySecretData \"a\" \"b\" }}"),
            ("a: |-\n  '{{ $x | toBool }}'\nb: 1", "a: \n  {{ $x | toBool }}\nb: 1"),
            ("a: >\n  {{ $x | toInt }}\n", "a: \n  {{ $x | toInt }}\n"),
            ("a: |\n    {{ $x | autoindent }}", "a: |\n    {{ $x | autoindent 4 }}"),
        ];
        for (source, expected) in cases {
            assert_eq!(prepare(source.as_bytes()).as_bstr(), expected);
        }
    }

    #[test]
    fn all_else_is_left_alone() {
        let sources = [
            "a: '{{ `{{ 1 | toInt }}` }}'",
            "a: '{{ \"{{hub \\\" | toInt hub}}\" }}'",
            "a: '{{ .Values.copySecretData | $.toInt }}'",
            "a: '{{/* it's | toInt */}}'",
            "a: '{{ 1 }} | toInt {{ 2 }}'",
            "a: '{{ 1 | toInt }}Gi'",
            "a: '{{ toInt 1 }}'",
            "- '{{ 1 | toInt }}'",
            "a: |\n  {{ 1 | toInt }}\n  more\n",
            "{{ $x | autoindent 2 }}",
            "a: '{{ 1 | toInt \"",
        ];
        for source in sources {
            assert_eq!(prepare(source.as_bytes()).as_bstr(), source);
        }
    }
}
