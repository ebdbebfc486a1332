//! These tests check which files of a plain folder are rendered, what they see, and what they may output.

use serde_json::json;

use crate::support::{Folder, config_map};

#[test]
fn files_are_chosen_by_name_and_rendered_in_path_order() {
    let folder = Folder::with(&[
        ("z.yml", &config_map("z")),
        ("b/deep/c.yaml.gotmpl", &config_map("{{ include \"name\" . }}")),
        ("a.yaml", &format!("# only a comment\n---\n{}---\n{}", config_map("a2"), config_map("a1"))),
        ("b/_helpers.tpl", "{{ define \"name\" }}c{{ end }}"),
        ("m.json", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ m }}"}}"#),
        ("empty.yaml", ""),
        ("README.md", "{{ not a template"),
        (".hidden.yaml", "{{"),
        (".github/workflow.yaml", "{{"),
        ("values-dev.yaml", "replicas: 1"),
    ]);
    assert_eq!(folder.offline(&[]).names(), ["a2", "a1", "c", "{{ m }}", "z"]);
}

#[test]
fn templates_see_helms_objects_and_the_request() {
    let data = r#"data:
  release: {{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.Service }}
  values: {{ .Values.a }} {{ .Values.b }}
  cluster: {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "x.example/v1" }}
  file: {{ .Files.Get "data/motd.txt" }}
  template: {{ .Template.Name }} {{ include (print .Template.BasePath "/_part.txt") . }}
  request: {{ (argocd).name }}
"#;
    let folder = Folder::with(&[
        ("app/config.yaml", &(config_map("c") + data)),
        ("values.yaml", "a: default\nb: default\n"),
        ("data/motd.txt", "hello"),
        ("_part.txt", "part"),
    ]);
    let objects = folder.offline(&["--set=b=given", "--kube-version=1.31.2", "--api-versions=x.example/v1"]).objects();
    let expected = json!({
        "release": "demo team-a Helm", "values": "default given", "cluster": "31 true", "file": "hello",
        "template": "app/config.yaml part", "request": "demo",
    });
    assert_eq!(objects[0]["data"], expected);
}

#[test]
fn globs_include_exclude_and_pass_on() {
    let folder = Folder::with(&[
        ("a.yaml", &config_map("{{ include \"a\" . }}")),
        ("_a.tpl", "{{ define \"a\" }}a{{ end }}"),
        ("rules/alert.yaml", &config_map("{{ $labels.job }}")),
        ("old/b.yaml", &config_map("b")),
    ]);
    for (parameters, names) in [
        (&["verbatim=[rules/*.yaml]"][..], &["a", "b", "{{ $labels.job }}"][..]),
        (&["verbatim=['**/alert.yaml']", "exclude=[old]"], &["a", "{{ $labels.job }}"]),
        (&["exclude=['{rules,old}/**']"], &["a"]),
        (&["include=[a.yaml, '*b.yaml']"], &["a", "b"]),
    ] {
        let flags: Vec<_> = parameters.iter().flat_map(|parameter| ["--param", parameter]).collect();
        assert_eq!(folder.offline(&flags).names(), names, "{parameters:?}");
    }
    folder.offline(&["--param", "include=[typo.yaml]"]).fails_with(&["include matches no file"]);
    folder.offline(&["--param", "exclude=['[a']"]).fails_with(&["the parameter exclude", "[a"]);
}

#[test]
fn a_failure_on_another_systems_braces_suggests_verbatim() {
    for braces in ["{{ $labels.instance }}", "{{name}}", "{{ .path.basename }}", "{{hub fromSecret hub}}"] {
        let folder = Folder::with(&[("rules.yaml", &config_map(braces))]);
        folder.offline(&[]).fails_with(&["rules.yaml:4:", "list rules.yaml in the parameter verbatim"]);
    }
    let own = Folder::with(&[("a.yaml", &config_map("{{ .Values.a.b }}"))]).offline(&[]);
    assert!(own.status == Some(1) && !own.stderr.contains("verbatim"), "{}", own.stderr);
}

#[test]
fn every_document_must_be_an_object_that_argo_cd_sees_whole() {
    let list = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, metadata: {name: a}}\n- {a: 1}\n";
    for (text, phrase) in [
        ("replicas: 3", "it has no apiVersion"),
        ("apiVersion: v1\nmetadata: {name: a}", "it has no kind"),
        ("apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ .Values.unset }}", "it has no metadata.name"),
        ("- a list", "found a list"),
        (list, "item 2 of the list has no apiVersion"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: a}}\n{apiVersion: v1}", "Argo CD would drop"),
    ] {
        let folder = Folder::with(&[("good.yaml", &config_map("good")), ("odd.yaml", text)]);
        folder.offline(&[]).fails_with(&["odd.yaml", phrase, "exclude"]);
    }
}

