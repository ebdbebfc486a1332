//! This module describes why a job ended without its child's conclusion, and whether a retry is worthwhile.

use std::time::Duration;
use std::{fmt, io};

use super::stopwatch::Wait;
use crate::refresh::Outcome;
use crate::runner::queue::SLOW;
use crate::runner::upload::UploadError;

const RETRIED: &str = "The Application is rendered again later.";

pub enum Stop {
    NoFiles(UploadError),
    /// The project's turns are held by slow renders.
    Refused {
        project: String,
    },
    /// The render was slow, and another project needed its turn.
    Revoked,
    OutOfTime(Duration),
    HeldUp(Wait, Duration),
    Deadline {
        rendered: Duration,
        may_pass_later: bool,
    },
    /// The caller no longer waits for the answer.
    Cancelled,
    NotStarted(io::Error),
    /// The child exited with this message, as it does when it reaches its memory limit.
    Crashed(String),
    Killed,
}

impl Stop {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::NoFiles(UploadError::Refused(_))
            | Self::OutOfTime(_)
            | Self::Deadline { may_pass_later: false, .. }
            | Self::Crashed(_) => Outcome::Failed,
            Self::NoFiles(UploadError::Lost(_))
            | Self::Refused { .. }
            | Self::Revoked
            | Self::HeldUp(..)
            | Self::Deadline { may_pass_later: true, .. }
            | Self::Cancelled
            | Self::NotStarted(_)
            | Self::Killed => Outcome::Blocked,
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoFiles(UploadError::Refused(error) | UploadError::Lost(error)) => error.fmt(f),
            Self::Refused { project } => write!(
                f,
                "the turns of the project {project} are held by renders that have run for over {SLOW:?}\n\
                 {RETRIED} Look for slow renders in that project, or raise --max-renders."
            ),
            Self::Revoked => write!(
                f,
                "the render was stopped, because slow renders held every turn and another project needed one\n\
                 {RETRIED} Make it faster, or raise --max-renders."
            ),
            Self::OutOfTime(limit) => {
                write!(
                    f,
                    "the render passed its time limit of {limit:?}\nLook for a runaway loop, or raise --max-time."
                )
            }
            Self::HeldUp(wait, time) => {
                let (what, fix) = match wait {
                    Wait::Turn => ("its turn", "Look for slow renders in the same project, or raise --max-renders."),
                    Wait::Broker => ("the broker", "Check the broker's container, and the servers that it asks."),
                    Wait::Runner => ("the runner, which stood still", "Check that its node is not overloaded."),
                };
                write!(
                    f,
                    "the render's time (--max-time) ran out after it had waited {time:.1?} for {what}\n{RETRIED} {fix}"
                )
            }
            Self::Deadline { rendered, may_pass_later } => {
                let fix = if *may_pass_later { "Raise" } else { "Look for a runaway loop, or raise" };
                write!(
                    f,
                    "Argo CD's deadline came when the render had run for {rendered:.1?}\n\
                     {fix} controller.repo.server.timeout.seconds in argocd-cmd-params-cm."
                )
            }
            Self::Cancelled => f.write_str("the request was cancelled"),
            Self::NotStarted(error) => write!(f, "the render's process did not start: {error}\n{RETRIED}"),
            Self::Crashed(message) => f.write_str(message),
            Self::Killed => write!(
                f,
                "the render's process was killed\n\
                 {RETRIED} The runner's container may have too little memory for --max-renders and --max-memory."
            ),
        }
    }
}
