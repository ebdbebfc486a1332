//! These tests put the runner under the real repo server, with a broker that records its outcomes.

use std::fs;
use std::os::unix::net::UnixStream;

use serde_json::json;

use crate::rig::{
    Argo, PLUGIN, Process, Project, Repository, Sidecar, SidecarOptions, command, documents, eventually,
    eventually_equal, folder, plugin, run,
};

const ENDLESS: &str = "{{ range 99999999999 }}{{ end }}";
const CONSTANT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: output}, data: {key: '{{ add 1 2 }}'}}";

/// The runner must turn this YAML into the same JSON as Argo CD's own parser does.
const AWKWARD: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: awkward}
data:
  found: {{ fromConfigMap .Release.Namespace "input" "key" }}
odd: &odd
  numbers: [1.0, 1e3, 0o17, 017, 0x1F, 1_000, 9007199254740993, 18446744073709551615, 1e21, -0.0, 1.5e-7, 12:30]
  words: [yes, No, ~, null, "y", 2001-02-03, 2001-02-03T04:05:06Z, !!binary aGk=, !!str 12, "<é&😀>\t\u2028"]
  1: one
  true: two
  1.5: three
  block: |+
    ---

merged: {<<: *odd, block: other}
--- # An empty document follows.
---
{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "item"}}]}
"#;

fn renders(sidecar: &Sidecar, outcome: &str) -> f64 {
    sidecar.metric("argocd_templating_renders_total", &[&format!("outcome=\"{outcome}\"")])
}

#[test]
fn generate_under_a_stock_cmp_server_gives_what_the_runner_gives() {
    let argo = Argo::exclusive();
    let sidecar = argo.sidecar();
    let tenant = argo.cluster.tenant("stock");
    tenant.may_read("configmaps");
    tenant.put_config_map("input", &[("key", "first")]);
    let repository = Repository::new(&[("app/a.yaml", AWKWARD)]);
    let application = argo.application(&tenant, &repository).path("app").manual().create();
    let manifests = || {
        application.hard_refresh();
        documents(&run(argo.cli().args(["app", "manifests", &application.name])).success())
    };
    let direct = manifests();
    assert_eq!((direct.len(), &direct[0]["data"]["found"]), (2, &json!("first")));

    let installed = folder("installed");
    run(plugin().arg("install").arg(&installed)).success();
    let socket = sidecar.folder.join(format!("plugins/{PLUGIN}.sock"));
    fs::remove_file(&socket).unwrap();
    let mut stock = command("argocd");
    stock.env("ARGOCD_BINARY_NAME", "argocd-cmp-server").arg("--config-dir-path").arg(&installed);
    stock.env("ARGOCD_PLUGINSOCKFILEPATH", socket.parent().unwrap()).env("TMPDIR", folder("stock"));
    let path = stock.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
    stock.env("PATH", format!("{}:{}", installed.display(), path.display()));
    stock.env("ARGOCD_TEMPLATING_SOCKET_DIR", sidecar.folder.join("sockets"));
    let stock = Process::new("cmp-server", stock, move || UnixStream::connect(&socket).is_ok());
    stock.start();

    assert_eq!(manifests(), direct);
    assert!(stock.log().contains("Plugin command successful"), "{}", stock.log());
    let avoided = || sidecar.metric("argocd_templating_refreshes_avoided_total", &[]);
    let before = avoided();
    tenant.put_config_map("input", &[("key", "first"), ("unread", "x")]);
    eventually("its source is kept for trials", || avoided() > before);
}

#[test]
fn a_render_that_runs_out_of_its_own_time_after_a_lookup_has_failed() {
    let argo = Argo::exclusive();
    let sidecar = argo.replace_sidecar(SidecarOptions::default().runner(&["--max-time=3s"]));
    let tenant = argo.cluster.tenant("endless");
    tenant.may_read("configmaps");
    let lookup = r#"{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace "input" }}"#;
    let source = Repository::new(&[("a.yaml", &format!("{lookup}{ENDLESS}"))]);

    let error = run(&mut sidecar.generate("endless", &tenant, source.path())).failure();

    assert!(error.contains("runaway loop"), "{error}");
    assert_eq!([renders(&sidecar, "failed"), renders(&sidecar, "blocked")], [1.0, 0.0]);
    eventually_equal(2.0, || sidecar.metric("argocd_templating_sandbox", &[]));
}

#[test]
fn endless_renders_of_one_project_leave_argo_cds_workers_to_the_others() {
    let argo = Argo::exclusive();
    // The shared sidecar has counted the failed renders of earlier tests.
    let sidecar = argo.replace_sidecar(SidecarOptions::default());
    let greedy = argo.cluster.tenant("greedy");
    let project = Project::of(&greedy).create();
    let endless = Repository::new(&[("a.yaml", ENDLESS)]);
    let create = |_| argo.application(&greedy, &endless).project(&project).manual().create();
    let applications: Vec<_> = (0..30).map(create).collect();

    let other = argo.cluster.tenant("other");
    let _other = argo.application(&other, &Repository::new(&[("a.yaml", CONSTANT)])).create();
    eventually_equal("3", || other.config("output", "key"));

    assert_eq!(renders(&sidecar, "failed"), 0.0, "it has waited until an endless render ran out of time");
    let refusal = format!("the turns of the project {project}");
    let refused = eventually("one is refused", || applications.iter().find(|it| it.errors().contains(&refusal)));
    endless.commit(&[("a.yaml", CONSTANT)]);
    sidecar.runner.kill();
    sidecar.runner.start();
    refused.wait_until("is tried again unasked", |application| application["status"]["sync"]["status"] == "OutOfSync");
}

#[test]
fn both_containers_outlast_a_repo_server_that_is_still_fetching() {
    let argo = Argo::exclusive();
    let sidecar = argo.replace_sidecar(SidecarOptions::default().runner(&["--drain-time=1h"]));
    let tenant = argo.cluster.tenant("late");
    tenant.may_read("configmaps");
    tenant.put_config_map("input", &[("key", "first")]);
    for container in [&sidecar.runner, &sidecar.broker] {
        container.signal(rustix::process::Signal::TERM);
        eventually("it has seen the signal", || container.log().contains("draining"));
    }
    std::thread::sleep(std::time::Duration::from_secs(2));

    let template = CONSTANT.replace("add 1 2", r#"fromConfigMap .Release.Namespace "input" "key""#);
    let _application = argo.application(&tenant, &Repository::new(&[("a.yaml", &template)])).create();
    eventually_equal("first", || tenant.config("output", "key"));

    assert!(sidecar.runner.terminate().success());
    eventually("the broker ends after it", || !sidecar.broker.is_running());
}

#[test]
fn a_small_source_in_a_large_repository_is_told_of_the_settings_that_would_help() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("large");
    let repository = Repository::new(&[("app/a.yaml", CONSTANT), ("large.txt", &"x".repeat(5 << 20))]);
    let application = argo.application(&tenant, &repository).path("app").create();

    let is_advice = |event: &serde_json::Value| event["reason"] == "LargeRepository";
    let event = eventually("it has the Event", || application.events().into_iter().find(is_advice));
    assert!(event["message"].as_str().unwrap().contains("manifest-generate-paths"), "{event}");
    eventually("the broker's log has it", || argo.sidecar().broker.log().contains("LargeRepository"));
    eventually("doctor repeats it", || {
        let diagnosis = run(argo.cluster.plugin().arg("doctor")).stdout;
        diagnosis.lines().any(|line| line.contains(&application.name) && line.contains("a large repository"))
    });
}
