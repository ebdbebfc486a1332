//! Lists the fields of `source.helm`, `source.kustomize` and `source.directory`, as Argo CD reads them.

use serde_json::{Map, Value as Json};

const HELM: &str = "apiVersions fileParameters ignoreMissingValueFiles kubeVersion namespace parameters \
    passCredentials releaseName skipCrds skipSchemaValidation skipTests valueFiles values valuesObject version";
const KUSTOMIZE: &str = "apiVersions commonAnnotations commonAnnotationsEnvsubst commonLabels components \
    forceCommonAnnotations forceCommonLabels ignoreMissingComponents images kubeVersion labelIncludeTemplates \
    labelWithoutSelector namePrefix nameSuffix namespace patches replicas version";
const DIRECTORY: &str = "disableExtensionFilter exclude include jsonnet recurse";

/// Removes the fields that a tool does not have, as the API server does, and returns their paths.
pub fn prune_unknown(source: &mut Json) -> Vec<String> {
    let mut unknown = Vec::new();
    for (tool, known) in [("helm", HELM), ("kustomize", KUSTOMIZE), ("directory", DIRECTORY)] {
        let Some(Json::Object(fields)) = source.get_mut(tool) else { continue };
        let is_known = |field: &str| known.split(' ').any(|name| name == field);
        unknown.extend(fields.keys().filter(|field| !is_known(field)).map(|field| format!("{tool}.{field}")));
        fields.retain(|field, _| is_known(field));
    }
    unknown
}

/// Returns whether a tool's field sets nothing. Inline values and labels count even if they are all empty.
pub fn is_zero(json: &Json) -> bool {
    match json {
        Json::Null | Json::Bool(false) => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(fields) => fields.iter().all(|(name, value)| match name.as_str() {
            "valuesObject" => value.is_null(),
            "commonLabels" | "commonAnnotations" => value.as_object().is_none_or(Map::is_empty),
            _ => is_zero(value),
        }),
        Json::Bool(true) | Json::Number(_) => false,
    }
}
