//! This module sets up a team's namespace, the account that its lookups run as, and what that account may read.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use http::Method;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::scratch::unique;
use super::wait::eventually;

const ACCOUNT: &str = "argocd-templating";

#[derive(Clone)]
pub struct Tenant {
    pub cluster: Cluster,
    pub namespace: String,
}

impl Cluster {
    /// Creates a namespace named after `name`, with an account that may read nothing yet.
    pub fn tenant(&self, name: &str) -> Tenant {
        let tenant = self.namespace(&unique(name));
        tenant.create_account();
        tenant
    }

    /// Creates the namespace of exactly this name if it is missing, and gives it no account.
    pub fn namespace(&self, name: &str) -> Tenant {
        self.apply_object(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        Tenant { cluster: self.clone(), namespace: name.to_owned() }
    }
}

impl Tenant {
    pub fn create_account(&self) {
        self.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT}}));
    }

    pub fn delete_account(&self) {
        self.delete("ServiceAccount", ACCOUNT);
    }

    /// Lets the account list and watch a resource, such as `secrets` or `deployments.apps`, in its own namespace.
    pub fn may_read(&self, resource: &str) -> Granted {
        self.grant(Grant::of(resource).within(&self.namespace))
    }

    /// Creates a role and its binding, and waits until they take effect.
    pub fn grant(&self, grant: Grant) -> Granted {
        let name = unique(&self.namespace);
        let role = if grant.namespace.is_empty() { "ClusterRole" } else { "Role" };
        let metadata = json!({"name": name, "namespace": grant.namespace});
        self.cluster.apply_object(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": role,
            "metadata": metadata,
            "rules": [{
                "apiGroups": [grant.group],
                "resources": [grant.resource],
                "resourceNames": grant.names,
                "verbs": grant.verbs,
            }],
        }));
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": self.namespace}],
        });
        let granted = Granted { tenant: self.clone(), grant, binding };
        granted.restore();
        granted
    }

    /// Applies an object in this namespace.
    pub fn apply(&self, mut object: Value) -> Value {
        object["metadata"]["namespace"] = json!(self.namespace);
        self.cluster.apply_object(&object)
    }

    pub fn put_config_map(&self, name: &str, data: &[(&str, &str)]) {
        let data: BTreeMap<_, _> = data.iter().copied().collect();
        self.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}));
    }

    pub fn put_secret(&self, name: &str, data: &[(&str, &str)]) {
        let data: BTreeMap<_, _> = data.iter().map(|(key, text)| (key, BASE64.encode(text.as_bytes()))).collect();
        self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}));
    }

    /// Returns the object, or null if there is none.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.cluster.get(kind, &self.namespace, name)
    }

    /// Returns one value of a ConfigMap, or null.
    pub fn config(&self, name: &str, key: &str) -> Value {
        self.get("ConfigMap", name)["data"][key].clone()
    }

    /// Returns one value of a Secret, decoded, or null.
    pub fn secret(&self, name: &str, key: &str) -> Value {
        let decode = |text: &str| String::from_utf8(BASE64.decode(text.as_bytes()).unwrap()).unwrap();
        self.get("Secret", name)["data"][key].as_str().map(decode).into()
    }

    pub fn delete(&self, kind: &str, name: &str) {
        self.cluster.delete(kind, &self.namespace, name);
    }
}

/// Describes a right to list and watch a resource. It covers every object in every namespace until it is narrowed.
pub struct Grant {
    group: String,
    resource: String,
    namespace: String,
    names: Vec<String>,
    verbs: &'static [&'static str],
}

impl Grant {
    pub fn of(resource: &str) -> Self {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let (namespace, names) = Default::default();
        Self { group: group.into(), resource: resource.into(), namespace, names, verbs: &["list", "watch"] }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn named(mut self, name: &str) -> Self {
        self.names.push(name.into());
        self
    }

    pub fn verbs(self, verbs: &'static [&'static str]) -> Self {
        Self { verbs, ..self }
    }
}

/// Holds a role binding, which a test can revoke and restore.
pub struct Granted {
    tenant: Tenant,
    grant: Grant,
    binding: Value,
}

impl Granted {
    pub fn revoke(&self) {
        let kind = &self.binding["kind"];
        let name = &self.binding["metadata"]["name"];
        self.tenant.cluster.delete(kind.as_str().unwrap(), &self.grant.namespace, name.as_str().unwrap());
        eventually("the right is gone", || !self.holds());
    }

    pub fn restore(&self) {
        self.tenant.cluster.apply_object(&self.binding);
        eventually("the right holds", || self.holds());
    }

    fn holds(&self) -> bool {
        let Grant { group, resource, namespace, names, verbs } = &self.grant;
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{ACCOUNT}", self.tenant.namespace),
            "resourceAttributes":
                {"group": group, "resource": resource, "namespace": namespace, "name": names.first(), "verb": verbs[0]},
        }});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.tenant.cluster.request(Method::POST, path, &review).unwrap()["status"]["allowed"] == true
    }
}
