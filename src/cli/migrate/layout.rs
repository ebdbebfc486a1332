//! Works out which lines and comments of a YAML text belong to which node.

use std::ops::Range;

use crate::engine::yaml::{Located, NodeForm};

/// A member is an entry of a mapping or an item of a list, in block style.
pub struct BlockMember<'a> {
    pub key: Option<&'a Located>,
    pub value: &'a Located,
    /// Covers the member's lines, with the blank lines and comments above. After a list's dash it starts within a line.
    pub extent: Range<usize>,
}

/// Returns the members of a collection, which follow each other without a gap. Only block style has members.
pub fn members<'a>(text: &str, collection: &'a Located) -> Vec<BlockMember<'a>> {
    if collection.form != NodeForm::Block {
        return Vec::new();
    }
    let pairs: Vec<_> = if collection.value.is_object() {
        collection.entries().map(|(key, value)| (Some(key), value)).collect()
    } else {
        collection.children.iter().map(|item| (None, item)).collect()
    };
    let column = column_of(text, collection.span.start);
    let mut start = start_with_comments(text, collection.span.start);
    let member = |(key, value): (_, &'a Located)| {
        let extent = start..end_with_comments(text, value.span.end, column).max(start);
        start = extent.end;
        BlockMember { key, value, extent }
    };
    pairs.into_iter().map(member).collect()
}

/// Returns the range of all the lines of a collection in block style.
pub fn extent(text: &str, collection: &Located) -> Option<Range<usize>> {
    let members = members(text, collection);
    Some(members.first()?.extent.start..members.last()?.extent.end)
}

/// Finds every comment on the lines of a node, from its `#` to the end of its line.
pub fn comments(text: &str, root: &Located) -> Vec<Range<usize>> {
    let mut scalars = Vec::new();
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        pending.extend(node.children.iter().rev());
        if node.form == NodeForm::Scalar && !node.span.is_empty() {
            // The header of a block scalar may have a comment.
            let is_block = text[node.span.clone()].starts_with(['|', '>']);
            let start = if is_block { line_end(text, node.span.start) } else { node.span.start };
            scalars.push(start..node.span.end.max(start));
        }
    }
    let mut comments: Vec<Range<usize>> = Vec::new();
    let lines = extent(text, root).unwrap_or(root.span.clone());
    for offset in text[lines.clone()].match_indices('#').map(|(distance, _)| lines.start + distance) {
        let next_scalar = scalars.get(scalars.partition_point(|scalar| scalar.end <= offset));
        let is_taken = |range: &Range<usize>| range.contains(&offset);
        if !next_scalar.is_some_and(is_taken) && !comments.last().is_some_and(is_taken) {
            comments.push(offset..text[..line_end(text, offset)].trim_end().len());
        }
    }
    comments
}

/// Returns the text with each range replaced. The ranges must be in order and must not overlap.
pub fn splice(text: &str, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let mut edited = String::new();
    let mut copied = 0;
    for (range, replacement) in edits {
        edited += text.get(copied..range.start).unwrap_or_default();
        edited += &replacement;
        copied = range.end;
    }
    edited + &text[copied..]
}

pub fn column_of(text: &str, offset: usize) -> usize {
    offset - line_start(text, offset)
}

pub fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |line_feed| line_feed + 1)
}

/// Returns the offset of the next line.
pub fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find('\n').map_or(text.len(), |distance| offset + distance + 1)
}

fn start_with_comments(text: &str, offset: usize) -> usize {
    let start = line_start(text, offset);
    if !text[start..offset].trim().is_empty() {
        return offset;
    }
    let above = text[..start].split_inclusive('\n').rev();
    let comments = above.take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    start - comments.map(str::len).sum::<usize>()
}

/// A comment that is indented deeper than a member belongs to it, and any other to the next member.
fn end_with_comments(text: &str, offset: usize, column: usize) -> usize {
    let mut end = line_end(text, offset);
    let mut position = end;
    for line in text[end..].split_inclusive('\n') {
        position += line.len();
        let content = line.trim_start();
        if content.starts_with('#') && line.len() - content.len() > column {
            end = position;
        } else if !content.is_empty() {
            break;
        }
    }
    end
}
