//! A state file is a YAML file of objects that stands in for a cluster.

mod collection;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use data_encoding::BASE64;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::page::Reading;
use super::selection::{self, ObjectSelection};
use super::selector::Selector;
use super::{Catalog, Query, ReadError, Reader, Resource, builtin};
use crate::engine::value::json::to_serde;
use crate::engine::yaml::{self, Numbers};
use collection::Collection;

/// Answers as an API server would to which the file had been applied.
pub struct StateFile {
    resources: Vec<Resource>,
    /// The objects are keyed by their group and kind.
    objects: BTreeMap<(String, String), Collection>,
    capabilities: RecordedCapabilities,
    max_answer: usize,
}

/// Mirrors a document of kind `Capabilities`, which says what `.Capabilities` is to hold.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordedCapabilities {
    kube_version: Option<String>,
    api_versions: Option<Vec<String>>,
}

impl StateFile {
    pub fn load(path: &Path) -> Result<Self, String> {
        let state = std::fs::read(path).map_err(|error| error.to_string()).and_then(|text| Self::parse(&text));
        state.map_err(|reason| format!("cannot read the state file {}: {reason}", path.display()))
    }

    pub fn with_max_answer(self, max_answer: usize) -> Self {
        Self { max_answer, ..self }
    }

    pub fn kube_version(&self) -> Option<String> {
        self.capabilities.kube_version.clone()
    }

