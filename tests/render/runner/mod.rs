//! These tests call a runner with no broker as the repo server would. `tests/cluster` uses the real repo server.

mod client;
mod generate;
mod protocol;
#[cfg(target_os = "linux")]
mod sandbox;
mod turns;

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Folder, program};

const ENDLESS: &str = "{{ range 99999999999 }}{{ end }}";

struct Runner {
    process: Child,
    folder: Folder,
}

impl Runner {
    fn start(flags: &[&str]) -> Self {
        Self::start_in(Folder::with(&[]), flags)
    }

    /// Starts a runner in `folder`, whose `bin` comes first on the runner's `PATH`.
    fn start_in(folder: Folder, flags: &[&str]) -> Self {
        let runner = Self { process: Self::command(&folder).args(flags).spawn().unwrap(), folder };
        runner.wait_until_it_listens();
        runner
    }

    fn command(folder: &Folder) -> Command {
        let mut command = program();
        command.arg("runner").arg("--socket-dir").arg(folder.join("run")).arg("--state-dir").arg(folder.join("state"));
        command.env("ARGOCD_PLUGINSOCKFILEPATH", folder.join("plugins"));
        command.env("PATH", format!("{}:/usr/bin:/bin", folder.join("bin").display()));
        command.stderr(File::create(folder.join("log")).unwrap());
        command
    }

    fn wait_until_it_listens(&self) {
        eventually("the runner listens", || UnixStream::connect(self.socket()).is_ok());
    }

    fn socket(&self) -> PathBuf {
        self.folder.join("plugins/argocd-templating-v1.0.sock")
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap()
    }

    /// Counts the runner's children by their scratch folders, each of which is deleted once its child has ended.
    fn children(&self) -> usize {
        self.files_in("scratch")
    }

    fn files_in(&self, name: &str) -> usize {
        fs::read_dir(self.folder.join("state").join(name)).unwrap().count()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "it has not come about that {what}");
        sleep(Duration::from_millis(10));
    }
}
