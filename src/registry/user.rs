//! Downloads for a person at a terminal, with their own Helm credentials.

use std::convert::Infallible;
use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::runtime::Builder;

use super::{Credentials, Downloader, Options};
use crate::source::{Remote, RemoteChart};

const CACHE_BYTES: usize = 256 << 20;
/// A render's own time limit usually comes first.
const DEADLINE: Duration = Duration::from_secs(600);
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Costs nothing until a chart is asked for.
pub struct UserRemote(Downloader);

impl UserRemote {
    pub fn new(max_chart_bytes: usize) -> Self {
        let credentials = Credentials::User;
        Self(Downloader::new(Options { credentials, max_chart_bytes, cache_bytes: CACHE_BYTES, deadline: DEADLINE }))
    }

    async fn show_progress(&self, wanted: &RemoteChart) -> Infallible {
        let before = self.0.received.load(Ordering::Relaxed);
        loop {
            tokio::time::sleep(REDRAW_EVERY).await;
            let kibibytes = (self.0.received.load(Ordering::Relaxed) - before) / 1024;
            draw(&format!("Downloading {}: {kibibytes} KiB", wanted.name.escape_debug()));
        }
    }
}

impl Remote for UserRemote {
    fn chart(&mut self, wanted: &RemoteChart) -> Result<Vec<u8>, String> {
        self.0.cache.folder = cache_folder();
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        let fetched = runtime.block_on(async {
            tokio::select! {
                fetched = self.0.fetch(wanted, "") => fetched,
                never = self.show_progress(wanted) => match never {},
            }
        });
        // A name lookup that hangs must not hold up the error.
        runtime.shutdown_background();
        draw("");
        fetched.map(Vec::from).map_err(|error| error.to_string())
    }

    /// No project restricts a user on their own machine.
    fn permit_base(&mut self, _: &str) -> Result<(), String> {
        Ok(())
    }
}

fn draw(line: &str) {
    if io::stderr().is_terminal() {
        write!(io::stderr(), "{CLEAR_LINE}{line}").ok();
    }
}

fn cache_folder() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?.join(env!("CARGO_PKG_NAME")).join("charts"))
}
