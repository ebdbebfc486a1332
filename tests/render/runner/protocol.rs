use std::thread;
use std::time::Duration;

use prost::Message;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{Call, Pair, block_on};
use super::{ENDLESS, Runner, eventually};
use crate::support::{Folder, config_map, project};

fn names(call: &Call, runner: &Runner) -> Vec<Value> {
    call.generate(runner).unwrap().iter().map(|object| object["metadata"]["name"].clone()).collect()
}

#[test]
fn objects_come_back_as_json_and_no_file_stays() {
    let runner = Runner::start(&["--cmp-server=/nonexistent"]);
    let files = [("a.yaml", &*config_map("{{ add 1 2 }}")), (".git/b.yaml", "["), ("c.yaml", &config_map("c"))];
    assert_eq!(names(&Call::with(&files), &runner), ["3", "c"]);
    Call::with(&[("a.yaml", "{{ fail \"één\\ntwee 100%\" }}")]).fails_with(&runner, "één\ntwee 100%");
    eventually("nothing is left", || ["blocks", "kept", "scratch"].map(|name| runner.files_in(name)) == [0; 3]);
}

#[test]
fn the_parameters_of_plugin_yaml_are_announced_and_nothing_is_discovered() {
    let runner = Runner::start(&[]);
    let ask = |method| block_on(Call::with(&[("a.yaml", "")]).send(&runner.socket(), method));
    let plugin: Value = serde_yaml::from_slice(&std::fs::read(project("plugin.yaml")).unwrap()).unwrap();
    let parameters = plugin["spec"]["parameters"]["static"].as_array().unwrap();

    let announced = ask("GetParametersAnnouncement").unwrap().into_iter().map(|bytes| Pair::decode(&*bytes).unwrap());
    let announced: Vec<_> = announced.map(|pair| json!([pair.first, pair.second])).collect();
    assert_eq!(announced, parameters.iter().map(|it| json!([it["name"], it["title"]])).collect::<Vec<_>>());
    assert_eq!(ask("MatchRepository"), Ok(Vec::new()));
    assert!(ask("Unknown").unwrap_err().contains("no such method"));
}

