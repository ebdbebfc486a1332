//! Encodes and decodes the DER elements that make up keys and certificates.

use pem::{EncodeConfig, LineEnding, Pem};
use yasna::Tag;
pub use yasna::construct_der as der;
use yasna::models::ObjectIdentifier;

pub fn sequence(elements: &[impl AsRef<[u8]>]) -> Vec<u8> {
    der(|writer| writer.write_sequence(|items| elements.iter().for_each(|item| items.next().write_der(item.as_ref()))))
}

/// Splits a DER sequence into its elements, which reverses [`sequence`].
pub fn elements(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|item| item.read_der())).ok()
}

pub fn identifier(components: &[u64]) -> Vec<u8> {
    der(|writer| writer.write_oid(&ObjectIdentifier::from_slice(components)))
}

pub fn null() -> Vec<u8> {
    der(|writer| writer.write_null())
}

pub fn octet_string(bytes: &[u8]) -> Vec<u8> {
    der(|writer| writer.write_bytes(bytes))
}

pub fn bit_string(bytes: &[u8]) -> Vec<u8> {
    der(|writer| writer.write_bitvec_bytes(bytes, bytes.len() * 8))
}

/// Wraps `element` in an explicit context-specific tag.
pub fn tagged(number: u64, element: &[u8]) -> Vec<u8> {
    der(|writer| writer.write_tagged(Tag::context(number), |inner| inner.write_der(element)))
}

/// Encodes `content` under an implicit tag, which replaces its own.
pub fn implicit(tag: Tag, content: &[u8]) -> Vec<u8> {
    der(|writer| writer.write_tagged_implicit(tag, |inner| inner.write_bytes(content)))
}

pub fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

/// Parses the first PEM block. As in Go, its `BEGIN` and `END` markers must have lines of their own, so that PEM whose
/// lines YAML has joined or indented fails here and not in a pod.
pub fn from_pem(text: &[u8]) -> Option<Pem> {
    let block = pem::parse(text).ok()?;
    let has_line = |mark| {
        let wanted = format!("-----{mark} {}-----", block.tag());
        text.split(|byte| *byte == b'\n').any(|line| line.trim_ascii_end() == wanted.as_bytes())
    };
    (has_line("BEGIN") && has_line("END")).then_some(block)
}
