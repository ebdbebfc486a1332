//! This module reads and writes a cluster's objects as JSON. Kinds are named as in a manifest, and a cluster-scoped
//! object has the namespace "".

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, Once};

use http::Method;
use serde_json::{Value, json};

use super::control_plane::{ControlPlane, connect, write_kubeconfig};
use super::etcd::Etcd;
use super::process::{Process, documents, run};
use super::scratch::project_file;
use super::tools::{command, plugin};
use super::wait::{block_on, eventually};

/// Gives an administrator's access to a cluster that has Argo CD's CRDs, namespace, settings and `default` project.
#[derive(Clone)]
pub struct Cluster {
    plane: Arc<ControlPlane>,
    client: kube::Client,
    kinds: Arc<Mutex<HashMap<String, Kind>>>,
    installed: Arc<Once>,
}

impl Cluster {
    /// Returns the shared cluster, for tests that need no Argo CD and keep to their own tenants.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(Cluster::start);
        &SHARED
    }

    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a cluster whose API server has these further flags.
    pub fn start_with(flags: &[&str]) -> Self {
        Self::of(ControlPlane::start(Etcd::shared(), flags))
    }

    /// Starts a cluster on the test's own etcd, which the test may restore from a snapshot.
    pub fn start_on(etcd: &Etcd) -> Self {
        Self::of(ControlPlane::start(etcd, &[]))
    }

    fn of(plane: ControlPlane) -> Self {
        let plane = Arc::new(plane);
        let cluster =
            Self { client: plane.admin.clone(), plane, kinds: Arc::default(), installed: Arc::new(Once::new()) };
        for kind in ["Application", "AppProject", "ApplicationSet"] {
            cluster.define("argoproj.io/v1alpha1", kind, "Namespaced");
        }
        cluster.apply(include_str!("argocd.yaml"));
        cluster
    }

    /// Starts the garbage collector. Argo CD deletes in the foreground, so it needs one to prune or to replace a hook.
    pub fn collect_garbage(&self) {
        self.plane.garbage_collector.start();
    }

    /// Applies `manifests/base`, once.
    pub fn install(&self) {
        self.installed.call_once(|| self.apply_kustomization(&project_file("manifests/base")));
    }

    pub fn apply_kustomization(&self, folder: &Path) {
        run(self.kubectl().args(["apply", "-k"]).arg(folder)).success();
    }

    /// Adds a CRD that takes any fields, and waits until it is served. Its plural is the kind and an "s".
    pub fn define(&self, api_version: &str, kind: &str, scope: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        self.apply_object(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        }));
        let path = self.path(&format!("{kind}.{group}"), "", "");
        eventually(&format!("{kind} is served"), || self.request(Method::GET, &path, &Value::Null));
    }

    /// Applies YAML documents with server-side apply.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        for object in documents(yaml) {
            self.apply_object(&object);
        }
    }

    #[track_caller]
    pub fn apply_object(&self, object: &Value) -> Value {
        self.try_apply(object).unwrap()
    }

    pub fn try_apply(&self, object: &Value) -> kube::Result<Value> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let kind = match text("/apiVersion").split_once('/') {
            Some((group, _)) => format!("{}.{group}", text("/kind")),
            None => text("/kind").to_owned(),
        };
        let path = self.path(&kind, text("/metadata/namespace"), text("/metadata/name"));
        let path = format!("{path}?fieldManager=rig&force=true&fieldValidation=Strict");
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", object)
    }

    /// Returns the object, or null if there is none, so that a test can index and compare either.
    #[track_caller]
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Value {
        unless_missing(self.request(Method::GET, &self.path(kind, namespace, name), &Value::Null))
    }

    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str) -> Vec<Value> {
        let mut list = self.request(Method::GET, &self.path(kind, namespace, ""), &Value::Null).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> Value {
        self.try_patch(kind, namespace, name, patch).unwrap()
    }

    pub fn try_patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> kube::Result<Value> {
        self.send(Method::PATCH, &self.path(kind, namespace, name), "application/merge-patch+json", &patch)
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, namespace: &str, name: &str) {
        unless_missing(self.request(Method::DELETE, &self.path(kind, namespace, name), &Value::Null));
    }

    /// Sends any request, with `body` as JSON unless it is null.
    pub fn request(&self, method: Method, path: &str, body: &Value) -> kube::Result<Value> {
        self.send(method, path, "application/json", body)
    }

    /// Drops the history of all objects, as an API server does every few minutes.
    pub fn compact(&self) {
        let list = self.request(Method::GET, "/api/v1/namespaces?limit=1", &Value::Null).unwrap();
        Etcd::shared().compact(list["metadata"]["resourceVersion"].as_str().unwrap());
    }

    /// Returns a new token of a service account.
    pub fn mint(&self, namespace: &str, account: &str) -> kube::Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let answer = self.request(Method::POST, &path, &json!({"spec": {"expirationSeconds": 86_400}}))?;
        Ok(answer["status"]["token"].as_str().unwrap().to_owned())
    }

    /// Writes a new kubeconfig with a token of a service account.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        write_kubeconfig(self.url(), self.authority(), &self.mint(namespace, account).unwrap())
    }

    /// Returns a handle to the same cluster that reads and writes objects as a service account.
    pub fn as_account(&self, namespace: &str, account: &str) -> Self {
        Self { client: connect(&self.kubeconfig_of(namespace, account)), ..self.clone() }
    }

    /// Returns the administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.plane.admin_kubeconfig
    }

    /// Returns the `user` entry for a kubeconfig that logs in with an administrator's client certificate.
    pub fn user_with_certificate(&self) -> Value {
        let folder = &self.plane.folder;
        json!({"client-certificate": folder.join("admin.crt"), "client-key": folder.join("admin.key")})
    }

    /// Returns a command for the program under test, with the administrator's kubeconfig.
    pub fn plugin(&self) -> Command {
        let mut plugin = plugin();
        plugin.env("KUBECONFIG", self.kubeconfig());
        plugin
    }

    /// Returns a command for another program, such as `helm`, with the administrator's kubeconfig.
    pub fn command(&self, program: &str) -> Command {
        let mut command = command(program);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub fn kubectl(&self) -> Command {
        self.command("kubectl")
    }

    /// Sums one of the API server's metrics over the series that have all these labels.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
        let metrics = block_on(self.client.request_text(request)).unwrap();
        let series = metrics.lines().filter(|line| line.split('{').next() == Some(name));
        let wanted = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        wanted.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    pub fn api_server(&self) -> &Process {
        &self.plane.api_server
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn url(&self) -> &str {
        &self.plane.url
    }

    /// Returns the certificate authority, as PEM.
    pub fn authority(&self) -> &str {
        &self.plane.authority
    }

    pub(super) fn admin_token(&self) -> &str {
        &self.plane.admin_token
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> kube::Result<Value> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        block_on(self.client.request(request.body(body).unwrap()))
    }

    fn path(&self, kind: &str, namespace: &str, name: &str) -> String {
        let known = || self.kinds.lock().unwrap().get(kind).cloned();
        let Kind { root, plural } = eventually(&format!("the cluster has the kind {kind}"), || {
            known().or_else(|| {
                let discovered = block_on(discover(&self.plane.admin));
                self.kinds.lock().unwrap().extend(discovered);
                known()
            })
        });
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        format!("{root}{scope}/{plural}/{name}").trim_end_matches('/').to_owned()
    }
}

#[derive(Clone)]
struct Kind {
    root: String,
    plural: String,
}

/// Returns every kind under the key `Kind.group`, and also under `Kind` unless an earlier group has that name.
async fn discover(client: &kube::Client) -> HashMap<String, Kind> {
    let mut kinds = HashMap::new();
    let Ok(discovery) = kube::Discovery::new(client.clone()).run_aggregated().await else { return kinds };
    for (resource, _) in discovery.groups_alphabetical().into_iter().flat_map(|group| group.resources_by_stability()) {
        let prefix = if resource.group.is_empty() { "api" } else { "apis" };
        let kind = Kind { root: format!("/{prefix}/{}", resource.api_version), plural: resource.plural };
        kinds.insert(format!("{}.{}", resource.kind, resource.group), kind.clone());
        kinds.entry(resource.kind).or_insert(kind);
    }
    kinds
}

#[track_caller]
fn unless_missing(answer: kube::Result<Value>) -> Value {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
        answer => answer.unwrap(),
    }
}
