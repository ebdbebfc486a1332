//! Parses a time that is written in one of Go's layouts.

use bstr::ByteSlice;
use jiff::civil::Date;

use super::layout::{LayoutElement, Length, MONTHS, OffsetStyle, Padding, TimeUnit, WEEKDAYS, split};
use super::time::{Time, Zone, midnight};

pub fn parse(layout: &[u8], text: &[u8]) -> Result<Time, String> {
    let mut parser = Parser { rest: text, fields: ParsedFields::default() };
    let read = parser.read(layout).and_then(|()| parser.fields.into_time());
    read.map_err(|why| format!("parsing time {:?} as {:?}: {why}", text.as_bstr(), layout.as_bstr()))
}

struct Parser<'a> {
    rest: &'a [u8],
    fields: ParsedFields,
}

#[derive(Default)]
struct ParsedFields {
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    nanos: u32,
    before_noon: bool,
    after_noon: bool,
    is_utc: bool,
    offset: Option<i64>,
    zone_name: String,
}

impl<'a> Parser<'a> {
    fn read(&mut self, mut layout: &[u8]) -> Result<(), String> {
        let mismatch =
            |text: &[u8], wanted: &[u8]| format!("cannot parse {:?} as {:?}", text.as_bstr(), wanted.as_bstr());
        while let Some((literal, element, after)) = split(layout) {
            self.literal(literal).ok_or_else(|| mismatch(self.rest, literal))?;
            let text = self.rest;
            let spelling = &layout[literal.len()..layout.len() - after.len()];
            self.element(element, after).ok_or_else(|| mismatch(text, spelling))?;
            layout = after;
        }
        self.literal(layout).ok_or_else(|| mismatch(self.rest, layout))?;
        if self.rest.is_empty() { Ok(()) } else { Err(format!("extra text: {:?}", self.rest.as_bstr())) }
    }

    /// Matches a layout's literal text. A run of spaces matches any run of spaces, or the end of the text.
    fn literal(&mut self, literal: &[u8]) -> Option<()> {
        for run in literal.chunk_by(|left, right| *left == b' ' && *right == b' ') {
            if run.starts_with(b" ") && matches!(self.rest, [] | [b' ', ..]) {
                self.skip_spaces(usize::MAX);
            } else {
                self.rest = self.rest.strip_prefix(run)?;
            }
        }
        Some(())
    }

    fn element(&mut self, element: LayoutElement, later_layout: &[u8]) -> Option<()> {
        match element {
            LayoutElement::Year => self.fields.year = self.digits(4, 4)?,
            LayoutElement::YearOfCentury => {
                let year: i64 = self.take(2)?.parse().ok()?;
                self.fields.year = year + if year >= 69 { 1900 } else { 2000 };
            }
            LayoutElement::Number(unit, padding) => {
                self.number(unit, padding)?;
                // Seconds may have a fraction that the layout does not mention.
                if unit == TimeUnit::Second
                    && !matches!(split(later_layout), Some((_, LayoutElement::Fraction { .. }, _)))
                {
                    self.optional_fraction()?;
                }
            }
            LayoutElement::MonthName(length) => self.fields.month = Some(self.name(&MONTHS, length)? + 1),
            LayoutElement::WeekdayName(length) => _ = self.name(&WEEKDAYS, length)?,
            LayoutElement::Meridiem([before, after]) => match self.take(2)? {
                word if word == before => self.fields.before_noon = true,
                word if word == after => self.fields.after_noon = true,
                _ => return None,
            },
            LayoutElement::ZoneName if self.eat("UTC") => self.fields.is_utc = true,
            LayoutElement::ZoneName => self.fields.zone_name = self.take(zone_name_length(self.rest)?)?.to_owned(),
            LayoutElement::Offset(style) if style.z_for_utc && self.eat("Z") => self.fields.is_utc = true,
            LayoutElement::Offset(style) => self.fields.offset = Some(self.offset(style)?),
            LayoutElement::Fraction { trimmed: true, .. } => self.optional_fraction()?,
            LayoutElement::Fraction { digits, .. } => self.fraction(digits)?,
        }
        Some(())
    }

    fn number(&mut self, unit: TimeUnit, padding: Padding) -> Option<()> {
        if padding == Padding::Spaces {
            self.skip_spaces(unit.width() - 1);
        }
        let fewest = if padding == Padding::Zeros && unit != TimeUnit::Hour { unit.width() } else { 1 };
        let number = self.digits(fewest, unit.width())?;
        match (unit, number) {
            (TimeUnit::Month, 1..=12) => self.fields.month = Some(number),
            (TimeUnit::Day, _) => self.fields.day = Some(number),
            (TimeUnit::DayOfYear, _) => self.fields.day_of_year = Some(number),
            (TimeUnit::Hour, 0..24) | (TimeUnit::HourOfTwelve, 0..=12) => self.fields.hour = number,
            (TimeUnit::Minute, 0..60) => self.fields.minute = number,
            (TimeUnit::Second, 0..60) => self.fields.second = number,
            _ => return None,
        }
        Some(())
    }

