//! Data changes and commits come all the time while things break. Applications must end current, with nothing
//! lost and nothing leaked.
//!
//! The defaults make a short run with each kind of fault once. The long one is
//! `FAULTS=100 FAULTS_APPLICATIONS=50 FAULTS_SEED=1 cargo test --test cluster faults -- --nocapture`.
//! The seed fixes the order, targets and lengths of the faults, though not how they fall between processes.

pub mod dice;
mod footprint;
mod installation;
mod proxy;
mod workload;

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use dice::Dice;
use footprint::Footprint;
use installation::{Fault, Installation};
use workload::Workload;

use crate::rig::{Argo, Cluster};

/// Later changes would hide one that was missed, so after this many faults the data rests until all is current.
const FAULTS_PER_ROUND: usize = 20;
const BETWEEN_CHANGES: Duration = Duration::from_millis(400);
const CHANGES_PER_COMMIT: usize = 8;

#[test]
fn applications_end_current_and_whole_and_nothing_leaks() {
    let count = setting("FAULTS", Fault::ALL.len());
    let seed = setting("FAULTS_SEED", 1);
    let mut dice = Dice::new(seed as u64);
    let argo = Argo::without_plugin(Cluster::start());
    let mut installation = Installation::start(&argo);
    let workload = Workload::create(&argo, setting("FAULTS_APPLICATIONS", 6));
    workload.wait_until_current();
    let before = Footprint::at_rest(&installation, &workload);
    let possessions = workload.possessions();
    assert_eq!(possessions.passwords(), workload.passwords());

    let start = Instant::now();
    let faults: Vec<_> = std::iter::repeat_with(|| dice.shuffled(Fault::ALL)).flatten().take(count).collect();
    for round in faults.chunks(FAULTS_PER_ROUND) {
        while_data_changes(&workload, dice.another(), || {
            for &fault in round {
                println!("{:>7.1?} {fault:?}", start.elapsed());
                sleep(dice.duration(Duration::from_secs(1)));
                installation.suffer(fault, &workload, &mut dice);
                let now = workload.possessions();
                assert_eq!(now.changes_since(&possessions), [].into(), "after {fault:?}, with seed {seed}");
            }
        });
        let calm = Instant::now();
        workload.wait_until_current();
        println!("{:>7.1?} all are current, {:.1?} after the last fault", start.elapsed(), calm.elapsed());
    }

    before.expect_again(&installation, &workload);
    workload.wait_until_current();
    assert_eq!(workload.possessions(), possessions, "at the end, with seed {seed}");
}

fn while_data_changes(workload: &Workload, mut dice: Dice, work: impl FnOnce()) {
    let inputs = workload.inputs();
    scope(|threads| {
        // The sender is dropped when the work ends or panics, which stops the thread.
        let (_working, ended) = channel::<()>();
        threads.spawn(move || {
            for turn in 1.. {
                if ended.recv_timeout(BETWEEN_CHANGES) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                dice.pick(&inputs).change();
                if turn % CHANGES_PER_COMMIT == 0 {
                    workload.commit(&mut dice);
                }
            }
        });
        work();
    });
}

fn setting(variable: &str, default: usize) -> usize {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number: {text}"));
    std::env::var(variable).map_or(default, parse)
}
