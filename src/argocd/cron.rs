//! Parses and evaluates the five-field schedules of sync windows.

use std::ops::RangeInclusive;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Argo CD looks no further ahead than this for a schedule's next time.
const HORIZON_DAYS: usize = 5 * 366;

pub struct Schedule {
    minutes: CronField,
    hours: CronField,
    days: CronField,
    months: CronField,
    weekdays: CronField,
}

impl Schedule {
    pub fn parse(text: &str) -> Option<Self> {
        let [minutes, hours, days, months, weekdays] = text.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        Some(Self {
            minutes: CronField::parse(minutes, 0..=59, &[])?,
            hours: CronField::parse(hours, 0..=23, &[])?,
            days: CronField::parse(days, 1..=31, &[])?,
            months: CronField::parse(months, 1..=12, MONTHS)?,
            weekdays: CronField::parse(weekdays, 0..=6, WEEKDAYS)?,
        })
    }

    /// Returns the first time on the schedule that is later than `moment`.
    pub fn next_after(&self, moment: DateTime) -> Option<DateTime> {
        let dates = moment.date().series(1.day()).take(HORIZON_DAYS).filter(|date| self.falls_on(*date));
        let mut times = dates.flat_map(|date| {
            self.hours
                .values()
                .flat_map(move |hour| self.minutes.values().map(move |minute| date.at(hour, minute, 0, 0)))
        });
        times.find(|time| *time > moment)
    }

    /// Where both the day and the weekday are restricted, either will do.
    fn falls_on(&self, date: Date) -> bool {
        let day = self.days.has(date.day());
        let weekday = self.weekdays.has(date.weekday().to_sunday_zero_offset());
        let needs_both = self.days.is_wildcard || self.weekdays.is_wildcard;
        self.months.has(date.month()) && if needs_both { day && weekday } else { day || weekday }
    }
}

#[derive(Default)]
struct CronField {
    bits: u64,
    is_wildcard: bool,
}

impl CronField {
    /// `names` stand for the values from the lowest on.
    fn parse(text: &str, bounds: RangeInclusive<i8>, names: &[&str]) -> Option<Self> {
        let lowest = *bounds.start();
        let highest = *bounds.end();
        let value = |text: &str| {
            let named = bounds.clone().zip(names).find(|(_, name)| name.eq_ignore_ascii_case(text));
            named.map(|(value, _)| value).or_else(|| text.parse().ok()).filter(|value| bounds.contains(value))
        };
        let mut field = Self::default();
        for part in text.split(',').filter(|part| !part.is_empty()) {
            let (range, step) = match part.split_once('/') {
                Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
                None => (part, None),
            };
            let is_wildcard = matches!(range, "*" | "?");
            let (first, last) = match range.split_once('-') {
                Some((first, last)) => (value(first)?, value(last)?),
                None if is_wildcard => (lowest, highest),
                None => (value(range)?, if step.is_some() { highest } else { value(range)? }),
            };
            if first > last {
                return None;
            }
            let step = step.unwrap_or(1);
            field.bits |= (first..=last).step_by(step).fold(0, |bits, value| bits | 1 << value);
            field.is_wildcard |= is_wildcard && step == 1;
        }
        Some(field)
    }

    fn has(&self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }

    fn values(&self) -> impl Iterator<Item = i8> {
        (0..60).filter(|value| self.has(*value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_time_is_found() {
        let friday_noon = jiff::civil::date(2026, 12, 25).at(12, 0, 0, 0);
        for (schedule, next) in [
            ("* * * * *", Some("2026-12-25T12:01")),
            ("0 12 * * ?", Some("2026-12-26T12:00")),
            ("10/20 9-17/4 * * *", Some("2026-12-25T13:10")),
            ("0 0 * * MON-wed,sun", Some("2026-12-27T00:00")),
            ("0 0 30 * mon", Some("2026-12-28T00:00")),
            ("0 0 */10 * sat", Some("2026-12-26T00:00")),
            ("0 0 29 feb *", Some("2028-02-29T00:00")),
            ("0 0 30 2 *", None),
        ] {
            let expected = next.map(|next| next.parse().unwrap());
            assert_eq!(Schedule::parse(schedule).unwrap().next_after(friday_noon), expected, "{schedule}");
        }
    }

    #[test]
    fn what_argo_cd_rejects_is_rejected() {
        for schedule in
            ["", "@daily", "* * * *", "* * * * * *", "60 * * * *", "* * * * 7", "*/0 * * * *", "5-1 * * * *"]
        {
            assert!(Schedule::parse(schedule).is_none(), "{schedule}");
        }
    }
}