    fn name(&mut self, names: &[&str], length: Length) -> Option<i64> {
        let (index, name) = (0..).zip(names.iter().map(|name| length.of(name))).find(|(_, name)| {
            self.rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
        })?;
        self.take(name.len()).map(|_| index)
    }

    fn offset(&mut self, style: OffsetStyle) -> Option<i64> {
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let mut seconds = self.digits(2, 2).filter(|hours| *hours <= 24)? * 3600;
        for scale in [60, 1].into_iter().take(style.parts - 1) {
            if !self.eat(style.separator) {
                return None;
            }
            seconds += self.digits(2, 2).filter(|part| *part <= 60)? * scale;
        }
        Some(sign * seconds)
    }

    fn optional_fraction(&mut self) -> Option<()> {
        match self.rest {
            [b'.' | b',', digits @ ..] if count_digits(digits) > 0 => self.fraction(count_digits(digits)),
            _ => Some(()),
        }
    }

    fn fraction(&mut self, digits: usize) -> Option<()> {
        if !self.eat(".") && !self.eat(",") {
            return None;
        }
        let kept = digits.min(9);
        let text = self.take(digits)?.get(..kept)?;
        // Go lets a sign stand for a digit, as long as the fraction is not below zero.
        let number: i32 = if matches!(text, "+" | "-") { 0 } else { text.parse().ok()? };
        self.fields.nanos = u32::try_from(number).ok()? * 10_u32.pow(9 - kept as u32);
        Some(())
    }

    fn digits(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let count = count_digits(self.rest.get(..most).unwrap_or(self.rest));
        if count < fewest { None } else { self.take(count)?.parse().ok() }
    }

    fn skip_spaces(&mut self, most: usize) {
        self.rest = &self.rest[self.rest.iter().take(most).take_while(|byte| **byte == b' ').count()..];
    }

    fn eat(&mut self, word: &str) -> bool {
        self.rest.strip_prefix(word.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        taken.to_str().ok()
    }
}

fn count_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// No list has all zone abbreviations, so Go recognises them by their shape.
fn zone_name_length(text: &[u8]) -> Option<usize> {
    match text {
        [] | [_] | [_, _] => None,
        [b'C', b'h', b'S', b'T', ..] | [b'M', b'e', b'S', b'T', ..] => Some(4),
        [b'G', b'M', b'T', rest @ ..] => Some(3 + signed_hours_length(rest).unwrap_or(0)),
        [b'+' | b'-', ..] => signed_hours_length(text),
        _ => match &text[..text.iter().take_while(|byte| byte.is_ascii_uppercase()).count()] {
            name @ ([_, _, _] | [_, _, _, b'T'] | [_, _, _, _, b'T'] | b"WITA") => Some(name.len()),
            _ => None,
        },
    }
}

fn signed_hours_length(text: &[u8]) -> Option<usize> {
    let [b'+' | b'-', rest @ ..] = text else { return None };
    let digits = &rest[..count_digits(rest)];
    (digits.to_str().ok()?.parse::<u8>().ok()? < 24).then_some(1 + digits.len())
}

impl ParsedFields {
    fn into_time(self) -> Result<Time, String> {
        let date = self.date().ok_or("day out of range")?;
        let hour = match self.hour {
            0..12 if self.after_noon => self.hour + 12,
            12 if self.before_noon => 0,
            hour => hour,
        };
        let start = midnight(self.year, date.month().into(), date.day().into());
        let wall = start + hour * 3600 + self.minute * 60 + self.second;
        let fixed = |offset: i64| Zone::Fixed { name: self.zone_name.as_str().into(), offset: offset as i32 };
        let (seconds, zone) = match (self.offset, self.zone_name.as_str()) {
            _ if self.is_utc => (wall, Zone::Utc),
            (None | Some(0), "") => (wall, Zone::Utc),
            (Some(offset), _) => (wall - offset, fixed(offset)),
            // A zone name without an offset does not shift the time, even if it is `GMT+3`.
            (None, name) => {
                let hours = name.strip_prefix("GMT").and_then(|hours| hours.parse().ok()).unwrap_or(0);
                (wall, fixed(hours * 3600))
            }
        };
        Ok(Time { seconds, nanos: self.nanos, zone })
    }

    fn date(&self) -> Option<Date> {
        let year = self.year as i16;
        let Some(day_of_year) = self.day_of_year else {
            return Date::new(year, self.month.unwrap_or(1) as i8, self.day.unwrap_or(1) as i8).ok();
        };
        let date = Date::new(year, 1, 1).ok()?.with().day_of_year(day_of_year as i16).build().ok()?;
        let agrees = |given: Option<i64>, found: i8| given.is_none_or(|given| given == i64::from(found));
        (agrees(self.month, date.month()) && agrees(self.day, date.day())).then_some(date)
    }
}
