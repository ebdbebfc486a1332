//! This module acts as Kustomize's `--helm-command`, and hands each call to the render that started Kustomize.
//!
//! So Kustomize itself merges `valuesInline` and passes namespaces down, as its version does, while charts are
//! rendered with the render's own lookups and entropy. The two talk through pipes that Kustomize inherits and hands
//! down, since the sandbox allows no socket. A call is one line, and an answer is its length on a line and its bytes.

use std::env;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};

pub const ROLE: &str = "helm";

/// These variables hold the paths by which a process that has inherited the pipes opens them.
const CALLS_VARIABLE: &str = "ARGOCD_TEMPLATING_HELM_CALLS";
const ANSWERS_VARIABLE: &str = "ARGOCD_TEMPLATING_HELM_ANSWERS";

/// The render holds these ends of the pipes.
pub struct HelmPipes {
    calls: BufReader<PipeReader>,
    answers: PipeWriter,
}

/// Kustomize inherits these ends of the pipes, opposite the [`HelmPipes`].
pub struct KustomizePipes {
    calls: PipeWriter,
    answers: PipeReader,
}

impl HelmPipes {
    pub fn open() -> io::Result<(Self, KustomizePipes)> {
        let (from_helm, calls) = io::pipe()?;
        let (answers, to_helm) = io::pipe()?;
        fcntl_setfd(&calls, FdFlags::empty())?;
        fcntl_setfd(&answers, FdFlags::empty())?;
        Ok((Self { calls: BufReader::new(from_helm), answers: to_helm }, KustomizePipes { calls, answers }))
    }

    /// Gives `None` once [`KustomizePipes::close`] has been called.
    pub fn next_call(&mut self) -> io::Result<Option<String>> {
        let mut line = String::new();
        self.calls.read_line(&mut line)?;
        Ok(Some(line).filter(|line| !line.trim().is_empty()))
    }

    pub fn answer(&mut self, manifests: &[u8]) -> io::Result<()> {
        writeln!(self.answers, "{}", manifests.len())?;
        self.answers.write_all(manifests)
    }
}

impl KustomizePipes {
    pub fn name_in(&self, command: &mut Command) {
        command.env(CALLS_VARIABLE, format!("/dev/fd/{}", self.calls.as_raw_fd()));
        command.env(ANSWERS_VARIABLE, format!("/dev/fd/{}", self.answers.as_raw_fd()));
    }

    /// Says that no more calls will come. Closing the pipe would not, since other programs may have inherited it.
    pub fn close(mut self) {
        _ = writeln!(self.calls);
    }
}

/// This holds the arguments that Kustomize adds when it calls `helm template` for an entry of `helmCharts`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TemplateCall {
    pub chart_folder: PathBuf,
    pub namespace: Option<String>,
    pub values_file: PathBuf,
}

pub fn run() -> io::Result<()> {
    let arguments: Vec<String> = env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned()).collect();
    if arguments.first().is_some_and(|command| command == "version") {
        // Kustomize looks only at the major version, and before 5.8 accepts no other.
        return io::stdout().write_all(b"v3.0.0\n");
    }
    let path = |variable| env::var_os(variable).ok_or(io::ErrorKind::NotFound);
    let mut answers = BufReader::new(File::open(path(ANSWERS_VARIABLE)?)?);
    let mut calls = File::options().write(true).open(path(CALLS_VARIABLE)?)?;
    writeln!(calls, "{}", serde_json::to_string(&arguments)?)?;
    let mut length = String::new();
    answers.read_line(&mut length)?;
    let mut manifests = vec![0; length.trim().parse().map_err(io::Error::other)?];
    answers.read_exact(&mut manifests)?;
    io::stdout().write_all(&manifests)
}

impl TemplateCall {
    /// Parses a call's arguments. Returns `None` for a call that a staged entry should not have led to.
    pub fn parse(request: &[u8]) -> Option<Self> {
        let arguments: Vec<String> = serde_json::from_slice(request).ok()?;
        let mut arguments = arguments.into_iter();
        if arguments.next()? != "template" {
            return None;
        }
        let mut call = Self::default();
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--generate-name" => {}
                "--namespace" => call.namespace = Some(arguments.next()?),
                "-f" | "--values" => call.values_file = arguments.next()?.into(),
                flag if flag.starts_with('-') => return None,
                _ => call.chart_folder = argument.into(),
            }
        }
        Some(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_never_taken_for_a_flag() {
        let call = TemplateCall::parse(br#"["template", "--generate-name", "/c", "--namespace", "-f", "-f", "/v"]"#);
        let expected =
            TemplateCall { chart_folder: "/c".into(), namespace: Some("-f".into()), values_file: "/v".into() };
        assert_eq!(call, Some(expected));
    }

    #[test]
    fn a_flag_that_would_be_ignored_is_refused() {
        assert_eq!(TemplateCall::parse(br#"["template", "/c", "--post-renderer", "x"]"#), None);
    }
}
