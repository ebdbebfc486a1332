//! These tests cover what the recorded dialect cases cannot show: the wording of errors, limits, and small stacks.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::engine::value::{Map, Numbers, Parameter, json};

/// This library has one function, `where`, which returns its call site.
struct Probe(TemplateLimits);

impl Library for Probe {
    fn signatures(&self) -> Vec<&'static Signature> {
        vec![&Signature { name: "where", parameters: &[Parameter::Any], variadic: true }]
    }
}

impl Host for Probe {
    fn call(&mut self, _index: usize, _arguments: &mut [Value], site: Site<'_>) -> Result<Value, String> {
        Ok(site.to_string().into())
    }

    fn limits(&self) -> TemplateLimits {
        self.0
    }
}

fn render_under(limits: TemplateLimits, source: impl Into<Str>) -> Result<String, Error> {
    let dot =
        json::read(br#"{"list": [1, null], "text": "a", "again": "{{ tpl .again . }}"}"#, Numbers::Float).unwrap();
    let cycle = Map::new();
    cycle.insert("itself", cycle.clone());
    dot.as_map().unwrap().insert("cycle", cycle);
    let mut templates = Templates::new(&Probe(limits));
    templates.add("a.yaml", source.into())?;
    Ok(Str::from(templates.render("a.yaml", &dot, &mut Probe(limits))?).to_string())
}

fn render(source: &str) -> Result<String, Error> {
    render_under(TemplateLimits::default(), source)
}

fn assert_error(result: Result<String, Error>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    let text = error.to_string();
    assert!(error.kind() == kind && parts.iter().all(|part| text.contains(part)), "{:?}: {text}", error.kind());
    assert!(text.len() < 2_000, "{text}");
}

#[test]
fn an_error_shows_its_line_and_the_calls_that_led_there() {
    let source = "{{ define \"x\" }}\né: {{ .gone.name }}\n{{ end }}\n{{ tpl `{{ include \"x\" . }}` . }}";
    let expected = r#"nil pointer evaluating interface {}.name
 --> a.yaml:2:7
  |
2 | é: {{ .gone.name }}
  |       ^^^^^^^^^^
  |
  = note: in "x", included from (the string given to tpl):1:4
  = note: in tpl, called from a.yaml:4:4
  = help: what comes before .name is missing or null: set it, or put it in parentheses, as in (.a.b).name"#;
    assert_eq!(render(source).unwrap_err().to_string(), expected);
}

#[test]
fn errors_say_where_and_how_to_mend() {
    use ErrorKind::*;
    for (source, kind, parts) in [
        ("a\n {{ if 1 }}\nb", Parse, ["this if has no {{ end }}", "a.yaml:2:5"]),
        ("a\n{{ .a\n", Parse, ["unclosed action", "a.yaml:2:1"]),
        ("{{ (.a }}", Parse, ["unclosed left paren", "a.yaml:1:4"]),
        ("{{ prinft }}", Parse, ["function \"prinft\" not defined", "did you mean print"]),
        ("{{ $name := 1 }}{{ $nmae }}", Parse, ["undefined variable \"$nmae\"", "did you mean $name?"]),
        ("{{ .my-key }}", Parse, ["bad character U+002D '-'", "index .Values"]),
        (r#"{{ "\d" }}"#, Parse, ["invalid escape", "backquotes"]),
        ("{{ define `label` }}{{ end }}{{ include `lable` . }}", Other, ["not defined", "did you mean \"label\"?"]),
        ("{{ range .list }}{{ .Values }}{{ end }}", Other, ["field Values in type float64", "$.Values"]),
        ("{{ eq (index .list 0) 1 }}", Function, ["float64 and int", "convert with int"]),
        ("{{ tpl `{{ end }}` . }}", Other, ["(the string given to tpl):1:1", "called from a.yaml:1:4"]),
        ("{{ index .gone 0 }}", Nil, ["index of untyped nil", "a.yaml:1:4"]),
        ("{{ printf .gone }}", Nil, ["expected string; got nil", "a.yaml:1:11"]),
    ] {
        assert_error(render(source), kind, &parts);
    }
}

#[test]
fn the_excerpt_of_a_secret_tpl_string_can_be_left_out() {
    let error = render("{{ tpl (print `hunter` 2 `{{`) . }}").unwrap_err();
    assert!(error.clone().without_secret_excerpt(|_| false).to_string().contains("hunter2"));
    assert!(!error.without_secret_excerpt(|text| text.contains("hunter2")).to_string().contains("hunter"));
}

#[test]
fn a_call_in_a_tpl_string_has_the_site_of_the_tpl() {
    assert_eq!(render("{{ where }}\n{{ tpl `  {{ where }}` . }}").unwrap(), "a.yaml:1:4\n  a.yaml:2:4");
}

#[test]
fn each_limit_names_its_flag() {
    let mutual = "{{ define `a` }}{{ include `b` . }}{{ end }}{{ define `b` }}{{ include `a` . }}{{ end }}";
    let nested_ifs = ["{{ if 1 }}".repeat(100), "{{ end }}".repeat(100)];
    for (source, flag) in [
        (format!("{mutual}{{{{ include `a` . }}}}"), "--max-include-depth"),
        ("{{ define `a` }}{{ template `a` }}{{ end }}{{ template `a` }}".into(), "--max-template-depth"),
        (nested_ifs.join("{{ template `a.yaml` }}"), "--max-template-depth"),
        ("{{ tpl .again . }}".into(), "--max-template-depth"),
        (format!("{{{{ {}1{} }}}}", "(".repeat(200_000), ")".repeat(200_000)), "--max-depth"),
        ("{{ if 1 }}".repeat(200_000), "--max-depth"),
        ("{{ .cycle }}".into(), "--max-depth"),
        ("{{ range 1000000000 }}text{{ end }}".into(), "--max-output"),
        ("{{ $s := `a` }}{{ range 64 }}{{ $s = printf `%s%s` $s $s }}{{ end }}".into(), "--max-output"),
        ("{{ define `a` }}{{ range 1000000 }}text{{ end }}{{ end }}{{ include `a` . | len }}".into(), "--max-output"),
    ] {
        let limits = TemplateLimits { output_bytes: 1 << 20, include_depth: 100, template_depth: 5_000 };
        assert_error(render_under(limits, source), ErrorKind::Limit, &[flag]);
    }
}

#[test]
fn nesting_up_to_the_limits_works_on_a_small_stack() {
    let parentheses = format!("{{{{ {}1{} }}}}", "(print ".repeat(10_000), ")".repeat(10_000));
    assert_eq!(render(&parentheses).unwrap(), "1");
    assert_eq!(render(&["{{ if 1 }}".repeat(10_000), "{{ end }}".repeat(10_000)].join("1")).unwrap(), "1");
    assert_eq!(render(&format!("{{{{ 1 {} }}}}", "| print ".repeat(50_000))).unwrap(), "1");
}

#[test]
fn a_name_may_be_included_as_deeply_as_the_limit_says() {
    let source = "{{ define `a` }}{{ if lt (len .) 3 }}{{ include `a` (print . `x`) }}{{ else }}{{ . }}{{ end }}{{ end }}\
                  {{ include `a` `x` }}{{ include `a` `y` }}";
    let under = |include_depth| render_under(TemplateLimits { include_depth, ..TemplateLimits::default() }, source);
    assert_eq!(under(3).unwrap(), "xxxyxx");
    assert!(under(2).is_err());
}

fn fragments() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &str = "{{|{{|{{- | -}}|}}|}}| | |\n|(|)|.|.list|.text|$|$x| := |=|,|\"|`|'|\\|1|-|0x|e|i|é|/*|*/|nil|\
                          if |else|end|range |with |define |template |block |break|printf |index |\"%[1]*.3v\"|tpl ";
    let pieces: Vec<&[u8]> = PIECES.split('|').map(str::as_bytes).chain([&b"|"[..], b"\xff"]).collect();
    prop::collection::vec(prop::sample::select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_renders_or_gives_an_error_with_a_position(action in fragments()) {
        if let Err(error) = render_under(TemplateLimits::default(), [b"{{", &action[..], b"}}"].concat()) {
            prop_assert!(error.to_string().contains("--> "), "{error}");
        }
    }

    #[test]
    fn a_quoted_string_reads_back_as_itself(bytes in prop::collection::vec(any::<u8>(), 0..12), text in ".{0,8}") {
        let original = [&bytes[..], text.as_bytes()].concat();
        let mut source = b"{{ printf `%x` ".to_vec();
        crate::engine::value::fmt::write_quoted(&mut source, &original);
        source.extend(b" }}");
        prop_assert_eq!(render_under(TemplateLimits::default(), source).unwrap(), data_encoding::HEXLOWER.encode(&original));
    }

    #[test]
    fn a_printed_float_reads_back_as_itself(number in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
        for verb in ["%v", "%.17e", "%x"] {
            let printed = render(&format!("{{{{ printf `{verb}` {number:e} }}}}")).unwrap();
            prop_assert_eq!(crate::engine::value::number::parse_float(printed.as_bytes()), Some(number));
        }
    }
}
