//! These tests apply the manifests as docs/install.md says. Small stand-ins take the place of Argo CD's own files.

use std::collections::BTreeSet;
use std::fs;

use http::Method;
use serde_json::{Value, json};

use crate::rig::{
    Argo, Cluster, Repository, SidecarOptions, command, documents, eventually, eventually_equal, folder, project_file,
    run, write_files,
};

const REPO_SERVER: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: argocd-repo-server}
spec:
  template:
    spec:
      serviceAccountName: argocd-repo-server
      containers:
        - name: argocd-repo-server
          image: mirror.invalid/argocd:v3
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: plugins, emptyDir: {}}
        - {name: var-files, emptyDir: {}}
        - {name: tls-certs, configMap: {name: argocd-tls-certs-cm}}
        - {name: ssh-known-hosts, configMap: {name: argocd-ssh-known-hosts-cm}}
";

const KUSTOMIZATION: &str = "
namespace: gitops
resources: [repo-server.yaml]
components: [manifests/component]
transformers:
  - |-
    apiVersion: builtin
    kind: NamespaceTransformer
    metadata: {name: subjects, namespace: gitops}
    setRoleBindingSubjects: allServiceAccounts
";

#[test]
fn the_component_gives_a_restricted_pod_in_any_namespace() {
    let folder = folder("component");
    write_files(&folder, &[("kustomization.yaml", KUSTOMIZATION), ("repo-server.yaml", REPO_SERVER)]);
    std::os::unix::fs::symlink(project_file("manifests"), folder.join("manifests")).unwrap();
    let objects = run(command("kustomize").arg("build").arg(folder)).objects();

    let subjects: Vec<_> = objects.iter().filter_map(|object| object["subjects"].get(0)).collect();
    assert_eq!(subjects, [&json!({"kind": "ServiceAccount", "name": "argocd-repo-server", "namespace": "gitops"}); 2]);
    let spec = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    let containers = spec["containers"].as_array().unwrap();
    assert_eq!(containers[0]["name"], "argocd-repo-server");
    assert_eq!(containers.iter().map(|it| &it["image"]).collect::<Vec<_>>(), ["mirror.invalid/argocd:v3"; 3]);

    let tenant = Cluster::shared().tenant("restricted");
    let enforce = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    tenant.cluster.patch("Namespace", "", &tenant.namespace, enforce);
    let pods = format!("/api/v1/namespaces/{}/pods?dryRun=All&fieldValidation=Strict", tenant.namespace);
    let admit = |spec| tenant.cluster.request(Method::POST, &pods, &json!({"metadata": {"name": "a"}, "spec": spec}));
    let unrestricted = json!({"containers": [{"name": "a", "image": "a"}]});
    eventually("Pod Security is enforced", || admit(&unrestricted).is_err());
    admit(spec).unwrap();
}

#[test]
fn the_operators_patch_comes_and_goes_without_touching_other_fields() {
    let cluster = Cluster::start();
    cluster.define("argoproj.io/v1beta1", "ArgoCD", "Namespaced");
    for (flavour, name) in [("community", "argocd"), ("openshift-gitops", "openshift-gitops")] {
        let own = json!({"repo": {"replicas": 2}, "server": {"insecure": true}});
        let mut argocd = json!({"apiVersion": "argoproj.io/v1beta1", "kind": "ArgoCD", "metadata": {"name": name}});
        let nothing = folder("removal").join("argocd.json");
        fs::write(&nothing, argocd.to_string()).unwrap();
        argocd["spec"] = own.clone();
        cluster.namespace(name).apply(argocd);
        let apply = |flag: &str, path| {
            let arguments = ["apply", "--server-side", "--field-manager=argocd-templating", "--namespace", name, flag];
            run(cluster.kubectl().args(arguments).arg(path)).success();
            cluster.get("ArgoCD", name, name)["spec"].take()
        };

        let patched = apply("-k", project_file("manifests/operator").join(flavour));
        assert_eq!(patched["repo"]["replicas"], 2);
        assert_eq!(patched["repo"]["sidecarContainers"].as_array().unwrap().len(), 2);
        let broker = cluster.as_account(name, patched["repo"]["serviceaccount"].as_str().unwrap());
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{name}/leases");
        eventually("its account has the broker's rights", || broker.request(Method::GET, &leases, &Value::Null));

        assert_eq!(apply("-f", nothing), own);
    }
}

