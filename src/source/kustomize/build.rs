//! This module runs `kustomize build` on the scratch copy, within the render's limits.

use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::process::{Child, Command};
use std::{env, thread};

use regex::Regex;

use super::helm_command::{self, HelmPipes, TemplateCall};
use super::stage::Stager;
use super::{ROLE_VARIABLE, scratch};
use crate::engine::yaml;
use crate::source::error::{Error, Result};
use crate::source::repository::describe;

/// Kustomize quotes whole files in some errors, so its messages are cut at this size.
const MAX_MESSAGE_BYTES: u64 = 16 << 10;

/// Kustomize takes at least this much memory for a node of YAML.
const BYTES_PER_NODE: usize = 1 << 10;

impl Stager<'_, '_> {
    /// Builds a folder of the scratch copy.
    pub fn build(&mut self, copy: &Path) -> Result<Vec<u8>> {
        let (pipes, kustomizes_ends) = HelmPipes::open().map_err(|error| scratch::failure(&error))?;
        let this_program = env::current_exe().map_err(|error| scratch::failure(&error))?;
        let mut command = self.kustomize();
        kustomizes_ends.name_in(&mut command);
        command.arg("build").arg(copy).args(["--enable-helm", "--helm-command"]).arg(this_program);
        let mut child = self.start(&mut command)?;
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let max_output = self.session.inputs.limits.output_bytes;

        let (served, output, messages) = thread::scope(|threads| {
            let messages = threads.spawn(|| stderr.map(read_messages));
            let output = threads.spawn(|| {
                let output = stdout.map(|stdout| read_at_most(stdout, (max_output as u64).saturating_add(1)));
                kustomizes_ends.close();
                output
            });
            let served = self.serve_helm(pipes);
            if served.is_err() {
                self.scratch.end_programs();
            }
            (served, output.join().ok().flatten(), messages.join().ok().flatten())
        });
        let status = child.wait();
        served?;

        let lost = |error: io::Error| Error::at("kustomize", describe(&error));
        let output = output.unwrap_or(Err(ErrorKind::BrokenPipe.into())).map_err(lost)?;
        self.session.check_output(output.len())?;
        let messages = self.with_user_paths(&messages.unwrap_or_default());
        let status = status.map_err(lost)?;
        if !status.success() {
            return Err(failure(&messages, &status.to_string()));
        }
        for line in messages.lines().filter(|line| !line.trim().is_empty()) {
            self.session.warn(format!("kustomize: {}", line.trim_start_matches("# Warning: ")));
        }
        Ok(output)
    }

    /// Refuses YAML whose aliases expand too far. Kustomize expands them all, and would take long to run out of memory.
    pub fn check_aliases(&self, place: &str, text: &[u8]) -> Result<()> {
        yaml::check_aliases(text, BYTES_PER_NODE, self.session.inputs.limits.memory_bytes).map_err(|error| {
            Error::at(place, error).note("written out, they would take more memory than a render may (--max-memory)")
        })
    }

    /// Runs `kustomize edit` on the kustomization in a folder of the scratch copy.
    pub fn edit(&self, copy: &Path, arguments: &[String]) -> Result<()> {
        let child = self.start(self.kustomize().current_dir(copy).arg("edit").args(arguments))?;
        let output = child.wait_with_output().map_err(|error| Error::at("kustomize", describe(&error)))?;
        if output.status.success() {
            return Ok(());
        }
        let messages = String::from_utf8_lossy(&output.stderr);
        let reason = messages.split("Usage:").next().unwrap_or_default().trim().trim_start_matches("Error: ");
        let command = arguments.iter().take(2).cloned().collect::<Vec<_>>().join(" ");
        Err(Error::at("the parameter kustomize", format_args!("`kustomize edit {command}` failed: {reason}")))
    }

    fn kustomize(&self) -> Command {
        let mut command = self.scratch.command("kustomize");
        // Version managers replace `kustomize` with a script, which needs these two variables.
        command.env_clear().envs(["PATH", "HOME"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("TMPDIR", self.scratch.root()).env(ROLE_VARIABLE, helm_command::ROLE);
        command
    }

    fn start(&self, command: &mut Command) -> Result<Child> {
        self.scratch.start(command).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::new("this source has a kustomization, but `kustomize` is not on PATH")
                .help("install Kustomize 5; as a sidecar, run the runner on Argo CD's image, which has it"),
            _ => Error::new(format!("cannot start `kustomize`: {}", describe(&error))),
        })
    }

    /// Renders the charts that Kustomize asks for, until its output ends.
    fn serve_helm(&mut self, mut pipes: HelmPipes) -> Result<()> {
        let lost = |error: io::Error| Error::at("kustomize's call for a chart", describe(&error));
        while let Some(arguments) = pipes.next_call().map_err(lost)? {
            let call = TemplateCall::parse(arguments.as_bytes()).ok_or_else(|| {
                Error::new(format!("this version of Kustomize calls Helm in a way that is not supported: {arguments}"))
            })?;
            pipes.answer(&self.inflate(&call)?).map_err(lost)?;
        }
        Ok(())
    }
}

fn read_at_most(source: impl Read, bytes: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    source.take(bytes).read_to_end(&mut content)?;
    Ok(content)
}

fn read_messages(mut stderr: impl Read) -> String {
    let mut messages = read_at_most(&mut stderr, MAX_MESSAGE_BYTES).unwrap_or_default();
    if io::copy(&mut stderr, &mut io::sink()).is_ok_and(|unread| unread > 0) {
        // Cut at white space, because the mask would not recognise a part of a Secret's value.
        messages.truncate(messages.iter().rposition(u8::is_ascii_whitespace).unwrap_or(0));
        messages.extend_from_slice(b" ...");
    }
    String::from_utf8_lossy(&messages).into_owned()
}

fn failure(messages: &str, status: &str) -> Error {
    let is_exhausted = |line: &str| {
        (line.starts_with("fatal error:") || line.starts_with("runtime"))
            && ["out of memory", "cannot allocate memory", "pthread_create"].iter().any(|sign| line.contains(sign))
    };
    if messages.lines().any(is_exhausted) {
        return Error::new("kustomize needs more memory than a render may take (--max-memory)");
    }
    let lines: Vec<&str> = messages.lines().filter(|line| !line.starts_with("# Warning: ")).collect();
    let mut message = lines.join("\n").trim().trim_start_matches("Error: ").to_owned();
    // Kustomize tries each folder as a file first, and reports that too.
    let detour = "accumulating resources: accumulation err='accumulating resources from '[^']*': '[^']*' must resolve to a file': ";
    if let Ok(detour) = Regex::new(detour) {
        message = detour.replace_all(&message, "").into_owned();
    }
    Error::at("kustomize build failed", if message.is_empty() { status } else { &message })
}
