//! `rbac` prints what a source needs, and no more.

use serde_json::json;

use crate::lookups::chart;
use crate::rig::{Cluster, eventually, run, unique};

#[test]
fn what_it_prints_lets_the_source_render_as_the_plugin() {
    let cluster = Cluster::shared();
    let tenant = cluster.namespace(&unique("rbac"));
    let platform = cluster.namespace(&unique("platform"));
    platform.put_config_map("site", &[("secret", "db")]);
    let site = format!(r#"(lookup "v1" "ConfigMap" "{}" "site")"#, platform.namespace);
    let source = chart(&[
        &format!(r#"lookup "v1" "Secret" .Release.Namespace {site}.data.secret"#),
        r#"(lookup "apps/v1" "Deployment" .Release.Namespace "").items"#,
        r#"(lookup "v1" "Namespace" "ignored" "default").status"#,
    ]);
    let call = |command, source, flags: &[&str]| {
        run(cluster.plugin().arg(command).arg(source).args(["--name", "web", "-n", &tenant.namespace]).args(flags))
    };

    let objects = call("rbac", &source, &[]).objects();
    let kinds: Vec<_> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(
        kinds,
        ["ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Role", "RoleBinding"]
    );
    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": ["default"], "verbs": ["list", "watch"]});
    assert_eq!(objects[1]["rules"], json!([rule]));

    for object in &objects {
        cluster.apply_object(object);
    }
    let as_user = call("render", &source, &[]).success();
    eventually("it renders as the plugin", || call("render", &source, &["--as-plugin"]).stdout == as_user);
    let another = chart(&[r#"lookup "v1" "Secret" .Release.Namespace "another""#]);
    assert!(call("render", &another, &["--as-plugin"]).failure().contains("may not list"));
}
