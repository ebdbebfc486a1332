//! Checks that `plugin.yaml` and the manifests agree with the program that they start.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgMatches, CommandFactory};
use serde_json::{Value, json};

use super::{PLUGIN, PROGRAM};
use crate::cli::CommandLine;
use crate::cli::limits::{Size, TimeSpan};
use crate::source::{PARAMETERS, ParameterShape, SourceLimits};

#[test]
fn the_plugin_announces_every_parameter() {
    let plugin: Value = serde_yaml::from_str(PLUGIN).unwrap();
    let announced = items(&plugin["spec"]["parameters"]["static"]);
    assert_eq!(announced.len(), PARAMETERS.len());
    for (announced, parameter) in announced.iter().zip(PARAMETERS) {
        let collection = match parameter.shape() {
            ParameterShape::String => Value::Null,
            ParameterShape::Array => json!("array"),
            ParameterShape::Map => json!("map"),
        };
        assert_eq!(announced["name"], parameter.name);
        assert_eq!(announced["collectionType"], collection, "{}", parameter.name);
        assert!(announced["title"].is_string() && announced["tooltip"].is_string(), "{}", parameter.name);
    }
}

#[test]
fn the_plugin_runs_generate_and_discovers_nothing() {
    let plugin: Value = serde_yaml::from_str(PLUGIN).unwrap();
    assert_eq!(plugin["spec"]["generate"]["command"][0], PROGRAM);
    parse("generate", items(&plugin["spec"]["generate"]["command"]));
    assert_eq!(plugin["spec"]["discover"], Value::Null);
}

#[test]
fn the_three_ways_of_installing_add_the_same() {
    let [component, helm, operator] = Pod::all();
    assert_eq!(component, helm);
    assert_eq!(component, operator);
}

#[test]
fn the_sidecars_run_what_the_init_container_of_this_version_installs() {
    let [Pod { install, runner, broker, .. }, ..] = Pod::all();
    assert!(install["image"].as_str().unwrap().ends_with(concat!(":", env!("CARGO_PKG_VERSION"))), "{install}");
    let folder = path(&flags("install", &install), "folder");
    for sidecar in [runner, broker] {
        assert_eq!(sidecar["command"][0], json!(folder.join(PROGRAM)));
        assert_eq!(mount(&sidecar, &folder)["name"], writable_volume(&install, &folder));
        assert_eq!(mount(&sidecar, &folder)["readOnly"], true);
    }
}

#[test]
fn every_path_that_a_flag_names_is_mounted() {
    let [Pod { runner, broker, .. }, ..] = Pod::all();
    let runner_flags = flags("runner", &runner);
    let broker_flags = flags("broker", &broker);
    let sockets = path(&runner_flags, "socket_dir");
    assert_eq!(sockets, path(&broker_flags, "socket_dir"));
    assert_eq!(writable_volume(&runner, &sockets), writable_volume(&broker, &sockets));
    assert_eq!(writable_volume(&runner, &path(&runner_flags, "state_dir")), "argocd-templating-tmp");
    assert_eq!(writable_volume(&runner, &path(&runner_flags, "plugins_dir")), "plugins");
    for flag in ["clusters_dir", "chart_credentials_dir"] {
        assert_eq!(mount(&broker, &path(&broker_flags, flag))["readOnly"], true);
    }
}

#[test]
fn the_runners_memory_limit_has_room_for_all_renders_at_once() {
    let [Pod { runner, .. }, ..] = Pod::all();
    let flags = flags("runner", &runner);
    let renders = flags.get_one::<NonZeroUsize>("max_renders").unwrap().get();
    let Size(render) = *flags.get_one::<Size>("max_memory").unwrap();
    let kustomize = render + SourceLimits::KUSTOMIZE_OVERHEAD;
    let runner_itself = 512 << 20;
    let Size(limit) = runner["resources"]["limits"]["memory"].as_str().unwrap().parse::<Size>().unwrap();
    assert!(limit >= renders * (render + kustomize) + runner_itself, "{}", runner["resources"]);
}

#[test]
fn the_runner_has_drained_before_the_kubelet_kills_it() {
    let [Pod { runner, .. }, ..] = Pod::all();
    let default_grace_period = Duration::from_secs(30);
    assert!(flags("runner", &runner).get_one::<TimeSpan>("drain_time").unwrap().0 < default_grace_period);
}

#[test]
fn the_broker_trusts_the_servers_that_argo_cd_trusts() {
    let [Pod { broker, .. }, ..] = Pod::all();
    assert_eq!(mount(&broker, "/app/config/tls".as_ref())["name"], "tls-certs");
    assert_eq!(mount(&broker, "/app/config/ssh".as_ref())["name"], "ssh-known-hosts");
}

#[test]
fn the_broker_alone_has_credentials() {
    let [pod, ..] = Pod::all();
    assert_eq!(pod.mounts_token_everywhere, false);
    for volume in items(&pod.volumes).iter().filter(|volume| volume["emptyDir"].is_null()) {
        let has = |container: &Value| items(&container["volumeMounts"]).iter().any(|at| at["name"] == volume["name"]);
        assert_eq!([&pod.install, &pod.runner, &pod.broker].map(has), [false, false, true], "{volume}");
    }
}

