//! What `doctor` asks the cluster, with the user's own credentials.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::DoctorArguments;
use crate::argocd::Settings;
use crate::cluster::{self, Cause, Cluster, Options, Query, ReadError};

pub const MAX_ANSWER: usize = 1 << 30;
/// The broker's service account in the manifests.
pub const USUAL_BROKER: &str = "argocd-repo-server";
const REVIEW_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Survey {
    pub cluster: Cluster,
    /// Argo CD's.
    pub namespace: String,
    /// The name of the broker's service account.
    pub broker: String,
}

/// Something that an account may or may not do. An empty namespace or name stands for all.
#[derive(Clone, Copy)]
pub struct Action<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// With its subresource, if any, after a slash.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Survey {
    pub async fn start(arguments: &DoctorArguments) -> Result<Self, ReadError> {
        let cluster = Cluster::new(cluster::find_config(arguments.context.as_deref()).await?, &Options::default())?;
        let mut survey = Self { cluster, namespace: String::new(), broker: String::new() };
        // If the cluster is out of reach, that is all there is to say.
        survey.cluster.own_account().resource(&query::<ConfigMap>("", "")).await?;
        survey.namespace = match &arguments.argocd_namespace {
            Some(namespace) => namespace.clone(),
            None => survey.find_namespace().await?,
        };
        survey.broker = match &arguments.service_account {
            Some(name) => name.clone(),
            None => survey.find_broker().await.unwrap_or_else(|| USUAL_BROKER.into()),
        };
        Ok(survey)
    }

    pub async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, ReadError> {
        self.read(&query::<K>(namespace, name)).await
    }

    pub async fn list<K: Kind>(&self, namespace: &str, selector: &str) -> Result<Vec<K>, ReadError> {
        #[derive(Deserialize)]
        struct List<K> {
            items: Vec<K>,
        }
        let list: Option<List<K>> = self.read(&query::<K>(namespace, "").with_selector(selector)).await?;
        Ok(list.map(|list| list.items).unwrap_or_default())
    }

    pub async fn serves<K: Kind>(&self) -> Result<bool, ReadError> {
        match self.cluster.own_account().resource(&query::<K>("", "")).await {
            Err(error) if error.cause == Cause::UnknownKind => Ok(false),
            outcome => Ok(outcome?.is_some()),
        }
    }

    pub async fn broker_may(&self, action: Action<'_>) -> Result<bool, String> {
        may(&self.cluster, &self.namespace, &self.broker, action).await
    }

    async fn read<T: DeserializeOwned>(&self, query: &Query) -> Result<Option<T>, ReadError> {
        let json = self.cluster.own_account().read(query, MAX_ANSWER).await?.json;
        let parsed = json.map(|json| serde_json::from_slice(&json)).transpose();
        parsed.map_err(|_| ReadError::new(Cause::BadQuery, format!("{query} is malformed")))
    }

    async fn find_namespace(&self) -> Result<String, ReadError> {
        let own = self.cluster.client().default_namespace().to_owned();
        if let Ok(Some(_)) = self.get::<ConfigMap>(&own, Settings::CONFIG_MAP).await {
            return Ok(own);
        }
        let config_maps = self.list::<ConfigMap>("", "app.kubernetes.io/part-of=argocd").await.unwrap_or_default();
        let settings = config_maps.iter().filter(|config_map| config_map.name_any() == Settings::CONFIG_MAP);
        let problem = match &settings.filter_map(ResourceExt::namespace).collect::<Vec<_>>()[..] {
            [only] => return Ok(only.clone()),
            [] => "found no Argo CD in this cluster".to_owned(),
            several => format!("found Argo CD in {}", several.join(" and ")),
        };
        Err(ReadError::new(Cause::BadQuery, format!("{problem}: name its namespace with --argocd-namespace")))
    }

    async fn find_broker(&self) -> Option<String> {
        let deployments = self.list::<Deployment>(&self.namespace, "").await.ok()?;
        let mut pods = deployments.into_iter().filter_map(|deployment| deployment.spec?.template.spec);
        let pod =
            pods.find(|pod| pod.containers.iter().any(|container| container.name == "argocd-templating-broker"))?;
        Some(pod.service_account_name.unwrap_or_else(|| "default".into()))
    }
}

/// Whether a service account may do something.
pub async fn may(cluster: &Cluster, namespace: &str, account: &str, action: Action<'_>) -> Result<bool, String> {
    let (resource, subresource) = action.resource.split_once('/').unwrap_or((action.resource, ""));
    let [verb, group, resource, subresource, within, name] =
        [action.verb, action.group, resource, subresource, action.namespace, action.name].map(|text| Some(text.into()));
    let attributes =
        ResourceAttributes { verb, group, resource, subresource, namespace: within, name, ..Default::default() };
    let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{namespace}:{account}")),
        groups: Some(groups.map(str::to_owned).into()),
        resource_attributes: Some(attributes),
        ..Default::default()
    };
    let (api, review) = (Api::all(cluster.client()), SubjectAccessReview { spec, ..Default::default() });
    let answer = tokio::time::timeout(REVIEW_TIMEOUT, api.create(&PostParams::default(), &review)).await;
    let answer = answer.map_err(|_| "timed out")?.map_err(|error| cluster::describe_error(&error))?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

pub trait Kind: k8s_openapi::Resource + DeserializeOwned {}

impl<K: k8s_openapi::Resource + DeserializeOwned> Kind for K {}

fn query<K: Kind>(namespace: &str, name: &str) -> Query {
    Query::new(K::API_VERSION, K::KIND, namespace, name)
}
