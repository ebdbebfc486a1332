//! Argo CD renders before it checks the project, so the broker must: one tenant never gets another's data.

use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Argo, PLUGIN, Project, Repository, Tenant, eventually_equal, folder, run, unique, write_files};

const MARKER: &str = "only-for-its-owner";

/// Masking does not cover a ConfigMap, so only the broker's refusal can keep this out of an error.
const SHOW_IN_ERROR: &str = r#"{{ fail (fromConfigMap .Release.Namespace "private" "key") }}"#;
const SHOW_IN_OUTPUT: &str = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: shown},
    data: {key: {{ fromConfigMap .Release.Namespace "private" "key" }}}}"#;

#[test]
fn creating_an_application_reads_only_in_its_projects_destinations() {
    let argo = Argo::shared();
    let owner = tenant_with_data(&argo);
    let neighbour = argo.cluster.tenant("neighbour");
    let repository = Repository::new(&[("show.yaml", SHOW_IN_ERROR)]);
    let denial =
        json!([{"server": "*", "namespace": "*"}, {"server": "*", "namespace": format!("!{}", owner.namespace)}]);
    let other_cluster = json!([{"server": "https://spoke.invalid", "namespace": "*"}]);
    let own_project = Project::of(&owner).create();

    for project in [
        Project::of(&neighbour),
        Project::of(&neighbour).with("destinations", denial),
        Project::of(&neighbour).with("destinations", other_cluster),
        Project::of(&owner).with("sourceRepos", json!(["https://git.invalid/*"])),
        Project::of(&owner).with("permitOnlyProjectScopedClusters", json!(true)),
    ] {
        let project = project.create();
        let error = run(&mut create(&argo, &project, &repository, &owner)).failure();
        assert!(!error.contains(MARKER), "{error}");
        assert!(error.contains("error generating manifests in cmp") && error.contains(&project), "{error}");
    }

    let permitted = run(&mut create(&argo, &own_project, &repository, &owner)).failure();
    assert!(permitted.contains(MARKER), "{permitted}");
}

#[test]
fn a_global_project_adds_its_destinations() {
    let argo = Argo::shared();
    let owner = tenant_with_data(&argo);
    let neighbour = argo.cluster.tenant("neighbour");
    let global = Project::of(&owner).create();
    let project = Project::of(&neighbour).create();
    argo.cluster.patch("AppProject", "argocd", &project, json!({"metadata": {"labels": {"inherits": global}}}));
    let setting = json!([{"projectName": global, "labelSelector": {"matchLabels": {"inherits": global}}}]);
    argo.cluster.patch("ConfigMap", "argocd", "argocd-cm", json!({"data": {"globalProjects": setting.to_string()}}));

    let repository = Repository::new(&[("show.yaml", SHOW_IN_OUTPUT)]);
    let _application = argo.application(&owner, &repository).project(&project).create();

    eventually_equal(MARKER, || owner.config("shown", "key"));
}

#[test]
fn uploaded_templates_get_no_lookups() {
    let argo = Argo::shared();
    let owner = tenant_with_data(&argo);
    let harmless = "{apiVersion: v1, kind: ConfigMap, metadata: {name: harmless}}";
    let application = argo.application(&owner, &Repository::new(&[("a.yaml", harmless)])).manual().create();
    application.refresh();
    let diff = |template: &str| {
        let upload = folder("upload");
        write_files(&upload, &[("a.yaml", template)]);
        run(argo.cli().args(["app", "diff", &application.name, "--server-side-generate", "--local"]).arg(upload))
    };

    for template in [SHOW_IN_OUTPUT, SHOW_IN_ERROR] {
        let error = diff(template).failure();
        assert!(error.contains("uploaded") && !error.contains(MARKER), "{error}");
    }

    let without_lookup = diff("{apiVersion: v1, kind: ConfigMap, metadata: {name: n{{ add 40 2 }}}}");
    assert!(without_lookup.stdout.contains("n42"), "{without_lookup:?}");
}

#[test]
fn an_application_without_a_destination_namespace_gets_no_lookups() {
    let argo = Argo::shared();
    let owner = tenant_with_data(&argo);
    let template = format!(r#"{{{{ fail (fromConfigMap "{}" "private" "key") }}}}"#, owner.namespace);
    let repository = Repository::new(&[("show.yaml", &template)]);

    let application = argo.application(&owner, &repository).with("spec/destination/namespace", Value::Null).create();

    assert!(!application.wait_for_error("destination namespace").contains(MARKER));
}

#[test]
fn the_repository_cannot_choose_the_cluster() {
    let argo = Argo::shared();
    let owner = tenant_with_data(&argo);
    let source = json!({"plugin": {"parameters": [{"name": "cluster", "string": "in-cluster"}]}}).to_string();
    let repository = Repository::new(&[(".argocd-source.yaml", &source), ("show.yaml", SHOW_IN_ERROR)]);

    let application = argo.application(&owner, &repository).create();

    assert!(!application.wait_for_error(".argocd-source").contains(MARKER));
}

/// The hydrator commits what is rendered to Git.
#[test]
fn an_application_with_a_source_hydrator_reads_no_secrets() {
    let argo = Argo::shared();
    let owner = tenant_with_data(&argo);
    owner.may_read("secrets");
    owner.put_secret("private", &[("key", MARKER)]);
    let repository = Repository::new(&[("show.yaml", SHOW_IN_OUTPUT)]);
    let dry = json!({"repoURL": repository.url(), "path": ".", "targetRevision": "", "plugin": {"name": PLUGIN}});
    let application = argo
        .application(&owner, &repository)
        .annotated("argocd.argoproj.io/skip-reconcile", "true")
        .with("spec/source", Value::Null)
        .with("spec/sourceHydrator", json!({"drySource": dry, "syncSource": {"targetBranch": "live", "path": "a"}}))
        .create();
    let generate = || run(&mut argo.sidecar().generate(&application.name, &owner, repository.path()));

    assert!(generate().success().contains(MARKER));
    repository.commit(&[("show.yaml", &SHOW_IN_OUTPUT.replace("fromConfigMap", "fromSecret"))]);
    let error = generate().failure();
    assert!(error.contains("sourceHydrator"), "{error}");
}

/// Argo CD caches the render that validates a new Application, and deploys it with no second one.
#[test]
fn the_render_that_validates_a_new_application_is_followed() {
    let argo = Argo::shared();
    let owner = tenant_with_data(&argo);
    let repository = Repository::new(&[("show.yaml", SHOW_IN_OUTPUT)]);
    let name = unique("validated");
    let mut create = create(&argo, "default", &repository, &owner);
    run(create.args(["--name", &name, "--sync-policy=auto", "--self-heal"])).success();
    let _application = argo.existing_application("argocd", &name);
    eventually_equal(MARKER, || owner.config("shown", "key"));

    owner.put_config_map("private", &[("key", "changed")]);

    eventually_equal("changed", || owner.config("shown", "key"));
}

fn tenant_with_data(argo: &Argo) -> Tenant {
    let tenant = argo.cluster.tenant("owner");
    tenant.may_read("configmaps");
    tenant.put_config_map("private", &[("key", MARKER)]);
    tenant
}

fn create(argo: &Argo, project: &str, repository: &Repository, destination: &Tenant) -> Command {
    let mut create = argo.cli();
    create.args(["app", "create", "--name", &unique("created"), "--project", project, "--repo", &repository.url()]);
    create.args(["--path=.", "--config-management-plugin", PLUGIN, "--dest-server=https://kubernetes.default.svc"]);
    create.args(["--dest-namespace", &destination.namespace]);
    create
}
