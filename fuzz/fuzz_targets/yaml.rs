//! No text makes a YAML reader or writer panic, and what is written reads back as the same data.
#![no_main]

#[path = "../../src/engine/value/mod.rs"]
mod value;
#[path = "../../src/engine/yaml/mod.rs"]
mod yaml;
mod engine {
    pub(crate) use crate::{value, yaml};
}

use value::{Map, Numbers, Value};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let _ = (yaml::decode(text), yaml::read_all(text, Numbers::Whole), yaml::read_values(text));
    let _ = yaml::check_aliases(text, 1, 1 << 10);
    let head = yaml::head(text);
    match yaml::read(text, Numbers::Float) {
        Ok(value) => {
            assert!(head.is_err() || head.is_ok_and(|head| head.empty == value.is_nil()));
            assert_round_trip(&value);
        }
        Err(error) => {
            assert!(head.is_err(), "the quick check accepts what the reader refuses: {error}");
            let _ = error.go_message();
        }
    }
    assert_round_trip(&Map::from_iter([(text, vec![Value::from(text)])]).into());
});

fn assert_round_trip(value: &Value) {
    let (Ok(standard), Ok(pretty)) = (yaml::write(value), yaml::write_pretty(value)) else { return };
    let as_json = |value: &Value| value::json::write(value, value::json::Style::Compact).unwrap();
    let json = as_json(value);
    // Helm itself does not read these back: a key `<<`, U+0085, and a tab that starts a block's first line.
    let is_lossy = |lossy: &str| bstr::ByteSlice::contains_str(&json[..], lossy);
    if [r#""\u003c\u003c":"#, "\u{85}", r#""\t"#].into_iter().any(is_lossy) {
        return;
    }
    let expected = value::json::read(&json, Numbers::Float).unwrap();
    for text in [standard, pretty] {
        assert_eq!(yaml::read(&text, Numbers::Float).unwrap(), expected, "{}", text.escape_ascii());
    }
}
