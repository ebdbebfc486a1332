//! These tests cover what only callers see: positions, heads, typed reading and limits. Helm's own answers are in
//! `tests/cases`.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;

use super::*;
use crate::engine::value::{DEFAULT_MAX_DEPTH, json};

fn as_json(value: impl Into<Value>) -> String {
    String::from_utf8(json::write(&value.into(), json::Style::Raw).unwrap()).unwrap()
}

fn failure(text: &str) -> String {
    read(text.as_bytes(), Numbers::Float).unwrap_err().to_string()
}

#[test]
fn errors_say_where_and_what_and_quote_no_value() {
    for (text, start) in [
        ("é: hunter2: b", "line 1, column 11: mapping values are not allowed in this context; check"),
        ("a: 1\r\nhunter2\r\nb: 2", "line 2, column 1: could not find expected ':'; write 'key: value'"),
        ("a:\n    b: hunter2\n  c: 2", "line 3, column 3: did not find expected key; check"),
        ("a:\n\tb: hunter2", "line 2, column 1: found character that cannot start any token; indent with spaces"),
        ("a: 'hunter2\nb: 2\n", "line 1, column 4: found unexpected end of stream; close"),
        ("a: 1\nb:\u{a0}hunter2", "line 2, column 1: could not find expected ':'; this line has a no-break space"),
        ("```yaml\na: hunter2", "line 1, column 1: found character that cannot start any token; remove this fence"),
        ("a: [hunter2", "line 1, column 12: did not find expected ',' or ']'"),
        ("a: \"hunter2\\q\"", "line 1, column 12: found unknown escape character"),
        ("a: *hunter2", "line 1, column 4: this alias has no anchor above it"),
        ("a: &hunter2 [*hunter2]", "line 1, column 14: this alias stands inside the value that it names"),
        ("a: !!int hunter2", "line 1, column 10: this value is tagged !!int, but is a !!str"),
        ("a: {{ hunter2 }}", "line 1, column 5: a map or a list cannot be a key; quote"),
        ("a:\n  ~: hunter2", "line 2, column 3: a key is missing or null"),
        ("a: [hunter2, .inf]", "line 1, column 14: infinity and NaN are not supported"),
        ("a: 1\nb: hunter2\x07", "line 2, column 11: control characters are not allowed"),
    ] {
        let message = failure(text);
        assert!(message.starts_with(start) && !message.contains("hunter2"), "{text:?}: {message}");
    }
}

#[test]
fn whole_numbers_can_stay_integers() {
    let expected = vec![Value::Int64(9_007_199_254_740_993), Value::Int64(1), Value::Float(1.5), Value::Float(1e19)];
    assert_eq!(read(b"[9007199254740993, 1.0, 1.5, 1e19]", Numbers::Whole).unwrap(), expected.into());
}

#[test]
fn every_document_of_a_stream_is_read() {
    let documents = read_all(b"# top\n---\na: &x 1\n...\n---\n--- [2]\n", Numbers::Whole).unwrap();
    assert_eq!(as_json(documents), r#"[{"a":1},null,[2]]"#);
    assert_eq!(read_all(b"# nothing\n", Numbers::Whole).unwrap(), []);
    for text in ["a: &x 1\n---\nb: *x", " a: 1\nb: 2", "{}\n{}"] {
        assert!(read_all(text.as_bytes(), Numbers::Whole).is_err(), "{text:?}");
    }
}

#[test]
fn errors_in_a_values_file_count_lines_from_its_top() {
    for (text, start) in [
        ("a: 1\n---\n---\nb: [\n}", "line 5, column 1: did not find expected node content"),
        ("a: 1\n--- # two\n- b", "line 3, column 1: expected a map, found a list"),
        ("a: 1\n--- {b: 2}", "line 2, column 1: invalid document separator"),
    ] {
        let message = read_values(text.as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with(start), "{text:?}: {message}");
    }
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = "a: |\n  é\n  😀\n---\nb: 'x\n  y'\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for saved in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let maps: List = read_values(&saved).unwrap().into_iter().map(Value::from).collect();
        assert_eq!(as_json(maps), r#"[{"a":"é\n😀\n"},{"b":"x y"}]"#);
    }
    assert!(read_values(b"\xff\xfea").unwrap_err().to_string().contains("UTF-16"));
}

#[test]
fn typed_fields_take_what_helm_gives_them() {
    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default, rename_all = "camelCase")]
    struct Chart {
        app_version: String,
        keywords: Vec<String>,
        annotations: BTreeMap<String, String>,
        deprecated: bool,
        imports: Vec<serde_json::Value>,
    }
    let text = b"APPVERSION: 1.10\nkeywords: [yes, 0x10, ~]\nannotations:\ndeprecated:\nimports: [{n: 1.5}]\nother: 1";
    let expected = Chart {
        app_version: "1.1".into(),
        keywords: vec!["true".into(), "16".into(), String::new()],
        imports: vec![serde_json::json!({"false": 1.5})],
        ..Chart::default()
    };
    assert_eq!(read_typed::<Chart>(text).unwrap(), expected);
    assert_eq!(read_typed::<Chart>(b"").unwrap(), Chart::default());
    let error = read_typed::<Chart>(b"deprecated: 'true'").unwrap_err();
    assert_eq!(error.to_string(), "line 1, column 13: expected a boolean, found a string");
}

