//! Recorded cases cannot show that no function is missing, or what happens where Helm varies or dies. These tests do.

use std::fs;

use crate::support::{Folder, Outcome, project};

const CYCLES: &str = r#"{{ $a := dict }}{{ $_ := set $a "next" $a }}{{ $b := dict }}{{ $_ := set $b "next" $b }}"#;

#[test]
fn every_function_of_helm_exists() {
    let names = fs::read_to_string(project("tests/cases/functions.txt")).unwrap();
    assert_eq!(names.lines().count(), 238);
    // An unknown name is refused even where it is never called.
    let calls: String = names.lines().map(|name| format!("{{{{ if false }}}}{{{{ {name} }}}}{{{{ end }}}}")).collect();
    assert_eq!(text(&calls), "");
}

#[test]
fn no_function_reads_the_environment() {
    for name in ["env", "expandenv"] {
        render(&format!(r#"{{{{ if false }}}}{{{{ {name} "HOME" }}}}{{{{ end }}}}"#))
            .fails_with(&[name, "not defined"]);
    }
}

#[test]
fn keys_and_values_come_in_the_order_of_the_keys() {
    let template = r#"{{ $map := dict "b" 1 "c" 2 "a" 3 }}{{ keys $map (dict "A" 0) }} {{ values $map }}"#;
    assert_eq!(text(template), "[a b c A] [3 1 2]");
}

#[test]
fn a_result_past_the_output_limit_is_refused_before_it_is_built() {
    for call in [
        "until 99999999999",
        "until -9223372036854775808",
        "untilStep -9223372036854775808 9223372036854775807 1",
        "seq 99999999999",
        r#"repeat 9223372036854775807 "ab""#,
        r#"indent 99999999999 "a""#,
        r#"nindent 9223372036854775807 "a\nb\nc""#,
        r#"replace "" $long $long"#,
        r#"replace "a" $long $long"#,
        r#"regexReplaceAll "a" $long $long"#,
        r#"regexReplaceAll ".+" $long (repeat 9999 "$0")"#,
        "wrapWith 1 $long $long",
        "join $long (until 9999)",
    ] {
        let template = format!(r#"{{{{ $long := repeat 99999 "a" }}}}{{{{ $_ := {call} }}}}"#);
        let function = call.split(' ').next().unwrap();
        render(&template).fails_with(&[&format!("calling {function}"), "--max-output"]);
    }
}

/// Work that is quadratic in these sizes would exceed the render's limit on time or memory.
#[test]
fn long_arguments_cost_no_more_than_their_length() {
    let class =
        r#"{{ define "class" }}[{{ range until 300000 }}{{ mul 2 . | add 70000 | printf "%c" }}{{ end }}]{{ end }}"#;
    for (template, expected) in [
        (r#"{{ trimAll (print (repeat 300000 "b") "a") (repeat 300000 "a") }}"#, ""),
        (r#"{{ (toDate (repeat 300000 "02") (repeat 300000 "17")).Day }}"#, "17"),
        (r#"{{ regexReplaceAll (repeat 5000 "(a?)") "b" "-" }}"#, "-b-"),
        (&[class, r#"{{ regexMatch (include "class" .) (printf "%c" 70002) }}"#].concat(), "true"),
    ] {
        assert_eq!(text(template), expected, "{template}");
    }
}

#[test]
fn steps_end_at_the_largest_integer() {
    assert_eq!(text("{{ untilStep 9223372036854775805 9223372036854775807 9 }}"), "[9223372036854775805]");
}

#[test]
fn walking_a_cycle_names_the_depth_limit() {
    for call in ["merge $a $b", "mergeOverwrite $a $b", "deepCopy $a", "toString $a", "quote $a", "cat $a", "dict $a 1"]
    {
        render(&format!("{CYCLES}{{{{ $_ := {call} }}}}")).fails_with(&["contains itself", "--max-depth"]);
    }
}

#[test]
fn cycles_can_be_compared() {
    let template = "{{ deepEqual $a $b }} {{ has $a (list $b) }} {{ list $a $b | uniq | len }} {{ merge $a $a | len }}";
    assert_eq!(text(&[CYCLES, template].concat()), "true true 1 1");
}

#[test]
fn errors_say_what_is_wrong() {
    for (template, phrase) in [
        (r#"{{ dig "a" 1 .Values }}"#, "use its .AsMap"),
        ("{{ deepCopy .Values.absent }}", "default dict"),
        (r#"{{ append "a" 1 }}"#, "expected a list; got string"),
        (r#"{{ regexFind "a{2,1}" "" }}"#, "invalid repeat count: `{2,1}`"),
        (r#"{{ regexFind (repeat 99999 "(") "" }}"#, "nests too deeply"),
        (r#"{{ urlParse "http://a b" }}"#, "invalid character ' ' in host name"),
    ] {
        render(template).fails_with(&[phrase]);
    }
}

fn render(template: &str) -> Outcome {
    let manifest = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  text: '{template}'\n");
    Folder::with(&[("a.yaml", &manifest)]).render(".", &["--offline"])
}

fn text(template: &str) -> String {
    render(template).objects()[0]["data"]["text"].as_str().unwrap().to_owned()
}
