//! Implements Go's `time.Duration` and its text form, such as `1h30m`.

use std::fmt;

/// A duration is counted in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Duration(pub i64);

pub const MICROSECOND: Duration = Duration(1_000);
pub const MILLISECOND: Duration = Duration(1_000_000);
pub const SECOND: Duration = Duration(1_000_000_000);
pub const MINUTE: Duration = Duration(60 * SECOND.0);
pub const HOUR: Duration = Duration(60 * MINUTE.0);
pub const DAY: Duration = Duration(24 * HOUR.0);

impl Duration {
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = || format!("time: invalid duration {text:?}");
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        match rest {
            "" => return Err(invalid()),
            "0" => return Ok(Self(0)),
            _ => {}
        }
        let in_number = |character: char| character == '.' || character.is_ascii_digit();
        let mut total = 0_i128;
        while !rest.is_empty() {
            let whole = take_while(&mut rest, |character| character.is_ascii_digit());
            rest = rest.strip_prefix('.').unwrap_or(rest);
            let fraction = take_while(&mut rest, |character| character.is_ascii_digit());
            if whole.is_empty() && fraction.is_empty() {
                return Err(invalid());
            }
            let unit = match take_while(&mut rest, |character| !in_number(character)) {
                "ns" => Self(1),
                "us" | "µs" | "μs" => MICROSECOND,
                "ms" => MILLISECOND,
                "s" => SECOND,
                "m" => MINUTE,
                "h" => HOUR,
                "" => return Err(format!("time: missing unit in duration {text:?}")),
                unit => return Err(format!("time: unknown unit {unit:?} in duration {text:?}: the largest is \"h\"")),
            };
            let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().map_err(|_| invalid())? };
            total = total.saturating_add(i128::from(whole) * i128::from(unit.0) + fraction_of(unit, fraction));
        }
        i64::try_from(if text.starts_with('-') { -total } else { total }).map(Self).map_err(|_| invalid())
    }

    /// Converts to a number of `unit`s. Whole units and the rest are converted apart, to round exactly as Go does.
    pub fn in_units_of(self, unit: Self) -> f64 {
        (self.0 / unit.0) as f64 + (self.0 % unit.0) as f64 / unit.0 as f64
    }

    /// Rounds towards zero, to a multiple of `unit`.
    pub fn truncate(self, unit: Self) -> Self {
        if unit.0 <= 0 { self } else { Self(self.0 - self.0 % unit.0) }
    }

    /// Rounds to the nearest multiple of `unit`, and away from zero at a tie.
    pub fn round(self, unit: Self) -> Self {
        let below = self.truncate(unit);
        let excess = (self.0 - below.0).abs();
        if excess == 0 || excess < unit.0 - excess {
            below
        } else {
            Self(below.0.saturating_add(unit.0 * self.0.signum()))
        }
    }
}

fn take_while<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|character| !wanted(character)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

/// Returns the nanoseconds in the fraction `0.digits` of `unit`. Like Go, it uses floating point, and only the digits
/// that fit in 63 bits.
fn fraction_of(unit: Duration, digits: &str) -> i128 {
    let mut numerator = 0_i64;
    let mut denominator = 1.0;
    for digit in digits.bytes() {
        let Some(next) = numerator.checked_mul(10).and_then(|tens| tens.checked_add((digit - b'0').into())) else {
            break;
        };
        numerator = next;
        denominator *= 10.0;
    }
    (numerator as f64 * (unit.0 as f64 / denominator)) as i128
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.unsigned_abs();
        let hours = nanos / HOUR.0 as u64;
        let minutes = nanos / MINUTE.0 as u64 % 60;
        formatter.write_str(if self.0 < 0 { "-" } else { "" })?;
        match (hours, minutes) {
            (0, 0) => {}
            (0, _) => write!(formatter, "{minutes}m")?,
            _ => write!(formatter, "{hours}h{minutes}m")?,
        }
        let (places, unit) = match nanos {
            1..1_000 => (0, "ns"),
            1_000..1_000_000 => (3, "µs"),
            1_000_000..1_000_000_000 => (6, "ms"),
            _ => (9, "s"),
        };
        let rest = nanos % MINUTE.0 as u64;
        let scale = 10_u64.pow(places as u32);
        let decimal = format!("{}.{:0places$}", rest / scale, rest % scale);
        write!(formatter, "{}{unit}", decimal.trim_end_matches('0').trim_end_matches('.'))
    }
}
