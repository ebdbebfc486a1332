//! These tests cover the ways in which Argo CD uses manifests from its cache, with no render.

use serde_json::json;

use super::*;
use crate::rig::{Project, run};

const PLAIN: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: output}, data: {value: plain}}";

#[test]
fn an_application_in_another_project_is_rendered_anew() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "moved");
    let named = format!("{COPY}  project: {{{{ (argocd).project }}}}");
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", &named)])).create();
    settle(&argo, &application);

    let project = Project::of(&tenant).create();
    application.patch(json!({"spec": {"project": project}}));
    eventually_equal(project.as_str(), || tenant.config("output", "project"));
}

#[test]
fn an_application_that_is_made_again_does_not_keep_the_old_ones_data() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "made-again");
    let repository = copying();
    let first = argo.application(&tenant, &repository).create();
    settle(&argo, &first);
    argo.cluster.delete("Application", "argocd", &first.name);
    eventually("its record is gone", || records(&argo, &first).is_empty());

    put_input(&tenant, "second");
    let _second = argo.application(&tenant, &repository).with("metadata/name", first.name.as_str()).create();
    expect_output(&tenant, "second");
}

#[test]
fn a_preview_displaces_nothing_and_is_rendered_anew_when_it_is_merged() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "previewed");
    let repository = copying();
    let application = argo.application(&tenant, &repository).create();
    settle(&argo, &application);
    repository.git(&["switch", "--create", "proposal"]);
    let proposal = repository.commit(&[("output.yaml", &format!("{COPY}  proposed: 'yes'"))]);
    repository.git(&["switch", "main"]);
    let preview = run(argo.cli().args(["app", "manifests", &application.name, "--revision", &proposal])).success();
    assert!(preview.contains("proposed") && preview.contains("first"), "{preview}");

    put_input(&tenant, "second");
    expect_output(&tenant, "second");
    repository.git(&["merge", "proposal"]);
    application.refresh();
    eventually_equal("yes", || tenant.config("output", "proposed"));
    expect_output(&tenant, "second");
}

#[test]
fn a_revision_that_comes_back_does_not_bring_its_old_data() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "reverted");
    let repository = copying();
    let application = argo.application(&tenant, &repository).create();
    settle(&argo, &application);
    repository.commit(&[("output.yaml", PLAIN)]);
    application.refresh();
    expect_output(&tenant, "plain");
    eventually_equal(1, || records(&argo, &application).len());

    put_input(&tenant, "second");
    repository.git(&["reset", "--hard", "HEAD~"]);
    application.refresh();
    expect_output(&tenant, "second");
}

#[test]
fn an_entry_that_moves_to_a_new_revision_keeps_its_record() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "generate-paths");
    let repository = Repository::new(&[("app/output.yaml", COPY)]);
    // Argo CD moves entries only for a repository that is registered as Git.
    argo.cluster.namespace("argocd").apply(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": tenant.namespace, "labels": {"argocd.argoproj.io/secret-type": "repository"}},
        "stringData": {"type": "git", "url": repository.url()},
    }));
    let application = argo.application(&tenant, &repository).path("app");
    let application = application.annotated("argocd.argoproj.io/manifest-generate-paths", ".").create();
    let before = settle(&argo, &application);
    let render = records(&argo, &application)[0]["spec"]["id"].clone();

    let revision = repository.commit(&[("README", "Unrelated.")]);
    application.refresh();
    eventually_equal(revision.as_str(), || records(&argo, &application)[0]["status"]["claim"]["revision"].clone());
    expect_no_refresh(&application, before);
    assert_eq!(records(&argo, &application).iter().map(|record| &record["spec"]["id"]).collect::<Vec<_>>(), [&render]);

    put_input(&tenant, "second");
    expect_output(&tenant, "second");
}

#[test]
fn a_source_that_reads_nothing_is_never_refreshed() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("plain");
    let repository = Repository::new(&[("output.yaml", PLAIN)]);
    let application = argo.application(&tenant, &repository).create();
    settle(&argo, &application);

    repository.commit(&[("output.yaml", &PLAIN.replace("plain", "later"))]);
    application.refresh();
    expect_output(&tenant, "later");
    eventually_equal(1, || records(&argo, &application).len());
    repository.git(&["reset", "--hard", "HEAD~"]);
    application.patch(json!({"spec": {"project": Project::of(&tenant).create()}}));
    application.refresh();
    expect_output(&tenant, "plain");
    // One watch delivers all Applications in order, so the broker has seen the revert once it has seen the witness.
    let witness = argo.application(&argo.cluster.tenant("witness"), &repository).create();
    settle(&argo, &witness);
    expect_no_refresh(&application, 0);
}

#[test]
fn a_source_that_a_file_switches_to_the_plugin_is_followed() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "overridden");
    let overrides = "plugin: {name: argocd-templating-v1.0, parameters: [{name: releaseName, string: other}]}";
    let repository = Repository::new(&[("output.yaml", COPY), (".argocd-source.yaml", overrides)]);
    let application = argo.application(&tenant, &repository).with("spec/source/plugin", Value::Null).create();
    assert_eq!(settle(&argo, &application), 0);

    put_input(&tenant, "second");
    expect_output(&tenant, "second");
}

#[test]
fn a_project_that_no_longer_permits_the_repository_ends_the_watches() {
    let argo = Argo::exclusive();
    let tenant = tenant(&argo, "unpermitted");
    let project = Project::of(&tenant).create();
    let application = argo.application(&tenant, &copying()).project(&project).create();
    settle(&argo, &application);
    let permit = |repositories: Value| {
        argo.cluster.patch("AppProject", "argocd", &project, json!({"spec": {"sourceRepos": repositories}}))
    };

    permit(json!([]));
    eventually_equal(0.0, || watches(&argo.sidecar(), "open"));
    put_input(&tenant, "second");
    permit(json!(["*"]));
    expect_output(&tenant, "second");
}
