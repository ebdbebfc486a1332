//! One render for Argo CD: its turn, its reads through the broker, and its record.

mod broker;
mod outside;
mod runner;

use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use broker::BrokerConnection;
use outside::Session;
use runner::RunnerConnection;

use crate::argocd::{CacheEntry, Digest, Request};
use crate::engine::functions::Entropy;
use crate::refresh::{Outcome, RenderId};
use crate::release::{self, Environment};
use crate::sidecar::protocol::{FromRender, Job, Replay, Replayed, Sockets, route};
use crate::source::{Error, Limits};

/// `argocd-cmp-server` unpacks each request's files into a new folder within one of this name.
const CMP_SERVER_FOLDER: &str = "_cmp_server";
/// A longer wait for its turn may be why a render runs out of time.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const LAST_WORD_TIME: Duration = Duration::from_secs(1);

/// What a render gets from its process.
#[derive(Clone)]
pub struct Setting {
    pub sockets: Sockets,
    pub limits: Limits,
    pub max_answer_bytes: usize,
    /// The memory that the rendering thread holds.
    pub held_bytes: fn() -> usize,
}

/// A render that has its turn. Its clones are the same render.
#[derive(Clone)]
pub struct Generation {
    job: Job,
    setting: Setting,
    runner: Arc<RunnerConnection>,
    /// A second handle on the session's connection, for a render that is abandoned.
    broker: Arc<Mutex<Option<BrokerConnection>>>,
    /// Whether some of its time has gone into waiting for its turn or for the broker.
    has_waited: Arc<AtomicBool>,
    is_trial: bool,
}

pub struct Generated {
    pub result: Result<Vec<u8>, Error>,
    pub warnings: Vec<String>,
}

impl Generation {
    /// Takes the request from the environment, and waits for its turn.
    pub fn enter(setting: Setting, patience: Duration) -> Result<Self, Error> {
        let request = Request::from_environment()?;
        let working_folder = std::env::current_dir().map_err(|error| Error::at("the working folder", error))?;
        let (repository, folder) = split_repository(&working_folder, &request.path);
        let id = RenderId(Digest(getrandom::u64().map_err(|error| Error::at("random numbers", error))?));
        let job = Job { id, entry: CacheEntry::new(&request, &working_folder), request, repository, folder };
        let queued_at = Instant::now();
        let runner = RunnerConnection::enter(&setting.sockets, &job, patience).ok_or_else(|| {
            Error::new(format_args!("the render waited for its turn until its time limit of {patience:?} (--max-time)"))
                .help("look for slow renders in the same project, or raise --max-renders")
        })?;
        let has_waited = Arc::new(AtomicBool::new(queued_at.elapsed() > SHORT_WAIT));
        Ok(Self { job, setting, runner: Arc::new(runner), broker: Arc::default(), has_waited, is_trial: false })
    }

    /// Renders, and returns once the source is kept and the broker has recorded what was read.
    pub fn run(&self) -> Generated {
        let (session, mut entropy) = (Session::new(self), Entropy::fresh());
        let mut generated = self.render(&session, &mut entropy);
        let outcome = session.outcome(generated.result.is_ok());
        if session.was_needed() && !self.job.entry.is_uploaded() {
            let replay = Box::new(Replay { job: self.job.clone(), entropy });
            self.runner.ask(&FromRender::Keep(replay, generated.digest()));
        }
        match session.finish(outcome) {
            Ok(is_recorded) => self.runner.tell(&FromRender::Done((!is_recorded).then_some(outcome))),
            // Nobody would watch what these manifests were made from.
            Err(error) => {
                generated.result = generated.result.and(Err(Error::new(error)));
                self.runner.tell(&FromRender::Done(Some(Outcome::Blocked)));
            }
        }
        generated
    }

    /// Reports a render that was stopped at a limit. One that ran out of time may pass later, if others held it up.
    pub fn abandon(&self, may_pass_later: bool) {
        let was_held_up = may_pass_later && self.has_waited.load(Ordering::Relaxed);
        let outcome = if was_held_up { Outcome::Blocked } else { Outcome::Failed };
        let broker = self.broker.lock().ok().and_then(|mut broker| broker.take());
        self.runner.tell(&FromRender::Done(broker.is_none().then_some(outcome)));
        // If this does not get through, the broker takes the render for blocked, and has it tried again.
        if let Some(mut broker) = broker.filter(|_| !may_pass_later) {
            let _ = broker.send(route::FINISH, &Outcome::Failed).and_then(|()| broker.answers_within(LAST_WORD_TIME));
        }
    }

    /// Renders a kept source again, from live data.
    pub fn replay(Replay { job, mut entropy }: Replay, setting: Setting) -> Result<Replayed, Error> {
        let (runner, broker, has_waited) = Default::default();
        let trial = Self { job, setting, runner, broker, has_waited, is_trial: true };
        let session = Session::new(&trial);
        let generated = trial.render(&session, &mut entropy);
        session.finish(session.outcome(generated.result.is_ok())).map_err(Error::new)?;
        Ok(Replayed { digest: generated.digest(), own: session.into_own_objects() })
    }

    fn render(&self, session: &Session<'_>, entropy: &mut Entropy) -> Generated {
        let Job { request, repository, folder, .. } = &self.job;
        match request.inputs(repository.clone(), repository.join(folder), self.setting.limits) {
            Ok(inputs) => {
                let report =
                    release::render(&inputs, Environment::new(&mut &*session, session, &mut &*session), entropy);
                Generated { result: report.result, warnings: report.warnings }
            }
            Err(error) => Generated { result: Err(error), warnings: Vec::new() },
        }
    }
}

impl Generated {
    fn digest(&self) -> Digest {
        self.result
            .as_ref()
            .map_or_else(|error| Digest::of(&error.to_string()), |manifests| Digest::of_bytes(manifests))
    }
}

/// The repository's root, and the source's folder within it.
///
/// The source's path alone does not tell the root, because Argo CD may have sent only a part of the repository.
fn split_repository(working_folder: &Path, source_path: &str) -> (PathBuf, PathBuf) {
    let path: PathBuf =
        Path::new(source_path).components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let unpacked =
        working_folder.ancestors().filter(|folder| folder.parent().is_some_and(|it| it.ends_with(CMP_SERVER_FOLDER)));
    let above_path =
        || working_folder.ancestors().nth(path.components().count()).filter(|_| working_folder.ends_with(&path));
    let root = unpacked.last().or_else(above_path).unwrap_or(working_folder);
    (root.to_owned(), working_folder.strip_prefix(root).unwrap_or(Path::new("")).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_repository_is_what_argo_cd_has_sent() {
        let cases = [
            ("/tmp/_cmp_server/1/apps/shop", "apps/shop", "/tmp/_cmp_server/1"),
            ("/tmp/_cmp_server/1/shop", "apps/shop", "/tmp/_cmp_server/1"),
            ("/tmp/_cmp_server/1", "tmp/_cmp_server/1", "/tmp/_cmp_server/1"),
            ("/tmp/_cmp_server/1/_cmp_server/2", "_cmp_server/2", "/tmp/_cmp_server/1"),
            ("/src/apps/shop", "./apps/shop/", "/src"),
            ("/src/apps/shop", ".", "/src/apps/shop"),
            ("/src/apps/shop", "elsewhere", "/src/apps/shop"),
        ];
        for (working_folder, path, root) in cases {
            let (repository, folder) = split_repository(Path::new(working_folder), path);
            assert_eq!((repository.join(folder), repository), (working_folder.into(), root.into()), "{path}");
        }
    }
}
