//! These tests run `render --explain` and `--save-state` against a real API server.

use serde_json::json;

use crate::rig::{Cluster, folder, plugin, run, write_files};

const TEMPLATE: &str = r#"
apiVersion: v1
kind: Probe
metadata: {name: a}
secret: {{ lookup "v1" "Secret" .Release.Namespace "keys" | toJson }}
shelves: {{ (lookup "saved.example/v1" "Rack" .Release.Namespace "").items | toJson }}
none: {{ lookup "empty.example/v1" "Bin" "" "a" | toJson }}
version: {{ .Capabilities.KubeVersion.Version }}
apis: {{ toJson .Capabilities.APIVersions }}
"#;

#[test]
fn a_saved_state_stands_in_for_the_cluster() {
    let cluster = Cluster::shared();
    cluster.define("saved.example/v1", "Rack", "Namespaced");
    cluster.define("empty.example/v1", "Bin", "Cluster");
    let tenant = cluster.tenant("saved");
    tenant.put_secret("keys", &[("token", "real")]);
    for name in ["a-b", "a"] {
        tenant.apply(
            json!({"apiVersion": "saved.example/v1", "kind": "Rack", "metadata": {"name": name}, "spec": {"on": 1.5}}),
        );
    }
    let here = folder("saved");
    write_files(&here, &[("app/a.yaml", TEMPLATE)]);
    let render = ["render", "app", "--namespace", &tenant.namespace];

    let live =
        run(cluster.plugin().current_dir(&here).args(render).args(["--save-state=saved.yaml", "--save-secrets"]));
    assert_eq!(live.success(), run(plugin().current_dir(&here).args(render).arg("--state=saved.yaml")).success());
}

#[test]
fn a_refused_lookup_is_explained_with_its_account() {
    let cluster = Cluster::shared();
    let tenant = cluster.tenant("explained");
    let source = folder("explained");
    write_files(&source, &[("a.yaml", TEMPLATE)]);
    let error =
        run(cluster.plugin().arg("render").arg(source).args(["-n", &tenant.namespace, "--as-plugin", "--explain"]))
            .failure();
    assert!(
        error.contains(&format!("Lookups, as system:serviceaccount:{}:argocd-templating", tenant.namespace)),
        "{error}"
    );
    assert!(error.lines().any(|line| line.contains("a.yaml:5:") && line.contains("refused")), "{error}");
}
