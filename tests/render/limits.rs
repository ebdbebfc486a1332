//! A source that would take all memory, stack or time ends in an error that names the limit.

use crate::support::{Folder, config_map, packaged};

const CHART: &str = "name: app\nversion: 1.0.0";

#[test]
fn runaway_templates_are_stopped() {
    let parentheses = format!("{{{{ {}1{} }}}}", "(".repeat(200_000), ")".repeat(200_000));
    let cycle = |function| format!("{{{{ $m := dict }}}}{{{{ $_ := set $m \"m\" $m }}}}{{{{ {function} $m }}}}");
    for (template, flag) in [
        (r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#, "--max-include-depth"),
        (r#"{{ define "a" }}{{ template "a" . }}{{ end }}{{ template "a" . }}"#, "--max-template-depth"),
        ("{{ tpl `{{ tpl .t . }}` (dict `t` `{{ tpl .t . }}`) }}", "--max-template-depth"),
        ("{{ $s := `x` }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}", "--max-output"),
        ("{{ until 99999999999 }}", "--max-"),
        ("{{ repeat 99999999999 `x` }}", "--max-output"),
        ("{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}", "--max-"),
        (&cycle("toYaml"), "--max-"),
        (&cycle("toJson"), "--max-depth"),
        (&cycle("deepCopy"), "--max-depth"),
        (&cycle(""), "--max-depth"),
        (&parentheses, "--max-depth"),
    ] {
        println!("{template:.80}");
        Folder::with(&[("a.yaml", template)])
            .offline(&["--max-output=4MiB", "--max-memory=256MiB"])
            .fails_with(&[flag]);
    }
}

#[test]
fn time_memory_and_lookups_are_limited() {
    for (template, flag) in [
        ("{{ range 99999999999 }}{{ end }}", "--max-time=200ms"),
        (
            "{{ $m := dict }}{{ range 999 }}{{ $_ := set $m (print .) (repeat 999999 `x`) }}{{ end }}",
            "--max-memory=32MiB",
        ),
        ("{{ range 4 }}{{ $_ := lookup `v1` `Node` `` (print .) }}{{ end }}", "--max-lookups=3"),
    ] {
        Folder::with(&[("a.yaml", template)]).offline(&[flag]).fails_with(&[flag.split('=').next().unwrap()]);
    }
}

#[test]
fn the_output_of_all_files_counts_together() {
    let text = config_map("a") + "data: {{ repeat 600 `x` }}";
    let folder = Folder::with(&[("templates/a.yaml", &text), ("templates/b.yaml", &text)]);
    folder.offline(&["--max-output=1KiB"]).fails_with(&["--max-output"]);
    folder.write("Chart.yaml", CHART).offline(&["--max-output=1KiB"]).fails_with(&["--max-output"]);
}

#[test]
fn hostile_yaml_is_refused_in_values_and_in_manifests() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let bomb = "a0: &a0 [x]\n".to_owned() + &(1..30).map(level).collect::<String>();
    let deep = format!("a: {}{}", "[".repeat(200_000), "]".repeat(200_000));
    for (text, phrase) in [(&bomb, "alias"), (&deep, "--max-depth")] {
        for name in ["values.yaml", "templates/a.yaml"] {
            Folder::with(&[("Chart.yaml", CHART), (name, text)]).offline(&[]).fails_with(&[name, phrase]);
        }
    }
}

#[test]
fn a_chart_is_limited_by_what_it_unpacks_to() {
    let zeros = vec![0; 400 << 10];
    let described = ("app/Chart.yaml", CHART.as_bytes());
    let one = packaged(&[described, ("app/a", &zeros)]);
    let many_names = "app/".to_owned() + &"a".repeat(90);
    for archive in [
        packaged(&[described, ("app/a", &zeros), ("app/b", &zeros), ("app/c", &zeros)]),
        packaged(&[described, ("app/charts/a.tgz", &one), ("app/charts/b.tgz", &one), ("app/charts/c.tgz", &one)]),
        packaged(&vec![(many_names.as_str(), &b""[..]); 5_000]),
    ] {
        let folder = Folder::with(&[]);
        folder
            .write("app.tgz", archive)
            .render("app.tgz", &["--offline", "--max-chart=1MiB"])
            .fails_with(&["--max-chart"]);
    }
}

#[test]
fn one_file_of_a_chart_may_take_5_mib_as_in_helm() {
    let folder = Folder::with(&[("Chart.yaml", CHART)]);
    folder.write("large.bin", vec![0; (5 << 20) + 1]).offline(&[]).fails_with(&["large.bin", "--max-chart"]);
    assert!(folder.offline(&["--max-chart=200MiB"]).objects().is_empty());
}
