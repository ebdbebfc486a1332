//! This module creates the Applications and the data that they read, and checks what they deploy.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::dice::Dice;
use crate::rig::{Application, Argo, Repository, Tenant, eventually_within, unique, write_files};

const APPLICATIONS_PER_TENANT: usize = 5;
/// Covers the broker's longest back-off and one period of Argo CD's controller, with some time to spare.
const PATIENCE: Duration = Duration::from_secs(600);

/// A lookup that wrongly came back empty would make Argo CD prune this ConfigMap.
const OUTPUT: &str = r#"
{{- $own := lookup "v1" "ConfigMap" .Release.Namespace .Release.Name }}
{{- $common := lookup "v1" "ConfigMap" .Release.Namespace "common" }}
{{- if and $own $common }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-output}
data: {own: {{ $own.data.value }}, common: {{ $common.data.value }}}
{{- end }}
"#;

const KEPT_PASSWORD: &str = r#"
{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data:
  password: {{ $existing | dig "data" "password" (randAlphaNum 24 | b64enc) }}
"#;

const PASSWORD_IF_ABSENT: &str = r#"
{{- if not (lookup "v1" "Secret" .Release.Namespace .Release.Name) }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data:
  password: {{ randAlphaNum 24 | b64enc }}
{{- end }}
"#;

/// Argo CD deletes this Secret and creates it again in each whole sync.
const HOOK_PASSWORD: &str = r#"
{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
data:
  password: {{ $existing | dig "data" "password" (randAlphaNum 24 | b64enc) }}
"#;

/// This template looks nothing up, so only `remember` keeps its values.
const REMEMBERED: &str = r#"
{{- $password := randAlphaNum 24 }}
{{- $authority := genCA "authority" 365 }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data:
  password: {{ $password | b64enc }}
  htpasswd: {{ htpasswd "admin" $password | b64enc }}
  ca.crt: {{ $authority.Cert | b64enc }}
  ca.key: {{ $authority.Key | b64enc }}
"#;

/// Each commit changes the number, so that Argo CD syncs it.
const COMMITTED: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-commit}, data: {a: NUMBER}}";
const CHART: &str = "{apiVersion: v2, name: workload, version: 1.0.0}";

/// Pairs each source's folder with the template of its Secret. Applications take the sources in turn.
const SOURCES: [(&str, &str); 5] = [
    ("plain", ""),
    ("kept", KEPT_PASSWORD),
    ("if-absent", PASSWORD_IF_ABSENT),
    ("hook", HOOK_PASSWORD),
    ("remembered", REMEMBERED),
];

pub struct Workload<'a> {
    pub tenants: Vec<Tenant>,
    pub applications: Vec<(Tenant, Application<'a>)>,
    repository: Repository,
}

/// Records the UID of each ConfigMap and Secret in the tenants' namespaces, and the data of each Secret.
#[derive(Debug, PartialEq)]
pub struct Possessions {
    lasting: BTreeMap<String, [Value; 2]>,
    /// Hooks come and go, and must have the same data whenever they are there.
    hooks: BTreeMap<String, Value>,
}

/// Names a ConfigMap that Applications read.
pub struct Input {
    tenant: Tenant,
    name: String,
}

impl<'a> Workload<'a> {
    pub fn create(argo: &'a Argo, count: usize) -> Self {
        let repository = Repository::new(&[]);
        for (folder, secret) in SOURCES {
            let files = [("Chart.yaml", CHART), ("templates/output.yaml", OUTPUT), ("templates/secret.yaml", secret)];
            write_files(&repository.path().join(folder), &files);
        }
        commit(&repository);
        let tenants: Vec<_> = (0..count.div_ceil(APPLICATIONS_PER_TENANT)).map(|_| new_tenant(argo)).collect();
        // Argo CD does not come back to a revision whose sync has used up its retries. With no limit, though, it would
        // retry a superseded revision for the hour in which it has that revision's error cached.
        let retry = json!({"limit": 120, "backoff": {"duration": "1s", "factor": 1, "maxDuration": "1s"}});
        let application = |index: usize| {
            let tenant = &tenants[index / APPLICATIONS_PER_TENANT];
            let name = unique("app");
            let (folder, _) = SOURCES[index % SOURCES.len()];
            tenant.put_config_map(&name, &[("value", "first")]);
            let application = argo
                .application(tenant, &repository)
                .with("metadata/name", name)
                .with("spec/syncPolicy/retry", retry.clone())
                .path(folder)
                .parameter("remember", (folder == "remembered").to_string())
                .annotated("argocd-templating.io/on-change", ["refresh", "sync"][index % 2]);
            (tenant.clone(), application.create())
        };
        Self { applications: (0..count).map(application).collect(), tenants, repository }
    }

    /// Commits to every source, and notifies one Application as a webhook would. The others find the commit later.
    pub fn commit(&self, dice: &mut Dice) {
        commit(&self.repository);
        let (tenant, application) = dice.pick(&self.applications);
        let request = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        // The API server may be down.
        tenant.cluster.try_patch("Application", "argocd", &application.name, request).ok();
    }

    pub fn inputs(&self) -> Vec<Input> {
        let own = self.applications.iter().map(|(tenant, application)| (tenant, application.name.as_str()));
        let common = self.tenants.iter().map(|tenant| (tenant, "common"));
        own.chain(common).map(|(tenant, name)| Input { tenant: tenant.clone(), name: name.to_owned() }).collect()
    }

    /// Waits until every Application is synced with the current data. It asks for no refresh, so nothing is helped.
    pub fn wait_until_current(&self) {
        for (tenant, application) in &self.applications {
            let name = &application.name;
            let expected = json!({"own": tenant.config(name, "value"), "common": tenant.config("common", "value")});
            eventually_within(PATIENCE, &format!("{name} is synced with {expected}"), || {
                let output = tenant.get("ConfigMap", &format!("{name}-output"));
                let object = application.get();
                let is_synced = object["status"]["sync"]["status"] == "Synced" && object["operation"].is_null();
                if is_synced && output["data"] == expected { Ok(()) } else { Err(format!("{output} {object}")) }
            });
        }
    }

    pub fn possessions(&self) -> Possessions {
        let mut all = Possessions { lasting: BTreeMap::new(), hooks: BTreeMap::new() };
        for Tenant { cluster, namespace } in &self.tenants {
            for kind in ["ConfigMap", "Secret"] {
                for mut object in cluster.list(kind, namespace) {
                    let name = format!("{kind} {namespace}/{}", object["metadata"]["name"].as_str().unwrap());
                    // The memory also counts the revisions, so its data does change.
                    let data = if object["type"] == "Opaque" { object["data"].take() } else { Value::Null };
                    if object["metadata"]["annotations"]["helm.sh/hook"].is_string() {
                        all.hooks.insert(name, data);
                    } else {
                        all.lasting.insert(name, [object["metadata"]["uid"].take(), data]);
                    }
                }
            }
        }
        all
    }

    /// Returns how many passwords to expect. Every source but the first has one.
    pub fn passwords(&self) -> usize {
        self.applications.len() - self.applications.len().div_ceil(SOURCES.len())
    }
}

impl Possessions {
    pub fn passwords(&self) -> usize {
        let all_data = self.lasting.values().map(|[_, data]| data).chain(self.hooks.values());
        all_data.filter(|data| data["password"].is_string()).count()
    }

    /// Returns the objects that have gone or appeared, or have another UID or other data. A hook may be absent.
    pub fn changes_since<'a>(&'a self, before: &'a Self) -> BTreeSet<&'a String> {
        let names = self.lasting.keys().chain(before.lasting.keys());
        let lasting = names.filter(|name| self.lasting.get(*name) != before.lasting.get(*name));
        lasting.chain(self.hooks.keys().filter(|name| self.hooks.get(*name) != before.hooks.get(*name))).collect()
    }
}

fn commit(repository: &Repository) {
    let template = COMMITTED.replace("NUMBER", &unique("commit"));
    for (folder, _) in SOURCES {
        write_files(&repository.path().join(folder), &[("templates/commit.yaml", &template)]);
    }
    repository.commit(&[]);
}

fn new_tenant(argo: &Argo) -> Tenant {
    let tenant = argo.cluster.tenant("team");
    tenant.may_read("configmaps");
    tenant.may_read("secrets");
    tenant.put_config_map("common", &[("value", "first")]);
    tenant
}

impl Input {
    /// Gives the ConfigMap a new value, or does nothing while the API server is down.
    pub fn change(&self) {
        let patch = json!({"data": {"value": unique("value")}});
        self.tenant.cluster.try_patch("ConfigMap", &self.tenant.namespace, &self.name, patch).ok();
    }
}
