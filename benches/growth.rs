//! These benchmarks measure how time and memory grow when the input is ten times as large.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::measure::{Samples, milliseconds, peak_memory_of, race, try_time};
use crate::report::{Report, Target};
use crate::rig::{folder, plugin, write_files};
use crate::stage::{chart, helm_template};

const ROUNDS: usize = 5;
/// Allows tenfold growth, and a fifth more for caches and noise. Quadratic work would show as about 100.
pub const IN_STEP: Target = Target::AtMost(12.0);

type MakeSource = fn(usize) -> PathBuf;

/// The smaller sizes are those of a large public chart.
const DIMENSIONS: [(&str, usize, MakeSource); 5] = [
    ("files", 300, with_files),
    ("documents", 500, with_documents),
    ("values", 2000, with_values),
    ("calls of slice", 2000, with_slices),
    ("calls of .Files.Glob", 100, with_globs),
];

/// These kinds of source have no counterpart in Helm to compare with.
const OTHER_DIMENSIONS: [(&str, usize, MakeSource); 3] = [
    ("Handlebars files and partials", 300, with_partials),
    ("lines in a Handlebars block", 100, with_long_block),
    ("values through a Handlebars partial", 2000, with_values_in_partial),
];

type MakeRender = fn(usize) -> Command;

/// These renders read a state file.
const STATE_DIMENSIONS: [(&str, usize, MakeRender); 3] = [
    ("lookups with selectors", 400, with_selectors),
    ("Secrets, with --explain", 100, explaining_secrets),
    ("kB of valuesFrom, with --explain", 77, explaining_values_from),
];

pub fn run(report: &mut Report) {
    for (dimension, size, make_chart) in DIMENSIONS {
        let charts = [size, size * 10].map(make_chart);
        let [mut small, mut large] = charts.each_ref().map(|chart| render(chart));
        let what = format!("{size} to {} {dimension}", size * 10);
        compare(report, &what, [&mut small, &mut large, &mut helm_template(&charts[1], "team")]);
    }
    for (dimension, size, make_source) in OTHER_DIMENSIONS {
        let [mut small, mut large] = [size, size * 10].map(|size| render(&make_source(size)));
        compare(report, &format!("{size} to {} {dimension}", size * 10), [&mut small, &mut large]);
    }
    for (dimension, size, make_render) in STATE_DIMENSIONS {
        let [mut small, mut large] = [size, size * 10].map(make_render);
        compare(report, &format!("{size} to {} {dimension}", size * 10), [&mut small, &mut large]);
    }
    let [small, large] = [100, 1000].map(|kilobytes| time_to_fail(&mut failing_after_binary_secrets(kilobytes)));
    let basis = format!("{small:.1} to {large:.1} ms");
    report.check("time, an error after 1 to 10 MB of Secrets", (large / small, "x"), IN_STEP, basis);
}

fn time_to_fail(command: &mut Command) -> f64 {
    let times = (0..ROUNDS).map(|_| {
        let start = Instant::now();
        let error = try_time(command).unwrap_err();
        assert!(error.contains("on purpose"), "{error}");
        milliseconds(start.elapsed())
    });
    times.collect::<Samples>().median()
}

fn render(source: &Path) -> Command {
    let mut render = plugin();
    render.arg("render").arg(source).args(["--namespace=team", "--offline"]);
    render
}

/// Checks how time and memory grow. `commands` are a render, one of ten times the size, and optionally Helm on that.
pub fn compare<const N: usize>(report: &mut Report, what: &str, mut commands: [&mut Command; N]) {
    let times = race(ROUNDS, commands.each_mut().map(|command| &mut **command)).map(|it| it.median());
    for (measure, unit, figures) in [("time", "ms", times), ("memory", "MiB", commands.map(peak_memory_of))] {
        let small = figures[0];
        let large = figures[1];
        let helm = figures.get(2).map(|helm| format!("; Helm {helm:.0} {unit}")).unwrap_or_default();
        let basis = format!("{small:.1} to {large:.1} {unit}{helm}");
        report.check(&format!("{measure}, {what}"), (large / small, "x"), IN_STEP, basis);
    }
}

const LABELS: (&str, &str) = (
    "templates/_labels.tpl",
    r#"{{ define "labels" }}{{ dict "chart" .Chart.Name "release" .Release.Name | toYaml }}{{ end }}"#,
);

/// Returns the template of a ConfigMap whose name ends in `suffix`, which may be a template action.
fn document(suffix: &str) -> String {
    let body = r#"
  labels: {{- include "labels" $ | nindent 4 }}
data:
  namespace: {{ $.Release.Namespace | quote }}
  checksum: {{ $.Chart.Version | sha256sum | quote }}
"#;
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: part-{suffix}{body}")
}

fn with_files(count: usize) -> PathBuf {
    let chart = chart(&[LABELS]);
    for index in 0..count {
        write_files(&chart, &[(&format!("templates/part-{index}.yaml"), &document(&index.to_string()))]);
    }
    chart
}

fn with_documents(count: usize) -> PathBuf {
    let template = format!("{{{{ range until {count} }}}}\n---\n{}{{{{ end }}}}", document("{{ . }}"));
    chart(&[LABELS, ("templates/parts.yaml", &template)])
}

fn with_values(count: usize) -> PathBuf {
    let template = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: services}
data:
  all: | {{- toYaml .Values.services | nindent 4 }}
  {{- range $name, $service := .Values.services }}
  {{ $name }}: {{ join "," $service.hosts | quote }}
  {{- end }}
