//! Files as editors and shells save them give the clean file's result, or a message that names the cause.

use serde_json::json;

use crate::support::{Folder, config_map, program, run};

const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  zone: {{ fromConfigMap \"team-a\" \"facts\" \"zone\" }}
  city: {{ .Values.city }}
  text: |
    one
    two
";
const APPLICATION: &str = "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
spec:
  destination:
    namespace: team-a
  source:
    plugin:
      name: argocd-templating-v1.0
      parameters:
        - name: valueFiles
          array: [../値 prod.YML]
";
const STATE: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: facts\n  namespace: team-a\ndata:\n  zone: east\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes).collect()
}

fn ways_to_save(text: &str) -> [(&'static str, Vec<u8>); 7] {
    let crlf = text.replace('\n', "\r\n");
    [
        ("clean", text.into()),
        ("byte order mark", format!("\u{FEFF}{text}").into()),
        ("no final newline", text.trim_end().into()),
        ("empty documents", format!("# a comment\n---\n{text}---\n").into()),
        ("UTF-16LE", utf16(&crlf, u16::to_le_bytes)),
        ("UTF-16BE", utf16(text, u16::to_be_bytes)),
        ("CRLF", crlf.into()),
    ]
}

#[test]
fn each_input_of_a_plain_folder_may_be_saved_in_any_way() {
    let files = [
        ("my äpp/Größe 1.YAML", TEMPLATE),
        ("値 prod.YML", "city: Zürich\n"),
        ("state.yaml", STATE),
        ("application.yaml", APPLICATION),
    ];
    for (name, text) in files {
        for (way, saved) in ways_to_save(text) {
            let folder = Folder::with(&files);
            folder.write(name, saved);
            let arguments = ["render", "my äpp", "--app=application.yaml", "--state=state.yaml"];
            println!("{name}: {way}");
            let objects = run(program().current_dir(folder.join(".")).args(arguments)).objects();
            let data = json!({"zone": "east", "city": "Zürich", "text": "one\ntwo\n"});
            assert_eq!(
                objects,
                [json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop"}, "data": data})]
            );
        }
    }
}

#[test]
fn a_chart_takes_what_helm_takes_and_names_utf16() {
    let files = [
        ("app/Chart.yaml", "name: app\nversion: 1.0.0\n"),
        ("app/values.yaml", "city: Zürich\n"),
        ("app/templates/a.yaml", TEMPLATE),
    ];
    for (name, text) in &files[1..] {
        for (way, saved) in ways_to_save(text) {
            let folder = Folder::with(&files);
            let outcome = folder.write("state.yaml", STATE).write(name, saved).render("app", &["--state=state.yaml"]);
            println!("{name}: {way}");
            if way.starts_with("UTF-16") && outcome.status != Some(0) {
                outcome.fails_with(&[name, "UTF-16", "UTF-8"]);
            } else {
                assert_eq!(outcome.objects()[0]["data"]["city"], "Zürich");
            }
        }
    }
}

#[test]
fn joined_files_and_lone_carriage_returns_give_every_document() {
    let [a, b] = ["a", "b"].map(config_map);
    let clean = format!("{a}---\n{b}");
    let expected = Folder::with(&[("a.yaml", &clean)]).offline(&[]).stdout;
    for saved in [format!("{a}---\n\u{FEFF}{b}"), format!("{a}\u{FEFF}---\n{b}"), clean.replace('\n', "\r")] {
        let outcome = Folder::with(&[("a.yaml", &saved)]).offline(&[]);
        assert_eq!((outcome.names().len(), &outcome.stdout), (2, &expected), "{saved:?}");
    }
}

#[test]
fn a_misnamed_chart_or_kustomization_is_pointed_out() {
    for (name, text, advice) in [
        ("Chart.YML", "apiVersion: v2\nname: app\nversion: 1.0.0\n", "rename it to Chart.yaml"),
        ("kustomization.YAML", "resources: [a.yaml]", "rename it to kustomization.yaml"),
    ] {
        Folder::with(&[(name, text)]).offline(&[]).fails_with(&[name, advice]);
    }
}

#[test]
fn windows_1252_is_told_to_be_saved_as_utf8() {
    let chart = ("Chart.yaml", "name: app\nversion: 1.0.0\n");
    for (others, name, flags) in [
        (&[][..], "a.yaml", &["--offline"]),
        (&[], "a.hbs", &["--offline"]),
        (&[], "values.yaml", &["--offline"]),
        (&[], "state.txt", &["--state=state.txt"]),
        (&[chart], "values.yaml", &["--offline"]),
        (&[chart], "templates/a.yaml", &["--offline"]),
    ] {
        let outcome = Folder::with(others).write(name, b"kind: A\ncity: Z\xFCrich\n").render(".", flags);
        outcome.fails_with(&[name, "line 2", "save it as UTF-8"]);
        assert!(!outcome.stderr.contains("base64"), "{}", outcome.stderr);
    }
}

#[test]
fn string_literals_keep_their_carriage_returns() {
    let on_one_line = "{apiVersion: v1, kind: A, metadata: {name: {{ b64enc \"a\rb\" }} } }".to_owned();
    let on_windows = |name: &str| config_map("NAME").replace('\n', "\r\n").replace("NAME", name);
    for (name, text, expected) in [
        ("a.yaml", on_one_line, "YQ1i"),
        ("a.yaml", on_windows("{{ b64enc \"a\rb\" }}"), "YQ1i"),
        // Go itself drops carriage returns from a literal in backquotes.
        ("a.yaml", on_windows("{{ b64enc `a\r\nb` }}"), "YQpi"),
    ] {
        assert_eq!(Folder::with(&[(name, &text)]).offline(&[]).names(), [expected], "{text:?}");
    }
}