#[test]
fn parameters_and_api_versions_may_be_larger_than_an_environment_variable() {
    let runner = Runner::start(&[]);
    let template = config_map(r#"{{ len .Values.text }}-{{ .Capabilities.APIVersions.Has "group-19999.example/v1" }}"#);
    let versions: Vec<_> = (0..20_000).map(|number| format!("group-{number}.example/v1")).collect();
    let parameters = json!([{"name": "values", "string": format!("text: {}", "x".repeat(5_000_000))}]);
    let call = Call::with(&[("a.yaml", &template)]).set("KUBE_API_VERSIONS", versions.join(","));
    assert_eq!(names(&call.set("ARGOCD_APP_PARAMETERS", parameters), &runner), ["5000000-true"]);
}

#[test]
fn an_archive_that_is_damaged_too_large_or_out_of_bounds_is_refused() {
    let runner = Runner::start(&["--max-repository=1MiB"]);
    let good = || Call::with(&[("a.yaml", &config_map("a"))]);

    let mut changed = good();
    changed.archive = Call::with(&[("a.yaml", &config_map("b"))]).archive;
    changed.fails_with(&runner, "checksum");
    let mut cut_short = good();
    cut_short.archive.truncate(30);
    cut_short.fails_with(&runner, "checksum");
    let noise: String =
        (0..300_000_u64).map(|number| format!("{:x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
    Call::with(&[("large.txt", &noise)]).fails_with(&runner, "--max-repository");
    Call::with(&[("../a.yaml", "")]).fails_with(&runner, "leads out");
    let mut outside = good();
    outside.header.folder = "../..".into();
    outside.fails_with(&runner, "leads out");

    assert_eq!(names(&good(), &runner), ["a"]);
}

#[test]
fn a_path_from_the_root_keeps_its_meaning_when_only_a_subfolder_is_sent() {
    let runner = Runner::start(&[]);
    let call = |value_file: &str| {
        let files = [("shop/a.yaml", &*config_map("{{ .Values.name }}")), ("common.yaml", "name: common")];
        let mut call = Call::with(&files).set("ARGOCD_APP_SOURCE_PATH", "apps/shop");
        call.header.folder = "shop".into();
        call.set("ARGOCD_APP_PARAMETERS", json!([{"name": "valueFiles", "array": [value_file]}]))
    };
    assert_eq!(names(&call("/apps/common.yaml"), &runner), ["common"]);
    call("/common.yaml").fails_with(&runner, "manifest-generate-paths");
}

#[test]
fn a_link_to_a_file_that_was_not_sent_is_an_error() {
    let runner = Runner::start(&[]);
    let source = Folder::with(&[("a.yaml", &*config_map("a")), ("values/a.yaml", "a: 1")]);
    for link in ["b.yaml", "values/b.yaml"] {
        std::os::unix::fs::symlink("../../b.yaml", source.join(link)).unwrap();
    }
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    archive.follow_symlinks(false);
    archive.append_dir_all(".", source.join(".")).unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let directory = |fields: &str| json!({"name": "directory", "string": fields});
    for parameters in [
        json!([directory("{}")]),
        json!([directory("{exclude: b.yaml}"), {"name": "valueFiles", "array": ["values/*.yaml"]}]),
    ] {
        let call = Call::with_archive(archive.clone()).set("ARGOCD_APP_SOURCE_PATH", "apps/shop");
        call.set("ARGOCD_APP_PARAMETERS", parameters).fails_with(&runner, "manifest-generate-paths");
    }
}

#[test]
fn a_file_that_overrides_the_request_is_read_under_the_limits() {
    let runner = Runner::start(&["--max-memory=8MiB"]);
    let large = format!("a: [{}]", "1,".repeat(1 << 20));
    Call::with(&[(".argocd-source.yaml", &large), ("a.yaml", &config_map("a"))]).fails_with(&runner, "--max-memory");
}

#[test]
fn a_render_ends_at_its_deadline_or_when_its_caller_has_gone() {
    let runner = Runner::start(&["--max-time=1h"]);
    let mut endless = Call::with(&[("a.yaml", ENDLESS)]);
    endless.timeout = Some("1500m");
    endless.fails_with(&runner, "render");
    eventually("the child has ended", || runner.children() == 0);

    endless.timeout = None;
    let socket = runner.socket();
    block_on(async {
        let has_started = async {
            while runner.children() == 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            answer = endless.send(&socket, "GenerateManifest") => panic!("{answer:?}"),
            () = has_started => {}
        }
    });
    eventually("the child has ended", || runner.children() == 0 && runner.log().contains("cancelled"));
}

#[test]
fn a_render_that_waited_for_a_frozen_runner_says_so() {
    let runner = Runner::start(&["--max-time=3s"]);
    thread::scope(|scope| {
        let render = scope.spawn(|| Call::with(&[("a.yaml", ENDLESS)]).generate(&runner));
        eventually("the render has begun", || runner.children() == 1);
        runner.signal(Signal::STOP);
        thread::sleep(Duration::from_secs(4));
        runner.signal(Signal::CONT);
        let error = render.join().unwrap().unwrap_err();
        assert!(error.contains("for the runner") && !error.contains("runaway"), "{error}");
    });
}

#[test]
fn a_runner_that_is_asked_to_end_serves_a_request_that_comes_late() {
    let mut runner = Runner::start(&["--drain-time=1h"]);
    runner.signal(Signal::TERM);
    eventually("it has seen the signal", || runner.log().contains("draining"));
    thread::sleep(Duration::from_secs(2));
    assert_eq!(names(&Call::with(&[("a.yaml", &config_map("late"))]), &runner), ["late"]);

    runner.signal(Signal::TERM);
    assert!(runner.process.wait().unwrap().success());
}
