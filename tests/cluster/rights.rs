//! What the manifests let the broker do, and what they do not.

use crate::rig::{Cluster, eventually};

#[test]
fn the_broker_mints_for_one_account_name_alone() {
    let cluster = Cluster::shared();
    cluster.install();
    let tenant = cluster.tenant("minting");
    tenant.apply(serde_json::json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "deployer"}}));
    let broker = cluster.as_account("argocd", "argocd-repo-server");

    eventually("the broker can mint", || broker.mint(&tenant.namespace, "argocd-templating"));

    let refusal = broker.mint(&tenant.namespace, "deployer").unwrap_err();
    assert!(refusal.to_string().contains("forbidden"), "{refusal}");
}