#[test]
fn every_container_has_limits_and_none_can_make_the_pod_unready() {
    let [Pod { install, runner, broker, .. }, ..] = Pod::all();
    for container in [install, runner, broker] {
        let limits = &container["resources"]["limits"];
        assert!(limits["cpu"].is_string() && limits["memory"].is_string(), "{container}");
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        // OpenShift picks the user.
        assert_eq!(container["securityContext"]["runAsUser"], Value::Null);
        assert_eq!(container["readinessProbe"], Value::Null);
    }
}

#[test]
fn monitoring_reaches_the_port_that_the_broker_listens_on() {
    let [Pod { broker, labels, .. }, ..] = Pod::all();
    let port = &broker["ports"][0];
    assert_eq!(path(&flags("broker", &broker), "listen"), Path::new(&format!(":{}", port["containerPort"])));
    assert_eq!(broker["livenessProbe"]["httpGet"]["port"], port["name"]);

    let monitor = &manifest("monitoring/pod-monitor.yaml")["spec"];
    assert_eq!(monitor["selector"]["matchLabels"], labels);
    assert_eq!(monitor["podMetricsEndpoints"][0]["port"], port["name"]);
    let policy = &manifest("monitoring/network-policy.yaml")["spec"];
    assert_eq!(policy["podSelector"]["matchLabels"], labels);
    assert_eq!(policy["ingress"][0]["ports"][0]["port"], port["containerPort"]);
}

/// Holds what one way of installing adds to the repo server's pod.
#[derive(Debug, PartialEq)]
struct Pod {
    labels: Value,
    repo_server_env: Value,
    mounts_token_everywhere: Value,
    volumes: Value,
    install: Value,
    runner: Value,
    broker: Value,
}

impl Pod {
    fn all() -> [Self; 3] {
        let component = &manifest("component/repo-server.yaml")["spec"]["template"];
        let helm = &manifest("helm/values.yaml")["repoServer"];
        let operator = &manifest("operator/community/argocd.yaml")["spec"]["repo"];
        [
            Self::new(
                &component["spec"],
                &component["metadata"]["labels"],
                "automountServiceAccountToken",
                "containers",
            ),
            Self::new(helm, &helm["podLabels"], "automountServiceAccountToken", "extraContainers"),
            Self::new(operator, &operator["labels"], "mountsatoken", "sidecarContainers"),
        ]
    }

    fn new(spec: &Value, labels: &Value, token_field: &str, sidecars_field: &str) -> Self {
        let sidecar = |name: &str| {
            let mut sidecar = items(&spec[sidecars_field]).iter().find(|it| it["name"] == name).unwrap().clone();
            // Each way of installing has its own means of naming Argo CD's image.
            sidecar["image"] = Value::Null;
            sidecar
        };
        let mut broker = sidecar("argocd-templating-broker");
        // Helm can copy the repo server's proxy, and the others take it from a Secret.
        let fields = broker.as_object_mut().unwrap();
        assert!(fields.remove("env").xor(fields.remove("envFrom")).is_some(), "the broker gets no proxy");
        Self {
            labels: labels.clone(),
            repo_server_env: spec.get("env").unwrap_or(&spec["containers"][0]["env"]).clone(),
            mounts_token_everywhere: spec[token_field].clone(),
            volumes: spec["volumes"].clone(),
            install: spec["initContainers"][0].clone(),
            runner: sidecar("argocd-templating-runner"),
            broker,
        }
    }
}

fn manifest(name: &str) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests").join(name);
    serde_yaml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the flags, given or default, of a container that must run `subcommand`.
fn flags(subcommand: &str, container: &Value) -> ArgMatches {
    let entry_point = json!([PROGRAM]);
    parse(subcommand, &[items(container.get("command").unwrap_or(&entry_point)), items(&container["args"])].concat())
}

fn parse(subcommand: &str, words: &[Value]) -> ArgMatches {
    let matches = CommandLine::command().try_get_matches_from(words.iter().filter_map(Value::as_str)).unwrap();
    matches.subcommand_matches(subcommand).unwrap().clone()
}

fn path(flags: &ArgMatches, flag: &str) -> PathBuf {
    flags.get_raw(flag).and_then(|mut values| values.next()).unwrap().into()
}

fn mount<'a>(container: &'a Value, path: &Path) -> &'a Value {
    let holds_path = |mount: &&Value| path.starts_with(mount["mountPath"].as_str().unwrap());
    items(&container["volumeMounts"]).iter().find(holds_path).unwrap_or_else(|| panic!("{path:?} is not mounted"))
}

fn writable_volume<'a>(container: &'a Value, path: &Path) -> &'a str {
    assert_ne!(mount(container, path)["readOnly"], true, "{path:?}");
    mount(container, path)["name"].as_str().unwrap()
}
