//! `cargo bench [-- NAME...]` checks the speed and memory targets, each beside the tool that it is compared with.
//!
//! `docs/performance.md` has the method. The measured program runs as a process, on the rig of the cluster tests.

#[path = "../tests/cluster/rig/mod.rs"]
pub mod rig;

mod charts;
mod growth;
mod idle;
mod lookups;
mod measure;
mod refresh;
mod remembered;
mod report;
mod scale;
mod stage;

use std::process::ExitCode;

use report::Report;

type Benchmark = fn(&mut Report);

const BENCHMARKS: [(&str, Benchmark); 9] = [
    ("charts", charts::run),
    ("remembered", remembered::run),
    ("growth", growth::run),
    ("lookups", lookups::ten),
    ("list", lookups::long_list),
    ("idle", idle::run),
    ("refresh", refresh::run),
    ("fairness", refresh::fairness),
    ("scale", scale::run),
];

fn main() -> ExitCode {
    let (flags, wanted): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    let names = BENCHMARKS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("There is no benchmark {unknown}. Choose from: {}", names.join(", "));
        return ExitCode::from(2);
    }
    // `cargo test --all-targets` also starts this program, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        eprintln!("The benchmarks run with `cargo bench`.");
        return ExitCode::SUCCESS;
    }

    let mut report = Report::begin();
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            report.section(name);
            run(&mut report);
        }
    }
    report.end()
}
