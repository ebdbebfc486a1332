//! These tests run two API servers under one Argo CD.

use std::fs;
use std::process::Stdio;
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::rig::{
    ApplicationBuilder, Cluster, Grant, PLUGIN, Project, SharedArgo, SidecarOptions, documents, folder, project_file,
    run, unique, write_files,
};

/// Runs a hub and a spoke. Each has a tenant of the same name, whose ConfigMap `input` names its cluster.
struct Fleet {
    name: String,
    spoke: Cluster,
    on_hub: Tenant,
    on_spoke: Tenant,
    argo: SharedArgo,
}

impl Fleet {
    fn start() -> Self {
        let spoke = Cluster::start();
        let name = unique("spoke");
        spoke.apply_kustomization(&project_file("manifests/spoke"));
        let argo = Argo::exclusive();
        argo.add_cluster(&name, &spoke);
        let on_hub = tenant(&argo, "fleet");
        let on_spoke = spoke.namespace(&on_hub.namespace);
        on_spoke.create_account();
        on_spoke.may_read("configmaps");
        put_input(&on_hub, "hub");
        put_input(&on_spoke, "spoke");
        Self { name, spoke, on_hub, on_spoke, argo }
    }

    /// Restarts the sidecar with an empty `--clusters-dir`. The closure adds a kubeconfig that may only mint tokens.
    fn mount_kubeconfig(&self, flags: &[&str]) -> (Arc<Sidecar>, impl Fn()) {
        let clusters = folder("clusters");
        let flag = format!("--clusters-dir={}", clusters.display());
        let sidecar = self.argo.replace_sidecar(SidecarOptions::default().broker(&[&flag]).broker(flags));
        let kubeconfig = self.spoke.kubeconfig_of(SPOKE_ACCOUNT.0, SPOKE_ACCOUNT.1);
        (sidecar, move || assert!(fs::copy(&kubeconfig, clusters.join(&self.name)).is_ok()))
    }

    fn application(&self, repository: &Repository) -> ApplicationBuilder<'_> {
        let destination = json!({"name": self.name, "namespace": self.on_spoke.namespace});
        self.argo.application(&self.on_spoke, repository).with("spec/destination", destination)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.argo.cluster.delete("Secret", "argocd", &self.name);
    }
}

const SPOKE_ACCOUNT: (&str, &str) = ("argocd-templating", "hub-broker");

#[test]
fn each_application_follows_its_own_cluster_and_never_gets_the_hubs_data() {
    let fleet = Fleet::start();
    let Fleet { argo, on_hub, on_spoke, name, .. } = &fleet;
    let (sidecar, add_kubeconfig) = fleet.mount_kubeconfig(&[]);
    let _local = argo.application(on_hub, &copying()).create();
    let remote = fleet.application(&copying()).create();
    expect_output(on_hub, "hub");

    assert!(remote.wait_for_error("parameter `cluster`").contains(name));
    remote.patch(json!({"spec": {"source": {"plugin": {"parameters": [{"name": "cluster", "string": name}]}}}}));
    remote.wait_for_error("no credentials");
    assert!(on_spoke.get("ConfigMap", "output").is_null());
    add_kubeconfig();
    expect_output(on_spoke, "spoke");
    put_input(on_spoke, "spoke again");
    expect_output(on_spoke, "spoke again");

    // More renders than there are turns now wait for a spoke that accepts connections and says nothing.
    fleet.spoke.api_server().signal(Signal::STOP);
    let source = copying();
    let parameters = json!([{"name": "cluster", "string": name}]).to_string();
    let start = |_| {
        sidecar
            .generate("stuck", on_spoke, source.path())
            .env("ARGOCD_APP_PARAMETERS", &parameters)
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut stuck: Vec<_> = (0..6).map(start).collect();
    assert_eq!(run(&mut sidecar.generate("free", on_hub, source.path())).objects()[0]["data"]["value"], "hub");
    assert!(stuck.iter_mut().all(|render| render.try_wait().unwrap().is_none()), "it waited for them to give up");
    fleet.spoke.api_server().signal(Signal::CONT);
    stuck.iter_mut().for_each(|render| drop(render.wait()));

    fleet.spoke.api_server().kill();
    put_input(on_hub, "hub again");
    expect_output(on_hub, "hub again");
    fleet.spoke.api_server().start();
    put_input(on_spoke, "back");
    expect_output(on_spoke, "back");
}

#[test]
fn a_moved_application_is_checked_again_and_only_its_project_can_allow_the_hub() {
    let fleet = Fleet::start();
    let Fleet { argo, on_hub, on_spoke, name, .. } = &fleet;
    let everywhere = json!([{"name": "*", "namespace": on_hub.namespace}]);
    let project = Project::of(on_hub).with("destinations", everywhere).create();
    let application = argo.application(on_hub, &copying()).project(&project).manual().create();
    eventually("it is recorded", || !records(argo, &application).is_empty());

    application.patch(json!({"spec": {"destination": {"server": null, "name": name}}}));
    application.wait_for_error("hub-lookups");

    let annotation = json!({"metadata": {"annotations": {"argocd-templating.io/hub-lookups": "true"}}});
    argo.cluster.patch("AppProject", "argocd", &project, annotation);
    application.patch(json!({"spec": {"syncPolicy": {"automated": {"selfHeal": true}}}}));
    expect_output(on_spoke, "hub");
    put_input(on_hub, "hub again");
    expect_output(on_spoke, "hub again");
}

#[test]
fn a_validation_that_read_the_hub_is_checked_again_once_the_application_is_stored() {
    let fleet = Fleet::start();
    let Fleet { argo, on_hub, name, .. } = &fleet;
    let repository = copying();
    let application = argo.existing_application("argocd", &unique("validated"));
    let mut create = argo.cli();
    create.args(["app", "create", &application.name, "--repo", &repository.url(), "--path", "."]);
    create.args(["--config-management-plugin", PLUGIN, "--dest-name", name, "--dest-namespace", &on_hub.namespace]);
    run(&mut create).success();
    application.wait_for_error("parameter `cluster`");
}

#[test]
fn argo_cds_own_cluster_secrets_serve_if_the_administrator_opts_in() {
    let fleet = Fleet::start();
    let Fleet { argo, on_hub, on_spoke, name, .. } = &fleet;
    argo.cluster.apply(&format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: {name}, namespace: argocd}},
          rules: [{{apiGroups: [''], resources: [secrets], verbs: [list, watch]}}]}}\n---
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: {name}, namespace: argocd}},
          roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {name}}},
          subjects: [{{kind: ServiceAccount, name: argocd-repo-server, namespace: argocd}}]}}"
    ));
    let owner = Project::of(on_hub).with("destinations", json!([])).create();
    argo.cluster.patch("Secret", "argocd", name, json!({"stringData": {"project": owner}}));
    let sidecar = argo.replace_sidecar(SidecarOptions::default().broker(&["--argocd-cluster-secrets"]));

    let source = copying();
    let _application = fleet.application(&source).project(&owner).parameter("cluster", fleet.spoke.url()).create();
    expect_output(on_spoke, "spoke");

    let mut other = sidecar.generate("other", on_spoke, source.path());
    other.env("ARGOCD_APP_PROJECT_NAME", Project::of(on_hub).create());
    other.env("ARGOCD_APP_PARAMETERS", json!([{"name": "cluster", "string": name}]).to_string());
    assert!(run(&mut other).failure().contains("does not permit"));
    argo.cluster.delete("RoleBinding", "argocd", name);
}

