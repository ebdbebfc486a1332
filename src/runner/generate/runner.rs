//! A render's end of the runner's socket.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Serialize;

use crate::sidecar::protocol::{self, FromRender, Job, Sockets, ToRunner};

/// Without a runner a render is neither queued nor kept, but is still right. So a runner that is away is no error.
#[derive(Default)]
pub struct RunnerConnection(Option<UnixStream>);

impl RunnerConnection {
    /// Waits for the render's turn. Gives `None` if that has not come within `patience`.
    pub fn enter(sockets: &Sockets, job: &Job, patience: Duration) -> Option<Self> {
        let runner = Self(UnixStream::connect(sockets.runner()).ok());
        let entered = runner.send(&ToRunner::Enter(job.id, Box::new(job.entry.clone()))).and_then(|mut stream| {
            stream.set_read_timeout(Some(patience))?;
            await_reply(&mut stream)
        });
        let has_timed_out = entered.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        (!has_timed_out).then_some(runner)
    }

    pub fn tell(&self, message: &FromRender) {
        let _ = self.send(message);
    }

    /// Tells the runner something, and waits for it to be done.
    pub fn ask(&self, message: &FromRender) {
        let _ = self.send(message).and_then(|mut stream| await_reply(&mut stream));
    }

    fn send(&self, message: &impl Serialize) -> io::Result<&UnixStream> {
        let mut stream = self.0.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        stream.write_all(&protocol::line(message)?)?;
        Ok(stream)
    }
}

fn await_reply(stream: &mut impl Read) -> io::Result<()> {
    stream.read_exact(&mut protocol::line(&())?)
}
