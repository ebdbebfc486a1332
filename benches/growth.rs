//! Time and memory at ten times the size.

use std::path::PathBuf;
use std::process::Command;

use crate::measure::{peak_memory_of, race};
use crate::report::{Report, Target};
use crate::rig::{plugin, write_files};
use crate::stage::{chart, helm_template};

const ROUNDS: usize = 5;
/// Ten times, and a fifth more for caches and noise. Quadratic work would show as about 100.
pub const IN_STEP: Target = Target::AtMost(12.0);

type MakeChart = fn(usize) -> PathBuf;

/// The smaller sizes are those of a large public chart.
const DIMENSIONS: [(&str, usize, MakeChart); 3] =
    [("files", 300, with_files), ("documents", 500, with_documents), ("values", 2000, with_values)];

pub fn run(report: &mut Report) {
    for (dimension, size, make_chart) in DIMENSIONS {
        let charts = [size, size * 10].map(make_chart);
        let [mut small, mut large] = charts.each_ref().map(|chart| {
            let mut render = plugin();
            render.arg("render").arg(chart).args(["--namespace=team", "--offline"]);
            render
        });
        let what = format!("{size} to {} {dimension}", size * 10);
        compare(report, &what, [&mut small, &mut large, &mut helm_template(&charts[1], "team")]);
    }
}

/// Takes a render, the same at ten times the size, and Helm at the larger size.
pub fn compare(report: &mut Report, what: &str, mut commands: [&mut Command; 3]) {
    let [small, large, helm] = race(ROUNDS, commands.each_mut().map(|command| &mut **command)).map(|it| it.median());
    let basis = format!("{small:.1} to {large:.1} ms; Helm {helm:.0} ms");
    report.check(&format!("time, {what}"), (large / small, "x"), IN_STEP, basis);
    let [small, large, helm] = commands.map(peak_memory_of);
    let basis = format!("{small:.0} to {large:.0} MiB; Helm {helm:.0} MiB");
    report.check(&format!("memory, {what}"), (large / small, "x"), IN_STEP, basis);
}

const LABELS: (&str, &str) = (
    "templates/_labels.tpl",
    r#"{{ define "labels" }}{{ dict "chart" .Chart.Name "release" .Release.Name | toYaml }}{{ end }}"#,
);

/// A document whose name ends in `suffix`, which may be an action.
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
    let entry =
        |index| format!("  service-{index}:\n    replicas: {index}\n    hosts: [a.example.com, b.example.com]\n");
    let values = format!("services:\n{}", (0..count).map(entry).collect::<String>());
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
    chart(&[("values.yaml", &values), ("templates/services.yaml", template)])
}
