//! This benchmark measures what a sidecar costs while it follows one Application and nothing changes.

use std::thread::sleep;
use std::time::Duration;

use crate::lookups::{TEN_LOOKUPS, with_inputs};
use crate::measure::{milliseconds, own_memory, processor_time, resident_memory};
use crate::report::{Report, Target};
use crate::stage::{Stage, chart};

const SETTLING: Duration = Duration::from_secs(3);
const WATCHED_FOR: Duration = Duration::from_secs(20);

pub fn run(report: &mut Report) {
    let stage = Stage::start();
    with_inputs(&stage, &chart(&[("templates/output.yaml", TEN_LOOKUPS)]), 10);
    sleep(SETTLING);
    assert_eq!(stage.metric("watches"), 10.0);

    let processes = [stage.sidecar.broker.id(), stage.sidecar.runner.id()];
    let before = processes.map(processor_time);
    sleep(WATCHED_FOR);
    let [broker, runner] = processes.map(resident_memory);
    let basis = |process| format!("{:.1} MiB are its own data", own_memory(process));
    report.check("broker's resident memory", (broker, " MiB"), Target::Under(20.0), basis(processes[0]));
    report.check("runner's resident memory", (runner, " MiB"), Target::AtMost(25.0), basis(processes[1]));

    let [broker, runner] = std::array::from_fn(|index| processor_time(processes[index]) - before[index]);
    let share = (broker + runner) / milliseconds(WATCHED_FOR) * 100.0;
    let basis = format!("in {WATCHED_FOR:?}: broker {broker} ms, runner {runner} ms");
    report.check("share of one core, both together", (share, "%"), Target::AtMost(0.1), basis);
}