#[test]
fn a_certificate_or_an_exec_provider_mints_and_lends_a_lookup_none_of_its_rights() {
    let argo = Argo::exclusive();
    let tenant = tenant(&argo, "credentials");
    let clusters = folder("clusters");
    let status = json!({"token": argo.cluster.mint("argocd", "argocd-repo-server").unwrap()});
    let exec = json!({"command": "echo", "args": [json!({"kind": "ExecCredential", "status": status}).to_string()]});
    let mut kubeconfig = documents(&fs::read_to_string(argo.cluster.kubeconfig()).unwrap()).remove(0);
    let users = [("certificate", argo.cluster.user_with_certificate()), ("exec", json!({"exec": exec}))];
    // The files are links into `..data`, as when the kubelet mounts a Secret.
    for (name, user) in &users {
        kubeconfig["users"][0]["user"] = user.clone();
        write_files(&clusters.join("..data"), &[(name, &kubeconfig.to_string())]);
        std::os::unix::fs::symlink(format!("..data/{name}"), clusters.join(name)).unwrap();
    }
    let flag = format!("--clusters-dir={}", clusters.display());
    let sidecar = argo.replace_sidecar(SidecarOptions::default().broker(&[&flag]));

    for (name, _) in users {
        let render = |source: &Repository| {
            let parameters = json!([{"name": "cluster", "string": name}]).to_string();
            run(sidecar.generate(name, &tenant, source.path()).env("ARGOCD_APP_PARAMETERS", parameters))
        };
        assert_eq!(render(&copying()).objects()[0]["data"]["value"], "first");
        let error = render(&Repository::new(&[("output.yaml", &COPY.replace("\"ConfigMap", "\"Secret"))])).failure();
        assert!(error.contains("may not list Secret"), "{error}");
    }
}

#[test]
fn the_local_cluster_may_have_another_name() {
    let argo = Argo::exclusive();
    let name = unique("hub");
    argo.add_cluster(&name, &argo.cluster);
    argo.replace_sidecar(SidecarOptions::default().broker(&["--local-cluster-name", &name]));
    let tenant = argo.cluster.tenant("renamed");
    tenant.grant(Grant::of("configmaps").within(&tenant.namespace).named("input"));
    put_input(&tenant, "hub");
    let destination = json!({"name": name, "namespace": tenant.namespace});
    let project = Project::of(&tenant).with("destinations", json!([destination])).create();

    let application =
        argo.application(&tenant, &copying()).project(&project).with("spec/destination", destination).create();
    expect_output(&tenant, "hub");
    drop(application);
    argo.cluster.delete("Secret", "argocd", &name);
}
