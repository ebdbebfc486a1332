//! This module converts a render's YAML stream to the JSON objects that Argo CD would make of it.
//!
//! The repo server accepts either format. JSON saves one pass of its YAML parser, which is far slower than ours.

use bstr::ByteSlice;

use crate::engine::value::json::{self, Style};
use crate::engine::value::{Numbers, Value};
use crate::engine::yaml;
use crate::source::Error;

/// Returns one line of JSON for each document that is not empty.
pub fn convert(stream: &[u8]) -> Result<Vec<u8>, Error> {
    let mut lines = Vec::with_capacity(stream.len());
    for document in split(stream)? {
        let unreadable = |problem: &dyn std::fmt::Display| Error::at(place(document), problem);
        let object = yaml::read(document, Numbers::Whole).map_err(|error| unreadable(&error))?;
        if !matches!(object, Value::Nil) {
            lines.append(&mut json::write(&object, Style::Compact).map_err(|error| unreadable(&error))?);
            lines.push(b'\n');
        }
    }
    Ok(lines)
}

/// Splits the stream as Kubernetes does: at each line that starts with `---`, whatever that line means in YAML.
fn split(stream: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let line_starts = stream.find_iter("\n---").map(|position| position + 1);
    let separators = stream.starts_with(b"---").then_some(0).into_iter().chain(line_starts);
    let mut documents = Vec::new();
    let mut start = 0;
    for separator in separators {
        let document = &stream[start..separator];
        let line = stream[separator..].lines_with_terminator().next().unwrap_or_default();
        if line[3..].trim().first().is_some_and(|first| *first != b'#') {
            return Err(Error::at(place(document), "Argo CD takes nothing but a comment after `---` on the same line"));
        }
        documents.push(document);
        start = separator + line.len();
    }
    documents.push(&stream[start..]);
    Ok(documents)
}

fn place(document: &[u8]) -> String {
    match document.lines().next().and_then(|line| line.strip_prefix(b"# Source: ")) {
        Some(source) => format!("the output of {}", source.as_bstr()),
        None => "the output".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_document_that_is_not_empty_is_a_line() {
        let stream = "---\n# Source: a\na: |\n  x\n  ---\n---  # none\r\n\n---\nb: [9007199254740993, 1.0, yes]";
        assert_eq!(
            convert(stream.as_bytes()).unwrap().as_bstr(),
            "{\"a\":\"x\\n---\\n\"}\n{\"b\":[9007199254740993,1,true]}\n"
        );
        assert_eq!(convert(b"").unwrap(), b"");
    }

    #[test]
    fn what_argo_cd_would_refuse_is_an_error_that_names_the_file() {
        for text in ["a: [", "a: .nan", "a: 1\n--- b: 2"] {
            let error = convert(format!("---\n# Source: crds/a.yaml\n{text}\n").as_bytes()).unwrap_err();
            assert!(error.message().starts_with("the output of crds/a.yaml: "), "{error}");
        }
    }
}
