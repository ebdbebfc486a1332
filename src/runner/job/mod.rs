//! This module runs one job and decides its outcome, whether the job is for Argo CD, for `generate` or for a trial.

mod broker;
mod execution;
mod process;
mod stop;
mod stopwatch;

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use broker::BrokerConnection;
use execution::Execution;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use stop::Stop;
use stopwatch::{TICK, TimeBudget};
use tokio::sync::oneshot;

use super::Runner;
use super::child::{ChildAssignment, Conclusion, JobPurpose, ManifestFormat, SnapshotFiles};
use super::store::{SourceId, StoredTree};
use super::upload::UploadError;
use crate::argocd::{CacheEntry, Digest, RenderRequest};
use crate::refresh::{Outcome, RenderId};
use crate::sidecar::protocol::{FinishRequest, RelayedRender, TrialResult};
use crate::source::{ArchiveError, Error, SourceLimits};

/// A child is stopped this long before the caller's deadline, so that its outcome can still be recorded and answered.
const CLOSING_TIME: Duration = Duration::from_millis(500);
/// The broker may take at most this long to record a render.
const RECORDING_TIME: Duration = Duration::from_secs(20);
/// A trial may wait this long, because no request depends on it and real renders go first.
const MAX_TRIAL_WAIT: Duration = Duration::from_secs(70);
/// Errors are truncated, because they are stored in the record and in the Application's status.
const RECORDED_ERROR_BYTES: usize = 1000;
const MAX_ERROR_BYTES: usize = 32 << 10;

/// Holds everything that a render starts from, apart from its files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: RenderId,
    pub request: RenderRequest,
    /// The archive begins at this folder of the repository. The path is empty unless Argo CD has sent only a part.
    pub top: PathBuf,
    /// This is the source's folder within the archive.
    pub folder: PathBuf,
    pub limits: JobLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobLimits {
    pub time: Duration,
    /// Limits the size of one lookup's answer.
    pub answer_bytes: usize,
    pub source: SourceLimits,
}

impl Default for JobLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(50), answer_bytes: 100 << 20, source: SourceLimits::default() }
    }
}

pub struct JobAnswer {
    pub result: Result<Vec<u8>, Error>,
    pub warnings: Vec<String>,
}

/// This state is stored beside a kept source's files. The runner passes on the child's JSON without parsing it.
#[derive(Serialize, Deserialize)]
struct KeptState {
    job: Job,
    baseline: Box<RawValue>,
    last_seen: Option<Box<RawValue>>,
}

impl Job {
    pub fn new(request: RenderRequest, folder: &Path, limits: JobLimits) -> Result<Self, Error> {
        if !folder.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::at("the source's path", ArchiveError::LeavesRoot(folder.to_owned())));
        }
        let folder = names_of(folder);
        let path = names_of(Path::new(&request.path));
        let top = if path.ends_with(&folder) { path.ancestors().nth(folder.components().count()) } else { None };
        let id = RenderId(Digest(getrandom::u64().map_err(|error| Error::at("random numbers", error))?));
        Ok(Self { id, request, top: top.map(Path::to_owned).unwrap_or_default(), folder, limits })
    }

    fn check_links(&self, tree: StoredTree) -> Result<Arc<StoredTree>, UploadError> {
        match tree.outermost_link {
            Some((levels, link)) if levels > self.top.components().count() => {
                let problem = ArchiveError::LeavesRoot(self.top.join(link));
                Err(UploadError::Refused(Error::at("the repository's archive", problem)))
            }
            _ => Ok(Arc::new(tree)),
        }
    }
}

fn names_of(path: &Path) -> PathBuf {
    let mut names = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => _ = names.pop(),
            Component::CurDir | Component::RootDir | Component::Prefix(_) => {}
        }
    }
    names
}

/// Renders for Argo CD. Dropping this future stops the child, and the outcome is still recorded.
pub(super) async fn render(
    runner: &Arc<Runner>,
    job: Job,
    tree: Result<StoredTree, UploadError>,
    format: ManifestFormat,
    deadline: Option<Instant>,
) -> JobAnswer {
    let (mut sender, receiver) = oneshot::channel();
    let runner = Arc::clone(runner);
    tokio::spawn(async move {
        let _request = Arc::clone(&runner.requests);
        let tree = tree.and_then(|tree| job.check_links(tree));
        let (answer, tree) = render_until(sender.closed(), &runner, job, tree, format, deadline).await;
        let _ = sender.send(answer);
        // Files that are not kept are deleted here, after the answer has been sent.
        tokio::task::spawn_blocking(|| drop(tree));
    });
    receiver
        .await
        .unwrap_or_else(|_| JobAnswer { result: Err(Error::new("the runner is ending")), warnings: Vec::new() })
}

