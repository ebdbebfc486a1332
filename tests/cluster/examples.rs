//! The RBAC of each example allows what its source reads.

use std::fs;

use serde_json::json;

use crate::rig::{Cluster, command, documents, eventually, folder, project_file, run, write_files};

const APPLICATION: &str = "--app=application.yaml";

#[test]
fn each_example_renders_as_its_own_account() {
    // The examples have fixed names, and list whole clusters.
    let cluster = Cluster::start();
    for namespace in
        ["my-app", "shop", "autoscaler", "cluster-config", "openshift-machine-api", "logging", "argocd", "telemetry"]
    {
        cluster.namespace(namespace);
    }
    let work_tree = folder("examples");
    run(command("cp").arg("-R").arg(project_file("examples/.")).arg(&work_tree)).success();
    write_files(&work_tree, &[(".git/HEAD", "")]);

    for (example, arguments, expected) in [
        ("quickstart", ["source", APPLICATION], "Lisbon"),
        ("generated-password", ["source", APPLICATION], "ZHJhd24tYXQtdGhlLWZpcnN0LXN5bmM="),
        ("terraform-outputs", ["source", APPLICATION], "--cluster=prod-eu"),
        ("openshift-machinesets", ["source", APPLICATION], "prod-x7k2p-infra-eu-west-1a"),
        ("operator-upgrades", ["source", APPLICATION], "install-4bq9z"),
        ("layered-clusters", ["source/clusters/prod-eu", APPLICATION], "apps.prod-eu.example.com"),
        ("fleet", ["source", "--namespace=telemetry"], "cluster-identity"),
    ] {
        let here = work_tree.join(example);
        let mut objects = documents(&fs::read_to_string(here.join("state.yaml")).unwrap());
        objects.retain(|object| object["kind"] != "Namespace");
        for version in objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/versions/0")) {
            version["schema"] =
                json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        }
        write_files(
            &here,
            &[("state.json", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())],
        );

        let mut apply = cluster.kubectl();
        apply.current_dir(&here).args(["apply", "--validate=false", "--filename=state.json,rbac.yaml"]);
        eventually("its kinds are served", || apply.output().unwrap().status.success());
        let mut render = cluster.plugin();
        render.current_dir(&here).args(["render", "--as-plugin"]).args(arguments);
        let output = eventually("its roles hold", || {
            let output = render.output().unwrap();
            let text = |bytes| String::from_utf8(bytes).unwrap();
            if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
        });
        assert!(output.contains(expected), "{example}: {output}");
    }
}
