//! These tests cover where the parameters `directory`, `kustomize` and `chart` do more or less than a native source.

use serde_json::json;

use crate::support::{Folder, config_map};

#[test]
fn in_a_directory_only_files_that_are_named_so_are_templates() {
    let folder = Folder::with(&[
        ("a.yaml", &config_map("{{ theirs }}")),
        ("b.yaml.gotmpl", &config_map(r#"{{ include "name" . }}"#)),
        ("c.yaml.hbs", &config_map("{{Values.name}}")),
        ("_helpers.tpl", r#"{{ define "name" }}{{ .Values.name }}-{{ .Values.tier }}{{ end }}"#),
        ("values.yaml", "{name: default, tier: one}"),
        ("deep/d.yaml.gotmpl", "{{ fail `not reached` }}"),
    ]);
    let names = folder.offline(&["--param=directory={}", "--param=set={name: set}"]).names();
    assert_eq!(names, ["{{ theirs }}", "set-one", "set"]);

    folder.write("_helpers.tpl", "{{ broken").write("values.yaml", "[broken");
    for parameter in ["--param=exclude=['*.gotmpl', '*.hbs']", "--param=verbatim=['*.gotmpl', '*.hbs']"] {
        assert_eq!(folder.offline(&["--param=directory={recurse: true}", parameter]).names(), ["{{ theirs }}"]);
    }
}

#[test]
fn a_directorys_include_leaves_nothing_out_by_mistake_in_silence() {
    let folder = Folder::with(&[("a.yaml", &config_map("a")), ("b.yaml.gotmpl", &config_map("b"))]);
    folder.offline(&["--param=directory={}", "--param=include=[typo.yaml]"]).fails_with(&["matches no file"]);

    let renamed = folder.offline(&["--param=directory={include: '*.yaml'}"]);
    assert!(renamed.stderr.contains("b.yaml.gotmpl is left out"), "{}", renamed.stderr);
    assert_eq!(folder.offline(&["--param=directory={include: '*.yaml', exclude: 'b.*'}"]).stderr, "");
}

#[test]
fn a_damaged_manifest_in_a_directory_is_not_taken_for_a_stray_file() {
    for (name, text, phrase) in [
        ("a.yaml", config_map("a") + "data: [", "a.yaml: line"),
        ("a.yaml", config_map("a") + "---\nstray: true\n", "line 6 has no kind"),
        ("a.yaml", config_map("a") + "--- stray\n", "line 5 has text after ---"),
        ("a.json", r#"{"name": "package"}"#.to_owned(), "directory's exclude"),
        ("a.jsonnet", "{}".to_owned(), "Jsonnet is not supported"),
    ] {
        let folder = Folder::with(&[(name, &text), ("b.yaml", &config_map("b"))]);
        folder.offline(&["--param=directory={}"]).fails_with(&[name, phrase]);
        assert_eq!(folder.offline(&["--param=directory={exclude: a.*}"]).names(), ["b"]);
    }
}

#[test]
fn a_directory_is_read_however_its_files_were_saved() {
    let text = format!("\u{feff}{}---\n{}", config_map("a"), config_map("b")).replace('\n', "\r\n");
    let folder = Folder::with(&[]);
    folder.write("a.yaml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.write("c.yaml", [b"# Z\xFCrich\n", config_map("c").as_bytes()].concat());
    let outcome = folder.write("D.YAML", config_map("d")).offline(&["--param=directory={}"]);
    assert!(outcome.stderr.contains("D.YAML is left out"), "{}", outcome.stderr);
    assert_eq!(outcome.names(), ["a", "b", "c"]);
    assert!(outcome.stderr.contains("c.yaml") && outcome.stderr.contains("save it as UTF-8"), "{}", outcome.stderr);
}

#[test]
fn variables_are_filled_in_in_paths_and_on_request_in_values() {
    let folder = Folder::with(&[
        ("Chart.yaml", "{name: app, version: 1.0.0}"),
        ("kustomization.yaml", "not: used"),
        ("templates/a.yaml", &(config_map("a") + "values: {{ toJson .Values }}")),
        ("env/team-a.yaml", "a: file"),
        ("more/one.yaml", "c: chart"),
    ]);
    let flags = [
        "--param=chart={path: .}",
        "--param=valueFiles=['env/${ARGOCD_APP_NAMESPACE}.yaml', '$chart/more/*.yaml']",
        "--param=set={b: '$ARGOCD_APP_NAME $$'}",
    ];
    let values = |flags: &[&str]| folder.offline(flags).objects()[0]["values"].take();
    assert_eq!(values(&flags), json!({"a": "file", "b": "$ARGOCD_APP_NAME $$", "c": "chart"}));
    assert_eq!(values(&[&flags[..], &["--param=expandVariables=true"]].concat())["b"], "demo $");
}

#[test]
fn a_wrong_kind_of_source_says_what_is_right() {
    let folder = Folder::with(&[("a.yaml", &config_map("a"))]);
    for (flags, phrase) in [
        (&["--param=directory={recursive: true}"][..], "recurse"),
        (&["--param=directory={include: '[a'}"], "not a valid glob"),
        (&["--param=kustomize={image: [a]}"], "images"),
        (&["--param=kustomize={nameSuffix: -001}"], "reads -001 as -1"),
        (&["--param=kustomize={commonLabels: {a: 2, version: 1.10}}"], "reads 1.10 as 1.1"),
        (&["--param=kustomize={}", "--param=directory={}"], "exclude each other"),
        (&["--param=chart={repoURL: 'https://charts.example', chart: web}"], "no field \"chart\""),
        (&["--param=chart={name: web}"], "needs a repoURL"),
        (&["--param=chart={repoURL: registry.example, name: web}"], "web from oci://registry.example"),
        (&["--param=setFile={a: gone.txt}", "--param=ignoreMissingValueFiles=true"], "setFile: there is no file"),
    ] {
        folder.offline(flags).fails_with(&[phrase]);
    }
}