async fn render_until(
    cancelled: impl Future<Output = ()>,
    runner: &Arc<Runner>,
    job: Job,
    tree: Result<Arc<StoredTree>, UploadError>,
    format: ManifestFormat,
    deadline: Option<Instant>,
) -> (JobAnswer, Option<Arc<StoredTree>>) {
    let started = Instant::now();
    let mut execution = Execution::new(runner, job.id, CacheEntry::new(&job.request), false);
    let files = tree.as_ref().ok().cloned();
    let rendered = async {
        let tree = tree.map_err(Stop::NoFiles)?;
        let last_seen = last_seen(runner, &execution.identity.entry).await;
        let assignment =
            ChildAssignment { job, files: SnapshotFiles::of(&tree), purpose: JobPurpose::Answer(format), last_seen };
        let time = assignment.job.limits.time;
        let deadline = deadline.map(|deadline| deadline.checked_sub(CLOSING_TIME + TICK).unwrap_or(deadline));
        let (mut conclusion, manifests) = tokio::select! {
            ended = execution.run(&assignment, TimeBudget { rendering: time, waiting: time, deadline }) => ended?,
            () = cancelled => return Err(Stop::Cancelled),
        };
        if let Some(baseline) = conclusion.baseline.take() {
            let state = KeptState { job: assignment.job, baseline, last_seen: conclusion.last_seen.take() };
            keep(runner, &execution.identity.entry, tree, state).await;
        }
        Ok((conclusion, manifests))
    };
    let (mut answer, mut finish) = conclude(rendered.await, execution.has_failed_call);

    let is_recorded = report(&mut execution, &finish, deadline).await.unwrap_or_else(|error| {
        // The render must fail, because the broker would not watch the objects that it read.
        if answer.result.is_ok() {
            finish.findings.error = Some(error.to_string());
            answer.result = Err(error);
        }
        finish.outcome = Outcome::Blocked;
        false
    });
    let identity = execution.identity;
    log(&identity.entry, &answer);
    if !is_recorded {
        let took = started.elapsed();
        runner.relay.report(RelayedRender {
            id: identity.id,
            entry: identity.entry,
            finish,
            took,
            age: Duration::ZERO,
        });
    }
    (answer, files)
}

/// Renders a kept source again, to learn whether its output has changed.
pub(super) async fn trial(runner: &Arc<Runner>, id: RenderId) -> TrialResult {
    try_trial(runner, id).await.unwrap_or_else(|error| {
        tracing::warn!(render = %id, %error, "a trial render gave no result");
        TrialResult::Unknown
    })
}

async fn try_trial(runner: &Arc<Runner>, id: RenderId) -> io::Result<TrialResult> {
    let Some(source) = runner.store.get(id) else { return Ok(TrialResult::Unknown) };
    let sealed = Arc::clone(&source);
    let KeptState { job, baseline, last_seen } = runner.with_store(move |_| sealed.state()).await?;
    let mut execution = Execution::new(runner, id, CacheEntry::new(&job.request), true);
    let budget = TimeBudget { rendering: job.limits.time, waiting: MAX_TRIAL_WAIT, deadline: None };
    let assignment = ChildAssignment {
        job,
        files: SnapshotFiles::of(&source.tree),
        purpose: JobPurpose::Trial(baseline.clone()),
        last_seen,
    };

    let ended = execution.run(&assignment, budget).await;
    let (mut conclusion, _) = ended.map_err(|stop| io::Error::other(stop.to_string()))?;
    let comparison = conclusion.comparison.take().unwrap_or(TrialResult::Unknown);
    let last_seen = conclusion.last_seen.take();
    let (_, finish) = conclude(Ok((conclusion, Vec::new())), execution.has_failed_call);
    report(&mut execution, &finish, None).await.map_err(io::Error::other)?;

    let has_seen_more = last_seen.as_deref().map(RawValue::get) != assignment.last_seen.as_deref().map(RawValue::get);
    if matches!(comparison, TrialResult::Same) && has_seen_more {
        let state = KeptState { job: assignment.job, baseline, last_seen };
        runner.with_store(move |store| store.update(id, &source, &state)).await?;
    }
    Ok(comparison)
}

