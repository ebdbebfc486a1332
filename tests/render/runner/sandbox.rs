//! These tests put a script in Kustomize's place, to simulate a render that an attacker has taken over.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use super::client::{Call, block_on};
use super::{Runner, eventually};
use crate::support::{Folder, config_map};

fn with_kustomize(script: impl FnOnce(&Folder) -> String) -> Folder {
    let folder = Folder::with(&[]);
    folder.write("bin/kustomize", format!("#!/bin/bash\n{}", script(&folder)));
    fs::set_permissions(folder.join("bin/kustomize"), Permissions::from_mode(0o755)).unwrap();
    folder
}

fn kustomization() -> Call {
    Call::with(&[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &config_map("a"))])
}

/// Creates a runner's folder, with a fake Kustomize that tries files and the network, and prints what succeeded.
fn trying(server: &TcpListener) -> Folder {
    with_kustomize(|folder| {
        folder.write("private", "text");
        let attempts = [
            ("scratch", "echo > $TMPDIR/file".to_owned()),
            ("read", format!("cat {}", folder.join("private").display())),
            ("write", format!("echo > {}", folder.join("new").display())),
            ("list", format!("ls {}", folder.join("bin").display())),
            ("network", format!("echo > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port())),
        ];
        let lines =
            attempts.map(|(name, command)| format!("({command}) >/dev/null 2>&1; echo \"  {name}: $(($? == 0))\"\n"));
        format!("echo \"{}data:\"\n{}", config_map("tried"), lines.concat())
    })
}

fn successes(runner: &Runner) -> Value {
    kustomization().generate(runner).unwrap()[0]["data"].take()
}

#[test]
fn kustomize_reaches_its_scratch_folder_and_no_other_file_and_no_network() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = trying(&server);
    let unconfined = Command::new(folder.join("bin/kustomize")).env("TMPDIR", folder.join(".")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&unconfined.stdout).matches(": 1").count(), 5);

    let runner = Runner::start_in(folder, &[]);
    assert_eq!(successes(&runner), json!({"scratch": 1, "read": 0, "write": 0, "list": 0, "network": 0}));
    assert!(!runner.log().contains("Landlock"), "{}", runner.log());
}

#[test]
fn without_landlock_renders_go_on_with_no_network_and_the_log_says_so() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = trying(&server);
    // The filter holds for this thread and what it starts, and answers as a kernel without Landlock does.
    let start = || {
        let rules = BTreeMap::from([(libc::SYS_landlock_create_ruleset, Vec::new())]);
        let missing = SeccompAction::Errno(libc::ENOSYS as u32);
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        Runner::start_in(folder, &[])
    };
    let runner = thread::spawn(start).join().unwrap();

    assert_eq!(successes(&runner), json!({"scratch": 1, "read": 1, "write": 1, "list": 1, "network": 0}));
    assert!(runner.log().contains("Landlock"), "{}", runner.log());
}

#[test]
fn the_files_of_a_runner_that_was_killed_are_swept_by_the_next() {
    let mut runner = Runner::start_in(with_kustomize(|_| "sleep 100".into()), &[]);
    let socket = runner.socket();
    let render = thread::spawn(move || block_on(kustomization().send(&socket, "GenerateManifest")));
    eventually("the render has begun", || runner.children() == 1);
    runner.process.kill().unwrap();
    runner.process.wait().unwrap();
    assert!(render.join().unwrap().is_err());
    assert_eq!(runner.children(), 1);

    runner.process = Runner::command(&runner.folder).spawn().unwrap();
    runner.wait_until_it_listens();
    assert_eq!(["blocks", "kept", "scratch"].map(|name| runner.files_in(name)), [0; 3]);
}
