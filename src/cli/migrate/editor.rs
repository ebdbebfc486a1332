//! Gives one entry of a YAML text a new value. The lines of all that stays the same are kept, and so is every comment.

use std::ops::Range;

use super::layout::{self, BlockMember};
use super::node::NewNode;
use crate::engine::yaml::{Located, NodeForm};

pub struct Editor<'a> {
    pub text: &'a str,
    /// The new value lacks these comments. Those on removed lines are put above the new lines.
    pub comments: Vec<Range<usize>>,
    /// Writes the whole value anew, which spells out the aliases in it.
    pub rewrites_all: bool,
}

impl Editor<'_> {
    /// Returns the range to replace and its replacement, or `None` if the mapping does not spell that key out.
    pub fn replace(&self, mapping: &Located, key: &str, new: &NewNode) -> Option<(Range<usize>, String)> {
        let (old_key, old) = mapping.entry(key)?;
        if mapping.form == NodeForm::Flow {
            return Some((old.span.clone(), self.as_json(old, new)?));
        }
        let members = layout::members(self.text, mapping);
        let member = members.iter().find(|member| member.key.is_some_and(|key| key.span == old_key.span))?;
        let lines = self.member(member, Some(key), new, layout::column_of(self.text, mapping.span.start));
        Some(self.in_place_of(member.extent.clone(), lines))
    }

    /// JSON is also YAML in flow style. It takes several lines if the old value does.
    fn as_json(&self, old: &Located, new: &NewNode) -> Option<String> {
        if !self.text[old.span.clone()].contains('\n') {
            return serde_json::to_string(new).ok();
        }
        let line = &self.text[layout::line_start(self.text, old.span.start)..];
        let margin = &line[..line.len() - line.trim_start().len()];
        Some(serde_json::to_string_pretty(new).ok()?.replace('\n', &format!("\n{margin}")))
    }

    /// Returns the whole lines that take a member's place.
    fn member(&self, old: &BlockMember<'_>, key: Option<&str>, new: &NewNode, column: usize) -> String {
        let Range { start, end } = old.extent;
        let margin = " ".repeat(layout::column_of(self.text, start));
        if !self.rewrites_all && old.key.and_then(|key| key.value.as_str()) == key {
            if !matches!(new, NewNode::Removed) && old.value.value == new.to_json() {
                return margin + &self.text[start..end];
            }
            if let Some((inner, lines)) = self.collection(old.value, new)
                && let (Some(before), Some(after)) = (self.text.get(start..inner.start), self.text.get(inner.end..end))
            {
                return [&margin, before, &lines, after].concat();
            }
        }
        self.remains_of(old, column) + &new.to_block(key, column)
    }

    /// Edits a collection member by member. A new key takes the place of a removed one, or else comes last.
    fn collection(&self, old: &Located, new: &NewNode) -> Option<(Range<usize>, String)> {
        let wanted: Vec<(Option<&str>, &NewNode)> = match new {
            NewNode::Map(entries) if old.value.is_object() && old.entry("<<").is_none() => {
                entries.iter().map(|(key, node)| (Some(key.as_str()), node)).collect()
            }
            NewNode::List(items) if old.value.is_array() => items.iter().map(|item| (None, item)).collect(),
            _ => return None,
        };
        let extent = layout::extent(self.text, old)?;
        let column = layout::column_of(self.text, old.span.start);
        let mut remaining = wanted.iter().peekable();
        let mut lines = String::new();
        for member in layout::members(self.text, old) {
            let old_key = member.key.and_then(|key| key.value.as_str());
            let goes = !wanted.iter().any(|(key, _)| *key == old_key);
            let is_new = |key: &str| old.entry(key).is_none();
            lines += &match remaining.next_if(|(key, _)| *key == old_key || goes && key.is_some_and(is_new)) {
                Some((key, node)) => self.member(&member, *key, node, column),
                None => self.remains_of(&member, column),
            };
        }
        for (key, node) in remaining {
            if !lines.ends_with('\n') {
                lines.push('\n');
            }
            lines += &node.to_block(*key, column);
        }
        Some(self.in_place_of(extent, lines))
    }

    /// Returns what is kept of a removed or rewritten member: the blank line above it, and its comments.
    fn remains_of(&self, old: &BlockMember<'_>, column: usize) -> String {
        let blank_line =
            if self.text[old.extent.clone()].trim_start_matches(' ').starts_with('\n') { "\n" } else { "" };
        let comments = self.comments.iter().filter(|comment| old.extent.contains(&comment.start));
        let lines = comments.map(|comment| format!("{}{}\n", " ".repeat(column), &self.text[comment.clone()]));
        blank_line.to_owned() + &lines.collect::<String>()
    }

    /// What follows a list's dash on its line needs no indentation.
    fn in_place_of(&self, extent: Range<usize>, lines: String) -> (Range<usize>, String) {
        let follows_dash = layout::column_of(self.text, extent.start) > 0;
        (extent, if follows_dash { lines.trim_start().to_owned() } else { lines })
    }
}
