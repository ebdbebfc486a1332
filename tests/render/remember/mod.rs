//! These tests follow the parameter `remember` over a release's life. A state file stands in for the cluster.

mod certificates;
mod entries;
mod memory;
mod revisions;
mod takeover;
mod upgrades;

use std::collections::BTreeMap;

use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::support::{Folder, Outcome};

const REMEMBER: &str = "--param=remember=true";
const MEMORY: &str = "demo.demo.memory";

/// Holds a source in the folder `app`, and the objects that are live.
struct Release {
    folder: Folder,
    live: BTreeMap<(String, String), Value>,
}

impl Release {
    /// Creates a release of a chart that has `template` as its `templates/a.yaml`.
    fn of(template: &str) -> Self {
        Self::with(&[
            ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            ("app/templates/a.yaml", template),
        ])
    }

    fn with(files: &[(&str, &str)]) -> Self {
        Self { folder: Folder::with(files), live: BTreeMap::new() }
    }

    fn edit(&self, template: &str) {
        self.folder.write("app/templates/a.yaml", template);
    }

    fn render(&self, flags: &[&str]) -> Outcome {
        let items: Vec<_> = self.live.values().collect();
        self.folder.write("state.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        self.folder.render("app", &[&["--state=state.json"], flags].concat())
    }

    /// Renders with `remember`, deploys the output, and asserts that the next render is the same. Returns the warnings.
    #[track_caller]
    fn sync(&mut self) -> String {
        let outcome = self.render(&[REMEMBER]);
        self.deploy(&outcome);
        assert_eq!(self.render(&[REMEMBER]).objects(), outcome.objects(), "the first sync is not the last");
        outcome.stderr
    }

    /// Applies and prunes, as Argo CD does.
    #[track_caller]
    fn deploy(&mut self, outcome: &Outcome) {
        self.live.retain(|_, object| object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"].is_null());
        for mut object in outcome.objects() {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap();
            let group = text("/apiVersion").split_once('/').map_or("", |(group, _)| group);
            let id = format!("demo:{group}/{}:team-a/{}", text("/kind"), text("/metadata/name"));
            object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] = id.into();
            self.put(object);
        }
    }

    /// Stores the Application, with these kinds and names of the core group in its status.
    fn list_in_status(&mut self, objects: &[(&str, &str)]) {
        let listed = |&(kind, name)| json!({"version": "v1", "kind": kind, "namespace": "team-a", "name": name});
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "demo", "namespace": "argocd"},
            "spec": {"destination": {"namespace": "team-a"}},
            "status": {"resources": Vec::from_iter(objects.iter().map(listed))},
        });
        self.live.insert(("Application".to_owned(), "demo".to_owned()), application);
    }

    fn put(&mut self, mut object: Value) {
        object["metadata"]["namespace"] = "team-a".into();
        if let Some(Value::Object(plain)) = object.as_object_mut().unwrap().remove("stringData") {
            for (key, text) in plain {
                object["data"][key] = BASE64.encode(text.as_str().unwrap().as_bytes()).into();
            }
        }
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap().to_owned();
        self.live.insert((text("/kind"), text("/metadata/name")), object);
    }

    #[track_caller]
    fn object(&mut self, kind: &str, name: &str) -> &mut Value {
        self.live.get_mut(&(kind.to_owned(), name.to_owned())).unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    /// Returns the decoded data of a live Secret.
    #[track_caller]
    fn secret(&mut self, name: &str) -> BTreeMap<String, String> {
        let decode = |text: &Value| BASE64.decode(text.as_str().unwrap().as_bytes()).unwrap();
        let data = self.object("Secret", name)["data"].as_object().unwrap();
        data.iter().map(|(key, text)| (key.clone(), String::from_utf8_lossy(&decode(text)).into_owned())).collect()
    }
}

/// Returns the Secret `keys`, with these lines as its `stringData`.
fn secret(lines: &[&str]) -> String {
    format!("\n---\napiVersion: v1\nkind: Secret\nmetadata: {{name: keys}}\nstringData:\n  {}\n", lines.join("\n  "))
}

/// Returns the Deployment `web`, whose Pod template has the annotation `mark` with this value.
fn deployment(mark: &str) -> String {
    let template = format!("  template:\n    metadata:\n      annotations:\n        mark: {mark}\n");
    format!("\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec:\n{template}")
}

fn mark(release: &mut Release) -> Value {
    release.object("Deployment", "web")["spec"]["template"]["metadata"]["annotations"]["mark"].clone()
}

fn input(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "input"}, "data": data})
}

const INPUT: &str = r#"(lookup "v1" "ConfigMap" "team-a" "input").data"#;
