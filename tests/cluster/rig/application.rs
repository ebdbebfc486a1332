//! This module describes and creates Applications, and follows what Argo CD does with them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::argo::Argo;
use super::repository::Repository;
use super::scratch::unique;
use super::tenant::Tenant;
use super::wait::eventually;

pub const PLUGIN: &str = "argocd-templating-v1.0";
pub(super) const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
const REFRESH: &str = "argocd.argoproj.io/refresh";

impl Argo {
    /// Describes an Application in Argo CD's namespace and the `default` project. It deploys the repository's top
    /// folder to the tenant through the plugin, automatically, with prune and self-heal.
    pub fn application(&self, tenant: &Tenant, repository: &Repository) -> ApplicationBuilder<'_> {
        let object = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": unique("app"), "namespace": "argocd"},
            "spec": {
                "project": "default",
                "destination": {"server": LOCAL_SERVER, "namespace": tenant.namespace},
                "source": {"repoURL": repository.url(), "path": ".", "plugin": {"name": PLUGIN}},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
            },
        });
        ApplicationBuilder { argo: self, object }
    }

    /// Returns a handle to an Application that something else creates.
    pub fn existing_application(&self, namespace: &str, name: &str) -> Application<'_> {
        Application { argo: self, namespace: namespace.into(), name: name.into() }
    }
}

pub struct ApplicationBuilder<'a> {
    argo: &'a Argo,
    pub object: Value,
}

impl<'a> ApplicationBuilder<'a> {
    /// Sets any field by its path, such as `spec/destination`. Null removes it.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        let (parents, field) = path.rsplit_once('/').unwrap();
        let parent = parents.split('/').fold(&mut self.object, |object, key| &mut object[key]);
        parent[field] = value.into();
        parent.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        self.with("metadata/namespace", namespace)
    }

    pub fn project(self, project: &str) -> Self {
        self.with("spec/project", project)
    }

    pub fn path(self, path: &str) -> Self {
        self.with("spec/source/path", path)
    }

    /// Turns automated sync off.
    pub fn manual(self) -> Self {
        self.with("spec/syncPolicy", Value::Null)
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.object["metadata"]["annotations"][key] = json!(value);
        self
    }

    /// Adds a plugin parameter, which may be a string, an array or a map.
    pub fn parameter(self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let form = match value {
            Value::Array(_) => "array",
            Value::Object(_) => "map",
            _ => "string",
        };
        let mut all = self.object["spec"]["source"]["plugin"]["parameters"].as_array().cloned().unwrap_or_default();
        all.push(json!({"name": name, form: value}));
        self.with("spec/source/plugin/parameters", all)
    }

    /// Replaces the single source with one source for each of these folders.
    pub fn sources(self, paths: &[&str]) -> Self {
        let source_at = |path: &&str| {
            let mut source = self.object["spec"]["source"].clone();
            source["path"] = json!(path);
            source
        };
        let sources: Vec<_> = paths.iter().map(source_at).collect();
        self.with("spec/source", Value::Null).with("spec/sources", sources)
    }

    pub fn create(self) -> Application<'a> {
        let metadata = &self.argo.cluster.apply_object(&self.object)["metadata"];
        self.argo.existing_application(metadata["namespace"].as_str().unwrap(), metadata["name"].as_str().unwrap())
    }
}

/// Dropping this handle deletes the Application. The objects that it deployed stay.
pub struct Application<'a> {
    argo: &'a Argo,
    pub namespace: String,
    pub name: String,
}

