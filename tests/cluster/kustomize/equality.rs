//! A tree with no template gives what `kustomize build --enable-helm` gives.

use super::*;

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {summary: '{{ $labels.pod }} is down'}}
spec:
  template:
    spec:
      containers: [{name: web, image: web:1, envFrom: [{configMapRef: {name: settings}}]}]
";

#[track_caller]
fn assert_equal(source: &str, files: Files) {
    let root = repository(files);
    let ours = run(plugin().arg("render").arg(root.join(source)).args(["--offline", "--namespace", "shop"])).objects();
    assert!(!ours.is_empty());
    assert_eq!(ours, kustomize_build(&root.join(source)), "{files:#?}");
}

#[test]
fn every_field_of_a_chart_entry() {
    for entry in [
        "",
        "releaseName: one, namespace: elsewhere, version: 9.9.9",
        "nameTemplate: '{{ lower \"NAMED\" }}'",
        "includeCRDs: true, skipTests: true, debug: true",
        "skipHooks: true",
        "kubeVersion: 1.29.2, apiVersions: [example.com/v1]",
        "valuesFile: mine.yaml",
        "valuesInline: {nested: {a: inline, b: null}, list: [3], text: '007', emoji: 😀/é}",
        "valuesFile: mine.yaml, valuesInline: {nested: {a: inline, d: inline}}, valuesMerge: merge",
        "valuesFile: mine.yaml, valuesInline: {nested: {d: inline}}, valuesMerge: replace",
        "valuesInline: {nested: {a: inline}}, additionalValuesFiles: [mine.yaml, more.yaml]",
    ] {
        let kustomization = format!("helmCharts: [{{name: probe, {entry}}}]");
        let values = [("mine.yaml", "nested: {a: mine, c: mine}"), ("more.yaml", "{nested: {c: more}, size: null}")];
        assert_equal(".", &[("kustomization.yaml", &kustomization), values[0], values[1]]);
    }
}

#[test]
fn a_shared_layer_gets_the_namespace_of_each_overlay() {
    assert_equal(
        "all",
        &[
            ("all/kustomization.yaml", "resources: [../a, ../b]"),
            ("a/kustomization.yml", "{namespace: a, namePrefix: a-, resources: [../base]}"),
            ("b/Kustomization", "{namespace: b, namePrefix: b-, bases: [../base]}"),
            ("base/kustomization.yaml", "{helmGlobals: {chartHome: ../charts}, helmCharts: [{name: probe}]}"),
        ],
    );
}

#[test]
fn the_older_ways_to_name_a_chart() {
    let generator =
        "{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: g}, name: probe, releaseName: g}";
    let kustomization =
        "{generators: [g.yaml], helmChartInflationGenerator: [{chartName: probe, valuesLocal: {size: 2}}]}";
    assert_equal(".", &[("kustomization.yaml", kustomization), ("g.yaml", generator)]);
}

#[test]
fn every_field_that_names_a_file() {
    let kustomization = "
buildMetadata: [originAnnotations]
Resources: [web.yaml, ./sub/../other.yaml]
components: [component]
configurations: [configuration.yaml]
crds: [crd.json]
configMapGenerator:
- {name: settings, files: [a.txt, key=sub/b.txt, ../common.txt, kustomization.yaml], envs: [a.env]}
secretGenerator:
- {name: keys, files: [a.txt], env: a.env}
patches:
- path: patch.yaml
patchesStrategicMerge:
- patch.yaml
- |
  {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {inline: 'yes'}}}
patchesJson6902:
- {path: operations.json, target: {kind: Deployment, name: web}}
replacements:
- path: replacement.yaml
";
    assert_equal(
        "app",
        &[
            ("app/kustomization.yaml", kustomization),
            ("app/web.yaml", DEPLOYMENT),
            ("app/other.yaml", CONFIG_MAP),
            ("app/component/kustomization.yaml", "{kind: Component, images: [{name: web, newTag: '2'}]}"),
            ("app/configuration.yaml", "nameReference: []"),
            ("app/crd.json", "{}"),
            ("app/a.txt", "{{ untouched }}\r\n"),
            ("app/sub/b.txt", "b"),
            ("common.txt", "shared"),
            ("app/a.env", "A=1\n"),
            ("app/patch.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3}}"),
            ("app/operations.json", r#"[{"op": "add", "path": "/spec/paused", "value": true}]"#),
            ("app/replacement.yaml", "{source: {name: web}, targets: [{select: {name: plain}, fieldPaths: [data.a]}]}"),
        ],
    );
}