"#;
    chart(&[("values.yaml", &services(count)), ("templates/services.yaml", template)])
}

fn services(count: usize) -> String {
    let entry =
        |index| format!("  service-{index}:\n    replicas: {index}\n    hosts: [a.example.com, b.example.com]\n");
    format!("services:\n{}", (0..count).map(entry).collect::<String>())
}

/// Builds a chart with a loop that slices off the rest of its list in each iteration.
fn with_slices(count: usize) -> PathBuf {
    let turns =
        format!("{{{{ $all := until {count} }}}}{{{{ range $all }}}}{{{{ first (slice $all .) }}}} {{{{ end }}}}");
    chart(&[("templates/items.yaml", &format!("{}  items: '{turns}'\n", head(0)))])
}

fn with_globs(count: usize) -> PathBuf {
    let turns = r#"{{ range $path, $_ := .Files.Glob "files/*" }}{{ len ($.Files.Glob $path) }}{{ end }}"#;
    let chart = chart(&[("templates/files.yaml", &format!("{}  found: '{turns}'\n", head(0)))]);
    for index in 0..count {
        write_files(&chart, &[(&format!("files/{index}.txt"), "text")]);
    }
    chart
}

/// Returns a command that renders one ConfigMap with `entries` as its `data`, against a state file of `objects`.
fn render_in(objects: impl Iterator<Item = Value>, entries: &str) -> Command {
    let state = json!({"kind": "List", "items": objects.collect::<Vec<_>>()}).to_string();
    let folder = plain_folder(&[("state.json", &state), ("source/a.yaml", &(head(0) + entries))]);
    let mut render = plugin();
    render.current_dir(folder).args(["render", "source", "--namespace=team", "--state=state.json"]);
    render
}

fn secret(index: usize, value: impl AsRef<[u8]>) -> Value {
    let metadata =
        json!({"name": format!("secret-{index}"), "namespace": "team", "labels": {"app": format!("app-{index}")}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": BASE64.encode(value.as_ref())}})
}

fn passwords(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|index| secret(index, format!("password-of-{index}-alone")))
}

/// Returns a template that gives a line of `data` for each number below `count`. `action` has the number as its dot.
fn entry_for_each(count: usize, action: &str) -> String {
    format!("{{{{- range until {count} }}}}\n  key-{{{{ . }}}}: '{{{{ {action} }}}}'\n{{{{- end }}}}\n")
}

fn with_selectors(count: usize) -> Command {
    let action = r#"len (lookup "v1" "Secret" "team" "" (print "app=app-" .)).items"#;
    render_in(passwords(count), &entry_for_each(count, action))
}

fn explaining_secrets(count: usize) -> Command {
    let action = r#"fromSecret "team" (print "secret-" .) "key" | sha256sum"#;
    let mut render = render_in(passwords(count), &entry_for_each(count, action));
    render.arg("--explain");
    render
}

fn explaining_values_from(kilobytes: usize) -> Command {
    const SETTINGS_PER_KILOBYTE: usize = 25;
    let setting = |index| format!("setting-{index:05}: the-value-of-{index:05}-alone\n");
    let values: String = (0..kilobytes * SETTINGS_PER_KILOBYTE).map(setting).collect();
    let mut render = render_in([secret(0, values)].into_iter(), "  {{- toYaml .Values | nindent 2 }}\n");
    render.args(["--explain", "--param=valuesFrom=- {kind: Secret, name: secret-0, valuesKey: key}"]);
    render
}

fn failing_after_binary_secrets(kilobytes_each: usize) -> Command {
    let secrets = (0..10).map(|index| {
        let mut bytes = vec![0; kilobytes_each * 1000];
        getrandom::fill(&mut bytes).unwrap();
        secret(index, bytes)
    });
    render_in(secrets, r#"{{ $_ := lookup "v1" "Secret" "team" "" }}{{ fail "on purpose" }}"#)
}

/// Returns the start of a ConfigMap, up to its first entry of `data`.
fn head(name: usize) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: part-{name}\ndata:\n")
}

fn plain_folder(files: &[(&str, &str)]) -> PathBuf {
    let source = folder("plain");
    write_files(&source, files);
    source
}

fn with_partials(count: usize) -> PathBuf {
    let source = plain_folder(&[]);
    for index in 0..count {
        let template = format!("{}  {{{{> part-{index}}}}}\n", head(index));
        let partial = "release: {{quote Release.Name}}\n";
        write_files(&source, &[(&format!("{index}.hbs"), &template), (&format!("_part-{index}.hbs"), partial)]);
    }
    source
}

fn with_long_block(count: usize) -> PathBuf {
    let lines: String = (0..count).map(|index| format!("  key-{index}: {{{{quote Name}}}}\n")).collect();
    plain_folder(&[("long.hbs", &[&head(0), "{{#with Release}}\n", &lines, "{{/with}}\n"].concat())])
}

/// Builds a source with a loop that passes each entry of the values to a partial.
fn with_values_in_partial(count: usize) -> PathBuf {
    let template = head(0) + "{{#each Values.services}}\n  {{> entry name=@key}}\n{{/each}}\n";
    let partial = "{{name}}: {{quote (dig 'replicas' 0 this)}}\n";
    plain_folder(&[("values.yaml", &services(count)), ("services.hbs", &template), ("_entry.hbs", partial)])
}
