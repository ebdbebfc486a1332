//! This module collects a render's documents, and writes the stream that Argo CD reads.

use bstr::ByteSlice;

use super::error::{Error, Result};
use super::text;
use crate::engine::functions::lookup::ObjectId;
use crate::engine::value::{Map, Numbers, Str, Value};
use crate::engine::yaml::{self, Head};

#[derive(Default)]
pub struct Manifests {
    documents: Vec<Manifest>,
}

/// A document is one piece of the output. It keeps its original text, and only its head is parsed.
pub struct Manifest {
    /// This names the file that produced the document, and may be empty.
    source: String,
    text: Str,
    /// A file from `crds/` has no head, because it is not parsed and may hold several documents.
    head: Option<Head>,
}

impl Manifests {
    pub fn push(&mut self, document: Manifest) {
        self.documents.push(document);
    }

    pub fn extend(&mut self, documents: impl IntoIterator<Item = Manifest>) {
        self.documents.extend(documents);
    }

    /// Adds the documents in a file's output, each of which must be a Kubernetes object.
    pub fn add_objects(&mut self, source: &str, output: &Str) -> Result<()> {
        for piece in split(output) {
            // Helm forgives an indented first line, and YAML a document that is indented as a whole.
            let trimmed = Manifest::read(source, output, piece.trim_start());
            let mut document = trimmed.or_else(|error| match Manifest::read(source, output, piece) {
                Ok(document) if document.check_object().is_ok() => Ok(document),
                _ => Err(error),
            })?;
            if document.head().is_some_and(|head| head.empty && !head.more) {
                continue;
            }
            document.check_object().map_err(|problem| {
                let start = offset_in(output, piece.trim_start());
                let line = output[..start].find_iter("\n").count() + 1;
                Error::at(
                    place(source),
                    format_args!("the document at line {line} is not a Kubernetes object: {problem}"),
                )
            })?;
            document.text = output.share(document.text.strip_suffix(b"\n").unwrap_or(&document.text));
            self.push(document);
        }
        Ok(())
    }

    /// Drops the white space after the last document, which can be part of a block scalar.
    pub fn trim_end(&mut self) {
        if let Some(last) = self.documents.last_mut() {
            last.text = last.text.share(last.text.trim_end_with(char::is_whitespace));
        }
    }

    /// Returns the head of each object that Argo CD will see. The CRDs in `crds/` are large, and are skipped.
    pub fn heads(&self) -> Vec<Head> {
        let heads = self.documents.iter().flat_map(|document| match document.head() {
            Some(head) if head.has_items => heads_in(&document.text, |_| true),
            Some(head) => vec![head.clone()],
            None => heads_in(&document.text, |text| !text.contains("CustomResourceDefinition")),
        });
        heads.collect()
    }

    /// Returns the objects that Argo CD will see and that `is_wanted` accepts. Files of `crds/` are skipped.
    pub fn objects(&self, is_wanted: impl Fn(ObjectId) -> bool) -> Vec<Value> {
        let may_hold = |head: &Head| head.has_items || is_wanted(ObjectId::of_head(head));
        let documents = self.documents.iter().filter(|document| document.head().is_some_and(may_hold));
        let objects = documents.flat_map(|document| objects_in(&document.text));
        objects.filter(|object| object.as_map().is_some_and(|object| is_wanted(ObjectId::of(object)))).collect()
    }

    /// Changes the objects whose heads are chosen. Only these lose their comments and their layout.
    pub fn edit(&mut self, is_chosen: impl Fn(&Head) -> bool, change: impl Fn(&Map)) -> Result<()> {
        for document in self.documents.iter_mut().filter(|document| document.head().is_some_and(&is_chosen)) {
            let place = place(&document.source);
            // In the stream a line break follows each document, and it can be part of a block scalar.
            let text = [&document.text[..], b"\n"].concat();
            let object = yaml::read(&text, Numbers::Whole).map_err(|error| Error::at(&place, error))?;
            object.as_map().into_iter().for_each(&change);
            let mut text = yaml::write(&object).map_err(|error| Error::at(&place, error))?;
            text.pop();
            document.text = text.into();
        }
        Ok(())
    }

    /// Writes the stream. Each document follows a separator, so that Argo CD never takes the stream for JSON.
    pub fn into_bytes(self) -> Vec<u8> {
        let size = self.documents.iter().map(|document| document.source.len() + document.text.len() + 16).sum();
        let mut stream = Vec::with_capacity(size);
        for Manifest { source, text, .. } in self.documents {
            stream.extend_from_slice(b"---\n");
            if !source.is_empty() {
                // A line break in a file's name must not end the comment.
                let breaks = |character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}');
                stream.extend_from_slice(format!("# Source: {}\n", source.replace(breaks, "?")).as_bytes());
            }
            stream.extend_from_slice(&text);
            stream.push(b'\n');
        }
        stream
    }
}

