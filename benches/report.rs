//! This module prints the table of figures, a row at a time.

use std::fmt::Display;
use std::process::ExitCode;

pub struct Report {
    misses: usize,
}

/// A figure must stay within this bound.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Report {
    pub fn begin() -> Self {
        println!("Measuring {}\n", crate::rig::plugin().get_program().display());
        print_row("", "figure", "target", "", "from");
        Self { misses: 0 }
    }

    /// Prints a heading with the machine's load, which shows whether other work may have disturbed the figures.
    pub fn section(&self, name: &str) {
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        println!("\n{name} (load {})", load.split(' ').next().unwrap());
    }

    /// Prints a figure and whether it meets its target. `basis` says what it comes from, or what to compare it with.
    pub fn check(&mut self, what: &str, (figure, unit): (f64, &str), target: Target, basis: impl Display) {
        let (holds, sign, bound) = match target {
            Target::AtLeast(bound) => (figure >= bound, ">=", bound),
            Target::AtMost(bound) => (figure <= bound, "<=", bound),
            Target::Under(bound) => (figure < bound, "<", bound),
        };
        self.misses += usize::from(!holds);
        let verdict = if holds { "holds" } else { "MISSES" };
        print_row(what, &format!("{}{unit}", rounded(figure)), &format!("{sign} {bound}{unit}"), verdict, basis);
    }

    /// Prints a figure that has no target.
    pub fn note(&self, what: &str, (figure, unit): (f64, &str), basis: impl Display) {
        print_row(what, &format!("{}{unit}", rounded(figure)), "", "", basis);
    }

    pub fn end(self) -> ExitCode {
        println!("\nTargets missed: {}", self.misses);
        if self.misses == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn print_row(what: &str, figure: &str, target: &str, verdict: &str, basis: impl Display) {
    println!("  {what:<46} {figure:>10} {target:>11}  {verdict:<6}  {basis}");
}

fn rounded(figure: f64) -> String {
    let decimals = match figure {
        _ if figure >= 100.0 || figure.fract() == 0.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{figure:.decimals$}")
}
