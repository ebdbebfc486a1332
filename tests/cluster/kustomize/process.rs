//! These tests check what the `kustomize` process is given, what limits it, and what it leaves behind.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::rig::eventually;

const TREE: Files = &[
    ("kustomization.yaml", "{resources: [a.yaml.gotmpl], helmCharts: [{name: probe}]}"),
    ("a.yaml.gotmpl", CONFIG_MAP),
];

fn listing(root: &Path) -> String {
    run(command("find").arg(root).args(["-printf", "%p %T@\n"])).success()
}

/// Returns a `PATH` on which a shell script stands in for `kustomize`.
fn path_with_script(script: &str) -> String {
    let programs = folder("programs");
    write_files(&programs, &[("kustomize", &format!("#!/bin/sh\n{script}"))]);
    fs::set_permissions(programs.join("kustomize"), fs::Permissions::from_mode(0o755)).unwrap();
    format!("{}:/usr/bin:/bin", programs.display())
}

#[test]
fn nothing_is_written_to_the_checkout_or_left_behind() {
    // The temporary folder's path is longer than the address of a socket can be.
    let root = repository(TREE);
    let temporary = folder(&"long".repeat(30));
    let before = listing(&root);
    assert_eq!(run(render(&root, ".").env("TMPDIR", &temporary)).objects().len(), 4);
    assert_eq!(listing(&root), before);
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
}

#[test]
fn a_missing_program_is_named() {
    assert_fails(render(&repository(TREE), ".").env("PATH", folder("empty")), "`kustomize` is not on PATH");
}

#[test]
fn the_environment_is_not_passed_on() {
    let mut render = render(&repository(TREE), ".");
    let error =
        assert_fails(render.env("PATH", path_with_script("env >&2; exit 1")).env("CLOUD_TOKEN", "x"), "TMPDIR=");
    assert!(!error.contains("CLOUD_TOKEN"), "{error}");
}

#[test]
fn the_time_limit_ends_the_program_and_removes_the_copy() {
    let temporary = folder("temporary");
    let note = folder("note").join("pid");
    let path = path_with_script(&format!("echo $$ > {}; exec sleep 600", note.display()));
    assert_fails(
        render(&repository(TREE), ".").env("PATH", path).env("TMPDIR", &temporary).arg("--max-time=3s"),
        "--max-time",
    );
    let status = format!("/proc/{}/status", fs::read_to_string(note).unwrap().trim());
    eventually("the program has ended", || !fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie")));
    eventually("the copy is gone", || fs::read_dir(&temporary).unwrap().count() == 0);
}

#[test]
fn endless_output_is_cut_off() {
    assert_fails(
        render(&repository(TREE), ".").env("PATH", path_with_script("exec yes")).arg("--max-output=1Mi"),
        "--max-output",
    );
}

#[test]
fn a_low_memory_limit_leaves_room_for_a_small_build() {
    assert_eq!(run(render(&repository(TREE), ".").arg("--max-memory=64Mi")).objects().len(), 4);
}

/// Returns an object in which each level has nine YAML aliases of the level before it.
fn repeating(levels: usize) -> String {
    let level = |level| format!("  k{level}: &k{level} [{}]\n", format!("*k{}, ", level - 1).repeat(9));
    let levels: String = (1..=levels).map(level).collect();
    format!("apiVersion: v1\nkind: Bomb\nmetadata: {{name: a}}\nspec:\n  k0: &k0 [a]\n{levels}")
}

#[test]
fn an_alias_bomb_is_pointed_out_wherever_kustomize_would_expand_it() {
    let bomb = repeating(30);
    let inline = Value::from(repeating(30));
    let plugin = "apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}";
    for (kustomization, place) in [
        ("resources: [a.yaml]", "a.yaml: line 11"),
        ("patches: [{path: a.yaml}]", "a.yaml: line 11"),
        ("configurations: [a.yaml]", "a.yaml: line 11"),
        (&format!("patches: [{{patch: {inline}}}]"), "an inline patch: line 11"),
        (&format!("patchesStrategicMerge: [{inline}]"), "an inline patch: line 11"),
        (&format!("transformers: ['{{{plugin}, path: a.yaml}}']"), "a.yaml: line 11"),
        ("helmCharts: [{name: probe, valuesFile: a.yaml, valuesInline: {a: b}}]", "a.yaml: line 11"),
        ("helmCharts: [{name: probe, releaseName: one, includeCRDs: true}]", "the release one: line"),
    ] {
        let root = repository(&[
            ("kustomization.yaml", kustomization),
            ("a.yaml", &bomb),
            ("charts/probe/crds/a.yaml", &bomb),
        ]);
        let error = assert_fails(&mut render(&root, "."), place);
        assert!(error.contains("aliases repeat too much") && error.contains("--max-memory"), "{error}");
    }
    let root = repository(&[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", "a: &a [b, *a]")]);
    assert_fails(&mut render(&root, "."), "a.yaml: line 1, column 11: this alias stands inside");
}

#[test]
fn aliases_that_fit_and_those_in_a_generators_file_pass() {
    let kustomization = "{resources: [a.yaml], configMapGenerator: [{name: b, files: [b.yaml]}]}";
    let root =
        repository(&[("kustomization.yaml", kustomization), ("a.yaml", &repeating(3)), ("b.yaml", &repeating(30))]);
    assert_eq!(run(&mut render(&root, ".")).objects(), kustomize_build(&root));
}

#[test]
fn a_build_that_outgrows_its_memory_is_stopped() {
    let copy = "{op: copy, from: /data, path: /data/NAME}";
    let doublings: Vec<String> = (0..40).map(|number| copy.replace("NAME", &format!("k{number}"))).collect();
    let patch = format!("{{target: {{name: plain}}, patch: '- {}'}}", doublings.join("\n\n - "));
    let kustomization = format!("{{resources: [a.yaml], patches: [{patch}]}}");
    let root = repository(&[("kustomization.yaml", &kustomization), ("a.yaml", CONFIG_MAP)]);
    assert_fails(render(&root, ".").arg("--max-memory=64Mi"), "kustomize needs more memory");
}
