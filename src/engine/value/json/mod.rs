//! Reads and writes JSON as Go's encoding/json does.

mod bridge;
mod read;
mod write;

pub use bridge::{from_serde, to_serde};
pub use read::read;
pub use write::{Style, write};

use super::TooDeep;

/// The messages are Go's, because `fromJson` hands them to templates.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Syntax { message: String, offset: usize },
    #[error("json: cannot unmarshal number {0} into Go value of type float64")]
    NumberTooLarge(String),
    #[error("json: unsupported value: {0}")]
    UnsupportedValue(String),
    #[error("json: unsupported type: {0}")]
    UnsupportedType(&'static str),
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::value::{Numbers, Value};

    fn rewritten(text: &str, style: Style) -> String {
        match read(text.as_bytes(), Numbers::Float) {
            Ok(value) => String::from_utf8(write(&value, style).unwrap()).unwrap(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn text_is_read_and_written_as_go_does() {
        for (text, expected) in [
            (r#" {"b": 1e6, "a": [true, null, -0.0], "b": 1e21} "#, r#"{"a":[true,null,-0],"b":1e+21}"#),
            ("[1e6,1e-6,1e-7,1.5e-10]", "[1000000,0.000001,1e-7,1.5e-10]"),
            (r#""<\/\b\u2028\ud83d\ude00\ud83d""#, "\"\\u003c/\\b\\u2028😀\u{fffd}\""),
            ("", "unexpected end of JSON input"),
            ("[1,]", "invalid character ']' looking for beginning of value"),
            ("{'a':1}", r"invalid character '\'' looking for beginning of object key string"),
            ("01", "invalid character '1' after top-level value"),
            ("tru", "invalid character ' ' in literal true (expecting 'e')"),
            ("\"\n\"", r"invalid character '\n' in string literal"),
            ("1e999", "json: cannot unmarshal number 1e999 into Go value of type float64"),
            (&"[".repeat(20_000), "invalid character '[' exceeded max depth"),
        ] {
            assert_eq!(rewritten(text, Style::Compact), expected);
        }
    }

    #[test]
    fn styles() {
        assert_eq!(rewritten(r#"["<&>"]"#, Style::Raw), r#"["<&>"]"#);
        assert_eq!(
            rewritten(r#"{"a":[1,{}],"b":[]}"#, Style::Pretty),
            "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"b\": []\n}"
        );
    }

    #[test]
    fn whole_numbers_can_stay_integers() {
        let expected = vec![Value::Int64(1), Value::Float(1.0), Value::Float(1e19)];
        assert_eq!(read(b"[1, 1.0, 10000000000000000000]", Numbers::Whole), Ok(expected.into()));
    }
}
