//! These tests check `migrate` and `diff` against Argo CD's own tools and its ApplicationSet controller.

mod application_sets;
mod diff;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::kustomize::remote::serve_for;
use crate::rig::{Argo, PLUGIN, Repository, documents, folder, plugin, run};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");

fn saved(object: &Value) -> PathBuf {
    let file = folder("application").join("application.yaml");
    fs::write(&file, serde_yaml::to_string(object).unwrap()).unwrap();
    file
}

/// Returns the object as `migrate` rewrites it.
#[track_caller]
fn migrated(object: &Value, repository: &Repository, flags: &[&str]) -> Value {
    let checkout = format!("--repo={}={}", repository.url(), repository.path().display());
    documents(&run(plugin().arg("migrate").arg(saved(object)).arg(checkout).args(flags)).success()).remove(0)
}

#[test]
fn a_directory_field_that_sets_nothing_gives_way_to_a_kustomization() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("idle-field");
    let kustomization = "{configMapGenerator: [{name: built, options: {disableNameSuffixHash: true}}]}";
    let stray = "{apiVersion: v1, kind: ConfigMap, metadata: {name: stray}}";
    let repository = Repository::new(&[("kustomization.yaml", kustomization), ("stray.yaml", stray)]);
    let builder = argo.application(&tenant, &repository).manual().with("spec/source/plugin", Value::Null);
    let builder = builder.with("spec/source/directory", json!({"recurse": false}));
    let as_written = builder.object.clone();
    let application = builder.create();
    let shows_what_is_built_by = |tool: &str| {
        application.wait_until("shows what the kustomization builds", |application| {
            let status = &application["status"];
            let names = status["resources"].as_array().into_iter().flatten().map(|resource| &resource["name"]);
            status["sourceType"] == tool && names.eq([&json!("built")])
        });
    };

    // Argo CD reads the folder as a directory once, and then removes the field from the Application.
    shows_what_is_built_by("Kustomize");
    argo.cluster.apply_object(&migrated(&as_written, &repository, &[]));
    shows_what_is_built_by("Plugin");
}

#[test]
fn a_kustomization_with_a_remote_base_moves_unchanged_and_back() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("migrating");
    let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: '{{ kept }}'}}";
    let base = Repository::new(&[("base/kustomization.yaml", "resources: [a.yaml]"), ("base/a.yaml", manifest)]);
    let kustomization = json!({
        "resources": [format!("{}//base?ref=main", serve_for(&base, None))],
        "configMapGenerator": [{"name": "mail", "files": ["mail.gotmpl"]}],
    });
    let repository =
        Repository::new(&[("kustomization.yaml", &kustomization.to_string()), ("mail.gotmpl", "{{ .To }}")]);
    let settings = json!({
        "namePrefix": "shop-",
        "commonAnnotations": {"revision": "$ARGOCD_APP_REVISION"},
        "commonAnnotationsEnvsubst": true,
    });
    let builder = argo.application(&tenant, &repository).with("spec/source/plugin", Value::Null);
    let builder = builder.with("spec/source/kustomize", settings);
    let native = builder.object.clone();
    let application = builder.create();
    application.wait_until_synced();
    let deployed = || argo.cluster.list("ConfigMap", &tenant.namespace);
    let before = deployed();
    assert_eq!(before.len(), 2);

    // With no checkout at hand, `diff` fetches the repository and its base.
    let moved = migrated(&native, &repository, &[]);
    let mut served = moved.clone();
    served["spec"]["source"]["repoURL"] = json!(serve_for(&repository, None));
    assert_eq!(run(argo.cluster.plugin().args(["diff", "--app"]).arg(saved(&served))).success(), "");

    for (object, plugin) in [(moved, json!(PLUGIN)), (native, Value::Null)] {
        argo.cluster.apply_object(&object);
        application.wait_until("is in sync with that source", |application| {
            let sync = &application["status"]["sync"];
            sync["comparedTo"]["source"]["plugin"]["name"] == plugin && sync["status"] == "Synced"
        });
        assert_eq!(deployed(), before);
    }
}
