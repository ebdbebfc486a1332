//! These tests check the messages of a failed render and of a wrong command line.

use crate::support::{Folder, config_map, program, run};

const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: team-a}, data: {key: aHVudGVyMi1odW50ZXIy}}";

#[test]
fn a_template_error_shows_its_place_its_line_and_the_chain_of_includes() {
    let helpers = "{{ define \"outer\" }}{{ include \"inner\" . }}{{ end }}\n\
                   {{ define \"inner\" }}{{ required \"set the port\" .Values.port }}{{ end }}";
    let folder =
        Folder::with(&[("_h.tpl", helpers), ("a.yaml", &config_map("a")), ("b.yaml", "\n{{ include \"outer\" . }}")]);
    let phrases =
        ["set the port", "_h.tpl:2:24", "{{ required", "included from _h.tpl:1:24", "included from b.yaml:2:4"];
    folder.offline(&[]).fails_with(&phrases);
}

#[test]
fn a_nil_after_an_empty_lookup_names_the_object() {
    let folder = Folder::with(&[("a.yaml", r#"{{ (lookup "v1" "Secret" "shop" "db").data.password }}"#)]);
    folder.offline(&[]).fails_with(&["a.yaml:1:", "Secret shop/db was not found"]);
}

#[test]
fn output_that_is_not_yaml_is_shown_with_its_line() {
    let folder = Folder::with(&[("a.yaml", &format!("{0}---\n{0}data: a: b\n", config_map("a")))]);
    folder.offline(&[]).fails_with(&["the output of a.yaml: line 10", ">   10 | data: a: b"]);
}

#[test]
fn no_error_shows_a_secrets_value() {
    let read = r#"{{ $key := fromSecret "team-a" "db" "key" }}"#;
    for template in [
        "{{ fail $key }}",
        "{{ fail (b64dec $key) }}",
        "a: {{ b64dec $key }}: b",
        "{{ tpl (print (b64dec $key) \"{{\") . }}",
        "kind: Secret\nderived: {{ b64dec $key | upper }}: b",
    ] {
        let folder = Folder::with(&[("app/a.yaml", &[read, template].concat()), ("state.yaml", SECRET)]);
        let outcome = folder.render("app", &["--state=state.yaml"]);
        outcome.fails_with(&["a.yaml"]);
        assert!(!outcome.stderr.to_lowercase().contains("hunter2") && !outcome.stderr.contains("aHVud"), "{outcome:?}");
    }
}

#[test]
fn a_files_name_and_its_own_text_stay_readable_when_a_secret_holds_a_part_of_them() {
    let state = "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: team-a}, stringData: {user: admin}}";
    let read = "{{ $user := fromSecret `team-a` `db` `user` | b64dec }}\n";
    let helper = "{{ define `admin.name` }}{{ fail (printf `the admin is %s` .) }}{{ end }}";
    let cases: &[(&str, &[&str])] = &[
        ("{{ .Values.gone.admin }}", &["admin.yaml:2:", "interface {}.admin", "| {{ .Values.gone.admin }}"]),
        ("{{ required `name an admin` nil }}", &["required: name an admin"]),
        ("{{ include `admin.name` $user }}", &["the admin is ***", "_admin.tpl:1:", "\"admin.name\", included from"]),
        ("{{ if eq $user `admin` }}{{ fail $user }}{{ end }}", &["fail: ***", "eq $user `admin`"]),
        ("{{ tpl (print `{{ .Values.gone.` $user ` }}`) . }}", &["interface {}.***", "admin.yaml:2:"]),
        ("a: {{ $user }}: b", &["admin.yaml: line 2", "a: ***: b"]),
    ];
    for (template, phrases) in cases {
        let files = [("admin.yaml", [read, template].concat()), ("_admin.tpl", helper.to_owned())];
        let folder =
            Folder::with(&[("state.yaml", state), ("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}")]);
        for (name, text) in files {
            folder.write(&format!("plain/{name}"), &text).write(&format!("chart/templates/{name}"), &text);
        }
        for source in ["plain", "chart"] {
            let outcome = folder.render(source, &["--state=state.yaml"]);
            outcome.fails_with(phrases);
            assert!(!outcome.stderr.contains("***.yaml"), "{outcome:?}");
        }
    }
    let handlebars = "{{fromSecret 'team-a' 'db' 'user'}}{{Values.admin}}";
    let folder = Folder::with(&[("state.yaml", state), ("app/admin.hbs", handlebars)]);
    folder.render("app", &["--state=state.yaml"]).fails_with(&["Values.admin is not defined", "admin.hbs:1:36"]);
}

#[test]
fn a_cluster_is_needed_only_by_a_source_that_asks_it_something() {
    let render = |name: &str| Folder::with(&[("a.yaml", &config_map(name))]).render(".", &[] as &[&str]);
    assert_eq!(render("{{ .Release.Name }}").names(), ["demo"]);
    render("{{ .Capabilities.KubeVersion }}").fails_with(&["kubeconfig", "--offline"]);
    render("{{ lookup `v1` `Node` `` `` }}").fails_with(&["a.yaml:4:", "kubeconfig", "--offline"]);
}

#[test]
fn a_wrong_call_exits_with_2() {
    for (arguments, phrase) in [
        (&[][..], "<DIR>"),
        (&[".", "--ofline"], "--offline"),
        (&[".", "--offline", "--state=a.yaml"], "cannot be used with"),
        (&[".", "--state=a.yaml", "--as-plugin"], "cannot be used with"),
        (&[".", "--offline", "--param=values"], "NAME=VALUE"),
        (&[".", "--offline", "--param=valueFiles=a.yaml"], "valueFiles=[one, two]"),
    ] {
        run(program().arg("render").args(arguments)).ends_with(2, &[phrase]);
    }
}

#[test]
fn a_missing_file_is_named() {
    let folder = Folder::with(&[]);
    folder.render("gone", &["--offline"]).fails_with(&["gone: no such file or folder"]);
    for flag in ["--values=gone.yaml", "--app=gone.yaml", "--state=gone.yaml", "--set-file=a=gone.yaml"] {
        folder.render(".", &[flag]).fails_with(&["gone.yaml"]);
    }
}

#[test]
fn a_reader_that_has_had_enough_is_no_error() {
    let folder = Folder::with(&[("a.yaml", &config_map("a"))]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = program().arg("render").arg(folder.join(".")).arg("--offline").stdout(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
}

#[test]
fn each_commands_help_opens_with_its_own_summary() {
    // Long lines are wrapped, so only the words are compared.
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let help = |command: &[&str]| String::from_utf8(program().args(command).arg("--help").output().unwrap().stdout);
    let overview = words(&help(&[]).unwrap());
    for command in "render rbac status migrate diff rotate doctor broker runner generate install completions".split(' ')
    {
        let summary = words(help(&[command]).unwrap().split_once("\n\nUsage:").unwrap().0);
        assert!(overview.contains(&format!("{command} {summary}")), "{command}: {summary}");
    }
}
