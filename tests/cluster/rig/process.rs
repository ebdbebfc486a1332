//! This module runs servers that can be stopped and started again, and commands that run to their end.

use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};

use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use serde_json::Value;

use super::scratch::log_file;
use super::wait::eventually;

/// Controls a server, which ends with its children when this value is dropped or the test process dies.
pub struct Process {
    command: Mutex<Command>,
    running: Mutex<Option<Running>>,
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    log: PathBuf,
}

impl Process {
    /// Prepares a server, but does not start it.
    pub fn new(name: &str, mut command: Command, is_ready: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let log = log_file(name);
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        Self { command: Mutex::new(command), running: Mutex::default(), is_ready: Box::new(is_ready), log }
    }

    /// Prepares a server that counts as ready once it listens on a loopback port.
    pub fn listening(name: &str, command: Command, port: u16) -> Self {
        Self::new(name, command, move || TcpStream::connect(("127.0.0.1", port)).is_ok())
    }

    /// Starts the server unless it is running, and waits until it is ready.
    pub fn start(&self) {
        // The lock is held across the check, since tests that share a server may start it at the same time.
        let mut command = self.command.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.is_running() {
            self.kill();
            *self.running.lock().unwrap() = Some(Running::spawn(&mut command));
        }
        eventually(&format!("the server that writes {} is ready", self.log.display()), || {
            assert!(self.is_running(), "{} ends with:\n{}", self.log.display(), self.log_tail());
            (self.is_ready)()
        });
    }

    /// Restarts the server, with these further environment variables from now on.
    pub fn restart_with(&self, variables: &[(&str, &str)]) {
        self.kill();
        self.command.lock().unwrap().envs(variables.iter().copied());
        self.start();
    }

    /// Ends the server at once, as a crash would.
    pub fn kill(&self) {
        self.running.lock().unwrap().take();
    }

    /// Sends TERM, as the kubelet does, and waits for the end.
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        let mut running = self.running.lock().unwrap().take().unwrap();
        eventually("the server ends on TERM", || running.server.try_wait().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.running.lock().unwrap().as_mut().is_some_and(|running| running.server.try_wait().unwrap().is_none())
    }

    pub fn id(&self) -> u32 {
        let id = self.running.lock().unwrap().as_ref().map(|running| running.server.id());
        id.expect("the server is stopped")
    }

    /// Returns the server's resident memory without the program's own pages, which grow as more of its code runs.
    pub fn anonymous_kibibytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let anonymous = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        anonymous.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// Returns all that the server has printed, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// Returns the lines of the log that are JSON.
    pub fn log_entries(&self) -> Vec<Value> {
        self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

struct Running {
    server: Child,
    /// Leads the server's process group, and kills it when the pipe from this process closes.
    watchdog: Child,
}

impl Running {
    fn spawn(command: &mut Command) -> Self {
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", "read -r _; kill -KILL 0"]).stdin(Stdio::piped());
        let watchdog = watchdog.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap();
        let server = command.process_group(watchdog.id() as i32).spawn();
        Self { server: server.unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program())), watchdog }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.watchdog.wait().ok();
        self.server.wait().ok();
    }
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts success, and returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts a failure that printed nothing on stdout, and returns stderr.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.code.is_some_and(|code| code != 0) && self.stdout.is_empty(), "expected a failure: {self:#?}");
        self.stderr
    }

    /// Asserts success, and returns the YAML documents on stdout.
    #[track_caller]
    pub fn objects(self) -> Vec<Value> {
        documents(&self.success())
    }
}

/// Parses the YAML documents of a text, and leaves out the empty ones.
pub fn documents(yaml: &str) -> Vec<Value> {
    let parse = |document| Value::deserialize(document).unwrap_or_else(|error| panic!("{error} in:\n{yaml}"));
    serde_yaml::Deserializer::from_str(yaml).map(parse).filter(|value| !value.is_null()).collect()
}
