//! This module downloads for a user at a terminal, with their own Helm credentials.

use std::convert::Infallible;
use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use tokio::runtime::Builder;

use super::location::shown_text;
use super::{Credentials, Downloader, Options, Requester};
use crate::source::{Download, Remote};

const CACHE_BYTES: usize = 256 << 20;
/// A render's own time limit usually comes first.
const DEADLINE: Duration = Duration::from_secs(600);
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Downloads with the user's credentials. It costs nothing until the first download.
pub struct UserRemote(Downloader);

impl UserRemote {
    pub fn new(max_chart_bytes: usize) -> Self {
        Self(Downloader::new(Options {
            credentials: Credentials::User,
            max_chart_bytes,
            cache_bytes: CACHE_BYTES,
            memory_bytes: usize::MAX,
            deadline: DEADLINE,
        }))
    }

    async fn show_progress(&self, wanted: &Download) -> Infallible {
        let before = self.0.budget.held_bytes();
        loop {
            tokio::time::sleep(REDRAW_EVERY).await;
            let kibibytes = self.0.budget.held_bytes().saturating_sub(before) / 1024;
            draw(&format!("Downloading {}: {kibibytes} KiB", shown_text(wanted.name()).escape_debug()));
        }
    }
}

impl Remote for UserRemote {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        // No project restricts a user on their own machine.
        let requester = Requester { project: "", permits: &|_| true, login_for: &|_| None };
        self.0.cache.folder = cache_folder();
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        let fetched = runtime.block_on(async {
            tokio::select! {
                fetched = self.0.fetch(wanted, requester) => fetched,
                never = self.show_progress(wanted) => match never {},
            }
        });
        // A name lookup that hangs must not hold up the error.
        runtime.shutdown_background();
        draw("");
        fetched.map(Vec::from).map_err(|error| error.to_string())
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
