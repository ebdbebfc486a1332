//! Pairs the manifests with the live objects, and finds what a sync would do to each.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use serde_json::Value as Json;

use super::ignored::{Ignored, TRACKING_ID};
use super::predict::{as_stored, predict};
use super::report::{ObjectChange, describe};
use crate::argocd::ResourceFilter;
use crate::cli::argocd::MAX_ANSWER;
use crate::cluster::{self, Cause, Cluster, Query, ReadError, Resource};
use crate::source::ObjectId;

const REQUESTS_AT_ONCE: usize = 16;
const DRY_RUN_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

pub struct LiveComparison<'a> {
    pub cluster: &'a Cluster,
    /// Names the Application, without its namespace.
    pub name: &'a str,
    /// This is the destination namespace, not the Application's own.
    pub namespace: &'a str,
    /// Argo CD keeps the destination namespace if the Application has `managedNamespaceMetadata`.
    pub manages_namespace: bool,
    pub ignored: &'a Ignored,
    pub filter: &'a ResourceFilter,
}

#[derive(Default)]
pub struct Differences {
    pub changes: Vec<ObjectChange>,
    pub warnings: Vec<String>,
}

impl LiveComparison<'_> {
    /// `deployed` is the stored Application's `status.resources`.
    pub async fn run(&self, manifests: &[Json], deployed: &[Json]) -> Result<Differences, ReadError> {
        // Of two manifests for one object, Argo CD takes the last.
        let mut wanted = BTreeMap::new();
        for manifest in manifests {
            let resource = self.resource(manifest, manifests).await?;
            let id = self.identify(manifest, &resource);
            if !self.filter.excludes(&id) {
                wanted.insert(id, (manifest, resource));
            }
        }
        let dropped = deployed.iter().filter(|status| status["hook"] != true && !wanted.contains_key(&id_of(status)));
        let prunes = stream::iter(dropped).map(|status| self.prune(status)).buffered(REQUESTS_AT_ONCE);
        let applied = wanted.iter().filter(|(id, (manifest, _))| !is_hook(manifest) && !id.name.is_empty());
        let applies = stream::iter(applied).map(|(id, (manifest, resource))| self.apply(id, manifest, resource));
        let all = prunes.chain(applies.buffered(REQUESTS_AT_ONCE));
        let gather = async |mut all: Differences, one: Differences| {
            all.changes.extend(one.changes);
            all.warnings.extend(one.warnings);
            Ok(all)
        };
        all.try_fold(Differences::default(), gather).await
    }

    async fn prune(&self, status: &Json) -> Result<Differences, ReadError> {
        let id = id_of(status);
        let api_version = format!("{}/{}", id.group, text(&status["version"]));
        let mut differences = Differences::default();
        let Some(live) = self.live(&id, api_version.trim_start_matches('/')).await? else { return Ok(differences) };
        let is_destination = id.group.is_empty() && id.kind == "Namespace" && id.name == self.namespace;
        if (is_destination && self.manages_namespace) || has_copied_tracking_id(&id, &live) {
            return Ok(differences);
        }
        let options = text(&live["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]);
        if options.split(',').any(|option| option.trim() == "Prune=false") {
            differences.warnings.push(format!("{} is no longer rendered, but has Prune=false", describe(&id)));
        } else if !is_hook(&live) {
            differences.changes.push(ObjectChange {
                before: Some(self.ignored.strip(&id, &live, &live)),
                after: None,
                id,
            });
        }
        Ok(differences)
    }

    async fn apply(&self, id: &ObjectId, manifest: &Json, resource: &Resource) -> Result<Differences, ReadError> {
        let mut manifest = as_stored(manifest);
        if let Some(Json::Object(metadata)) = manifest.get_mut("metadata") {
            metadata.remove("namespace");
            if resource.namespaced {
                metadata.insert("namespace".to_owned(), id.namespace.as_str().into());
            }
        }
        let mut differences = Differences::default();
        let Some(live) = self.live(id, &resource.api_version()).await? else {
            let after = Some(self.ignored.strip(id, &manifest, &Json::Null));
            differences.changes.push(ObjectChange { id: id.clone(), before: None, after });
            return Ok(differences);
        };
        if let Some((owner, _)) = text(&live["metadata"]["annotations"][TRACKING_ID]).split_once(':')
            && owner.split_once('_').map_or(owner, |(_, name)| name) != self.name
        {
            differences.warnings.push(format!("{} belongs to the Application {owner}", describe(id)));
        }

        let compared = |object: &Json| self.ignored.strip(id, object, &live);
        let before = compared(&live);
        let mut predicted = predict(&manifest, &live);
        if compared(&predicted) != before {
            match self.dry_run(id, resource, &predicted).await {
                Ok(stored) => predicted = stored,
                Err(warning) => differences.warnings.push(warning),
            }
        }
        let after = compared(&predicted);
        if after != before {
            differences.changes.push(ObjectChange { id: id.clone(), before: Some(before), after: Some(after) });
        }
        Ok(differences)
    }

    /// Returns the object as the API server would store it, with its defaults and what webhooks change.
    async fn dry_run(&self, id: &ObjectId, resource: &Resource, object: &Json) -> Result<Json, String> {
        let Resource { group, version, kind, plural, .. } = resource.clone();
        let kind = ApiResource { api_version: resource.api_version(), group, version, kind, plural };
        let api: Api<DynamicObject> = match resource.namespaced {
            true => Api::namespaced_with(self.cluster.client(), &id.namespace, &kind),
            false => Api::all_with(self.cluster.client(), &kind),
        };
        let refused = |reason: String| format!("a dry run of the change to {} failed: {reason}", describe(id));
        let object = serde_json::from_value(object.clone()).map_err(|_| refused("its metadata is malformed".into()))?;
        let parameters = PostParams { dry_run: true, ..PostParams::default() };
        match tokio::time::timeout(DRY_RUN_TIMEOUT, api.replace(&id.name, &parameters, &object)).await {
            Ok(Ok(stored)) => serde_json::to_value(stored).map_err(|error| refused(error.to_string())),
            Ok(Err(kube::Error::Api(status))) if status.code == 403 && status.message.contains("cannot update") => {
                Err("you may not try updates as a dry run, so a default of the API server may show as a change".into())
            }
            // The server's full message may quote a value of the Secret, so only its reason is shown.
            Ok(Err(kube::Error::Api(status))) if id.kind == "Secret" => Err(refused(status.reason)),
            Ok(Err(error)) => Err(refused(cluster::describe_error(&error))),
            Err(_) => Err(refused("it timed out".into())),
        }
    }

    async fn live(&self, id: &ObjectId, api_version: &str) -> Result<Option<Json>, ReadError> {
        let query = Query::new(api_version, &id.kind, &id.namespace, &id.name);
        let json = match self.cluster.own_account().read(&query, MAX_ANSWER).await {
            Err(error) if error.cause == Cause::UnknownKind => None,
            reading => reading?.json,
        };
        let parsed = json.map(|json| serde_json::from_slice(&json)).transpose();
        parsed.map_err(|_| ReadError::new(Cause::BadQuery, format!("{query} nests too deeply to be compared")))
    }

    /// A kind that the cluster lacks may get its definition from the same sync.
    async fn resource(&self, manifest: &Json, manifests: &[Json]) -> Result<Resource, ReadError> {
        let query = Query::new(text(&manifest["apiVersion"]), text(&manifest["kind"]), "", "");
        let served = match self.cluster.own_account().resource(&query).await {
            Err(error) if error.cause == Cause::UnknownKind => None,
            served => served?,
        };
        let defines_it_for_cluster = |spec: &Json| {
            spec["group"] == query.group_and_version().0
                && spec["names"]["kind"] == *query.kind
                && spec["scope"] == "Cluster"
        };
        Ok(served.unwrap_or_else(|| {
            let is_namespaced = !manifests.iter().any(|other| defines_it_for_cluster(&other["spec"]));
            Resource::by_convention(&query.api_version, &query.kind, is_namespaced)
        }))
    }

    fn identify(&self, manifest: &Json, resource: &Resource) -> ObjectId {
        let namespace = match text(&manifest["metadata"]["namespace"]) {
            _ if !resource.namespaced => "",
            "" if self.namespace.is_empty() => "default",
            "" => self.namespace,
            given => given,
        };
        ObjectId {
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            namespace: namespace.to_owned(),
            name: text(&manifest["metadata"]["name"]).to_owned(),
        }
    }
}

/// Argo CD runs a hook during a sync, and does not compare it.
fn is_hook(object: &Json) -> bool {
    let annotations = &object["metadata"]["annotations"];
    !annotations["argocd.argoproj.io/hook"].is_null()
        || annotations["helm.sh/hook"].as_str().is_some_and(|hooks| hooks != "crd-install")
}

/// Argo CD lists an object whose tracking id names another object, but never prunes it.
fn has_copied_tracking_id(id: &ObjectId, live: &Json) -> bool {
    let Some((_, named)) = text(&live["metadata"]["annotations"][TRACKING_ID]).split_once(':') else { return false };
    let place = named.strip_prefix(&format!("{}/{}:", id.group, id.kind)).and_then(|place| place.split_once('/'));
    // The id of an object that has no namespace holds the destination's.
    !place.is_some_and(|(namespace, name)| name == id.name && (id.namespace.is_empty() || namespace == id.namespace))
}

fn id_of(status: &Json) -> ObjectId {
    let [group, kind, namespace, name] =
        ["group", "kind", "namespace", "name"].map(|key| text(&status[key]).to_owned());
    ObjectId { group, kind, namespace, name }
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}