/// Decides the outcome. A failure is worth another try unless the source itself is to blame.
fn conclude(ended: Result<(Conclusion, Vec<u8>), Stop>, has_failed_call: bool) -> (JobAnswer, FinishRequest) {
    let (result, warnings, mut finish) = match ended {
        Err(stop) => (Err(Error::new(&stop)), Vec::new(), FinishRequest::new(stop.outcome())),
        Ok((Conclusion { error, is_blocked, warnings, findings, own_reads, .. }, manifests)) => {
            let outcome = match error {
                None => Outcome::Rendered,
                Some(_) if is_blocked || has_failed_call => Outcome::Blocked,
                Some(_) => Outcome::Failed,
            };
            (error.map_or(Ok(manifests), Err), warnings, FinishRequest { outcome, findings, own_reads })
        }
    };
    finish.findings.error = result.as_ref().err().map(|error| shortened(error, RECORDED_ERROR_BYTES));
    let result = result.map_err(|error| Error::new(shortened(&error, MAX_ERROR_BYTES)));
    (JobAnswer { result, warnings }, finish)
}

fn shortened(error: &Error, max_bytes: usize) -> String {
    let message = error.message();
    match message.floor_char_boundary(max_bytes) {
        end if end < message.len() => format!("{} ...", &message[..end]),
        _ => message.to_owned(),
    }
}

/// Waits for the broker to record the render, and returns whether the broker knows of it.
async fn report(
    execution: &mut Execution<'_>,
    finish: &FinishRequest,
    deadline: Option<Instant>,
) -> Result<bool, Error> {
    let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
    let timeout = RECORDING_TIME.min(left.saturating_sub(TICK));
    let finished = tokio::time::timeout(timeout, execution.broker.finish(finish)).await;
    finished.unwrap_or_else(|_| Err(broker::no_answer("it has not recorded the render in time"))).map_err(Error::new)
}

/// Returns the own objects that the previous render of the same source saw.
async fn last_seen(runner: &Arc<Runner>, entry: &CacheEntry) -> Option<Box<RawValue>> {
    if entry.is_uploaded() {
        return None;
    }
    let source = runner.store.newest(&SourceId::of(entry))?;
    runner.with_store(move |_| source.state::<KeptState>()).await.ok()?.last_seen
}

async fn keep(runner: &Arc<Runner>, entry: &CacheEntry, tree: Arc<StoredTree>, state: KeptState) {
    if entry.is_uploaded() {
        return;
    }
    let source_id = SourceId::of(entry);
    if let Err(error) = runner.with_store(move |store| store.keep(state.job.id, source_id, tree, &state)).await {
        let application = &entry.application;
        tracing::warn!(%application, %error, "cannot keep a source, so any change it read refreshes it");
    }
}

fn log(entry: &CacheEntry, answer: &JobAnswer) {
    let application = &entry.application;
    for warning in &answer.warnings {
        tracing::info!(%application, warning, "a render has a warning");
    }
    if let Err(error) = &answer.result {
        tracing::info!(%application, %error, "a render has failed");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(path: &str, folder: &str) -> Result<Job, Error> {
        Job::new(
            RenderRequest { path: path.into(), ..RenderRequest::default() },
            Path::new(folder),
            JobLimits::default(),
        )
    }

    #[test]
    fn a_part_of_a_repository_is_placed_by_the_sources_path() {
        let cases = [
            ("apps/shop", "apps/shop", ""),
            ("apps/shop", "shop", "apps"),
            ("./apps/old/../shop/", ".", "apps/shop"),
            ("", ".", ""),
            ("apps/shop", "elsewhere", ""),
        ];
        for (path, folder, top) in cases {
            assert_eq!(job(path, folder).unwrap().top, Path::new(top), "{path} as {folder}");
        }
        for folder in ["..", "a/../../b", "/etc"] {
            assert!(job("", folder).err().unwrap().message().contains("leads out"), "{folder}");
        }
    }
}
