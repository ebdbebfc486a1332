//! These tests make lookups against a real API server, through `render`.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::{io, thread};

use serde_json::{Value, json};

use crate::rig::{Cluster, Grant, Outcome, Tenant, documents, eventually, folder, run, unique, write_files};

/// Creates a chart that prints each expression's value as JSON.
pub fn chart(expressions: &[impl AsRef<str>]) -> PathBuf {
    let lines = expressions.iter().map(|expression| format!("- {{{{ {} | toJson }}}}\n", expression.as_ref()));
    let template =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: out}}\nvalues:\n{}", String::from_iter(lines));
    let chart = folder("chart");
    write_files(
        &chart,
        &[("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"), ("templates/out.yaml", &template)],
    );
    chart
}

fn command(tenant: &Tenant, expressions: &[impl AsRef<str>]) -> Command {
    let mut command = tenant.cluster.plugin();
    command.arg("render").arg(chart(expressions)).args(["--namespace", &tenant.namespace]);
    command
}

fn as_plugin(tenant: &Tenant, expression: &str) -> Outcome {
    run(command(tenant, &[expression]).arg("--as-plugin"))
}

fn values(outcome: Outcome) -> Vec<Value> {
    serde_json::from_value(outcome.objects()[0]["values"].take()).unwrap()
}

fn helm(tenant: &Tenant, expressions: &[impl AsRef<str>]) -> Outcome {
    let flags = ["--dry-run=server", "--disable-openapi-validation", "--namespace", &tenant.namespace];
    run(tenant.cluster.command("helm").arg("template").arg(chart(expressions)).args(flags))
}

#[track_caller]
fn assert_equal_to_helm(tenant: &Tenant, expressions: &[impl AsRef<str>]) {
    let ours = values(run(&mut command(tenant, expressions)));
    let helms = values(helm(tenant, expressions));
    assert_eq!((ours.len(), helms.len()), (expressions.len(), expressions.len()));
    for ((ours, helms), expression) in ours.iter().zip(&helms).zip(expressions) {
        assert_eq!(ours, helms, "{}", expression.as_ref());
    }
}

#[track_caller]
fn assert_says(message: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} in {message}");
}

