//! Finds Argo CD through the user's kubeconfig, and reads its objects with the user's own credentials.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::argocd::{Application, ArgoSettings};
use crate::cluster::{self, Cause, Cluster, Options, Query, ReadError};

/// A command accepts answers from the API server of up to this many bytes.
pub const MAX_ANSWER: usize = 1 << 30;

#[derive(clap::Args)]
pub struct ArgoCdArguments {
    /// The kubeconfig's context, if not its current one
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// Argo CD's namespace [default: the kubeconfig's if Argo CD is there, or else the only one where it is]
    #[arg(long, value_name = "NS")]
    pub argocd_namespace: Option<String>,
}

/// Gives access to one installation of Argo CD.
pub struct ArgoCd {
    /// Argo CD runs in this cluster.
    pub cluster: Cluster,
    pub namespace: String,
}

impl ArgoCd {
    pub async fn find(arguments: &ArgoCdArguments) -> Result<Self, ReadError> {
        let cluster = Cluster::new(cluster::find_config(arguments.context.as_deref()).await?, &Options::default())?;
        // A cluster that is out of reach must not be taken for one without Argo CD.
        cluster.own_account().resource(&query::<ConfigMap>("", "")).await?;
        let mut argocd = Self { cluster, namespace: String::new() };
        argocd.namespace = match &arguments.argocd_namespace {
            Some(namespace) => namespace.clone(),
            None => argocd.find_namespace().await?,
        };
        Ok(argocd)
    }

    /// Returns the namespace and the name in `NAME`, `NAMESPACE/NAME` or Argo CD's own `NAMESPACE_NAME`.
    pub fn split_name<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once(['/', '_']).unwrap_or((&self.namespace, name))
    }

    /// Reads the Application that the user has named. `K` is [`Application`], or a type that keeps more of it.
    pub async fn application<K: DeserializeOwned>(&self, name: &str) -> Result<K, ReadError> {
        let (namespace, name) = self.split_name(name);
        let is_named = !namespace.is_empty() && !name.is_empty();
        let found = if is_named { self.find_application(namespace, name).await? } else { None };
        found.ok_or_else(|| {
            let message = format!(
                "there is no Application {namespace}/{name}. `kubectl get applications --all-namespaces` lists them. \
                 Name one in another namespace as NAMESPACE/NAME."
            );
            ReadError::new(Cause::BadQuery, message)
        })
    }

    pub async fn find_application<K: DeserializeOwned>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<K>, ReadError> {
        self.read(&query::<Application>(namespace, name)).await
    }

    /// Reads the settings in `argocd-cm`.
    pub async fn settings(&self) -> Result<ArgoSettings, ReadError> {
        let config_map = self.get::<ConfigMap>(&self.namespace, ArgoSettings::CONFIG_MAP).await?;
        Ok(ArgoSettings::from_data(&config_map.and_then(|config_map| config_map.data).unwrap_or_default()))
    }

    pub async fn get<K: TypedObject>(&self, namespace: &str, name: &str) -> Result<Option<K>, ReadError> {
        self.read(&query::<K>(namespace, name)).await
    }

    /// An empty namespace stands for all namespaces.
    pub async fn list<K: TypedObject>(&self, namespace: &str, selector: &str) -> Result<Vec<K>, ReadError> {
        #[derive(Deserialize)]
        struct ObjectList<K> {
            items: Vec<K>,
        }
        let list: Option<ObjectList<K>> = self.read(&query::<K>(namespace, "").with_selector(selector)).await?;
        Ok(list.map(|list| list.items).unwrap_or_default())
    }

    pub async fn serves<K: TypedObject>(&self) -> Result<bool, ReadError> {
        match self.cluster.own_account().resource(&query::<K>("", "")).await {
            Err(error) if error.cause == Cause::UnknownKind => Ok(false),
            outcome => Ok(outcome?.is_some()),
        }
    }

    async fn read<T: DeserializeOwned>(&self, query: &Query) -> Result<Option<T>, ReadError> {
        let json = self.cluster.own_account().read(query, MAX_ANSWER).await?.json;
        let parsed = json.map(|json| serde_json::from_slice(&json)).transpose();
        parsed.map_err(|_| ReadError::new(Cause::BadQuery, format!("{query} is malformed")))
    }

    async fn find_namespace(&self) -> Result<String, ReadError> {
        let own = self.cluster.client().default_namespace().to_owned();
        if let Ok(Some(_)) = self.get::<ConfigMap>(&own, ArgoSettings::CONFIG_MAP).await {
            return Ok(own);
        }
        let config_maps = self.list::<ConfigMap>("", "app.kubernetes.io/part-of=argocd").await.unwrap_or_default();
        let settings = config_maps.iter().filter(|config_map| config_map.name_any() == ArgoSettings::CONFIG_MAP);
        let problem = match &settings.filter_map(ResourceExt::namespace).collect::<Vec<_>>()[..] {
            [only] => return Ok(only.clone()),
            [] => "found no Argo CD in this cluster".to_owned(),
            several => format!("found Argo CD in {}", several.join(" and ")),
        };
        Err(ReadError::new(Cause::BadQuery, format!("{problem}: name its namespace with --argocd-namespace")))
    }
}

/// Marks a type that stands for one kind of Kubernetes object.
pub trait TypedObject: k8s_openapi::Resource + DeserializeOwned {}

impl<K: k8s_openapi::Resource + DeserializeOwned> TypedObject for K {}

fn query<K: TypedObject>(namespace: &str, name: &str) -> Query {
    Query::new(K::API_VERSION, K::KIND, namespace, name)
}
