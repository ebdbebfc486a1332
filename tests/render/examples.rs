//! Each example gives what its README says. `layered-clusters` needs `kustomize`, so it is among the cluster tests.

use serde_json::{Value, json};

use crate::support::{program, project, run};

const AS_IN_THE_README: &[&str] = &["--app", "application.yaml", "--state", "state.yaml"];

fn render(example: &str, flags: &[&str]) -> Vec<Value> {
    run(program().current_dir(project("examples").join(example)).args(["render", "source"]).args(flags)).objects()
}

/// Maps the name of each object of a kind to its field at `pointer`.
fn fields(objects: &[Value], kind: &str, pointer: &str) -> Value {
    let of_kind = objects.iter().filter(|object| object["kind"] == kind);
    of_kind.map(|object| (object["metadata"]["name"].as_str().unwrap(), json!(object.pointer(pointer)))).collect()
}

#[test]
fn quickstart() {
    let objects = render("quickstart", AS_IN_THE_README);
    assert_eq!(
        fields(&objects, "Namespace", "/metadata/labels/city"),
        json!({"default": "Lisbon", "my-app": "Lisbon"})
    );
}

#[test]
fn generated_password() {
    let password = |flags| render("generated-password", flags)[0]["data"]["password"].take();
    assert_eq!(password(AS_IN_THE_README), "ZHJhd24tYXQtdGhlLWZpcnN0LXN5bmM=");
    assert_ne!(password(&["--offline"]), password(&["--offline"]));
}

#[test]
fn terraform_outputs() {
    let objects = render("terraform-outputs", AS_IN_THE_README);
    let role = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::012345678901:role/prod-eu-autoscaler"});
    assert_eq!(fields(&objects, "ServiceAccount", "/metadata/annotations")["autoscaler"], role);
    let container = &fields(&objects, "Deployment", "/spec/template/spec/containers/0")["autoscaler"];
    assert_eq!(container["args"], json!(["--cluster=prod-eu", "--region=eu-west-1"]));
    assert_eq!(container["resources"]["limits"], json!({"cpu": "200m", "memory": "512Mi"}));
}

#[test]
fn openshift_machinesets() {
    let objects = render("openshift-machinesets", AS_IN_THE_README);
    let replicas =
        json!({"prod-x7k2p-infra-eu-west-1a": 3, "prod-x7k2p-worker-eu-west-1a": 4, "prod-x7k2p-worker-eu-west-1b": 4});
    assert_eq!(fields(&objects, "MachineSet", "/spec/replicas"), replicas);
    assert_eq!(fields(&objects, "IngressController", "/spec/replicas"), json!({"default": 3}));
    assert_eq!(
        fields(&objects, "ConsoleLink", "/spec/href"),
        json!({"status": "https://status.apps.prod.example.com"})
    );
}

#[test]
fn operator_upgrades() {
    let objects = render("operator-upgrades", AS_IN_THE_README);
    assert_eq!(fields(&objects, "InstallPlan", "/spec/approved"), json!({"install-4bq9z": true}));
    let policy = &fields(&objects, "OperatorPolicy", "")["tracing-operator"];
    assert_eq!(policy["metadata"]["namespace"], "prod-eu");
    assert_eq!(policy["spec"]["subscription"]["channel"], r#"{{ fromConfigMap "tracing" "settings" "channel" }}"#);
    let summary = fields(&objects, "PrometheusRule", "/spec/groups/0/rules/0/annotations/summary");
    assert_eq!(summary["operator-upgrades"], "{{ $labels.name }} failed to install");
}

#[test]
fn fleet() {
    let objects = render("fleet", &["--namespace=telemetry", "--set-string=cluster=prod-eu", "--state=state.yaml"]);
    assert_eq!(
        objects[0]["data"],
        json!({"name": "prod-eu", "id": "6f1d2c3e-8a47-4b0e-9c55-0d2f7a9e41b8", "nodes": "2"})
    );
}
