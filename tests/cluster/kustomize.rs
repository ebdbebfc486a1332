//! These tests render Kustomize trees through the real `kustomize`, which also provides the expected output.

mod confinement;
mod equality;
mod process;
pub mod remote;
mod templates;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::rig::{command, folder, plugin, run, write_files};

type Files<'a> = &'a [(&'a str, &'a str)];

const STATE: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: facts, namespace: shop}
data: {region: eu-west}
---
apiVersion: v1
kind: Secret
metadata: {name: keys, namespace: shop}
data: {token: czNjcjN0LW1hcmtlcg==, user: YWRtaW4=}
";
const SECRET_VALUE: &str = "s3cr3t-marker";

const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {a: b}}";

/// This chart, in `charts/probe`, prints all that it is given.
const CHART: Files = &[
    ("charts/probe/Chart.yaml", "{apiVersion: v2, name: probe, version: 1.0.0}"),
    ("charts/probe/values.yaml", "size: 1000000\nnested: {a: chart, b: chart}\nlist: [1, 2]\nswitch: on\n"),
    (
        "charts/probe/crds/crd.yaml",
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: x}}",
    ),
    (
        "charts/probe/templates/all.yaml",
        r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  namespace: {{ .Release.Namespace }}
  values: {{ toJson .Values | quote }}
  kube: {{ .Capabilities.KubeVersion.Version }}
  api: {{ .Capabilities.APIVersions.Has "example.com/v1" | quote }}
  region: {{ dig "data" "region" "unknown" (lookup "v1" "ConfigMap" "shop" "facts") }}
{{- range list "pre-install" "test" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  annotations: {helm.sh/hook: {{ . }}}
{{- end }}
"#,
    ),
];

/// Creates a work tree with `CHART` and these files, in a folder of its own.
fn repository(files: Files) -> PathBuf {
    let root = folder("kustomize").join("repository");
    write_files(&root, &[(".git/HEAD", ""), ("../state.yaml", STATE)]);
    write_files(&root, CHART);
    write_files(&root, files);
    root
}

/// Returns a command that renders a folder of a repository against `STATE`.
fn render(root: &Path, source: &str) -> Command {
    let mut render = plugin();
    render.arg("render").arg(root.join(source)).args(["--name", "app", "--namespace", "shop", "--state"]);
    render.arg(root.with_file_name("state.yaml"));
    render
}

fn kustomize_build(source: &Path) -> Vec<Value> {
    run(command("kustomize").args(["build", "--enable-helm", "--load-restrictor=LoadRestrictionsNone"]).arg(source))
        .objects()
}

#[track_caller]
fn named<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {objects:#?}"))
}

#[track_caller]
fn assert_fails(render: &mut Command, phrase: &str) -> String {
    let error = run(render).failure();
    assert!(error.contains(phrase), "{phrase:?} is not in: {error}");
    error
}
