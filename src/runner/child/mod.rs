//! The process that does one job's rendering. All that a tenant has written is parsed here, under the limits.

mod baseline;
mod host;
mod json_lines;
mod protocol;
pub(super) mod sandbox;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io, iter};

use baseline::Baseline;
use host::{Channel, Host};
pub(super) use protocol::{Assignment, Call, Conclusion, Files, Format, FromChild, Purpose};
use serde_json::value::to_raw_value;

use super::job::Job;
use crate::argocd::{Archive, FileFacts};
use crate::engine::functions::Entropy;
use crate::refresh::Findings;
use crate::release::{self, Environment, LastSeen, Notice, Report};
use crate::source::{Error, Inputs, Repository, Snapshot};

/// Trials leave the processor to real renders.
const TRIAL_NICENESS: i32 = 5;
/// Finding unstable output takes up to two more renders, which must not bring a render near its time limit. So only
/// a source that could be rendered this often within the limit is looked into.
const RENDERS_WITHIN_LIMIT: u32 = 6;

pub struct Child {
    channel: Channel,
    assignment: Assignment,
}

impl Child {
    /// Takes the runner's assignment, and enters the sandbox. Call this before any thread is started.
    pub fn start() -> io::Result<Self> {
        // The runner holds a child to its time, so none may outlive it.
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        let channel = Channel::open()?;
        let (assignment, _): (Assignment, _) = channel.receive()?;
        if let Purpose::Trial(_) = assignment.purpose {
            // A trial that could not lower its priority would still be right.
            let _ = rustix::process::nice(TRIAL_NICENESS);
        }
        let Files { index, blocks, .. } = &assignment.files;
        sandbox::enter(iter::once(index).chain(blocks), env::temp_dir())?;
        Ok(Self { channel, assignment })
    }

    pub fn max_memory_bytes(&self) -> usize {
        self.assignment.job.limits.source.memory_bytes
    }

    /// Renders, and tells the runner what came of it. `held_bytes` gives the memory that the calling thread holds.
    pub fn run(self, held_bytes: fn() -> usize) -> io::Result<()> {
        let Assignment { job, files, purpose, last_seen } = &self.assignment;
        let snapshot = Arc::new(Snapshot::open(&fs::read(&files.index)?, files.blocks.clone(), &job.top)?);
        let repository = Repository::from_snapshot(Arc::clone(&snapshot));
        let folder: PathBuf = repository.top().components().chain(job.folder.components()).collect();
        let facts = FileFacts::read(&job.request, |name| repository.read(&folder.join(name)).ok());
        self.channel.send(&FromChild::Described(facts), &[])?;

        let baseline: Option<Baseline> = match purpose {
            Purpose::Trial(baseline) => Some(serde_json::from_str(baseline.get())?),
            Purpose::Answer(_) => None,
        };
        let mut entropy = baseline.as_ref().map_or_else(Entropy::fresh, |baseline| baseline.entropy.clone());
        let last_seen = last_seen.as_ref().map_or(Ok(LastSeen::default()), |json| serde_json::from_str(json.get()))?;
        let host = Host::new(&self.channel, job, held_bytes);
        let advice = advice_on_size(job, files, &snapshot);
        let rehearse_within = baseline.is_none().then_some(job.limits.time / RENDERS_WITHIN_LIMIT);
        let mut report = match job.request.inputs(repository.root().into(), folder, job.limits.source) {
            Ok(inputs) => {
                render(&Inputs { snapshot: Some(snapshot), rehearse_within, ..inputs }, &host, last_seen, &mut entropy)
            }
            Err(error) => Report::new(Err(error)),
        };
        report.notices.extend(advice);

        let output = report
            .result
            .as_deref()
            .map_err(Clone::clone)
            .and_then(|stream| json_lines::convert(stream).map_err(|error| error.masked(&report.mask)));
        let mut conclusion = Conclusion {
            error: output.as_ref().err().cloned(),
            is_blocked: report.is_blocked,
            warnings: report.warnings.clone(),
            findings: findings(&report),
            own_reads: report.own_reads.objects.clone(),
            baseline: None,
            last_seen: Some(to_raw_value(&report.last_seen)?),
            comparison: None,
        };
        if let Some(baseline) = baseline {
            if conclusion.findings.notices.is_empty() {
                conclusion.findings.notices.clone_from(&baseline.notices);
            }
            conclusion.comparison = Some(baseline.compare(&output, &report.mask, host.own_objects()));
        } else if host.has_needed_broker() {
            conclusion.baseline =
                Some(to_raw_value(&Baseline::new(entropy, report.notices.clone(), &output, &report.mask))?);
        }
        let manifests = match (purpose, &output, &report.result) {
            (Purpose::Answer(Format::JsonLines), Ok(lines), _) => lines.as_slice(),
            (Purpose::Answer(Format::Yaml), Ok(_), Ok(stream)) => stream,
            _ => &[],
        };
        self.channel.send(&FromChild::Concluded(Box::new(conclusion)), manifests)
    }
}

fn render(inputs: &Inputs, host: &Host<'_>, last_seen: LastSeen, entropy: &mut Entropy) -> Report {
    let mut reader = host;
    let mut remote = host;
    let environment = Environment { last_seen, ..Environment::new(&mut reader, host, &mut remote) };
    let mut report = release::render(inputs, environment, entropy);
    // A render that has done without the broker's word on its Application may have left something out.
    if let Some(absence) = host.absence() {
        report.result = report.result.and(Err(Error::new(absence)));
    }
    report
}

fn advice_on_size(job: &Job, files: &Files, snapshot: &Snapshot) -> Option<Notice> {
    let archive = Archive {
        bytes: files.git_bytes + snapshot.bytes_under(Path::new("")),
        git_bytes: files.git_bytes,
        folder_bytes: snapshot.bytes_under(&job.folder),
        is_whole_repository: job.top.as_os_str().is_empty(),
    };
    Some(Notice { reason: "LargeRepository".into(), message: archive.advice()? })
}

/// What the broker is to know of a render. The runner adds the error.
fn findings(report: &Report) -> Findings {
    Findings {
        renew_at: report.renew_at,
        expires_at: report.expires_at,
        notices: report.notices.clone(),
        awaits_sync: report.own_reads.awaits_sync,
        error: None,
    }
}
