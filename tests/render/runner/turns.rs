use futures::future::join_all;

use super::client::{Call, block_on};
use super::{ENDLESS, Runner, eventually};
use crate::support::config_map;

fn quick(project: &str) -> Call {
    Call::with(&[("a.yaml", &config_map("a"))]).set("ARGOCD_APP_PROJECT_NAME", project)
}

fn endless(project: &str) -> Call {
    Call::with(&[("a.yaml", ENDLESS)]).set("ARGOCD_APP_PROJECT_NAME", project)
}

#[test]
fn a_burst_of_quick_renders_in_one_project_sees_no_error() {
    let runner = Runner::start(&[]);
    let call = quick("default");
    let socket = runner.socket();
    for answer in block_on(join_all((0..150).map(|_| call.send(&socket, "GenerateManifest")))) {
        assert_eq!(answer.unwrap().len(), 1);
    }
}

#[test]
fn slow_renders_get_their_project_refused_and_shut_out_no_other() {
    let runner = Runner::start(&["--max-renders=3", "--max-time=1h"]);
    let (sender, ended) = std::sync::mpsc::channel();
    for project in ["greedy", "greedy", "slow"] {
        let socket = runner.socket();
        let sender = sender.clone();
        std::thread::spawn(move || {
            sender.send((project, block_on(endless(project).send(&socket, "GenerateManifest"))))
        });
    }
    eventually("every turn is taken", || runner.children() == 3);

    quick("greedy").fails_with(&runner, "the turns of the project greedy");
    assert_eq!(quick("other").generate(&runner).unwrap().len(), 1);

    let (project, answer) = ended.recv().unwrap();
    assert_eq!(project, "greedy");
    assert!(answer.unwrap_err().contains("another project needed one"));
}
