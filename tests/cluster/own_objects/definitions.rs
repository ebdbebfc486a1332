//! These tests cover CRDs, which Argo CD marks as no Application's, and which Helm applies first from `crds/`.
//!
//! A new CRD makes Argo CD render every Application again, so each test has Argo CD to itself.

use serde_json::{Value, json};

use super::{chart, commit, settle, tenant};
use crate::rig::{Argo, Grant, eventually_equal, run};

/// Returns the CRD of the kind `Pool` in a group.
pub fn definition(group: &str) -> String {
    let template = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
"#;
    template.replace("GROUP", group)
}

/// Returns a template that renders the `Pool` CRD if it is absent or this release's. Its short name shows the commit.
pub fn absent_or_mine(group: &str) -> String {
    let guard = r#"
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "pools.GROUP" }}
{{- if or (not $live) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) .Release.Name) }}
---"#;
    let named = definition(group)
        .replace("plural: pools", r#"plural: pools, shortNames: [{{ .Values.commit | default "first" }}]"#);
    format!("{}{named}{{{{- end }}}}\n", guard.replace("GROUP", group))
}

#[test]
fn an_own_crd_gets_new_versions_also_after_a_gap_and_anothers_is_left_alone() {
    let argo = Argo::exclusive();
    let tenant = tenant(&argo, "crds");
    tenant.grant(Grant::of("customresourcedefinitions.apiextensions.k8s.io"));
    let [own, foreign] = ["own", "foreign"].map(|name| format!("{name}.{}.example", tenant.namespace));
    argo.cluster.apply(&definition(&foreign));
    let short_names = |group: &str| {
        argo.cluster.get("CustomResourceDefinition", "", &format!("pools.{group}"))["spec"]["names"]["shortNames"]
            .take()
    };
    let template = [absent_or_mine(&own), absent_or_mine(&foreign)].concat();
    let repository = chart(&template);
    let application = argo.application(&tenant, &repository).create();
    settle(&argo, &application);
    commit(&argo, &tenant, &repository, &application, "second");
    assert_eq!(short_names(&own), json!(["second"]));

    // After a sync of the marker alone and then a failure, the Application's status names the CRD nowhere.
    tenant.put_config_map("input", &[("value", "changed")]);
    eventually_equal("changed", || tenant.config("marker", "input"));
    settle(&argo, &application);
    repository.commit(&[("templates/broken.yaml", r#"{{ fail "broken" }}"#)]);
    application.hard_refresh();
    application.wait_for_error("broken");
    repository.commit(&[("templates/broken.yaml", "")]);
    commit(&argo, &tenant, &repository, &application, "third");
    assert_eq!((short_names(&own), short_names(&foreign)), (json!(["third"]), Value::Null));

    // Argo CD prunes no CRD, but forgets one that a commit leaves out.
    repository.commit(&[("templates/objects.yaml", "")]);
    commit(&argo, &tenant, &repository, &application, "fourth");
    repository.commit(&[("templates/objects.yaml", &template)]);
    commit(&argo, &tenant, &repository, &application, "fifth");
    assert_eq!((short_names(&own), short_names(&foreign)), (json!(["fifth"]), Value::Null));
}

#[test]
fn a_chart_may_look_up_its_own_kind_and_its_notes_need_no_right() {
    let argo = Argo::exclusive();
    let tenant = argo.cluster.tenant("own-kind");
    let group = format!("{}.example", tenant.namespace);
    let template = r#"
{{- if .Capabilities.APIVersions.Has "GROUP/v1" }}
{{- $live := lookup "GROUP/v1" "Pool" .Release.Namespace "main" }}
{apiVersion: GROUP/v1, kind: Pool, metadata: {name: main}, data: {token: {{ dig "data" "token" (randAlpha 24) $live }}}}
{{- end }}
"#;
    let repository = chart(&template.replace("GROUP", &group));
    let notes = r#"{{ (lookup "v1" "Namespace" "" "default").metadata.uid }}"#;
    repository.commit(&[("crds/pools.yaml", &definition(&group)), ("templates/NOTES.txt", notes)]);
    let rights =
        run(argo.cluster.plugin().arg("rbac").arg(repository.path()).args(["-n", &tenant.namespace])).success();
    assert!(!rights.contains("namespaces"), "{rights}");
    argo.cluster.apply(&rights);

    let application = argo.application(&tenant, &repository).create();
    settle(&argo, &application);
    let pool = || super::identity(&tenant, &format!("Pool.{group}"), "main");
    let first = pool();
    commit(&argo, &tenant, &repository, &application, "second");
    assert_eq!(pool(), first);
}
