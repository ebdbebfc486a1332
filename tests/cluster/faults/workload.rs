//! The Applications, the data that they read, and what they must show for it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::{Application, Argo, Repository, Tenant, eventually_within, unique};

const APPLICATIONS_PER_TENANT: usize = 5;
/// The longest back-off of the broker, then a period of Argo CD's controller, and some to spare.
const PATIENCE: Duration = Duration::from_secs(600);

/// A lookup that wrongly came back empty would have Argo CD prune this.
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

const SOURCES: [&str; 3] = ["plain", "kept", "if-absent"];

pub struct Workload<'a> {
    pub tenants: Vec<Tenant>,
    pub applications: Vec<(Tenant, Application<'a>)>,
}

/// A ConfigMap that Applications read.
pub struct Input {
    tenant: Tenant,
    name: String,
}

impl<'a> Workload<'a> {
    pub fn create(argo: &'a Argo, count: usize) -> Self {
        let repository = Repository::new(&[
            ("plain/output.yaml", OUTPUT),
            ("kept/output.yaml", OUTPUT),
            ("kept/password.yaml", KEPT_PASSWORD),
            ("if-absent/output.yaml", OUTPUT),
            ("if-absent/password.yaml", PASSWORD_IF_ABSENT),
        ]);
        let tenants: Vec<_> = (0..count.div_ceil(APPLICATIONS_PER_TENANT)).map(|_| new_tenant(argo)).collect();
        // Argo CD does not come back to a revision whose sync has used up its retries.
        let retry = json!({"limit": -1, "backoff": {"duration": "1s", "factor": 1, "maxDuration": "1s"}});
        let application = |index: usize| {
            let (tenant, name) = (&tenants[index % tenants.len()], unique("app"));
            tenant.put_config_map(&name, &[("value", "first")]);
            let application = argo
                .application(tenant, &repository)
                .with("metadata/name", name)
                .with("spec/syncPolicy/retry", retry.clone())
                .path(SOURCES[index % SOURCES.len()])
                .annotated("argocd-templating.io/on-change", ["refresh", "sync"][index % 2]);
            (tenant.clone(), application.create())
        };
        Self { applications: (0..count).map(application).collect(), tenants }
    }

    pub fn inputs(&self) -> Vec<Input> {
        let own = self.applications.iter().map(|(tenant, application)| (tenant, application.name.as_str()));
        let common = self.tenants.iter().map(|tenant| (tenant, "common"));
        own.chain(common).map(|(tenant, name)| Input { tenant: tenant.clone(), name: name.to_owned() }).collect()
    }

    /// Only reads: the plugin and Argo CD must get there unaided.
    pub fn wait_until_current(&self) {
        for (tenant, application) in &self.applications {
            let name = &application.name;
            let expected = json!({"own": tenant.config(name, "value"), "common": tenant.config("common", "value")});
            eventually_within(PATIENCE, &format!("{name} is synced with {expected}"), || {
                let (output, object) = (tenant.get("ConfigMap", &format!("{name}-output")), application.get());
                let is_synced = object["status"]["sync"]["status"] == "Synced" && object["operation"].is_null();
                if is_synced && output["data"] == expected { Ok(()) } else { Err(format!("{output} {object}")) }
            });
        }
    }

    /// The UID of each object in the tenants' namespaces, and the password in each Secret.
    pub fn possessions(&self) -> BTreeMap<String, [Value; 2]> {
        let mut all = BTreeMap::new();
        for Tenant { cluster, namespace } in &self.tenants {
            for kind in ["ConfigMap", "Secret"] {
                for mut object in cluster.list(kind, namespace) {
                    let name = format!("{kind} {namespace}/{}", object["metadata"]["name"].as_str().unwrap());
                    all.insert(name, [object["metadata"]["uid"].take(), object["data"]["password"].take()]);
                }
            }
        }
        let passwords = all.values().filter(|[_, password]| password.is_string()).count();
        assert_eq!(passwords, self.passwords(), "a password is missing: {all:?}");
        all
    }

    pub fn distinct_reads(&self) -> usize {
        self.inputs().len() + self.passwords()
    }

    /// Every source but the first has one.
    fn passwords(&self) -> usize {
        self.applications.len() - self.applications.len().div_ceil(SOURCES.len())
    }
}

fn new_tenant(argo: &Argo) -> Tenant {
    let tenant = argo.cluster.tenant("team");
    tenant.may_read("configmaps");
    tenant.may_read("secrets");
    tenant.put_config_map("common", &[("value", "first")]);
    tenant
}

impl Input {
    /// Does nothing while the API server is down.
    pub fn change(&self) {
        let patch = json!({"data": {"value": unique("value")}});
        self.tenant.cluster.try_patch("ConfigMap", &self.tenant.namespace, &self.name, patch).ok();
    }
}
