//! The child process renders one job. Everything that a tenant has written is parsed here, under the job's limits.

mod baseline;
mod host;
mod json_lines;
mod protocol;
pub(super) mod sandbox;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io, iter};

use baseline::Baseline;
use host::{Channel, RenderHost};
pub(super) use protocol::{
    BrokerCall, ChildAssignment, Conclusion, FromChild, JobPurpose, ManifestFormat, SnapshotFiles,
};
use serde_json::value::to_raw_value;

use super::job::Job;
use crate::argocd::{Archive, FileFacts};
use crate::engine::functions::Entropy;
use crate::refresh::Findings;
use crate::release::{self, Environment, LastSeen, Notice, Report};
use crate::source::{Error, Inputs, Repository, Snapshot};

/// Trials run at a lower priority than real renders.
const TRIAL_NICENESS: i32 = 5;
/// Finding unstable output takes up to two more renders, which must not bring a render near its time limit. So a source
/// is checked only if it could be rendered this many times within the limit.
const RENDERS_WITHIN_LIMIT: u32 = 6;

pub struct Child {
    channel: Channel,
    assignment: ChildAssignment,
}

impl Child {
    /// Takes the runner's assignment, and enters the sandbox. Call this before any thread is started.
    pub fn start() -> io::Result<Self> {
        // The runner enforces the time limit, so no child may outlive the runner.
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        let channel = Channel::open()?;
        let (assignment, _): (ChildAssignment, _) = channel.receive()?;
        if let JobPurpose::Trial(_) = assignment.purpose {
            // Failure is ignored, because a trial at normal priority still gives the right result.
            let _ = rustix::process::nice(TRIAL_NICENESS);
        }
        let SnapshotFiles { index, blocks, .. } = &assignment.files;
        sandbox::enter(iter::once(index).chain(blocks), env::temp_dir())?;
        Ok(Self { channel, assignment })
    }

    pub fn max_memory_bytes(&self) -> usize {
        self.assignment.job.limits.source.memory_bytes
    }

    /// Renders, and sends the result to the runner. `held_bytes` returns how much memory the calling thread holds.
    pub fn run(self, held_bytes: fn() -> usize) -> io::Result<()> {
        let ChildAssignment { job, files, purpose, last_seen } = &self.assignment;
        let snapshot = Arc::new(Snapshot::open(&fs::read(&files.index)?, files.blocks.clone(), &job.top)?);
        let repository = Repository::from_snapshot(Arc::clone(&snapshot));
        let folder: PathBuf = repository.top().components().chain(job.folder.components()).collect();
        let facts = FileFacts::read(&job.request, |name| repository.read(&folder.join(name)).ok());
        self.channel.send(&FromChild::Described(facts), &[])?;

        let baseline: Option<Baseline> = match purpose {
            JobPurpose::Trial(baseline) => Some(serde_json::from_str(baseline.get())?),
            JobPurpose::Answer(_) => None,
        };
        let mut entropy = baseline.as_ref().map_or_else(Entropy::fresh, |baseline| baseline.entropy.clone());
        let last_seen = last_seen.as_ref().map_or(Ok(LastSeen::default()), |json| serde_json::from_str(json.get()))?;
        let host = RenderHost::new(&self.channel, job, held_bytes);
        let advice = advice_on_size(job, files, &snapshot);
        let rehearse_within = if baseline.is_none() { Some(job.limits.time / RENDERS_WITHIN_LIMIT) } else { None };
        let mut report = match job.request.inputs(repository.root().into(), folder, job.limits.source) {
            Ok(inputs) => {
                render(&Inputs { snapshot: Some(snapshot), rehearse_within, ..inputs }, &host, last_seen, &mut entropy)
            }
            Err(error) => Report::new(Err(error)),
        };
        report.notices.extend(advice);
        // A Secret's user often has the name of the namespace, which must stay readable in an object's name.
        report.mask.exempt(&format!("{}/", job.request.namespace));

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
            (JobPurpose::Answer(ManifestFormat::JsonLines), Ok(lines), _) => lines.as_slice(),
            (JobPurpose::Answer(ManifestFormat::Yaml), Ok(_), Ok(stream)) => stream,
            _ => &[],
        };
        self.channel.send(&FromChild::Concluded(Box::new(conclusion)), manifests)
    }
}

fn render(inputs: &Inputs, host: &RenderHost<'_>, last_seen: LastSeen, entropy: &mut Entropy) -> Report {
    let mut reader = host;
    let mut remote = host;
    let environment = Environment { last_seen, ..Environment::new(&mut reader, host, &mut remote) };
    let mut report = release::render(inputs, environment, entropy);
    // A render that could not get its Application's status from the broker may have left objects out.
    if let Some(admission_error) = host.admission_error() {
        report.result = report.result.and(Err(Error::new(admission_error)));
    }
    report
}

fn advice_on_size(job: &Job, files: &SnapshotFiles, snapshot: &Snapshot) -> Option<Notice> {
    let archive = Archive {
        bytes: files.git_bytes + snapshot.bytes_under(Path::new("")),
        git_bytes: files.git_bytes,
        folder_bytes: snapshot.bytes_under(&job.folder),
        is_whole_repository: job.top.as_os_str().is_empty(),
    };
    Some(Notice { reason: "LargeRepository".into(), message: archive.advice()? })
}

/// Returns the findings that the broker needs from a render. The runner adds the error.
fn findings(report: &Report) -> Findings {
    Findings {
        renew_at: report.renew_at,
        expires_at: report.expires_at,
        notices: report.notices.clone(),
        awaits_sync: report.own_reads.awaits_sync,
        error: None,
    }
}
