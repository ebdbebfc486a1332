use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::{ENDLESS, Runner};
use crate::support::{Folder, Outcome, config_map, program, run};

fn generate(sockets: &Folder, source: &Folder, flags: &[&str]) -> Outcome {
    let mut generate = program();
    generate.arg("generate").arg("--socket-dir").arg(sockets.join("run")).args(flags);
    run(generate.current_dir(source.join("app")).env("ARGOCD_APP_NAME", "demo").env("ARGOCD_APP_SOURCE_PATH", "app"))
}

#[test]
fn generate_gives_the_same_with_a_runner_and_without() {
    let runner = Runner::start(&[]);
    let source = Folder::with(&[("shared.yaml", &config_map("{{ .Release.Name }}")), ("app/b.yaml", &config_map("b"))]);
    symlink("../shared.yaml", source.join("app/a.yaml")).unwrap();
    for sockets in [&runner.folder, &Folder::with(&[])] {
        assert_eq!(generate(sockets, &source, &[]).names(), ["demo", "b"]);
        let endless = Folder::with(&[("app/a.yaml", ENDLESS)]);
        generate(sockets, &endless, &["--max-time=500ms"]).fails_with(&["--max-time"]);
    }
    assert!(runner.log().contains("--max-time"));

    symlink("../../elsewhere", source.join("app/outside")).unwrap();
    generate(&runner.folder, &source, &[]).fails_with(&["app/outside leads out"]);
}

#[test]
fn generate_gives_up_on_a_frozen_runner_and_says_so() {
    let runner = Runner::start(&[]);
    runner.signal(Signal::STOP);
    let source = Folder::with(&[("app/a.yaml", &config_map("a"))]);
    generate(&runner.folder, &source, &["--max-time=1s"]).fails_with(&["the runner has not answered"]);
}
