//! Formats a time by a Go layout, which spells a format as the moment `Mon Jan 2 15:04:05 MST 2006`.

use std::io::Write;

use super::time::{Civil, Time};

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub fn format(time: &Time, mut layout: &[u8]) -> Vec<u8> {
    let civil = time.civil();
    let mut out = Vec::with_capacity(layout.len() + 16);
    while let Some((literal, element, rest)) = split(layout) {
        out.extend_from_slice(literal);
        // Writing to a vector cannot fail.
        let _ = write_element(&mut out, element, &civil);
        layout = rest;
    }
    out.extend_from_slice(layout);
    out
}

#[derive(Clone, Copy, PartialEq)]
pub enum LayoutElement {
    Year,
    YearOfCentury,
    Number(TimeUnit, Padding),
    MonthName(Length),
    WeekdayName(Length),
    /// Holds the words for before and after noon.
    Meridiem([&'static str; 2]),
    ZoneName,
    Offset(OffsetStyle),
    Fraction {
        separator: u8,
        digits: usize,
        trimmed: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum TimeUnit {
    Month,
    Day,
    DayOfYear,
    Hour,
    HourOfTwelve,
    Minute,
    Second,
}

impl TimeUnit {
    pub fn width(self) -> usize {
        if self == Self::DayOfYear { 3 } else { 2 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Padding {
    Bare,
    Zeros,
    Spaces,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Short,
    Long,
}

impl Length {
    pub fn of(self, name: &str) -> &str {
        if self == Self::Short { &name[..3] } else { name }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct OffsetStyle {
    /// The offset has 1 to 3 parts: hours, then minutes, then seconds.
    pub parts: usize,
    pub separator: &'static str,
    pub z_for_utc: bool,
}

/// Where one spelling is a prefix of another, the longer comes first.
const SPELLINGS: [(&str, LayoutElement); 23] = {
    use {LayoutElement::*, Length::*, Padding::*, TimeUnit::*};
    [
        ("January", MonthName(Long)),
        ("Jan", MonthName(Short)),
        ("Monday", WeekdayName(Long)),
        ("Mon", WeekdayName(Short)),
        ("MST", ZoneName),
        ("2006", Year),
        ("06", YearOfCentury),
        ("15", Number(Hour, Zeros)),
        ("01", Number(Month, Zeros)),
        ("1", Number(Month, Bare)),
        ("02", Number(Day, Zeros)),
        ("_2", Number(Day, Spaces)),
        ("2", Number(Day, Bare)),
        ("002", Number(DayOfYear, Zeros)),
        ("__2", Number(DayOfYear, Spaces)),
        ("03", Number(HourOfTwelve, Zeros)),
        ("3", Number(HourOfTwelve, Bare)),
        ("04", Number(Minute, Zeros)),
        ("4", Number(Minute, Bare)),
        ("05", Number(Second, Zeros)),
        ("5", Number(Second, Bare)),
        ("PM", Meridiem(["AM", "PM"])),
        ("pm", Meridiem(["am", "pm"])),
    ]
};

const OFFSET_SPELLINGS: [(&str, usize, &str); 5] =
    [("070000", 3, ""), ("07:00:00", 3, ":"), ("0700", 2, ""), ("07:00", 2, ":"), ("07", 1, "")];

/// Splits a layout into the literal text before its first element, that element, and the rest.
pub fn split(layout: &[u8]) -> Option<(&[u8], LayoutElement, &[u8])> {
    (0..layout.len()).find_map(|index| {
        let (literal, text) = layout.split_at(index);
        leading_element(text).map(|(element, rest)| (literal, element, rest))
    })
}

fn leading_element(text: &[u8]) -> Option<(LayoutElement, &[u8])> {
    match text {
        [sign @ (b'-' | b'Z'), rest @ ..] => OFFSET_SPELLINGS.iter().find_map(|&(spelling, parts, separator)| {
            let style = OffsetStyle { parts, separator, z_for_utc: *sign == b'Z' };
            Some((LayoutElement::Offset(style), rest.strip_prefix(spelling.as_bytes())?))
        }),
        [separator @ (b'.' | b','), digit @ (b'0' | b'9'), ..] => {
            let digits = text[1..].iter().take_while(|byte| *byte == digit).count();
            let rest = &text[1 + digits..];
            let element = LayoutElement::Fraction { separator: *separator, digits, trimmed: *digit == b'9' };
            (!rest.first().is_some_and(u8::is_ascii_digit)).then_some((element, rest))
        }
        _ if text.starts_with(b"_2006") => None,
        _ => SPELLINGS.iter().find_map(|&(spelling, element)| {
            let rest = text.strip_prefix(spelling.as_bytes())?;
            let starts_a_word = matches!(spelling, "Jan" | "Mon") && rest.first().is_some_and(u8::is_ascii_lowercase);
            (!starts_a_word).then_some((element, rest))
        }),
    }
}

fn write_element(out: &mut Vec<u8>, element: LayoutElement, civil: &Civil) -> std::io::Result<()> {
    let wall = civil.within_cycle;
    match element {
        LayoutElement::Year => write!(out, "{}{:04}", if civil.year < 0 { "-" } else { "" }, civil.year.abs()),
        LayoutElement::YearOfCentury => write!(out, "{:02}", civil.year.abs() % 100),
        LayoutElement::Number(unit, padding) => {
            let number = number(civil, unit);
            let width = unit.width();
            match padding {
                Padding::Bare => write!(out, "{number}"),
                Padding::Zeros => write!(out, "{number:0width$}"),
                Padding::Spaces => write!(out, "{number:width$}"),
            }
        }
        LayoutElement::MonthName(length) => write!(out, "{}", length.of(MONTHS[wall.month() as usize - 1])),
        LayoutElement::WeekdayName(length) => {
            write!(out, "{}", length.of(WEEKDAYS[wall.weekday().to_sunday_zero_offset() as usize]))
        }
        LayoutElement::Meridiem(words) => write!(out, "{}", words[usize::from(wall.hour() >= 12)]),
        LayoutElement::ZoneName if civil.abbreviation.is_empty() => {
            write_offset(out, civil.offset, OffsetStyle { parts: 2, separator: "", z_for_utc: false })
        }
        LayoutElement::ZoneName => write!(out, "{}", civil.abbreviation),
        LayoutElement::Offset(style) => write_offset(out, civil.offset, style),
        LayoutElement::Fraction { separator, digits, trimmed } => {
            let nanos = format!("{:09}", wall.subsec_nanosecond());
            let shown = &nanos[..digits.min(9)];
            match if trimmed { shown.trim_end_matches('0') } else { shown } {
                "" => Ok(()),
                shown => write!(out, "{}{shown}", char::from(separator)),
            }
        }
    }
}

pub fn number(civil: &Civil, unit: TimeUnit) -> i16 {
    let wall = civil.within_cycle;
    match unit {
        TimeUnit::Month => wall.month().into(),
        TimeUnit::Day => wall.day().into(),
        TimeUnit::DayOfYear => wall.day_of_year(),
        TimeUnit::Hour => wall.hour().into(),
        TimeUnit::HourOfTwelve => ((wall.hour() + 11) % 12 + 1).into(),
        TimeUnit::Minute => wall.minute().into(),
        TimeUnit::Second => wall.second().into(),
    }
}

fn write_offset(out: &mut Vec<u8>, offset: i32, style: OffsetStyle) -> std::io::Result<()> {
    if offset == 0 && style.z_for_utc {
        return write!(out, "Z");
    }
    let size = offset.abs();
    write!(out, "{}{:02}", if offset < 0 { '-' } else { '+' }, size / 3600)?;
    let smaller = [size / 60 % 60, size % 60];
    smaller.iter().take(style.parts - 1).try_for_each(|part| write!(out, "{}{part:02}", style.separator))
}
