//! This module builds AppProjects.

use serde_json::{Value, json};

use super::application::LOCAL_SERVER;
use super::scratch::unique;
use super::tenant::Tenant;

/// Describes a project that permits any repository, but only its tenant's namespace on the local cluster.
pub struct Project {
    tenant: Tenant,
    object: Value,
}

impl Project {
    pub fn of(tenant: &Tenant) -> Self {
        let object = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "AppProject",
            "metadata": {"name": unique("project"), "namespace": "argocd"},
            "spec": {
                "sourceRepos": ["*"],
                "sourceNamespaces": [tenant.namespace],
                "destinations": [{"server": LOCAL_SERVER, "namespace": tenant.namespace}],
            },
        });
        Self { tenant: tenant.clone(), object }
    }

    /// Replaces a field of the spec, such as `sourceRepos`, `destinations` or `syncWindows`.
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.object["spec"][field] = value;
        self
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.object["metadata"]["annotations"][key] = json!(value);
        self
    }

    /// Creates the project in the tenant's cluster, and returns its name.
    pub fn create(self) -> String {
        self.tenant.cluster.apply_object(&self.object)["metadata"]["name"].as_str().unwrap().to_owned()
    }
}
