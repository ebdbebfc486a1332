//! A real Argo CD deploys each kind of source, and follows a change of what it read.

use crate::rig::{Argo, Cluster, Repository, eventually_equal, folder, run};

const CHART: &str = "{apiVersion: v2, name: greeter, version: 1.0.0}";

fn output(greeting: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: output\ndata:\n  greeting: {greeting}\n")
}

/// Asserts that the source keeps copying the key `greeting` from the Secret `input` to the ConfigMap `output`.
fn assert_follows(name: &str, files: &[(&str, &str)], values_from: Option<&str>) {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant(name);
    tenant.may_read("secrets");
    tenant.put_secret("input", &[("greeting", "hello")]);
    let repository = Repository::new(files);
    let application = argo.application(&tenant, &repository);
    let application =
        values_from.into_iter().fold(application, |application, list| application.parameter("valuesFrom", list));
    let application = application.create();
    application.wait_until_synced();
    assert_eq!(tenant.config("output", "greeting"), "hello");

    tenant.put_secret("input", &[("greeting", "goodbye")]);
    eventually_equal("goodbye", || tenant.config("output", "greeting"));
}

#[test]
fn a_chart_with_values_from_the_cluster() {
    let files = [("Chart.yaml", CHART), ("templates/output.yaml", &output("{{ .Values.greeting }}"))];
    assert_follows(
        "values-from",
        &files,
        Some("[{kind: Secret, name: input, valuesKey: greeting, targetPath: greeting}]"),
    );
}

#[test]
fn a_chart_under_kustomize() {
    let kustomization = "helmCharts: [{name: greeter, namespace: {{ .Release.Namespace }} }]";
    let lookup = r#"{{ (lookup "v1" "Secret" .Release.Namespace "input").data.greeting | b64dec }}"#;
    let files = [
        ("kustomization.yaml.gotmpl", kustomization),
        ("charts/greeter/Chart.yaml", CHART),
        ("charts/greeter/templates/output.yaml", &output(lookup)),
    ];
    assert_follows("kustomize", &files, None);
}

#[test]
fn handlebars() {
    let lookup = r#"{{#with (lookup "v1" "Secret" Release.Namespace "input")}}{{b64dec data.greeting}}{{/with}}"#;
    assert_follows("handlebars", &[("output.yaml.hbs", &output(lookup))], None);
}

#[test]
fn optional_values_forgive_absence_but_not_refusal() {
    let cluster = Cluster::shared();
    let tenant = cluster.tenant("optional");
    let mut render = cluster.plugin();
    render.arg("render").arg(folder("empty")).args(["--as-plugin", "--namespace", &tenant.namespace]);
    render.arg("--param=valuesFrom=[{kind: Secret, name: gone, optional: true}]");
    let error = run(&mut render).failure();
    assert!(error.contains("valuesFrom[0]") && error.contains("RoleBinding"), "{error}");
    tenant.may_read("secrets");
    assert_eq!(run(&mut render).success(), "");
}
