//! Prints the results and messages of commands, and gives them their exit status.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};

/// Says why a command did not succeed. Any error converts to a `Failure` with exit status 1.
#[derive(Debug)]
pub struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), status: 1 }
    }

    /// The command was called wrongly.
    pub fn wrong_call(message: impl Display) -> Self {
        Self { message: message.to_string(), status: 2 }
    }

    /// Gives exit status 1 with no message, for a command whose output already says why.
    pub fn silent() -> Self {
        Self::new("")
    }

    pub fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub fn report(self) -> ExitCode {
        if !self.message.is_empty() {
            tell("error", AnsiColor::Red, &self.message);
        }
        ExitCode::from(self.status)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

/// Writes a command's result to stdout. A reader that has had enough, such as `head`, is no error.
pub fn print(result: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(result).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format_args!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn warn(message: impl Display) {
    tell("warning", AnsiColor::Yellow, &message);
}

pub fn note(message: impl Display) {
    tell("note", AnsiColor::Cyan, &message);
}

/// Returns `colour` in bold if `stream` is a terminal and the user has not set `NO_COLOR`, and else no style.
pub fn style(stream: &impl IsTerminal, colour: AnsiColor) -> Style {
    let wanted = stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if wanted { colour.on_default().bold() } else { Style::new() }
}

/// Makes a panic a plain failure. Its message is left out, because it may quote a Secret.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        Failure::new(format_args!("a bug in argocd-templating stopped it at {place}. Please report this.")).report();
        std::process::exit(1);
    }));
}

fn tell(label: &str, colour: AnsiColor, message: &dyn Display) {
    let style = style(&io::stderr(), colour);
    // With stderr gone there is nobody left to tell.
    let _ = io::stderr().write_all(format!("{style}{label}:{style:#} {message}\n").as_bytes());
}