impl Manifest {
    pub fn unread(source: &str, text: Str) -> Self {
        Self { source: source.to_owned(), text, head: None }
    }

    /// Checks that `piece`, a slice of `output`, is YAML with a head that Helm would accept.
    pub fn read(source: &str, output: &Str, piece: &[u8]) -> Result<Self> {
        let head = yaml::head(piece).map_err(|error| {
            let lines_before = output[..offset_in(output, piece)].find_iter("\n").count();
            let error = error.below(lines_before);
            // A Secret gets no excerpt: its values may not be in the mask, and anyone who sees the Application sees its
            // errors.
            let is_secret = piece.lines().any(|line| line.contains_str("kind") && line.contains_str("Secret"));
            if is_secret { Error::at(place(source), error) } else { text::yaml_error(place(source), output, &error) }
        })?;
        Ok(Self { source: source.to_owned(), text: output.share(piece), head: Some(head) })
    }

    pub fn head(&self) -> Option<&Head> {
        self.head.as_ref()
    }

    fn check_object(&self) -> Result<(), String> {
        let Some(head) = &self.head else { return Ok(()) };
        if head.more {
            return Err("more text follows its end, which Argo CD would drop; check the indentation".to_owned());
        }
        if !head.has_items && [&head.api_version, &head.kind, &head.name].iter().all(|field| !field.is_empty()) {
            return Ok(());
        }
        let object = yaml::read(&self.text, Numbers::Whole).map_err(|error| error.to_string())?;
        if let Some(field) = lacking_field(&object) {
            return Err(format!("it has no {field}"));
        }
        let mut numbered = items(&object).into_iter().flatten().zip(1..);
        let problem = numbered.find_map(|(item, number)| Some((number, lacking_field(&item)?)));
        problem.map_or(Ok(()), |(number, field)| Err(format!("item {number} of the list has no {field}")))
    }
}

/// Returns the head of each object in a YAML stream. Documents whose text `may_hold` rejects are not parsed.
pub fn heads_in(stream: &[u8], may_hold: impl Fn(&str) -> bool) -> Vec<Head> {
    let head_of = |object: &Value| yaml::head(&yaml::write(object).ok()?).ok();
    let pieces = split(stream).into_iter().filter(|piece| may_hold(&piece.to_str_lossy()));
    let heads = pieces.flat_map(|piece| match yaml::head(piece) {
        Ok(head) if head.has_items => objects_in(piece).iter().filter_map(head_of).collect(),
        Ok(head) => vec![head],
        Err(_) => Vec::new(),
    });
    heads.collect()
}

/// Returns the objects in a YAML stream, with each list replaced by its items.
fn objects_in(stream: &[u8]) -> Vec<Value> {
    let values = yaml::read_all(stream, Numbers::Whole).unwrap_or_default().into_iter();
    values.flat_map(|value| items(&value).unwrap_or_else(|| vec![value])).collect()
}

fn lacking_field(object: &Value) -> Option<&'static str> {
    let has = |path: &[&str]| object.at(path).is_some_and(|value| value.is_true());
    let is_named = has(&["metadata", "name"]) || has(&["metadata", "generateName"]) || items(object).is_some();
    ["apiVersion", "kind"].into_iter().find(|field| !has(&[field])).or((!is_named).then_some("metadata.name"))
}

/// Returns the items that Argo CD takes in place of a list, or `None` if the object is no list.
fn items(object: &Value) -> Option<Vec<Value>> {
    match object.at(&["items"])? {
        Value::List(items) => Some(items.to_vec()),
        Value::Nil if object.at(&["spec"]).or_else(|| object.at(&["status"])).is_none() => Some(Vec::new()),
        _ => None,
    }
}

/// Splits at each line that starts with `---` or is `...`, and leaves out directives such as `%YAML 1.1`.
fn split(output: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut offset = 0;
    let mut has_content = false;
    for line in output.lines_with_terminator() {
        let is_end = line.strip_prefix(b"...").is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace));
        if line.starts_with(b"---") || is_end {
            pieces.push(&output[start..offset]);
            start = offset + 3;
            has_content = false;
        } else if line.starts_with(b"%") && !has_content {
            start = offset + line.len();
        }
        let content = output[start.max(offset)..offset + line.len()].trim_ascii_start();
        has_content |= !content.is_empty() && !content.starts_with(b"#");
        offset += line.len();
    }
    pieces.push(&output[start..]);
    pieces.retain(|piece| !piece.trim_ascii().is_empty());
    pieces
}

fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr().saturating_sub(whole.as_ptr().addr()).min(whole.len())
}

fn place(source: &str) -> String {
    if source.is_empty() { "the output".to_owned() } else { format!("the output of {source}") }
}
