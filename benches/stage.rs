//! This module runs an API server and a sidecar. The benchmark stands in for Argo CD's controller and repo server.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::measure::time;
use crate::rig::{self, Cluster, PLUGIN, Project, Sidecar, SidecarOptions, Tenant, block_on, unique};

const REFRESH: &str = "argocd.argoproj.io/refresh";

pub struct Stage {
    pub cluster: Cluster,
    pub sidecar: Sidecar,
}

/// A team is a tenant with a project of its own.
#[derive(Clone)]
pub struct Team {
    pub tenant: Tenant,
    project: String,
}

/// Describes an Application that has been stored and rendered.
pub struct Staged {
    pub name: String,
    pub tenant: Tenant,
    pub generate: Command,
}

impl Stage {
    pub fn start() -> Self {
        let cluster = Cluster::start();
        Self { sidecar: Sidecar::start(&cluster, SidecarOptions::default()), cluster }
    }

    /// Creates a team that may read the ConfigMaps in its namespace.
    pub fn team(&self) -> Team {
        let tenant = self.cluster.tenant("team");
        tenant.may_read("configmaps");
        Team { project: Project::of(&tenant).create(), tenant }
    }

    /// Stores an Application, renders it, and writes its status as the controller would.
    pub fn application(&self, team: &Team, name: &str, folder: &Path) -> Staged {
        let source =
            json!({"repoURL": format!("file://{}", folder.display()), "path": ".", "plugin": {"name": PLUGIN}});
        let destination = json!({"server": "https://kubernetes.default.svc", "namespace": team.tenant.namespace});
        self.cluster.apply_object(&json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name, "namespace": "argocd"},
            "spec": {"project": team.project, "source": source, "destination": destination},
        }));

        let mut generate = self.sidecar.generate(name, &team.tenant, folder);
        generate.env("ARGOCD_APP_PROJECT_NAME", &team.project);
        time(&mut generate);

        let compared = json!({"source": source, "destination": destination});
        let sync = json!({"status": "Synced", "revision": "0".repeat(40), "comparedTo": compared});
        self.cluster.patch("Application", "argocd", name, json!({"status": {"sync": sync}}));
        Staged { name: name.to_owned(), tenant: team.tenant.clone(), generate }
    }

    pub fn metric(&self, name: &str) -> f64 {
        self.sidecar.metric(&format!("argocd_templating_{name}"), &[])
    }
}

/// Creates a chart with a `Chart.yaml` and these files.
pub fn chart(files: &[(&str, &str)]) -> PathBuf {
    let folder = rig::folder("chart");
    rig::write_files(&folder, &[("Chart.yaml", "{apiVersion: v2, name: measured, version: 1.0.0}")]);
    rig::write_files(&folder, files);
    folder
}

pub fn helm_template(chart: &Path, namespace: &str) -> Command {
    // Helm is started by its full path, so that it starts as quickly as the plugin does.
    static HELM: LazyLock<String> =
        LazyLock::new(|| rig::run(rig::command("sh").args(["-c", "command -v helm"])).success());
    let mut helm = rig::command(HELM.trim());
    helm.args(["template", &unique("release")]).arg(chart).args(["--namespace", namespace]);
    helm
}

/// Follows the refresh annotation of every Application, by a watch.
pub struct Refreshes {
    cluster: Cluster,
    sightings: Receiver<Sighting>,
    task: tokio::task::AbortHandle,
}

struct Sighting {
    application: String,
    is_requested: bool,
    at: Instant,
}

impl Refreshes {
    pub fn watch(cluster: &Cluster) -> Self {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("argoproj.io", "v1alpha1", "Application"));
        let applications = Api::<DynamicObject>::namespaced_with(cluster.client(), "argocd", &kind);
        let (sender, sightings) = channel();
        let task = block_on(async {
            let mut events = watcher(applications, watcher::Config::default()).boxed();
            while !matches!(events.next().await.unwrap().unwrap(), watcher::Event::InitDone) {}
            let follow = events.for_each(move |event| {
                if let Ok(watcher::Event::Apply(object)) = event {
                    let is_requested = object.annotations().contains_key(REFRESH);
                    sender.send(Sighting { application: object.name_any(), is_requested, at: Instant::now() }).ok();
                }
                std::future::ready(())
            });
            tokio::spawn(follow).abort_handle()
        });
        Self { cluster: cluster.clone(), sightings, task }
    }

    pub fn request(&self, application: &str) {
        self.annotate(application, json!("hard"));
    }

    pub fn finish(&self, application: &str) {
        self.annotate(application, Value::Null);
    }

    /// Returns when the Application is next seen with a refresh request.
    pub fn requested_at(&self, application: &str, patience: Duration) -> Option<Instant> {
        self.next(application, true, patience)
    }

    /// Returns when the Application is next seen without a refresh request.
    pub fn finished_at(&self, application: &str, patience: Duration) -> Option<Instant> {
        self.next(application, false, patience)
    }

    pub fn forget_the_past(&self) {
        self.sightings.try_iter().for_each(drop);
    }

    fn next(&self, application: &str, is_requested: bool, patience: Duration) -> Option<Instant> {
        let mut sightings = std::iter::from_fn(|| self.sightings.recv_timeout(patience).ok());
        sightings.find(|seen| seen.application == application && seen.is_requested == is_requested).map(|seen| seen.at)
    }

    fn annotate(&self, application: &str, value: Value) {
        self.cluster.patch(
            "Application",
            "argocd",
            application,
            json!({"metadata": {"annotations": {REFRESH: value}}}),
        );
    }
}

impl Drop for Refreshes {
    fn drop(&mut self) {
        self.task.abort();
    }
}
