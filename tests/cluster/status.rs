//! `status` shows every Application that uses the plugin, and who reads an object.

use serde_json::{Value, json};

use crate::rig::{Argo, Cluster, Grant, Repository, eventually, eventually_equal, run};

const TEMPLATE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {a: {{ CALL | toJson | sha1sum | quote }}}}";

fn rows(cluster: &Cluster, arguments: &[&str]) -> Vec<Value> {
    let json = run(cluster.plugin().args(["status", "-o", "json"]).args(arguments)).success();
    serde_json::from_value(serde_json::from_str::<Value>(&json).unwrap()["applications"].take()).unwrap()
}

#[test]
fn it_gives_each_applications_state_and_says_who_reads_an_object() {
    let argo = Argo::shared();
    let cluster = &argo.cluster;
    let tenant = cluster.tenant("status");
    let namespace = tenant.namespace.as_str();
    tenant.may_read("secrets");
    tenant.put_secret("db", &[("password", "first")]);
    cluster.patch("Secret", namespace, "db", json!({"metadata": {"labels": {"tier": "data"}}}));
    let sources = [
        ("named", r#"(lookup "v1" "Secret" .Release.Namespace "db").data"#),
        ("listed", r#"len (lookup "v1" "Secret" .Release.Namespace "").items"#),
        ("selected", r#"len (lookup "v1" "Secret" .Release.Namespace "" "tier=data").items"#),
        ("unselected", r#"lookup "v1" "Secret" .Release.Namespace "" "tier=web" | kindOf"#),
        ("plain", "1"),
        ("broken", r#"fail "the till is \x1b[2Jempty""#),
    ];
    let files = sources.map(|(path, call)| (format!("{path}/a.yaml"), TEMPLATE.replace("CALL", call)));
    let repository = Repository::new(&files.each_ref().map(|(path, text)| (path.as_str(), text.as_str())));
    let applications = sources.map(|(path, _)| argo.application(&tenant, &repository).path(path).create());
    let [named, listed, selected, unselected, plain, broken] = applications.each_ref().map(|it| it.name.as_str());
    let row = |name: &str| rows(cluster, &[]).into_iter().find(|row| row["name"] == name).unwrap_or_default();

    for name in [named, listed, selected, unselected, plain] {
        eventually_equal("Current", || row(name)["state"].take());
    }
    let read = json!({"apiVersion": "v1", "kind": "Secret", "namespace": namespace, "name": "db"});
    assert_eq!(row(named)["reads"], json!([read]));
    assert_eq!(row(plain)["reads"], json!([]));
    applications[5].wait_for_error("the till");
    assert_eq!(row(broken)["state"], "Failed");

    tenant.put_secret("db", &[("password", "second")]);
    cluster.patch("Secret", namespace, "db", json!({"metadata": {"labels": {"tier": "data"}}}));
    eventually_equal("changed", || row(named)["lastRefresh"]["reason"].take());
    let table = run(cluster.plugin().arg("status")).success();
    let line = |name: &str| table.lines().find(|line| line.split(' ').next() == Some(name)).unwrap();
    assert!(line(named).contains("s ago") && line(named).contains(&format!("Secret {namespace}/")), "{table}");
    assert!(line(broken).contains("the till") && !line(broken).contains("rpc error"), "{table}");
    assert!(!table.contains('\x1b'), "{table}");
    let diagnosis = run(cluster.plugin().arg("doctor"));
    assert!(diagnosis.stdout.lines().any(|line| line.contains(broken) && line.contains("cannot render")));
    assert_eq!(diagnosis.code, Some(1));

    // Other tests' Applications may list the Secrets of all namespaces.
    let readers = |cluster: &Cluster, object: &str, namespace: &str| -> Vec<_> {
        let rows = rows(cluster, &["--reads", object, "-n", namespace]);
        let label = |((path, _), name): (&(&str, _), &str)| {
            let row = rows.iter().find(|row| row["name"] == name)?;
            Some(format!("{path}{}", if row["reads"][0]["uncertain"] == true { "?" } else { "" }))
        };
        sources.iter().zip([named, listed, selected, unselected, plain, broken]).filter_map(label).collect()
    };
    eventually_equal(["named", "listed", "selected"], || readers(cluster, "secret/db", namespace));
    assert_eq!(readers(cluster, "Secrets/absent", namespace), ["listed", "selected?", "unselected?"]);
    assert_eq!(readers(cluster, "secret/db", "default"), [""; 0]);
    assert_eq!(readers(cluster, "cm/db", namespace), [""; 0]);
    assert!(run(cluster.plugin().args(["status", "--reads", "secrt/db"])).failure().contains("no kind \"secrt\""));

    // This user has rights in Argo CD's namespace alone, and cannot see the Secret's labels.
    let viewer = cluster.tenant("viewer");
    for resource in ["applications.argoproj.io", "renders.argocd-templating.io", "leases.coordination.k8s.io"] {
        viewer.grant(Grant::of(resource).within("argocd"));
    }
    let mut status = cluster.plugin();
    status.env("KUBECONFIG", cluster.kubeconfig_of(&viewer.namespace, "argocd-templating"));
    status.args(["status", "--argocd-namespace", "argocd", "--reads", "secret/db", "-n", namespace]);
    let outcome = eventually("the viewer gets an answer", || Some(run(&mut status)).filter(|it| it.code == Some(0)));
    assert!(outcome.stdout.contains(&format!("perhaps Secret {namespace}/* (tier=web)")), "{}", outcome.stdout);
    assert!(outcome.stderr.contains(broken), "{}", outcome.stderr);
}
