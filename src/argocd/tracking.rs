//! Recognises an Application's objects by the annotation or label that Argo CD puts on them.

use serde::{Deserialize, Serialize};

use super::{Application, ArgoSettings};
use crate::engine::functions::lookup::{ObjectId, Ownership};
use crate::engine::value::{Map, Value};
use crate::release::{ApplicationStatus, Tracker};

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";

/// Tells which live objects Argo CD takes for one Application's, and so would prune.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracking {
    instance: String,
    /// This is set only for the method `label`. Under `annotation+label` the label is only for other tools.
    label: Option<String>,
    installation_id: String,
    pub status: ApplicationStatus,
}

impl Tracking {
    /// `instance` is the Application's instance name. `application` is `None` if it is not stored yet.
    pub fn new(settings: &ArgoSettings, instance: &str, application: Option<&Application>) -> Self {
        let status = application.map(|application| ApplicationStatus {
            uid: application.uid().to_owned(),
            inventory: application.status.resources.inventory.clone(),
            has_several_sources: application.has_several_sources(),
            shared_memories: application.shared_memories(),
            was_deployed: application.status.was_deployed,
            is_syncing: application.is_operating,
            unfinished_sync: application.status.unfinished_sync.clone(),
            is_hard_refresh: false,
        });
        Self {
            instance: instance.to_owned(),
            label: settings.tracking_label.clone(),
            installation_id: settings.installation_id.clone(),
            status: status.unwrap_or_default(),
        }
    }

    fn is_marked(&self, object: &Value) -> bool {
        let text = |path: &[&str]| object.at(path).as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        if let Some(label) = &self.label {
            // Controllers hand labels down to what they create.
            let is_child = object.at(&["metadata", "ownerReferences"]).is_some_and(|owners| owners.is_true());
            return text(&["metadata", "labels", label]) == self.instance && !is_child;
        }
        // A tracking id names its own object, so an id that a controller has copied to another object does not count.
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

impl Ownership for Tracking {
    fn owns(&self, object: &Map) -> bool {
        let id = ObjectId::of(object);
        let object = Value::from(object.clone());
        if id.is_definition() && self.status.inventory.has(&id) {
            // Argo CD marks no CRD. It lists any CRD in the manifests, even one that someone else has since created.
            return !is_only_others_work(&object);
        }
        self.is_marked(&object)
    }
}

impl Tracker for Tracking {
    fn status(&self) -> &ApplicationStatus {
        &self.status
    }
}

/// Returns whether the object says who has written it, and Argo CD is not among them.
fn is_only_others_work(object: &Value) -> bool {
    let Some(Value::List(writes)) = object.at(&["metadata", "managedFields"]) else { return false };
    let is_argo = |manager: Value| manager.as_str().is_some_and(|manager| manager.starts_with("argocd"));
    !writes.iter().any(|write| write.at(&["manager"]).is_some_and(is_argo))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::engine::value::Numbers;
    use crate::engine::value::json::from_serde;

    /// Returns whether the Application `web` owns the Role `a:b` that has this metadata.
    fn owns(settings: &[(&str, &str)], mut metadata: Json) -> bool {
        let settings =
            ArgoSettings::from_data(&settings.iter().map(|&(key, value)| (key.into(), value.into())).collect());
        metadata["name"] = json!("a:b");
        let object = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata});
        let object = from_serde(&object, Numbers::Whole);
        Tracking::new(&settings, "web", None).owns(object.as_map().unwrap())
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