#[test]
fn lookups_give_what_helms_give() {
    let tenant = Cluster::shared().tenant("equal");
    let custom = format!("{}.example/v1", unique("equal"));
    tenant.cluster.define(&custom, "Pool", "Namespaced");
    tenant.apply(json!({"apiVersion": custom, "kind": "Pool", "metadata": {"name": "blue"}, "size": 3, "load": 0.5}));
    tenant.put_config_map("site", &[("text", "<é> \"quoted\"\n")]);
    tenant.put_secret("db", &[("password", "hunter2")]);
    // A list's resource version is the whole cluster's, which other tests advance, so the metadata is left out.
    let list = |arguments: &str| format!("omit (lookup {arguments}) \"metadata\"");
    assert_equal_to_helm(
        &tenant,
        &[
            r#"lookup "v1" "ConfigMap" .Release.Namespace "site""#,
            r#"lookup "v1" "Secret" .Release.Namespace "db""#,
            r#"lookup "v1" "Secret" .Release.Namespace "absent""#,
            r#"lookup "v1" "Secret" "" "db""#,
            r#"lookup "v1" "Namespace" "ignored" .Release.Namespace"#,
            r#"lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "system:basic-user""#,
            r#"lookup "v1" "ComponentStatus" "" "etcd-0""#,
            r#"lookup "v1" "Unheard" .Release.Namespace "site""#,
            r#"(lookup "apps/v1" "Unheard" "" "").items"#,
            r#"(lookup "v1" "Secret" .Release.Namespace "").metadata | keys"#,
            &list(r#""v1" "ConfigMap" .Release.Namespace """#),
            &list(r#""apps/v1" "Deployment" "no-such-namespace" """#),
            &list(&format!(r#""{custom}" "Pool" "" """#)),
            &format!(r#"typeOf (lookup "{custom}" "Pool" .Release.Namespace "blue").size"#),
            &format!(r#"typeOf (lookup "{custom}" "Pool" .Release.Namespace "blue").load"#),
        ],
    );
}

#[test]
fn what_fails_in_helm_fails() {
    let tenant = Cluster::shared().tenant("failing");
    for (arguments, phrase) in [
        (r#""absent.example/v1" "Pool" "" """#, "does not serve \"absent.example/v1\""),
        (r#""" "Secret" "a" "b""#, "no apiVersion"),
        (r#""v1" "Secret" ".." "b""#, "invalid namespace"),
        (r#""v1" "Secret" "a" "b/c""#, "invalid name"),
        (r#""v1" "Binding" "a" """#, "cannot list bindings"),
    ] {
        let expression = [format!("lookup {arguments}")];
        assert_says(&helm(&tenant, &expression).failure(), &["error calling lookup"]);
        assert_says(&run(&mut command(&tenant, &expression)).failure(), &[phrase]);
    }
}

#[test]
fn a_long_list_comes_whole_and_in_order_until_it_is_over_the_limit() {
    let tenant = Cluster::shared().tenant("paged");
    let names: Vec<_> = (0..520).map(|number| format!("item-{number:03}")).collect();
    for (number, name) in names.iter().enumerate() {
        let metadata = json!({"name": name, "labels": {"last": (number >= 518).to_string()}});
        tenant.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    }
    let lookups = ["", r#""last=true""#]
        .map(|selector| format!(r#"(lookup "v1" "ConfigMap" .Release.Namespace "" {selector}).items"#));
    let found = values(run(&mut command(&tenant, &lookups)));
    let names_in =
        |list: &Value| Value::from_iter(list.as_array().unwrap().iter().map(|item| item["metadata"]["name"].clone()));
    assert_eq!((names_in(&found[0]), names_in(&found[1])), (json!(names), json!(names[518..])));

    assert_says(&run(command(&tenant, &lookups).args(["--max-answer", "64KiB"])).failure(), &["--max-answer"]);
}

#[test]
fn hostile_text_finds_nothing_else() {
    let tenant = Cluster::shared().tenant("hostile");
    tenant.put_secret("db", &[("password", "hunter2")]);
    let names =
        ["x,metadata.name!=x", "db&fieldSelector=", "db#", "db?watch=true", "db\\", " db", "db\r\nAccept: a", "=db"];
    let by_name = names.map(|name| format!(r#"lookup "v1" "Secret" .Release.Namespace {}"#, json!(name)));
    assert_eq!(values(run(&mut command(&tenant, &by_name))), vec![json!({}); names.len()]);

    let by_namespace = ["?", "#", ";a=b", " "]
        .map(|suffix| format!(r#"(lookup "v1" "Secret" (print .Release.Namespace "{suffix}") "").items"#));
    assert_eq!(values(run(&mut command(&tenant, &by_namespace))), vec![json!([]); 4]);

    for arguments in
        [r#""v1/namespaces/a" "Secret" "" """#, r#""v1" "Secret" "a%2f" """#, r#""v1" "Secret" "" "" "a&watch=1""#]
    {
        assert_says(&run(&mut command(&tenant, &[format!("lookup {arguments}")])).failure(), &["cannot look up"]);
    }
}

#[test]
fn a_broken_aggregated_api_fails_its_own_lookups_alone() {
    let tenant = Cluster::start().tenant("aggregated");
    tenant.cluster.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example}, spec: {
          group: down.example, version: v1, groupPriorityMinimum: 100, versionPriority: 1,
          insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}",
    );
    let broken = [r#"lookup "down.example/v1" "Gauge" "" "a""#];
    eventually("the API counts as down", || run(&mut command(&tenant, &broken)).stderr.contains("get apiservices"));
    assert_equal_to_helm(
        &tenant,
        &[
            r#"lookup "v1" "Namespace" "" "default""#,
            ".Capabilities.KubeVersion",
            "sortAlpha .Capabilities.APIVersions",
        ],
    );

    tenant.cluster.api_server().kill();
    let message = run(&mut command(&tenant, &[r#"lookup "v1" "Namespace" "" "default""#])).failure();
    assert_says(&message, &["unreachable", tenant.cluster.url()]);
}

#[test]
fn a_refusal_prints_the_role_that_lifts_it() {
    let tenant = Cluster::shared().tenant("refused");
    let other = Cluster::shared().tenant("other");
    other.put_secret("db", &[("password", "hunter2")]);
    let by_name = |name| format!(r#"(lookup "v1" "Secret" "{}" "{name}").data"#, other.namespace);
    for (lookup, kind) in
        [(by_name("db"), "kind: Role\n"), (r#"lookup "v1" "Node" "" """#.into(), "kind: ClusterRole\n")]
    {
        let message = as_plugin(&tenant, &lookup).failure();
        assert_says(&message, &[&format!("{}/argocd-templating may not list", tenant.namespace), kind]);
        let start = message.find("apiVersion: rbac").unwrap();
        let end = message.rfind(&format!("    namespace: {}\n", tenant.namespace)).unwrap();
        tenant.cluster.apply(&format!("{}    namespace: {}", &message[start..end], tenant.namespace));
        eventually("the lookup is allowed", || as_plugin(&tenant, &lookup).code == Some(0));
    }
    assert_eq!(values(as_plugin(&tenant, &by_name("db"))), [json!({"password": "aHVudGVyMg=="})]);
    assert_says(&as_plugin(&tenant, &by_name("absent")).failure(), &["may not list"]);
}

#[test]
fn a_lookup_needs_list_and_an_account_but_never_get() {
    let tenant = Cluster::shared().tenant("verbs");
    tenant.put_config_map("site", &[("city", "Lund")]);
    let lookup = r#"(lookup "v1" "ConfigMap" .Release.Namespace "site").data.city"#;
    let site = || Grant::of("configmaps").within(&tenant.namespace).named("site");
    let get = tenant.grant(site().verbs(&["get"]));
    assert_says(&as_plugin(&tenant, lookup).failure(), &["may not list"]);
    get.revoke();
    tenant.grant(site().verbs(&["list"]));
    assert_eq!(values(as_plugin(&tenant, lookup)), ["Lund"]);

    tenant.delete_account();
    let fix = format!("kubectl create serviceaccount argocd-templating --namespace {}", tenant.namespace);
    assert_says(&as_plugin(&tenant, lookup).failure(), &[&fix]);
    assert_eq!(values(as_plugin(&tenant, "1")), [1]);
}

#[test]
fn a_state_file_answers_as_its_cluster_does() {
    let tenant = Cluster::shared().tenant("state");
    let state = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: a-b, namespace: {0}, labels: {{k: '1'}}}}, stringData: {{k: v}}}}\n---\n\
         {{apiVersion: v1, kind: Secret, metadata: {{name: a, namespace: {0}, labels: {{k: '2'}}}}}}",
        tenant.namespace
    );
    tenant.cluster.apply(&state);
    let files = folder("state");
    write_files(&files, &[("state.yaml", &state)]);
    let selectors = ["", "k=1", "k!=1", "k in (1, 2)", "k notin (2)", "!k", "k>1", "k,m"];
    let lookups =
        selectors.map(|selector| format!(r#"(lookup "v1" "Secret" .Release.Namespace "" "{selector}").items"#));
    let essence = |outcome| -> Vec<Vec<Value>> {
        let item = |item: &Value| json!([item["kind"], item["metadata"]["name"], item["type"], item["data"]]);
        values(outcome).iter().map(|list| list.as_array().unwrap().iter().map(item).collect()).collect()
    };
    let from_file = essence(run(command(&tenant, &lookups).arg("--state").arg(files.join("state.yaml"))));
    assert_eq!(from_file, essence(run(&mut command(&tenant, &lookups))));
    assert_eq!(from_file[0].len(), 2);
}

/// Starts a proxy that tunnels every connection to `target`. Returns its port, and the head of each request.
fn proxy_to(target: String) -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (heads, received) = mpsc::channel();
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let head = BufReader::new(&near).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            heads.send(head.collect::<Vec<_>>().join("\n")).unwrap();
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let far = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (port, received)
}

#[test]
fn the_kubeconfigs_proxy_and_server_name_are_used() {
    let tenant = Cluster::shared().tenant("proxied");
    tenant.may_read("configmaps");
    let (port, heads) = proxy_to(tenant.cluster.url().trim_start_matches("https://").to_owned());
    let mut kubeconfig = documents(&std::fs::read_to_string(tenant.cluster.kubeconfig()).unwrap()).remove(0);
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    cluster["server"] = json!("https://api.invalid");
    cluster["tls-server-name"] = json!("127.0.0.1");
    cluster["proxy-url"] = json!(format!("http://me:p%40ss@127.0.0.1:{port}"));
    let files = folder("proxied");
    write_files(&files, &[("kubeconfig", &kubeconfig.to_string())]);

    let mut render = command(&tenant, &[r#"(lookup "v1" "ConfigMap" .Release.Namespace "").kind"#]);
    assert_eq!(values(run(render.arg("--as-plugin").env("KUBECONFIG", files.join("kubeconfig")))), ["ConfigMapList"]);
    let heads: Vec<_> = heads.try_iter().collect();
    assert_eq!(heads.len(), 2, "our credentials and the tenant's share no connection");
    heads.iter().for_each(|head| assert_says(head, &["CONNECT api.invalid:443", "Basic bWU6cEBzcw=="]));
}

#[test]
fn a_server_on_this_machine_is_not_reached_through_the_environments_proxy() {
    let tenant = Cluster::shared().tenant("direct");
    let (port, heads) = proxy_to(tenant.cluster.url().trim_start_matches("https://").to_owned());
    let mut render = command(&tenant, &[r#"(lookup "v1" "ConfigMap" .Release.Namespace "").kind"#]);
    render.env("HTTPS_PROXY", format!("http://127.0.0.1:{port}")).env_remove("NO_PROXY").env_remove("no_proxy");
    assert_eq!(values(run(&mut render)), ["ConfigMapList"]);
    assert_eq!(heads.try_iter().count(), 0);
}

#[test]
fn a_file_in_kubeconfig_that_does_not_exist_is_skipped_as_by_kubectl() {
    let tenant = Cluster::shared().tenant("merged");
    let files = std::env::join_paths([&folder("empty").join("config"), tenant.cluster.kubeconfig()]).unwrap();
    run(tenant.cluster.kubectl().args(["get", "namespaces"]).env("KUBECONFIG", &files)).success();
    let mut render = command(&tenant, &[r#"(lookup "v1" "ConfigMap" .Release.Namespace "").kind"#]);
    assert_eq!(values(run(render.env("KUBECONFIG", &files))), ["ConfigMapList"]);
}
