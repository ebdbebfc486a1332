//! Turns a field such as `valuesObject` into a string of YAML that means the same.
//!
//! An ApplicationSet fills in each string of its template on its own, so what it puts into a string of `valuesObject`
//! stays text. In a string of YAML it would be read as YAML, and has to be quoted.

use std::ops::Range;

use serde_json::Value as Json;

use super::application_set::Templating;
use super::layout::{self, column_of, line_end};
use super::node::{double_quoted, literal_block};
use crate::argocd::native::to_yaml;
use crate::engine::template;
use crate::engine::yaml::{self, Located, NodeForm};
use crate::source::{Error, Result};

type Edits = Vec<(Range<usize>, String)>;

pub struct Embedded {
    pub yaml: String,
    /// `yaml` is a copy of this part of the file, comments included. It is `None` if the YAML was written anew.
    pub copied: Option<Range<usize>>,
}

/// Writes `data` as a string of YAML. `written` is the node of `text` that holds `data`, and is copied if possible.
pub fn embed(text: &str, written: Option<&Located>, data: &Json, templating: Option<Templating>) -> Result<Embedded> {
    let mut data = data.clone();
    if templating.is_some() {
        drop_nulls(&mut data);
    }
    let adapt = |yaml: String| match templating {
        Some(templating) => quote_templates(&comment_out_nulls(&yaml)?, &data, templating),
        None => (parse(&yaml)?.value == data).then_some(yaml),
    };
    let copy = written.map(|node| unindented(text, node));
    if let Some((range, yaml)) = copy.and_then(|(range, yaml)| Some((range, adapt(yaml)?))) {
        return Ok(Embedded { yaml, copied: Some(range) });
    }
    let yaml = adapt(to_yaml(&data)?).ok_or_else(|| Error::new("its inline settings cannot be written as a string"))?;
    Ok(Embedded { yaml, copied: None })
}

fn unindented(text: &str, node: &Located) -> (Range<usize>, String) {
    let Some(extent) = layout::extent(text, node) else {
        return (node.span.clone(), format!("{}\n", &text[node.span.clone()]));
    };
    let column = column_of(text, node.span.start);
    let lines = text[extent.clone()].split_inclusive('\n');
    let lines = lines.map(|line| &line[line.bytes().take(column).take_while(|&byte| byte == b' ').count()..]);
    (extent, lines.collect())
}

fn parse(yaml: &str) -> Option<Located> {
    yaml::read_located(yaml).ok()?.pop()
}