#[test]
fn the_first_run_deploys_and_follows_its_secret() {
    let argo = Argo::shared();
    let repository = Repository::new(&[
        ("helm-guestbook/Chart.yaml", "{apiVersion: v2, name: guestbook, version: 1.0.0}"),
        (
            "helm-guestbook/templates/a.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.fullnameOverride }}}}",
        ),
    ]);
    let first_run = fs::read_to_string(project_file("manifests/first-run.yaml")).unwrap();

    argo.cluster.apply(&first_run.replace("https://github.com/argoproj/argocd-example-apps.git", &repository.url()));

    let _application = argo.existing_application("argocd", "my-app");
    let names = || argo.cluster.list("ConfigMap", "my-app").into_iter().map(|mut it| it["metadata"]["name"].take());
    eventually_equal(["guestbook-lisbon"], || names().collect::<Vec<_>>());
    argo.cluster.patch("Secret", "my-app", "my-secret", json!({"stringData": {"city": "porto"}}));
    eventually_equal(["guestbook-porto"], || names().collect::<Vec<_>>());
}

/// This test has a cluster of its own, to which `manifests/base` has never been applied.
#[test]
fn the_broker_works_with_rights_by_namespace_and_under_the_admission_policy() {
    let argo = Argo::without_plugin(Cluster::start());
    let cluster = &argo.cluster;
    let [admitted, other] = ["admitted", "other"].map(|name| cluster.tenant(name));
    cluster.apply_kustomization(&project_file("manifests/namespaced"));
    cluster.apply_kustomization(&project_file("manifests/admission-policy"));
    for file in ["destination.yaml", "applications.yaml"] {
        let file = project_file("manifests/namespaced").join(file);
        run(cluster.kubectl().args(["apply", "--namespace", &admitted.namespace, "-f"]).arg(file)).success();
    }
    let options = SidecarOptions::default()
        .kubeconfig(cluster.kubeconfig_of("argocd", "argocd-repo-server"))
        .broker(&["--application-namespaces", &format!("argocd,{}", admitted.namespace)]);
    let sidecar = argo.replace_sidecar(options);
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}},
        data: {key: {{ fromConfigMap .Release.Namespace "input" "key" }}}}"#;
    let repository = Repository::new(&[("output.yaml", template)]);
    admitted.may_read("configmaps");
    admitted.put_config_map("input", &[("key", "first")]);

    let refreshed = argo.application(&admitted, &repository).create();
    // Without self-heal, only the broker's own operation can deploy the change.
    let synced = argo
        .application(&admitted, &repository)
        .in_namespace(&admitted.namespace)
        .annotated("argocd-templating.io/on-change", "sync")
        .with("spec/syncPolicy", json!({"automated": {"prune": true}, "syncOptions": ["Validate=false"]}))
        .create();

    for application in [&refreshed, &synced] {
        application.wait_until_synced();
    }
    admitted.put_config_map("input", &[("key", "second")]);
    for application in [&refreshed, &synced] {
        eventually_equal("second", || admitted.config(&application.name, "key"));
        eventually("the broker says why it refreshed", || !application.events().is_empty());
    }
    assert!(!sidecar.broker.log().contains("is forbidden"), "{}", sidecar.broker.log());

    other.may_read("configmaps");
    argo.application(&other, &repository).create().wait_for_error("serviceaccounts/token");
}

#[test]
fn the_dashboard_and_the_alerts_ask_only_for_metrics_that_the_broker_has() {
    let read = |name| fs::read_to_string(project_file("manifests/monitoring").join(name)).unwrap();
    let monitoring = [documents(&read("alerts.yaml")), documents(&read("dashboard.json"))].concat();
    let metrics = Argo::shared().sidecar().http_get("/metrics");

    let selector =
        regex::Regex::new(r"(?:by \((\w+)\) \((?:rate\()?)?(argocd_templating_\w+)(?:\{([^}]*)\})?").unwrap();
    let mut asked = BTreeSet::new();
    for found in strings(&monitoring.into()).into_iter().flat_map(|text| selector.captures_iter(text)) {
        // Prometheus adds the label `namespace`.
        let labels = [1, 3].into_iter().filter_map(|group| found.get(group)).flat_map(|it| it.as_str().split(','));
        let labels: Vec<_> = labels.filter(|label| !label.starts_with("namespace")).collect();
        let is_match = |line: &str| {
            line.split(['{', ' ']).next() == Some(&found[2]) && labels.iter().all(|label| line.contains(label))
        };
        // This gauge has a series only while a source remembers a certificate, which the tests of `remember` check.
        let is_optional = &found[2] == "argocd_templating_certificate_expiry_timestamp_seconds";
        assert!(is_optional || metrics.lines().any(is_match), "{} is not among:\n{metrics}", &found[0]);
        asked.insert(found[2].to_owned());
    }
    assert!(asked.len() > 10, "{asked:?}");
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