#[test]
fn documents_are_separated_as_argo_cd_needs_them() {
    let [a, b, c, d] = ["a", "b", "c", "d"].map(config_map);
    let job = "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: run-}\n";
    let indented = d.lines().map(|line| format!("  {line}\n")).collect::<String>();
    let text = format!("%YAML 1.1\n---\n{a}...\n{b}---{c}--- # note\n{indented}---\n{job}");
    let outcome = Folder::with(&[("a.yaml", &text)]).offline(&[]);
    assert_eq!(outcome.names(), ["a", "b", "c", "d", ""]);
    assert!(outcome.stdout.lines().filter(|line| line.starts_with("---")).all(|line| line == "---"));
}

#[test]
fn json_that_yaml_cannot_read_keeps_its_meaning() {
    let object = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a\/\ud83d\ude00"}}"#;
    let outcome = Folder::with(&[("a.json", &format!("{object}\n{object}"))]).offline(&[]);
    assert_eq!(outcome.names(), ["a/😀", "a/😀"]);
    assert!(!outcome.stdout.contains('\\'), "{}", outcome.stdout);
}

#[test]
fn a_file_name_cannot_add_to_the_output() {
    let folder = Folder::with(&[("a\n---\nkind: Secret\n.yaml", &config_map("a"))]);
    assert_eq!(folder.offline(&[]).names(), ["a"]);
}

#[test]
fn a_manifest_named_like_values_is_still_a_manifest() {
    assert_eq!(Folder::with(&[("values.yaml", &config_map("a"))]).offline(&[]).names(), ["a"]);
    Folder::with(&[("values.yaml", "a: [1")]).offline(&[]).fails_with(&["values.yaml: line"]);
}

#[test]
fn a_top_level_field_that_is_not_there_may_be_tested_but_not_used() {
    let render = |name: &str| {
        let definitions = "{{ define `echo` }}{{ . }}{{ end }}{{ define `name` }}{{ .name }}{{ end }}";
        Folder::with(&[("a.yaml", &config_map(&format!("a{name}"))), ("_a.tpl", definitions)]).offline(&[])
    };
    for used in [
        "{{ .name }}",
        "{{ $.name | quote }}",
        "{{ index . `name` }}",
        "{{ get . `name` }}",
        "{{ (.name).first }}",
        "{{ $x := .name }}",
        "{{ range .name }}x{{ end }}",
        "{{ or .name .other }}",
        "{{ print .name (default `x` .other) }}",
        "{{ include `echo` .name }}",
        "{{ template `echo` .name }}",
        "{{ if include `name` . }}{{ end }}",
        "{{ tpl `{{ .name }}` . }}",
    ] {
        render(used).fails_with(&["the field .name is not defined", "list a.yaml in the parameter verbatim"]);
    }
    render("{{ .values }}").fails_with(&["did you mean .Values?"]);
    for tested in [
        "{{ if .name }}x{{ else }}b{{ end }}",
        "{{ if not (eq (toString .name) `x`) }}b{{ end }}",
        "{{ with .name }}x{{ end }}b",
        "{{ range .name }}x{{ else }}b{{ end }}",
        "{{ .name | default `b` }}",
        "{{ default `b` (index . `name`) }}",
        "{{ coalesce .name .other `b` }}",
        "{{ or .name `b` }}",
        "{{ ternary `b` `x` (empty .name) }}",
        "{{ .Values.name }}{{ include `name` (dict) }}b",
        "{{ $_ := set . `name` `b` }}{{ .name }}",
    ] {
        assert_eq!(render(tested).names(), ["ab"], "{tested}");
    }
    let chart = [("Chart.yaml", "name: a\nversion: 1.0.0"), ("templates/a.yaml", &config_map("a{{ .name }}"))];
    assert_eq!(Folder::with(&chart).offline(&[]).names(), ["a"]);
}

#[test]
fn files_are_read_when_they_are_used_however_that_is_spelt() {
    let render = |name: &str, flags: &[&str]| {
        Folder::with(&[("a.yaml", &config_map(name)), ("motd.txt", "hello"), ("large.bin", &"x".repeat(2000))])
            .offline(flags)
    };
    assert_eq!(render("{{ (index . (print `Fi` `les`)).Get `motd.txt` }}", &[]).names(), ["hello"]);
    assert_eq!(render("{{ (deepCopy .).Files.Get `motd.txt` }}", &[]).names(), ["hello"]);
    for unused in ["a{{/* Files */}}", "{{ tpl `{{ print .Values.x | trunc 0 }}a` (deepCopy .) }}"] {
        assert_eq!(render(unused, &["--max-chart=1000"]).names(), ["a"]);
    }
    render("a{{ .Files.Get `motd.txt` }}", &["--max-chart=1000"]).fails_with(&["large.bin", "--max-chart", "a.yaml"]);
}
