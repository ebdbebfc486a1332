//! Defines the flags that limit a render, and the sizes and times that they take.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::runner::JobLimits;
use crate::source;

// These flags limit one render.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct RenderLimits {
    /// A render's time
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_TIME", value_name = "TIME", default_value = "50s")]
    pub max_time: TimeSpan,
    /// A render's memory
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_MEMORY", value_name = "SIZE", default_value = "1GiB")]
    pub max_memory: Size,
    /// A render's output
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_OUTPUT", value_name = "SIZE", default_value = "100MiB")]
    pub max_output: Size,
    /// One lookup's answer
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_ANSWER", value_name = "SIZE", default_value = "100MiB")]
    pub max_answer: Size,
    /// A chart with its subcharts, unpacked
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_CHART", value_name = "SIZE", default_value = "100MiB")]
    pub max_chart: Size,
    /// Distinct lookups in a render
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_LOOKUPS", value_name = "N", default_value = "5000")]
    pub max_lookups: usize,
    /// Nested calls of `include` with one name
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_INCLUDE_DEPTH", value_name = "N", default_value = "1001")]
    pub max_include_depth: usize,
    /// Nested `template` actions
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_TEMPLATE_DEPTH", value_name = "N", default_value = "100000")]
    pub max_template_depth: usize,
    /// Nesting in data and in expressions
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_DEPTH", value_name = "N", default_value = "10000")]
    pub max_depth: usize,
}

impl RenderLimits {
    /// Returns the limits that the renderer enforces itself.
    pub fn for_source(&self) -> source::SourceLimits {
        source::SourceLimits {
            memory_bytes: self.max_memory.0,
            output_bytes: self.max_output.0,
            chart_bytes: self.max_chart.0,
            lookups: self.max_lookups,
            include_depth: self.max_include_depth,
            template_depth: self.max_template_depth,
            data_depth: self.max_depth,
        }
    }

    pub fn for_job(&self) -> JobLimits {
        JobLimits { time: self.max_time.0, answer_bytes: self.max_answer.0, source: self.for_source() }
    }
}

/// Holds a number of bytes, written as in Kubernetes (`512Mi`, `1G`), with or without a final `B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl Size {
    const UNITS: [(&str, usize); 7] = [
        ("Gi", 1 << 30),
        ("Mi", 1 << 20),
        ("Ki", 1 << 10),
        ("", 1),
        ("G", 1_000_000_000),
        ("M", 1_000_000),
        ("k", 1_000),
    ];
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = unit.trim().trim_end_matches(['B', 'b']);
        let factor = Self::UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
        let bytes =
            digits.parse::<usize>().ok().zip(factor).and_then(|(count, (_, factor))| count.checked_mul(*factor));
        bytes.map(Self).ok_or("give a whole number with a unit, such as 512MiB or 2GiB")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, factor) =
            Self::UNITS.into_iter().find(|(_, factor)| self.0.is_multiple_of(*factor)).unwrap_or(("", 1));
        write!(f, "{}{unit}B", self.0 / factor)
    }
}

/// Holds a length of time, such as `500ms` or `1m30s`. A bare number counts seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeSpan(pub Duration);

impl FromStr for TimeSpan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_unit = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
        let time = text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(with_unit);
        time.filter(|time| !time.is_zero()).map(Self).ok_or("give a time above zero, such as 30s or 2m")
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct TestCommand {
        #[command(flatten)]
        limits: RenderLimits,
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in
            [("7", 7), ("7B", 7), ("2Ki", 2048), ("100MiB", 100 << 20), ("1 gib", 1 << 30), ("5MB", 5_000_000)]
        {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
            assert_eq!(Size(bytes).to_string().parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "MiB", "-1", "1.5GiB", "3 parsecs", "99999999999999999999GiB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_take_units_or_count_seconds() {
        for (text, millis) in [("50", 50_000), ("50s", 50_000), ("1m30s", 90_000), ("250ms", 250)] {
            assert_eq!(text.parse(), Ok(TimeSpan(Duration::from_millis(millis))), "{text}");
        }
        for text in ["", "0", "-3s", "soon"] {
            assert!(text.parse::<TimeSpan>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_flags_default_to_the_renderers_limits() {
        assert_eq!(TestCommand::parse_from(["test"]).limits.for_job(), JobLimits::default());
    }
}
