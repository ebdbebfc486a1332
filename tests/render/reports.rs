//! Cases modelled on public bug reports. Each folder of `tests/cases/reports` says in `why.txt` what it is about.

use std::fs;

use crate::support::{documents, in_any_order, program, project, run};

#[test]
fn every_report_gets_its_manifests_or_its_error() {
    let cases: Vec<_> =
        fs::read_dir(project("tests/cases/reports")).unwrap().map(|case| case.unwrap().path()).collect();
    assert!(cases.len() >= 15, "only {} cases were found", cases.len());
    for case in cases {
        println!("{}", case.display());
        let flags = ["render", "source", "--name", "demo", "--namespace", "team-a", "--state", "state.yaml"];
        let own_flags = fs::read_to_string(case.join("flags.txt")).unwrap_or_default();
        let outcome = run(program().current_dir(&case).args(flags).args(own_flags.lines()));
        match fs::read_to_string(case.join("expect.yaml")) {
            Ok(expected) => assert_eq!(in_any_order(outcome.objects()), in_any_order(documents(&expected).unwrap())),
            Err(_) => {
                let phrases = fs::read_to_string(case.join("expect-error.txt")).unwrap();
                outcome.fails_with(&phrases.lines().collect::<Vec<_>>());
            }
        }
    }
}