impl Application<'_> {
    pub fn get(&self) -> Value {
        self.argo.cluster.get("Application", &self.namespace, &self.name)
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, patch: Value) {
        self.argo.cluster.patch("Application", &self.namespace, &self.name, patch);
    }

    /// Waits until the Application is Synced, with no error and no operation under way.
    #[track_caller]
    pub fn wait_until_synced(&self) {
        let nudge = self.nudger();
        self.wait_until("is synced", |application| {
            // A sync that waits for a CRD's health may miss the change, and sleep for two minutes.
            if application["operation"].is_object() {
                nudge();
            }
            let is_synced = application["status"]["sync"]["status"] == "Synced";
            is_synced && application["operation"].is_null() && errors(application).is_empty()
        });
    }

    /// Waits for an error condition that holds `text`, and returns the whole message.
    #[track_caller]
    pub fn wait_for_error(&self, text: &str) -> String {
        errors(&self.wait_until(&format!("fails with {text:?}"), |application| errors(application).contains(text)))
    }

    /// Waits until the Application's object passes a check, and returns it.
    #[track_caller]
    pub fn wait_until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {what}", self.name), || match self.get() {
            application if check(&application) => Ok(application),
            application => Err(application["status"].to_string()),
        })
    }

    /// Returns the messages of the Application's error conditions.
    pub fn errors(&self) -> String {
        errors(&self.get())
    }

    /// Asks for a hard refresh, and waits until it is over.
    #[track_caller]
    pub fn hard_refresh(&self) {
        self.request_refresh("hard");
    }

    /// Has Argo CD look for a new revision, and waits until it has.
    #[track_caller]
    pub fn refresh(&self) {
        self.request_refresh("normal");
    }

    /// Syncs with prune, waits for the end, and returns `status.operationState`.
    #[track_caller]
    pub fn sync(&self) -> Value {
        let operation = json!({"initiatedBy": {"username": "rig"}, "sync": {"prune": true}});
        self.nudge_until("has no operation", |application| application["operation"].is_null());
        self.patch(json!({"operation": operation, "status": {"operationState": null}}));
        self.nudge_until("has finished its sync", |application| application["operation"].is_null())["status"]
            ["operationState"]
            .take()
    }

    /// Counts the hard refreshes that the controller has begun, whoever asked for them.
    pub fn hard_refreshes(&self) -> usize {
        // Argo CD 3.0 logs the name with its namespace, and later versions without.
        let names = [format!("\"{}\"", self.name), format!("/{}\"", self.name)];
        let is_mine = |line: &&str| names.iter().any(|name| line.contains(name));
        self.argo
            .controller
            .log()
            .lines()
            .filter(|line| line.contains("hard refresh requested"))
            .filter(is_mine)
            .count()
    }

    /// Returns the Events that the plugin has put on the Application.
    pub fn events(&self) -> Vec<Value> {
        let is_ours = |event: &Value| event["reportingComponent"].as_str().is_some_and(|by| by.contains("templating"));
        let events = self.argo.cluster.list("Event", &self.namespace).into_iter();
        events.filter(|event| event["involvedObject"]["name"] == *self.name && is_ours(event)).collect()
    }

    #[track_caller]
    fn request_refresh(&self, kind: &str) {
        let is_idle = |application: &Value| application["metadata"]["annotations"][REFRESH].is_null();
        self.nudge_until("is not being refreshed", is_idle);
        self.patch(json!({"metadata": {"annotations": {REFRESH: kind}}}));
        self.nudge_until("has been refreshed", is_idle);
    }

    #[track_caller]
    fn nudge_until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        let nudge = self.nudger();
        self.wait_until(what, |application| {
            nudge();
            check(application)
        })
    }

    /// Returns a closure that touches the Application, at most every 3 seconds. The controller overlooks a change that
    /// comes right after one of its own, until the object changes again.
    fn nudger(&self) -> impl Fn() {
        let last_nudge = Cell::new(Instant::now());
        move || {
            if last_nudge.get().elapsed() > Duration::from_secs(3) {
                self.patch(json!({"metadata": {"annotations": {"rig/nudge": unique("nudge")}}}));
                last_nudge.set(Instant::now());
            }
        }
    }
}

impl Drop for Application<'_> {
    fn drop(&mut self) {
        let path = format!("/apis/argoproj.io/v1alpha1/namespaces/{}/applications/{}", self.namespace, self.name);
        // The test may have deleted the Application, or stopped the API server.
        self.argo.cluster.request(http::Method::DELETE, &path, &Value::Null).ok();
    }
}

fn errors(application: &Value) -> String {
    let conditions = application["status"]["conditions"].as_array().into_iter().flatten();
    let errors = conditions.filter(|condition| condition["type"].as_str().is_some_and(|kind| kind.ends_with("Error")));
    errors.filter_map(|condition| condition["message"].as_str()).collect::<Vec<_>>().join("\n")
}
