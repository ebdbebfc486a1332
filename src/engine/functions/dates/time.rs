//! Models a moment and its time zone, with the range and the calendar of Go's `time.Time`.

use std::rc::Rc;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

use crate::engine::functions::durations::{Duration, saturate};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
/// The calendar, weekdays included, repeats every 400 years. That extends jiff's ±9999 years to Go's range.
const SECONDS_PER_CYCLE: i64 = 146_097 * SECONDS_PER_DAY;
const YEARS_PER_CYCLE: i64 = 400;
const YEAR_ONE: i64 = -62_135_596_800;

#[derive(Clone, Debug, PartialEq)]
pub struct Time {
    /// The seconds are counted from the Unix epoch.
    pub seconds: i64,
    pub nanos: u32,
    pub zone: Zone,
}

/// A civil time is the local date and time of day in one zone.
pub struct Civil {
    pub year: i64,
    /// Holds the date and time. Its year is only right modulo 400, so use `year` instead.
    pub within_cycle: DateTime,
    /// The offset is in seconds east of Greenwich.
    pub offset: i32,
    pub abbreviation: String,
}

impl Time {
    /// A failed `toDate` gives this time.
    pub const ZERO: Self = Self::from_unix(YEAR_ONE);

    pub const fn from_unix(seconds: i64) -> Self {
        Self { seconds, nanos: 0, zone: Zone::Utc }
    }

    pub fn from_unix_nanos(nanos: i128, zone: Zone) -> Self {
        let seconds = nanos.div_euclid(NANOS_PER_SECOND);
        let nanos = nanos.rem_euclid(NANOS_PER_SECOND);
        Self { seconds: seconds as i64, nanos: nanos as u32, zone }
    }

    pub fn unix_nanos(&self) -> i128 {
        i128::from(self.seconds) * NANOS_PER_SECOND + i128::from(self.nanos)
    }

    pub fn in_zone(&self, zone: Zone) -> Self {
        Self { zone, ..*self }
    }

    pub fn plus(&self, duration: Duration) -> Self {
        Self::from_unix_nanos(self.unix_nanos() + i128::from(duration.0), self.zone.clone())
    }

    /// Returns the time since `earlier`, which saturates at about 292 years.
    pub fn since(&self, earlier: &Self) -> Duration {
        Duration(saturate(self.unix_nanos() - earlier.unix_nanos()))
    }

    /// Adds to the date. A day that the month lacks spills into the next: 31 January plus one month is early March.
    pub fn plus_date(&self, years: i64, months: i64, days: i64) -> Self {
        let Civil { year, within_cycle: date, offset, .. } = self.civil();
        let month = months.wrapping_add(date.month().into());
        let wall = midnight(year.wrapping_add(years), month, days.wrapping_add(date.day().into()))
            .wrapping_add(self.seconds.wrapping_add(offset.into()).rem_euclid(SECONDS_PER_DAY));
        let guess = wall.wrapping_sub(self.zone.at(wall).0.into());
        Self { seconds: wall.wrapping_sub(self.zone.at(guess).0.into()), ..self.clone() }
    }

    /// Rounds down to a multiple of `unit`, counted from the year 1.
    pub fn truncate(&self, unit: Duration) -> Self {
        self.plus(Duration(-self.excess_over(unit)))
    }

    /// Rounds to the nearest multiple of `unit`, and to the later one at a tie.
    pub fn round(&self, unit: Duration) -> Self {
        let excess = self.excess_over(unit);
        self.plus(Duration(if excess == 0 || excess < unit.0 - excess { -excess } else { unit.0 - excess }))
    }

    fn excess_over(&self, unit: Duration) -> i64 {
        if unit.0 <= 0 { 0 } else { (self.unix_nanos() - Self::ZERO.unix_nanos()).rem_euclid(unit.0.into()) as i64 }
    }

    pub fn civil(&self) -> Civil {
        let (offset, abbreviation) = self.zone.at(self.seconds);
        let wall = self.seconds.wrapping_add(offset.into());
        let moment = Timestamp::new(wall.rem_euclid(SECONDS_PER_CYCLE), self.nanos as i32).unwrap_or_default();
        let within_cycle = Offset::UTC.to_datetime(moment);
        let year = i64::from(within_cycle.year()) + wall.div_euclid(SECONDS_PER_CYCLE) * YEARS_PER_CYCLE;
        Civil { year, within_cycle, offset, abbreviation }
    }
}

/// Returns the Unix time at which a day starts in UTC. Months and days out of range carry over.
pub fn midnight(year: i64, month: i64, day: i64) -> i64 {
    let months = month.wrapping_sub(1);
    let year = year.wrapping_add(months.div_euclid(12));
    let first = Date::new(year.rem_euclid(YEARS_PER_CYCLE) as i16, months.rem_euclid(12) as i8 + 1, 1);
    let within_cycle = first.unwrap_or_default().duration_since(Date::constant(1970, 1, 1)).as_secs();
    within_cycle
        .wrapping_add(year.div_euclid(YEARS_PER_CYCLE).wrapping_mul(SECONDS_PER_CYCLE))
        .wrapping_add(day.wrapping_sub(1).wrapping_mul(SECONDS_PER_DAY))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Zone {
    /// UTC also serves as the local zone, so that a render is the same on every machine.
    Utc,
    Fixed {
        name: Rc<str>,
        offset: i32,
    },
    Named(TimeZone),
}

impl Zone {
    /// Looks up an IANA name in the database that is built into the binary. Any other name means UTC.
    pub fn named(name: &str) -> Self {
        if matches!(name, "" | "UTC" | "Local") {
            return Self::Utc;
        }
        // Zone names are case-sensitive in Go, but not in jiff.
        let found = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| zone.iana_name() == Some(name));
        found.map_or(Self::Utc, Self::Named)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Utc => "UTC",
            Self::Fixed { name, .. } => name,
            Self::Named(zone) => zone.iana_name().unwrap_or_default(),
        }
    }

    /// Returns the offset and the abbreviation in force at a Unix time.
    fn at(&self, seconds: i64) -> (i32, String) {
        match self {
            Self::Utc => (0, "UTC".to_owned()),
            Self::Fixed { name, offset } => (*offset, name.to_string()),
            Self::Named(zone) => {
                // A zone's rules do not change before its first entry, and repeat after its last.
                let seconds = match seconds {
                    ..SECONDS_PER_CYCLE => seconds.max(YEAR_ONE),
                    _ => seconds % SECONDS_PER_CYCLE + SECONDS_PER_CYCLE,
                };
                let info = zone.to_offset_info(Timestamp::from_second(seconds).unwrap_or_default());
                (info.offset().seconds(), info.abbreviation().to_owned())
            }
        }
    }
}
