//! This module measures processes. Times are in milliseconds and sizes in MiB.

use std::collections::HashSet;
use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// `USER_HZ` is 100 on every Linux that Argo CD runs on.
const MILLISECONDS_PER_TICK: f64 = 10.0;

#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, sample: f64) {
        self.0.insert(self.0.partition_point(|other| *other < sample), sample);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).max(1) - 1]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn least(&self) -> f64 {
        self.percentile(0)
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut samples = Self::default();
        values.into_iter().for_each(|value| samples.push(value));
        samples
    }
}

/// Times the commands in turn, so that a change in the machine's load falls on all alike.
pub fn race<const N: usize>(rounds: usize, mut commands: [&mut Command; N]) -> [Samples; N] {
    let mut times = std::array::from_fn(|_| Samples::default());
    for _ in 0..rounds {
        commands.iter_mut().zip(&mut times).for_each(|(command, times)| times.push(time(command)));
    }
    times
}

/// Times a command from its start to its end, and panics if it fails.
pub fn time(command: &mut Command) -> f64 {
    try_time(command).unwrap_or_else(|error| panic!("{:?} failed: {error}", command.get_args()))
}

pub fn try_time(command: &mut Command) -> Result<f64, String> {
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).stderr(Stdio::piped()).output().unwrap();
    let took = milliseconds(start.elapsed());
    if output.status.success() { Ok(took) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// Polls `/proc` while the command runs, since the peak that `wait4` reports starts from the parent's size.
pub fn peak_memory_of(command: &mut Command) -> f64 {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    while let Some(so_far) = memory(child.id(), "VmHWM:") {
        peak = so_far;
        sleep(Duration::from_micros(100));
    }
    assert!(child.wait().unwrap().success());
    peak
}

pub fn resident_memory(process: u32) -> f64 {
    memory(process, "VmRSS:").unwrap()
}

/// Returns resident memory without the pages of the program's file, which are shared and which the kernel can reclaim.
pub fn own_memory(process: u32) -> f64 {
    memory(process, "RssAnon:").unwrap()
}

pub fn peak_memory(process: u32) -> f64 {
    memory(process, "VmHWM:").unwrap()
}

fn memory(process: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}

/// Returns the processor time of a process, including that of the children that it has waited for.
pub fn processor_time(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() * MILLISECONDS_PER_TICK).sum()
}

/// Counts the TCP connections that a process has to a port.
pub fn connections(process: u32, port: u16) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).unwrap();
    let open: HashSet<_> = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    let is_counted = |line: &&str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let remote = fields[2];
        let socket = std::path::PathBuf::from(format!("socket:[{}]", fields[9]));
        remote.ends_with(&format!(":{port:04X}")) && open.contains(&socket)
    };
    fs::read_to_string("/proc/net/tcp").unwrap().lines().skip(1).filter(is_counted).count()
}
