//! Collects the findings of `doctor`, and lays them out.

use std::fmt::{self, Display};

use clap::builder::styling::AnsiColor;

use crate::cli::console;
use crate::cluster::ReadError;

#[derive(Default)]
pub struct Diagnosis(Vec<Line>);

enum Line {
    Heading(String),
    /// The first line says what was found, and further lines what to do about it.
    Finding(Level, String),
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Fine,
    /// The check could not be made.
    Unknown,
    /// The checked thing works, but perhaps not as its owner expects.
    Warning,
    Problem,
}

impl Diagnosis {
    pub fn heading(&mut self, text: impl Display) {
        self.0.push(Line::Heading(text.to_string()));
    }

    pub fn fine(&mut self, text: impl Display) {
        self.0.push(Line::Finding(Level::Fine, text.to_string()));
    }

    pub fn unknown(&mut self, text: impl Display, fix: impl Display) {
        self.0.push(Line::Finding(Level::Unknown, format!("{text}\n{fix}")));
    }

    pub fn warning(&mut self, text: impl Display, fix: impl Display) {
        self.0.push(Line::Finding(Level::Warning, format!("{text}\n{fix}")));
    }

    pub fn problem(&mut self, text: impl Display, fix: impl Display) {
        self.0.push(Line::Finding(Level::Problem, format!("{}\n{fix}", text.to_string().trim_end())));
    }

    /// Adds a problem in the words that a render would use, which include the fix.
    pub fn failure(&mut self, error: &ReadError) {
        self.problem(error, "");
    }

    /// Turns a check's failure to read into a finding, so that the other checks still run.
    pub fn unless_unreadable<T>(&mut self, subject: &str, outcome: Result<T, ReadError>) -> Option<T> {
        outcome.map_err(|error| self.problem(format_args!("cannot check {subject}"), error)).ok()
    }

    pub fn problems(&self) -> usize {
        self.0.iter().filter(|line| matches!(line, Line::Finding(Level::Problem, _))).count()
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, line) in self.0.iter().enumerate() {
            match line {
                Line::Heading(text) => writeln!(f, "{}{text}", if index == 0 { "" } else { "\n" })?,
                Line::Finding(level, text) => write_finding(f, *level, text)?,
            }
        }
        Ok(())
    }
}

fn write_finding(f: &mut fmt::Formatter<'_>, level: Level, text: &str) -> fmt::Result {
    let (mut label, colour) = match level {
        Level::Fine => ("ok", AnsiColor::Green),
        Level::Unknown => ("unknown", AnsiColor::Blue),
        Level::Warning => ("warning", AnsiColor::Yellow),
        Level::Problem => ("problem", AnsiColor::Red),
    };
    let style = console::style(&std::io::stdout(), colour);
    for line in text.trim_end().lines() {
        // Some of this text is a tenant's, and it goes to an administrator's terminal.
        let line = line.replace(char::is_control, " ");
        writeln!(f, "{}", format!("  {style}{:8}{style:#} {line}", std::mem::take(&mut label)).trim_end())?;
    }
    Ok(())
}