#[test]
fn a_head_is_read_through_aliases_and_merges() {
    let text = "deep: [[[[&meta {name: 7, annotations: {a: on}}]]]]\nkind: K\napiVersion: v1\nitems: []\n\
                metadata: {<<: *meta, namespace: x}\n";
    let expected = Head {
        api_version: "v1".into(),
        kind: "K".into(),
        name: "7".into(),
        namespace: "x".into(),
        annotations: vec![("a".into(), "true".into())],
        has_items: true,
        ..Head::default()
    };
    assert_eq!(head(text.as_bytes()).unwrap(), expected);
}

#[test]
fn a_head_tells_of_empty_documents_and_of_dropped_text() {
    for (text, empty, more) in [
        ("# comment\n", true, false),
        ("null", true, false),
        ("{}\n...\n# comment", false, false),
        ("  a: 1\nb: 2\n", false, true),
        ("{}\n{}", false, true),
    ] {
        let head = head(text.as_bytes()).unwrap();
        assert_eq!((head.empty, head.more), (empty, more), "{text:?}");
    }
}

#[test]
fn a_head_fails_on_what_lies_deep_in_the_document() {
    for flaw in [".inf", "{~: 1}", "{[a]: 1}", "{<<: 1}", "!!int a", "{18446744073709551615: 1}", "*a", "\"\\/\""] {
        assert!(head(format!("a: [[[[[{flaw}]]]]]").as_bytes()).is_err(), "{flaw}");
    }
}

#[test]
fn nesting_is_read_up_to_the_limit_and_refused_past_it() {
    for (open, close) in [("[", "]"), ("{a: ", "}"), ("- ", ""), ("&a [", "]")] {
        let nested = |levels| open.repeat(levels) + &close.repeat(levels);
        assert!(read(nested(DEFAULT_MAX_DEPTH).as_bytes(), Numbers::Float).is_ok(), "{open}");
        for levels in [DEFAULT_MAX_DEPTH + 1, 200_000] {
            assert!(failure(&nested(levels)).contains("--max-depth"), "{open}");
        }
    }
}

#[test]
fn aliases_cannot_deepen_or_multiply_a_document_without_bound() {
    let nested = |inner: &str| "[".repeat(6_000) + inner + &"]".repeat(6_000);
    assert!(failure(&format!("a: &a {}\nb: {}", nested("1"), nested("*a"))).contains("--max-depth"));

    let doubling: String = (1..64).map(|level| format!("- &{level} [*{0}, *{0}]\n", level - 1)).collect();
    assert!(failure(&format!("- &0 a\n{doubling}")).contains("excessive aliasing"));

    let long_text = format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(2_000));
    assert!(failure(&long_text).contains("excessive aliasing"));
}

#[test]
fn a_map_that_contains_itself_is_not_written() {
    let map = Map::new();
    map.insert("itself", vec![Value::from(map.clone())]);
    assert!(matches!(write(&map.clone().into()), Err(WriteError::TooDeep(_))));
    assert!(matches!(write_pretty(&map.into()), Err(WriteError::TooDeep(_))));
}

fn any_text() -> impl Strategy<Value = String> {
    // Helm itself cannot read back a key `<<`, or a block whose first line starts with a tab.
    let piece = prop_oneof!["[ -;=-~]", "[a-z]{1,30} ", "[-0-9.e_:]{1,4}", "\n|  |a\t|\r|é|😀|\u{2028}|null|on|: | #"];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

fn any_json() -> impl Strategy<Value = serde_json::Value> {
    use serde_json::Value as Json;
    let scalar = prop_oneof![
        any::<Option<bool>>().prop_map(Json::from),
        any::<i32>().prop_map(Json::from),
        prop::num::f64::NORMAL.prop_map(Json::from),
        any_text().prop_map(Json::from),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec((any_text(), inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_written_reads_back_the_same(data in any_json()) {
        let value = json::from_serde(&data, Numbers::Float);
        for text in [write(&value).unwrap(), write_pretty(&value).unwrap()] {
            prop_assert_eq!(&read(&text, Numbers::Float).unwrap(), &value, "{}", text.escape_ascii());
        }
    }

    #[test]
    fn the_quick_check_refuses_what_the_reader_refuses(data in any_json(), damage in any_text(), place: prop::sample::Index) {
        let mut text = write(&json::from_serde(&serde_json::json!({"a": [[[data]]]}), Numbers::Float)).unwrap();
        let place = "a:".len() + 1 + place.index(text.len() - "a:".len());
        text.splice(place..place, damage.bytes());
        prop_assert_eq!(head(&text).is_ok(), read(&text, Numbers::Float).is_ok(), "{}", text.escape_ascii());
    }

    #[test]
    fn keys_in_a_cyclic_order_are_all_written(keys in prop::collection::btree_set("v[0-9]{1,2}(alpha[12])?", 0..80)) {
        let map = Value::from(keys.into_iter().map(|key| (key, true)).collect::<Map>());
        prop_assert_eq!(read(&write(&map).unwrap(), Numbers::Float).unwrap(), map);
    }
}