/// The ApplicationSet controller drops the keys that are null, where Helm would delete a default for them.
fn drop_nulls(data: &mut Json) {
    match data {
        Json::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn comment_out_nulls(yaml: &str) -> Option<String> {
    fn find(node: &Located, edits: &mut Edits) {
        let mut becomes_empty = node.entries().all(|(_, value)| value.value.is_null());
        for (key, _) in node.entries().filter(|(_, value)| value.value.is_null()) {
            let mark = if std::mem::take(&mut becomes_empty) { "{} # " } else { "# " };
            edits.push((key.span.start..key.span.start, mark.to_owned()));
        }
        node.children.iter().for_each(|child| find(child, edits));
    }
    let mut edits = Edits::new();
    find(&parse(yaml)?, &mut edits);
    edits.sort_by_key(|(range, _)| range.start);
    Some(layout::splice(yaml, edits))
}

/// Quotes the templates in `yaml`. Returns `None` if it does not mean `data`, or its layout has no room for quotes.
fn quote_templates(yaml: &str, data: &Json, templating: Templating) -> Option<String> {
    let root = parse(yaml).filter(|root| root.value == *data)?;
    // Comments become part of the string, where their braces would be filled in too.
    let comments = layout::comments(yaml, &root).into_iter();
    let yaml = layout::splice(yaml, comments.map(|range| (range.clone(), spread_braces(&yaml[range]))));

    let mut edits = Edits::new();
    find_templates(&yaml, &parse(&yaml)?, templating, &mut edits)?;
    let quoted = layout::splice(&yaml, edits);
    (templating == Templating::Go || parse(&quoted)?.value == *data).then_some(quoted)
}

fn spread_braces(comment: &str) -> String {
    comment.replace("{{", "{ {").replace("{{", "{ {")
}

fn find_templates(yaml: &str, collection: &Located, templating: Templating, edits: &mut Edits) -> Option<()> {
    for (index, node) in collection.children.iter().enumerate() {
        let Some(template) = node.value.as_str().filter(|text| node.form == NodeForm::Scalar && text.contains("{{"))
        else {
            find_templates(yaml, node, templating, edits)?;
            continue;
        };
        let is_key = collection.value.is_object() && index % 2 == 0;
        edits.push(match templating {
            _ if collection.form == NodeForm::Flow => return None,
            Templating::Go => (node.span.clone(), quoted_in_go(template)),
            Templating::Placeholders if is_key => (node.span.clone(), format!("'{}'", template.replace('\'', "''"))),
            // Placeholders have no functions, but a block scalar takes any one line as it is.
            Templating::Placeholders => {
                let comment = yaml[node.span.end..line_end(yaml, node.span.end)].trim_end_matches('\n');
                let block = literal_block(template, column_of(yaml, collection.span.start), comment.trim_end())?;
                (node.span.start..node.span.end + comment.len(), block)
            }
        });
    }
    Some(())
}

enum TemplatePiece<'a> {
    Text(&'a str),
    /// This pipeline's value is printed.
    Output(&'a str),
    /// Holds any other action, such as `if`, with its braces.
    Control(&'a str),
}

/// Returns a Go template that prints, as a YAML string in double quotes, what `template` prints.
fn quoted_in_go(template: &str) -> String {
    let pieces = pieces(template);
    if let [TemplatePiece::Output(pipeline)] = pieces[..] {
        return format!("{{{{ {pipeline} | quote }}}}");
    }
    let mut format = String::new();
    let mut arguments = String::new();
    for piece in &pieces {
        match piece {
            TemplatePiece::Text(text) => format += &text.replace('%', "%%"),
            TemplatePiece::Output(pipeline) => {
                format += "%v";
                arguments += &if pipeline.contains([' ', '|', '\n']) || !pipeline.starts_with(['.', '$']) {
                    format!(" ({pipeline})")
                } else {
                    format!(" {pipeline}")
                };
            }
            TemplatePiece::Control(_) => return format!("\"{}\"", pieces.iter().map(escaped).collect::<String>()),
        }
    }
    format!("{{{{ printf {}{arguments} | quote }}}}", double_quoted(&format))
}

/// Returns what a piece becomes between double quotes.
fn escaped(piece: &TemplatePiece<'_>) -> String {
    match piece {
        TemplatePiece::Text(text) => {
            let quoted = double_quoted(text);
            quoted[1..quoted.len() - 1].to_owned()
        }
        TemplatePiece::Output(pipeline) => format!("{{{{ {pipeline} | quote | trimPrefix `\"` | trimSuffix `\"` }}}}"),
        TemplatePiece::Control(action) => (*action).to_owned(),
    }
}

/// Returns whether an action prints a value. `inner` is its text without braces, trim markers and outer spaces.
pub fn prints(inner: &str) -> bool {
    const KEYWORDS: [&str; 10] =
        ["if", "else", "end", "range", "with", "break", "continue", "define", "template", "block"];
    let (word, after_word) = inner.split_at(inner.find([' ', '\t', '\n', '(', ':', '=']).unwrap_or(inner.len()));
    let assigns = word.starts_with('$') && after_word.trim_start().starts_with([':', '=']);
    !KEYWORDS.contains(&word) && !assigns && !inner.starts_with("/*")
}

/// Splits a Go template into text and actions. The text has already lost what the actions' trim markers remove.
fn pieces(template: &str) -> Vec<TemplatePiece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = 0;
    for action in template::actions(template.as_bytes()) {
        let mut before = &template[rest.min(action.span.start)..action.span.start];
        let mut inner = &template[action.span.start + 2..action.span.end - 2];
        rest = action.span.end;
        if let Some(after_marker) = inner.strip_prefix('-').filter(|after| after.starts_with(char::is_whitespace)) {
            inner = after_marker;
            before = before.trim_ascii_end();
        }
        if let Some(before_marker) = inner.strip_suffix('-').filter(|before| before.ends_with(char::is_whitespace)) {
            inner = before_marker;
            rest = template.len() - template[rest..].trim_ascii_start().len();
        }
        let inner = inner.trim();
        pieces.push(TemplatePiece::Text(before));
        pieces.push(if prints(inner) {
            TemplatePiece::Output(inner)
        } else {
            TemplatePiece::Control(&template[action.span])
        });
    }
    pieces.push(TemplatePiece::Text(&template[rest..]));
    pieces.retain(|piece| !matches!(piece, TemplatePiece::Text("")));
    pieces
}
