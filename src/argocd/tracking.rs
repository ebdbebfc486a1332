//! How Argo CD marks the objects of an Application.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::engine::functions::lookup::{Claim, Owner};
use crate::engine::value::{Map, Value};

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";

/// Tells which live objects Argo CD takes for one Application's, and so would prune.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracking {
    instance: String,
    /// Set for the method `label`. Under `annotation+label` the label is only for other tools.
    label: Option<String>,
    installation_id: String,
    has_several_sources: bool,
}

impl Tracking {
    /// `instance` is the Application's instance name.
    pub fn new(settings: &Settings, instance: &str, has_several_sources: bool) -> Self {
        Self {
            instance: instance.to_owned(),
            label: settings.tracking_label.clone(),
            installation_id: settings.installation_id.clone(),
            has_several_sources,
        }
    }

    fn tracks(&self, object: &Value) -> bool {
        let text = |path: &[&str]| object.at(path).as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        if let Some(label) = &self.label {
            // Controllers hand labels down to what they create.
            let is_child = object.at(&["metadata", "ownerReferences"]).is_some_and(|owners| owners.is_true());
            return text(&["metadata", "labels", label]) == self.instance && !is_child;
        }
        // An id names its own object, so that one which a controller has copied to another does not count.
        let api_version = text(&["apiVersion"]);
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let id = text(&["metadata", "annotations", TRACKING_ID]);
        let place = id.strip_prefix(&format!("{}:{group}/{}:", self.instance, text(&["kind"])));
        let Some((namespace, name)) = place.and_then(|place| place.split_once('/')) else { return false };
        let own_namespace = text(&["metadata", "namespace"]);
        // The id of an object that has no namespace holds the destination's.
        (own_namespace.is_empty() || own_namespace == namespace)
            && name == text(&["metadata", "name"])
            && text(&["metadata", "annotations", INSTALLATION_ID]) == self.installation_id
    }
}

impl Owner for Tracking {
    fn claim(&self, object: &Map) -> Claim {
        match (self.tracks(&object.clone().into()), self.has_several_sources) {
            (false, _) => Claim::Foreign,
            (true, false) => Claim::Own,
            (true, true) => Claim::Shared,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::engine::value::Numbers;
    use crate::engine::value::json::from_serde;

    /// Whether the Application `web` owns the Role `a:b` that has this metadata.
    fn owns(settings: &[(&str, &str)], mut metadata: Json) -> bool {
        let settings = Settings::from_data(&settings.iter().map(|&(key, value)| (key.into(), value.into())).collect());
        metadata["name"] = json!("a:b");
        let object = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata});
        let object = from_serde(&object, Numbers::Whole);
        Tracking::new(&settings, "web", false).claim(object.as_map().unwrap()) == Claim::Own
    }

    const ID: &str = "web:rbac.authorization.k8s.io/Role:shop/a:b";

    #[test]
    fn an_id_must_name_the_application_and_its_own_object() {
        let with = |namespace, id: &str| owns(&[], json!({"namespace": namespace, "annotations": {TRACKING_ID: id}}));
        assert!(with("shop", ID) && with("", ID));
        assert!(!with("other", ID));
        for (part, other) in [("web", "shop_web"), ("Role", "RoleBinding"), ("rbac.", ""), ("a:b", "a"), (ID, "")] {
            assert!(!with("shop", &ID.replace(part, other)), "{part}");
        }
    }

    #[test]
    fn another_installation_is_foreign() {
        let marked = || json!({"annotations": {TRACKING_ID: ID, INSTALLATION_ID: "east"}});
        assert!(owns(&[("installationID", "east")], marked()));
        assert!(!owns(&[("installationID", "west")], marked()) && !owns(&[], marked()));
        assert!(!owns(&[("installationID", "east")], json!({"annotations": {TRACKING_ID: ID}})));
    }

    #[test]
    fn a_label_counts_only_where_it_is_the_method() {
        let method = |name| [("application.resourceTrackingMethod", name), ("application.instanceLabelKey", "app")];
        assert!(owns(&method("label"), json!({"labels": {"app": "web"}})));
        assert!(!owns(&method("label"), json!({"labels": {"app": "web"}, "ownerReferences": [{}]})));
        assert!(!owns(&method("label"), json!({"annotations": {TRACKING_ID: ID}})));
        assert!(!owns(&method("annotation+label"), json!({"labels": {"app": "web"}})));
        assert!(owns(&method("annotation+label"), json!({"annotations": {TRACKING_ID: ID}})));
    }
}