    /// Returns each `group/version` and `group/version/Kind`, for `.Capabilities`.
    pub fn api_versions(&self) -> Vec<String> {
        if let Some(recorded) = &self.capabilities.api_versions {
            return recorded.clone();
        }
        let names = self
            .resources
            .iter()
            .flat_map(|resource| [format!("{}/{}", resource.api_version(), resource.kind), resource.api_version()]);
        names.chain(builtin::subresource_kinds()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Returns the cluster that a sync of these manifests would leave behind. What a server would refuse is left out.
    pub fn of_manifests(mut objects: Vec<Json>, destination: &str) -> Self {
        objects.sort_by_key(|object| !is_definition(object));
        let mut state = Self::empty();
        for mut object in objects.into_iter().filter(|object| object["metadata"].is_object()) {
            if text_at(&object, "/metadata/namespace").is_none() {
                object["metadata"]["namespace"] = destination.into();
            }
            _ = state.add(object);
        }
        state
    }

    pub fn empty() -> Self {
        Self {
            resources: builtin::resources().collect(),
            objects: BTreeMap::new(),
            capabilities: RecordedCapabilities::default(),
            max_answer: usize::MAX,
        }
    }

    fn parse(text: &[u8]) -> Result<Self, String> {
        let mut objects = Vec::new();
        for (number, document) in (1..).zip(documents(text)?) {
            objects.extend(unwrap_lists(document).into_iter().map(|object| (number, object)));
        }
        // Definitions come first, wherever they stand in the file.
        objects.sort_by_key(|(_, object)| !is_definition(object));
        let mut state = Self::empty();
        for (number, object) in objects {
            state.add(object).map_err(|reason| format!("document {number}: {reason}"))?;
        }
        Ok(state)
    }

    fn add(&mut self, mut object: Json) -> Result<(), String> {
        if object["kind"] == "Capabilities" && object["apiVersion"] == "argocd-templating.io/v1" {
            self.capabilities =
                RecordedCapabilities::deserialize(object).map_err(|error| format!("in Capabilities: {error}"))?;
            return Ok(());
        }
        let field = |pointer: &str| text_at(&object, pointer).map(str::to_owned);
        let (Some(api_version), Some(kind), Some(name)) =
            (field("/apiVersion"), field("/kind"), field("/metadata/name"))
        else {
            return Err("an object needs apiVersion, kind and metadata.name, each a string".into());
        };
        let given_namespace = match object.pointer("/metadata/namespace") {
            None | Some(Json::Null | Json::String(_)) => field("/metadata/namespace"),
            Some(_) => return Err(format!("the namespace of {kind} {name} must be a string: put it in quotes")),
        };
        // A bare name is enough for a template that only asks whether a definition exists.
        if is_definition(&object) && !object["spec"].is_null() {
            self.resources.extend(defined_by(&object).map_err(|error| format!("in the definition {name}: {error}"))?);
        }
        let query = Query::new(&api_version, &kind, "", "");
        let known = self.find(&query).cloned();
        if known.is_none() && query.group_and_version() == ("", "v1") {
            // Other groups gain kinds with each release of Kubernetes. In the core group, an unknown kind is a typo.
            return Err(format!("v1 has no kind {kind:?}: check its spelling and its apiVersion"));
        }
        let resource = known.unwrap_or_else(|| {
            // Leaving a kind's definition out saves much typing, and its objects show all that we need.
            let resource = Resource::by_convention(&api_version, &kind, given_namespace.is_some());
            self.resources.push(resource.clone());
            resource
        });
        let namespace = resource.namespaced.then(|| given_namespace.unwrap_or_else(|| "default".into()));
        let key = format!("{}/{name}", namespace.as_deref().unwrap_or_default());
        normalize(&mut object, &resource, namespace).map_err(|reason| format!("in {kind} {name}: {reason}"))?;
        self.objects.entry((resource.group, kind)).or_default().insert(key, object);
        Ok(())
    }

    fn find(&self, query: &Query) -> Option<&Resource> {
        self.served(query).find(|resource| resource.kind == query.kind)
    }

    fn served(&self, query: &Query) -> impl Iterator<Item = &Resource> {
        let wanted = query.group_and_version();
        self.resources.iter().filter(move |resource| (&*resource.group, &*resource.version) == wanted)
    }

    fn select(&self, selection: &ObjectSelection, selector: &Selector<'_>) -> impl Iterator<Item = Json> {
        let ObjectSelection { resource, namespace, name, .. } = selection;
        let path = format!("{namespace}/{name}");
        let matching = match self.objects.get(&(resource.group.clone(), resource.kind.clone())) {
            None => Vec::new(),
            Some(objects) if resource.namespaced && namespace.is_empty() => objects.select("", selector),
            Some(objects) if name.is_empty() => objects.select(&path, selector),
            Some(objects) => objects.get(&path, selector).into_iter().collect(),
        };
        let matching =
            matching.into_iter().filter(|it| selection.matches_name(text_at(it, "/metadata/name").unwrap_or_default()));
        matching.cloned().map(|mut object| {
            // An object is served in each version of its kind.
            object["apiVersion"] = resource.api_version().into();
            object
        })
    }
}

impl Reader for StateFile {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let Some(selection) = ObjectSelection::new(query, self.resource(query)?)? else {
            return Ok(Reading::nothing(query).json);
        };
        let selector = Selector::parse(&query.selector).map_err(|reason| selection::bad_query(query, &reason))?;
        let mut objects = self.select(&selection, &selector);
        let answer = if query.name.is_empty() {
            let api_version = selection.resource.api_version();
            let kind = format!("{}List", query.kind);
            let mut list = json!({"apiVersion": api_version, "kind": kind, "metadata": {}});
            list["items"] = objects.collect();
            Some(list)
        } else {
            objects.next()
        };
        match answer.map(|answer| answer.to_string().into_bytes()) {
            Some(json) if json.len() > self.max_answer => Err(selection::too_large(query, self.max_answer)),
            answer => Ok(answer),
        }
    }
}

impl Catalog for StateFile {
    fn resource(&mut self, query: &Query) -> Result<Option<Resource>, ReadError> {
        selection::version_path(query)?;
        if self.served(query).next().is_none() {
            return Err(selection::unserved(query));
        }
        Ok(self.find(query).cloned())
    }
}

/// Parses every document of a YAML file as it was saved. An empty document gives null.
pub fn documents(text: &[u8]) -> Result<Vec<Json>, String> {
    let values = yaml::read_all(text, Numbers::Whole).map_err(|error| error.to_string())?;
    values.iter().map(|value| to_serde(value).map_err(|error| error.to_string())).collect()
}

/// Returns the document itself, or its items if it is a `List` from kubectl or a `NodeList` from the API server.
pub fn unwrap_lists(document: Json) -> Vec<Json> {
    let mut objects = Vec::new();
    let mut pending = vec![document];
    while let Some(mut document) = pending.pop() {
        let item_kind = text_at(&document, "/kind").and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
        if let Some(item_kind) = item_kind
            && text_at(&document, "/metadata/name").is_none()
        {
            let mut items = document["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
            // In a list from the API server, the items have no `apiVersion` or `kind` of their own.
            if !item_kind.is_empty() {
                for item in items.iter_mut().filter_map(Json::as_object_mut) {
                    item.entry("apiVersion").or_insert_with(|| document["apiVersion"].clone());
                    item.entry("kind").or_insert_with(|| item_kind.as_str().into());
                }
            }
            pending.extend(items.into_iter().rev());
        } else if !document.is_null() {
            objects.push(document);
        }
    }
    objects
}

/// Does to an object what the API server does before it stores one, as far as templates commonly rely on it.
fn normalize(object: &mut Json, resource: &Resource, namespace: Option<String>) -> Result<(), String> {
    let core_kind = if resource.group.is_empty() { resource.kind.as_str() } else { "" };
    let data: &[&str] = if matches!(core_kind, "Secret" | "ConfigMap") { &["/data", "/stringData"] } else { &[] };
    for pointer in ["/metadata/labels", "/metadata/annotations"].iter().chain(data) {
        require_strings(object, pointer)?;
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("namespace");
        metadata.extend(namespace.map(|namespace| ("namespace".into(), namespace.into())));
    }
    match core_kind {
        "Namespace" => object["metadata"]["labels"]["kubernetes.io/metadata.name"] = object["metadata"]["name"].clone(),
        "Secret" => {
            let plain = object.as_object_mut().and_then(|secret| secret.remove("stringData")).unwrap_or_default();
            for (key, text) in plain.as_object().into_iter().flatten() {
                object["data"][key] = BASE64.encode(text.as_str().unwrap_or_default().as_bytes()).into();
            }
            if object["type"].is_null() {
                object["type"] = "Opaque".into();
            }
        }
        _ => {}
    }
    Ok(())
}

/// Checks that a map holds only strings. An error names only the key, since the values may be secret.
fn require_strings(object: &mut Json, pointer: &str) -> Result<(), String> {
    let field = pointer.trim_start_matches('/').replace('/', ".");
    let entries = match object.pointer_mut(pointer) {
        None | Some(Json::Null) => return Ok(()),
        Some(Json::Object(entries)) => entries,
        Some(_) => return Err(format!("{field} must be a map")),
    };
    for (key, value) in entries {
        match value {
            Json::String(_) => {}
            Json::Null => *value = "".into(),
            _ => return Err(format!("the value of {key:?} in {field} must be a string: put it in quotes")),
        }
    }
    Ok(())
}

fn is_definition(object: &Json) -> bool {
    object["kind"] == "CustomResourceDefinition" && object["apiVersion"] == "apiextensions.k8s.io/v1"
}

/// Returns the resources of a CustomResourceDefinition, one for each served version.
pub fn defined_by(definition: &Json) -> Result<Vec<Resource>, serde_json::Error> {
    #[derive(Deserialize)]
    struct Spec {
        group: String,
        scope: Scope,
        names: Names,
        versions: Vec<Version>,
    }
    #[derive(Deserialize, PartialEq)]
    enum Scope {
        Namespaced,
        Cluster,
    }
    #[derive(Deserialize)]
    struct Names {
        kind: String,
        plural: String,
    }
    #[derive(Deserialize)]
    struct Version {
        name: String,
        served: Option<bool>,
    }

    let Spec { group, scope, names, versions } = Spec::deserialize(&definition["spec"])?;
    let served = versions.into_iter().filter(|version| version.served != Some(false)).map(|version| Resource {
        plural: names.plural.clone(),
        ..Resource::by_convention(&format!("{group}/{}", version.name), &names.kind, scope == Scope::Namespaced)
    });
    Ok(served.collect())
}

fn text_at<'a>(object: &'a Json, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Cause;

    const STATE: &str = "
{apiVersion: demo.example/v1, kind: Pool, metadata: {name: blue, namespace: dropped}}
---
{apiVersion: v1, kind: NodeList, metadata: {resourceVersion: '7'}, items: [{metadata: {name: raw}}]}
---
# nothing
---
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: site-2, namespace: shop, labels: {app: db, tier: '2'}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: shop, labels: {app: web}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: shop-b, labels: {app: db, tier: '1'}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: homeless}}
  - {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, data: {a: eA==}, stringData: {b: x}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - {apiVersion: other.example/v1, kind: Policy, metadata: {name: strict, namespace: shop}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: poolz.demo.example}
spec:
  group: demo.example
  scope: Cluster
  names: {kind: Pool, plural: poolz}
  versions: [{name: v1, served: true}, {name: v2, served: true}, {name: v0, served: false}]
";

    fn read(query: &Query) -> Result<Json, Cause> {
        let answer = StateFile::parse(STATE.as_bytes()).unwrap().read(query).map_err(|error| error.cause)?;
        Ok(answer.map_or(Json::Null, |json| serde_json::from_slice(&json).unwrap()))
    }

    fn names(query: &Query) -> String {
        let answer = read(query).unwrap();
        let objects = answer["items"].as_array().cloned().unwrap_or_else(|| unwrap_lists(answer));
        let name =
            |object: &Json| ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or("")).join("/");
        objects.iter().map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn queries_select_as_on_a_server() {
        let maps = |namespace, name| Query::new("v1", "ConfigMap", namespace, name);
        for (query, expected) in [
            (maps("", ""), "default/homeless shop-b/site shop/site shop/site-2"),
            (maps("shop", ""), "shop/site shop/site-2"),
            (maps("shop", "site"), "shop/site"),
            (maps("shop", "sit"), ""),
            (maps("", "site"), ""),
            (Query::new("v1", "Node", "", ""), "/raw"),
            (maps("", "").with_selector("app=web"), "shop/site"),
            (maps("shop", "site").with_selector("!app"), ""),
            (maps("", "").with_selector("tier"), "shop-b/site shop/site-2"),
            (maps("shop", "").with_selector("tier"), "shop/site-2"),
            (maps("", "").with_selector("app in (web,db,web),tier!=2"), "shop-b/site shop/site"),
            (maps("", "").with_selector("tier>1,app=db"), "shop/site-2"),
            (maps("shop-b", "").with_selector("app=web"), ""),
            (maps("", "").with_selector("app notin (db)"), "default/homeless shop/site"),
            (Query::new("v1", "Namespace", "", "").with_selector("kubernetes.io/metadata.name=shop"), "/shop"),
            (Query::new("demo.example/v2", "Pool", "ignored", "blue"), "/blue"),
            (Query::new("other.example/v1", "Policy", "shop", ""), "shop/strict"),
            (Query::new("apps/v1", "Unknown", "shop", ""), ""),
        ] {
            assert_eq!(names(&query), expected, "{query}");
        }
    }

    #[test]
    fn a_secret_is_stored_as_a_server_stores_it() {
        let secret = read(&Query::new("v1", "Secret", "shop", "db")).unwrap();
        assert_eq!(secret["data"], json!({"a": "eA==", "b": "eA=="}));
        assert_eq!((&secret["type"], &secret["stringData"]), (&json!("Opaque"), &Json::Null));
    }

    #[test]
    fn only_served_versions_are_known() {
        assert_eq!(read(&Query::new("demo.example/v0", "Pool", "", "")), Err(Cause::UnknownKind));
        let versions = StateFile::parse(STATE.as_bytes()).unwrap().api_versions();
        let has = |name: &str| versions.iter().any(|version| version == name);
        assert!(["v1", "apps/v1/Scale", "demo.example/v2", "demo.example/v1/Pool"].into_iter().all(has));
        assert!(!has("demo.example/v0"));
    }

    #[test]
    fn recorded_capabilities_replace_the_inferred_ones() {
        let text =
            b"{apiVersion: argocd-templating.io/v1, kind: Capabilities, kubeVersion: v1.30.2, apiVersions: [v1]}";
        let state = StateFile::parse(text).unwrap();
        assert_eq!((state.kube_version().as_deref(), state.api_versions()), (Some("v1.30.2"), vec!["v1".to_owned()]));
    }

    #[test]
    fn a_mistake_is_named_with_its_document() {
        let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}";
        for (text, problem) in [
            ("---\n{}\n".to_owned(), "document 1: an object needs apiVersion"),
            ("{apiVersion: v1, kind: configmap, metadata: {name: a}}".to_owned(), "v1 has no kind \"configmap\""),
            ("[1]".to_owned(), "document 1: an object needs apiVersion"),
            (format!("{secret}}}\n---\n{secret}, data: 1}}"), "document 2: in Secret a: data must be a map"),
            (format!("{secret}, stringData: {{pin: 1234}}}}"), "\"pin\" in stringData must be a string"),
        ] {
            let message = StateFile::parse(text.as_bytes()).err().unwrap();
            assert!(message.contains(problem), "{message}");
        }
    }
}
