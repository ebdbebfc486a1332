//! Digests the parts of Argo CD's cache key that its request to a plugin does not show.
//!
//! When one of them changes back, Argo CD returns to the manifests that it cached earlier, and renders nothing.

use serde_json::Value as Json;

use super::{AppProject, ArgoSettings, Digest};

/// Sums up what Argo CD's settings and a project add to the cache key of each of the project's sources.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheScope {
    pub digest: Digest,
    /// From Argo CD 3.5, the controller's key has the project's signature policy, and a preview's key does not.
    pub keeps_previews_apart: bool,
}

impl CacheScope {
    pub(super) fn new(settings: &ArgoSettings, project: &AppProject) -> Self {
        let policy = project.signature_policy();
        Self { digest: Digest::of(&(settings.tracking_key(), &policy)), keeps_previews_apart: policy.is_some() }
    }
}

/// Digests each source of one Application, with every field that is in its cache key, unknown ones too.
pub(super) fn source_digests(sources: &[Json]) -> Vec<Digest> {
    let has_ref = |source: &&Json| source["ref"].as_str().is_some_and(|name| !name.is_empty());
    let mut refs: Vec<_> =
        sources.iter().filter(has_ref).map(|it| [&it["ref"], &it["repoURL"], &it["chart"]]).collect();
    refs.sort_by_key(|[name, ..]| name.as_str());
    sources.iter().map(|source| Digest::of(&(keyed_fields(source), &refs))).collect()
}

fn keyed_fields(source: &Json) -> Json {
    let mut source = source.clone();
    drop_empty_fields(&mut source);
    if let Some(fields) = source.as_object_mut() {
        // The commit stands in for both of these. A chart's version range is in the request.
        fields.remove("targetRevision");
        if !fields.contains_key("chart") {
            fields.remove("repoURL");
        }
    }
    source.sort_all_objects();
    source
}

/// Argo CD drops empty fields when it writes the spec back. Inside a list it keeps them, as does its cache key.
fn drop_empty_fields(json: &mut Json) {
    let Some(fields) = json.as_object_mut() else { return };
    fields.values_mut().for_each(drop_empty_fields);
    fields.retain(|_, value| match value {
        Json::Null => false,
        Json::Bool(is_set) => *is_set,
        Json::Number(_) => true,
        Json::String(text) => !text.is_empty(),
        Json::Array(items) => !items.is_empty(),
        Json::Object(fields) => !fields.is_empty(),
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn source_with(field: &str, value: Json) -> Json {
        let mut source = json!({"repoURL": "https://git.example/a", "path": "a", "plugin": {"name": "p"}});
        source[field] = value;
        source
    }

    #[test]
    fn a_sources_digest_changes_when_argo_cds_key_does() {
        let plain = source_with("targetRevision", json!("main"));
        let variables = |names: [&str; 2]| json!({"name": "p", "env": names.map(|name| json!({"name": name}))});
        let digest = |source: &Json| source_digests(std::slice::from_ref(source))[0];
        for (field, value, is_keyed) in [
            ("name", json!("web"), true),
            ("ref", json!("values"), true),
            ("fromALaterVersion", json!({"count": 0}), true),
            ("plugin", json!({"name": "p", "parameters": [{"name": "a", "string": ""}]}), true),
            ("targetRevision", json!("v2"), false),
            ("repoURL", json!("https://git.example/a.git"), false),
            ("directory", json!({"recurse": false, "jsonnet": {}}), false),
            ("plugin", json!({"name": "p", "env": []}), false),
        ] {
            assert_eq!(digest(&source_with(field, value.clone())) != digest(&plain), is_keyed, "{field}: {value}");
        }
        let [one, other] = [["A", "B"], ["B", "A"]].map(|names| digest(&source_with("plugin", variables(names))));
        assert_ne!(one, other);
        assert_ne!(source_digests(&[plain.clone(), source_with("ref", json!("values"))])[0], digest(&plain));
        assert_eq!(source_digests(&[plain.clone(), source_with("path", json!("b"))])[0], digest(&plain));
    }

    #[test]
    fn the_scope_has_the_tracking_settings_and_the_signature_policy() {
        let scope = |setting: &str, spec: Json| {
            let settings = ArgoSettings::from_data(&[(setting.to_owned(), "label".to_owned())].into());
            CacheScope::new(&settings, &serde_json::from_value(json!({"spec": spec})).unwrap())
        };
        let usual = scope("url", json!({}));
        assert_eq!(scope("other", json!({"signatureKeys": [], "sourceRepos": ["*"]})), usual);
        for setting in ["application.resourceTrackingMethod", "application.instanceLabelKey", "installationID"] {
            assert_ne!(scope(setting, json!({})), usual, "{setting}");
        }
        for spec in
            [json!({"signatureKeys": [{"keyID": "A"}]}), json!({"sourceIntegrity": {"git": {"policies": [{}]}}})]
        {
            let scope = scope("url", spec);
            assert!(scope.keeps_previews_apart && scope.digest != usual.digest);
        }
    }
}