#[test]
fn plugins_inline_in_files_and_in_folders() {
    let kustomization = "
resources: [web.yaml]
generators:
- |
  apiVersion: builtin
  kind: ConfigMapGenerator
  metadata: {name: settings}
  files: [sub/a.txt]
transformers: [../plugins, plugins.yaml]
";
    let in_a_file = "
apiVersion: builtin
kind: LabelTransformer
metadata: {name: labels}
labels: {switch: on}
fieldSpecs: [{path: metadata/labels, create: true}]
---
apiVersion: v1
kind: List
items:
- {apiVersion: builtin, kind: ValueAddTransformer, metadata: {name: folder}, targetFilePath: targets.yaml}
";
    let in_a_folder = "
apiVersion: builtin
kind: PatchTransformer
metadata: {name: z-first, annotations: {config.kubernetes.io/local-config: 'true'}}
path: first.yaml
---
{apiVersion: builtin, kind: PatchStrategicMergeTransformer, metadata: {name: a-second}, paths: [second.yaml]}
";
    let patch = |spec| format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {spec}}}");
    assert_equal(
        "app",
        &[
            ("app/kustomization.yaml", kustomization),
            ("app/web.yaml", DEPLOYMENT),
            ("app/sub/a.txt", "a"),
            ("app/plugins.yaml", in_a_file),
            ("app/targets.yaml", "targets: [{fieldPath: metadata/namespace}]"),
            ("app/first.yaml", &patch("{replicas: 1, paused: true}")),
            ("app/second.yaml", &patch("{replicas: 2}")),
            ("plugins/kustomization.yaml", "resources: [plugins.yaml]"),
            ("plugins/plugins.yaml", in_a_folder),
        ],
    );
}

#[test]
fn a_folder_may_be_named_like_a_kustomization() {
    assert_equal(
        ".",
        &[("kustomization.yaml", "resources: [Kustomization/a.yaml]"), ("Kustomization/a.yaml", CONFIG_MAP)],
    );
}

#[test]
fn links_inside_the_repository_are_followed() {
    let root = repository(&[
        ("app/kustomization.yaml", "resources: [linked, linked.yaml]"),
        ("deep/base/kustomization.yaml", "resources: [../web.yaml]"),
        ("deep/web.yaml", DEPLOYMENT),
        ("plain.yaml", CONFIG_MAP),
    ]);
    std::os::unix::fs::symlink("../deep/base", root.join("app/linked")).unwrap();
    std::os::unix::fs::symlink("../plain.yaml", root.join("app/linked.yaml")).unwrap();
    assert_eq!(run(&mut render(&root, "app")).objects(), kustomize_build(&root.join("app")));
}

#[test]
fn files_give_the_clean_result_however_they_were_saved() {
    let kustomization =
        "resources: [a.yaml]\npatches: [{path: b.yaml}]\nconfigMapGenerator: [{name: settings, envs: [a.env]}]\n";
    let resources = format!("{CONFIG_MAP}\n---{DEPLOYMENT}");
    let patches = resources.replace("a: b", "c: d").replace("web:1", "web:2");
    let files =
        [("kustomization.yaml", kustomization), ("a.yaml", &resources), ("b.yaml", &patches), ("a.env", "A=é\nB=2\n")];
    let root = repository(&files);
    let clean = kustomize_build(&root);
    let ways: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{}", text.replace("---", "\u{feff}---")).into(),
        |text| text.replace('\n', "\r").into(),
    ];
    for save in ways {
        files.iter().for_each(|(name, text)| std::fs::write(root.join(name), save(text)).unwrap());
        assert_eq!(run(&mut render(&root, ".")).objects(), clean);
    }
}
