//! Finds the Secret to rotate, and writes the mark for it into the Secrets that renders read.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::argocd::{Application, ApplicationName, LOCAL_NAME, LOCAL_SERVER, Tracking};
use crate::cli::argocd::{ArgoCd, MAX_ANSWER};
use crate::cli::console::Failure;
use crate::cluster::{self, Cluster, Options, describe_error};
use crate::engine::functions::lookup::Ownership;
use crate::engine::value::{Numbers, json};
use crate::engine::{Cause, Query};
use crate::refresh::RenderObject;
use crate::release::MEMORY_TYPE;
use crate::release::rotation::{Changes, Mark, SecretData};

/// A sync may write a Secret between our read and our write.
const WRITE_ATTEMPTS: usize = 10;

pub struct TargetSecret {
    cluster: Cluster,
    secret: Secret,
    /// The Secret had this data when the command began.
    pub before: SecretData,
    /// The mark goes into the Application's memories, and into the Secret itself unless every source has a memory.
    marked_secrets: Vec<MarkedSecret>,
}

/// Names a Secret that a render reads, and where it can therefore find the mark.
struct MarkedSecret {
    namespace: String,
    name: String,
    /// The Secret had this mark when the command began.
    earlier: Mark,
}

impl TargetSecret {
    pub async fn find(
        argocd: &ArgoCd,
        application: &Application,
        name: &str,
        context: Option<&str>,
    ) -> Result<Self, Failure> {
        let cluster = destination(argocd, application, context).await?;
        let instance = ApplicationName::new(application.namespace(), application.name(), &argocd.namespace);
        let tracking = Tracking::new(&argocd.settings().await?, &instance.to_string(), Some(application));
        let is_own = |secret: &Secret| {
            let object = json::from_serde(&json!(secret), Numbers::Whole);
            object.as_map().is_some_and(|object| tracking.owns(object))
        };

        let home = &application.destination.namespace;
        let (namespace, name) = name.split_once('/').unwrap_or((home, name));
        let problem = |problem: &str| Err(Failure::new(format_args!("the Secret {namespace}/{name} {problem}")));
        let Some(secret) = get(&cluster, namespace, name).await? else {
            return problem("does not exist. Name one in another namespace as NAMESPACE/NAME.");
        };
        if !is_own(&secret) {
            return problem(&format!("was not deployed by the Application {instance}"));
        }
        if secret.type_.as_deref() == Some(MEMORY_TYPE) {
            return problem("is the Application's memory. Name the Secret that has the value.");
        }
        if secret.immutable == Some(true) {
            return problem("is immutable, so no sync can change it. Give it another name in the source.");
        }

        let of_type = ListParams::default().fields(&format!("type={MEMORY_TYPE}"));
        let memories = Api::<Secret>::namespaced(cluster.client(), home).list(&of_type).await;
        let memories = memories.map_err(|error| cannot(format_args!("list the Secrets in {home}"), &error))?;
        let mut marked_secrets: Vec<_> = memories.items.into_iter().filter(is_own).collect();
        if marked_secrets.is_empty() && !is_looked_up(argocd, &instance, &secret).await? {
            return problem(
                "is not kept from one render to the next, because no source looks it up or has a memory. \
                 Set the parameter remember to \"true\", and sync.",
            );
        }
        if marked_secrets.len() < application.plugin_sources().count().max(1) {
            marked_secrets.push(secret.clone());
        }
        let marked_secrets = marked_secrets.iter().map(MarkedSecret::new).collect::<Result<_, _>>()?;
        Ok(Self { cluster, before: data(&secret), secret, marked_secrets })
    }

    /// Names the Secret as `NAMESPACE/NAME`.
    pub fn name(&self) -> String {
        full_name(&self.secret)
    }

    /// Returns whether a change of the rotated values shows in the named Secret.
    pub fn involves(&self, namespace: &str, name: &str) -> bool {
        self.name() == format!("{namespace}/{name}")
            || self.marked_secrets.iter().any(|marked| marked.namespace == namespace && marked.name == name)
    }

    /// Argo CD compares no hook, so the Application's status says nothing about one.
    pub fn is_hook(&self) -> bool {
        ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| self.secret.annotations().contains_key(*key))
    }

    /// Returns the Secret's data if it has changed since the command began.
    pub async fn changed(&self) -> Result<Option<SecretData>, Failure> {
        let namespace = self.secret.namespace().unwrap_or_default();
        let secret = get(&self.cluster, &namespace, &self.secret.name_any()).await?;
        Ok(secret.as_ref().map(data).filter(|data| *data != self.before))
    }

    pub async fn request(&self, changes: &Changes) -> Result<(), Failure> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(Failure::new)?;
        self.update(|mark, _| mark.request(&self.name(), &self.before, changes, seed)).await
    }

    pub async fn record(&self, after: &SecretData) -> Result<(), Failure> {
        self.update(|mark, _| mark.record(&self.name(), &self.before, after)).await
    }

    pub async fn withdraw<'a>(&self, keys: impl Iterator<Item = &'a String> + Clone) -> Result<(), Failure> {
        self.update(|mark, earlier| mark.withdraw(&self.name(), keys.clone(), earlier)).await
    }

    /// `edit` is given each marked Secret's present mark, and its earlier one.
    async fn update(&self, edit: impl Fn(&mut Mark, &Mark)) -> Result<(), Failure> {
        for marked in &self.marked_secrets {
            marked.update(&self.cluster, &edit).await?;
        }
        Ok(())
    }
}

