//! No field of a kustomization leads out of the repository, to a host, or to a program.

use std::net::TcpListener;
use std::os::unix::fs::symlink;

use super::*;

/// Lists every field that names a file, with `PATH` in place of the file.
const FILE_FIELDS: &[&str] = &[
    "crds: [PATH]",
    "configurations: [PATH]",
    "openapi: {path: PATH}",
    "configMapGenerator: [{name: a, files: [PATH]}]",
    "configMapGenerator: [{name: a, files: [key=PATH]}]",
    "CONFIGMAPGENERATOR: [{name: a, Fileſ: [PATH]}]",
    "configMapGenerator: [{name: a, envs: [PATH]}]",
    "secretGenerator: [{name: a, env: PATH}]",
    "patches: [{path: PATH}]",
    "patchesJson6902: [{path: PATH, target: {name: a}}]",
    "patchesStrategicMerge: [PATH]",
    "replacements: [{path: PATH}]",
    "helmCharts: [{name: probe, valuesFile: PATH}]",
    "helmCharts: [{name: probe, additionalValuesFiles: [PATH]}]",
    "helmChartInflationGenerator: [{chartName: probe, values: PATH}]",
    "generators: ['{apiVersion: builtin, kind: SecretGenerator, metadata: {name: a}, files: [PATH]}']",
    "transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: PATH}']",
    "validators: ['{apiVersion: builtin, kind: ValueAddTransformer, metadata: {name: a}, targetFilePath: PATH}']",
];

/// Lists the fields that may name a folder.
const FOLDER_FIELDS: &[&str] = &[
    "resources: [PATH]",
    "bases: [PATH]",
    "components: [PATH]",
    "transformers: [PATH]",
    "{helmGlobals: {chartHome: PATH}, helmCharts: [{name: probe}]}",
    "generators: ['{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: a}, name: probe, chartHome: PATH}']",
];

#[test]
fn no_path_leads_out() {
    let root =
        repository(&[("../outside/kustomization.yaml", "resources: [a.yaml]"), ("../outside/a.yaml", CONFIG_MAP)]);
    let outside = root.with_file_name("outside");
    symlink(&outside, root.join("link")).unwrap();
    for way in ["../outside", "link", outside.to_str().unwrap()] {
        let files = FILE_FIELDS.iter().map(|field| field.replace("PATH", &format!("{way}/a.yaml")));
        for kustomization in files.chain(FOLDER_FIELDS.iter().map(|field| field.replace("PATH", way))) {
            write_files(&root, &[("kustomization.yaml", &kustomization)]);
            assert_fails(&mut render(&root, "."), "leads out of the repository");
        }
    }
    for kustomization in
        ["helmCharts: [{name: ../../outside}]", "helmCharts: [{name: a, repo: b, version: /../../../outside}]"]
    {
        write_files(&root, &[("kustomization.yaml", kustomization)]);
        assert_fails(&mut render(&root, "."), "leads out of the repository");
    }
}

#[test]
fn no_url_is_fetched_for_a_file_or_when_offline() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let root = repository(&[]);
    for field in FILE_FIELDS {
        write_files(&root, &[("kustomization.yaml", &field.replace("PATH", &format!("{url}/a.yaml")))]);
        if field.to_lowercase().contains("patch") {
            assert_fails(plugin().arg("render").arg(&root).arg("--offline"), "--offline");
        } else {
            assert_fails(&mut render(&root, "."), "cannot name a URL");
        }
    }
    for field in ["resources: [URL/a.yaml]", "components: [URL/a/b//c]", "helmCharts: [{name: a, repo: URL}]"] {
        write_files(&root, &[("kustomization.yaml", &field.replace("URL", &url))]);
        assert_fails(plugin().arg("render").arg(&root).arg("--offline"), "--offline");
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err(), "something connected");
}

#[test]
fn a_path_that_is_patched_into_a_plugin_is_checked() {
    let patch = "{target: {name: a}, patch: '- {op: add, path: /files, value: [../state.yaml]}'}";
    let root = repository(&[
        ("kustomization.yaml", "generators: [plugins]"),
        ("plugins/kustomization.yaml", &format!("{{resources: [a.yaml], patches: [{patch}]}}")),
        ("plugins/a.yaml", "{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: a}}"),
    ]);
    assert_fails(&mut render(&root, "."), "leads out of the repository");
}

#[test]
fn a_local_repository_is_no_remote_base() {
    let other = crate::rig::Repository::new(&[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", CONFIG_MAP)]);
    let root = repository(&[("kustomization.yaml", &format!("resources: ['{}']", other.url()))]);
    assert_fails(&mut render(&root, "."), "not the address of a remote base");
}

#[test]
fn exec_plugins_stay_off() {
    let function = "
apiVersion: example.com/v1
kind: Script
metadata: {name: a, annotations: {config.kubernetes.io/function: 'exec: {path: ./script.sh}'}}";
    let root = repository(&[("kustomization.yaml", "generators: [a.yaml]"), ("a.yaml", function)]);
    assert_fails(&mut render(&root, "."), "not one of Kustomize's built-in plugins");
}