impl MarkedSecret {
    fn new(secret: &Secret) -> Result<Self, Failure> {
        let earlier = mark(secret)?.unwrap_or_else(Mark::new);
        Ok(Self { namespace: secret.namespace().unwrap_or_default(), name: secret.name_any(), earlier })
    }

    async fn update(&self, cluster: &Cluster, edit: impl Fn(&mut Mark, &Mark)) -> Result<(), Failure> {
        let Self { namespace, name, earlier } = self;
        let parameters = PatchParams { field_manager: Some("argocd-templating".into()), ..PatchParams::default() };
        for _ in 0..WRITE_ATTEMPTS {
            let Some(secret) = get(cluster, namespace, name).await? else { break };
            // A hook is made anew by each sync, and so comes back without its mark.
            let mut mark = mark(&secret)?.unwrap_or_else(|| earlier.clone());
            edit(&mut mark, earlier);
            let patch = json!({
                "metadata": {"resourceVersion": secret.resource_version()},
                "data": {Mark::KEY: mark.to_json().map(ByteString)},
            });
            let api = Api::<Secret>::namespaced(cluster.client(), namespace);
            match api.patch_metadata(name, &parameters, &Patch::Merge(patch)).await {
                Ok(_) => return Ok(()),
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                Err(error) => return Err(cannot(format_args!("patch the Secret {namespace}/{name}"), &error)),
            }
        }
        Err(Failure::new(format_args!("something else keeps changing the Secret {namespace}/{name}. Try again.")))
    }
}

async fn destination(argocd: &ArgoCd, application: &Application, context: Option<&str>) -> Result<Cluster, Failure> {
    if context.is_some() {
        return Ok(Cluster::new(cluster::find_config(context).await?, &Options::default())?);
    }
    let destination = &application.destination;
    if destination.server.trim_end_matches('/') == LOCAL_SERVER || destination.name == LOCAL_NAME {
        return Ok(argocd.cluster.clone());
    }
    Err(Failure::wrong_call(format_args!(
        "the Application deploys to {}{}. Name the kubeconfig's context for it with --destination-context.",
        destination.server, destination.name
    )))
}

/// Returns whether a render has read the Secret. If the records do not tell, the outcome of the rotation will.
async fn is_looked_up(argocd: &ArgoCd, application: &ApplicationName, secret: &Secret) -> Result<bool, Failure> {
    let records = match argocd.list::<RenderObject>(&argocd.namespace, "").await {
        Err(error) if error.cause == Cause::Forbidden => return Ok(true),
        records => records?,
    };
    let covers = |asked: &str, actual: Option<&str>| asked.is_empty() || Some(asked) == actual;
    let renders = records.iter().filter_map(|object| Some(&object.record.as_ref()?.render));
    let mut reads = renders.filter(|render| render.entry.application == *application).flat_map(|render| &render.reads);
    Ok(reads.any(|read| {
        read.public_query().is_none_or(|query| {
            query.reads_secrets()
                && covers(&query.namespace, secret.metadata.namespace.as_deref())
                && covers(&query.name, secret.metadata.name.as_deref())
        })
    }))
}

async fn get(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Secret>, Failure> {
    if namespace.is_empty() || name.is_empty() {
        return Ok(None);
    }
    let query = Query::new("v1", "Secret", namespace, name);
    let json = cluster.own_account().read(&query, MAX_ANSWER).await?.json;
    let secret = json.map(|json| serde_json::from_slice(&json)).transpose();
    secret.map_err(|_| Failure::new(format_args!("{query} is malformed")))
}

fn mark(secret: &Secret) -> Result<Option<Mark>, Failure> {
    let mark = secret.data.as_ref().and_then(|data| data.get(Mark::KEY)).map(|json| Mark::parse(&json.0));
    mark.transpose().map_err(|error| Failure::new(format_args!("the Secret {}: {error}", full_name(secret))))
}

fn data(secret: &Secret) -> SecretData {
    let values = secret.data.iter().flatten().filter(|(key, _)| *key != Mark::KEY);
    values.map(|(key, value)| (key.clone(), value.0.clone())).collect()
}

fn full_name(secret: &Secret) -> String {
    format!("{}/{}", secret.namespace().unwrap_or_default(), secret.name_any())
}

fn cannot(task: std::fmt::Arguments<'_>, error: &kube::Error) -> Failure {
    Failure::new(format_args!("cannot {task}: {}", describe_error(error)))
}
