//! Formats floats as Go's `strconv.FormatFloat` does.

use super::write_integer;

/// No float has a digit other than zero past this many places.
const EXACT_PLACES: usize = 1100;
const FRACTION_BITS: u32 = 52;

/// Appends a number in the format `b`, `e`, `E`, `f`, `g`, `G`, `x` or `X`. Without a precision it has the fewest
/// digits that read back as the same number.
pub fn write_float(output: &mut Vec<u8>, number: f64, format: u8, precision: Option<usize>) {
    if !number.is_finite() {
        let name = if number.is_nan() {
            "NaN"
        } else if number > 0.0 {
            "+Inf"
        } else {
            "-Inf"
        };
        return output.extend_from_slice(name.as_bytes());
    }
    if number.is_sign_negative() {
        output.push(b'-');
    }
    let start = output.len();
    let number = number.abs();
    match (format.to_ascii_lowercase(), precision) {
        (b'f' | b'g', None) if number < 1e6 && number as i64 as f64 == number => write_integer(output, number as i64),
        (b'f', None) => FloatDigits::new(number, None).write_plain(output),
        (b'f', Some(places)) => {
            output.extend_from_slice(format!("{number:.*}", places.min(EXACT_PLACES)).as_bytes());
            output.resize(output.len() + places.saturating_sub(EXACT_PLACES), b'0');
        }
        (b'e', _) => FloatDigits::new(number, precision).write_scientific(output),
        (b'b', _) => write_binary(output, number),
        (b'x', _) => write_hexadecimal(output, number, precision),
        _ => write_general(output, number, precision.map(|digits| digits.max(1))),
    }
    if format.is_ascii_uppercase() {
        output[start..].make_ascii_uppercase();
    }
}

fn write_general(output: &mut Vec<u8>, number: f64, digits: Option<usize>) {
    let mut decimal = FloatDigits::new(number, digits.map(|digits| digits - 1));
    while decimal.digits.len() > 1 && decimal.digits.ends_with(b"0") {
        decimal.digits.pop();
    }
    if (-4..digits.unwrap_or(6) as i64).contains(&decimal.exponent) {
        decimal.write_plain(output);
    } else {
        decimal.write_scientific(output);
    }
}

/// The number is the digits, with a point after the first, times ten to the power of `exponent`.
struct FloatDigits {
    digits: Vec<u8>,
    exponent: i64,
}

impl FloatDigits {
    fn new(number: f64, places: Option<usize>) -> Self {
        let text = match places {
            Some(places) => format!("{number:.*e}", places.min(EXACT_PLACES)),
            None => format!("{number:e}"),
        };
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let mut digits: Vec<u8> = mantissa.bytes().filter(u8::is_ascii_digit).collect();
        if let Some(places) = places {
            digits.resize(places + 1, b'0');
        }
        Self { digits, exponent: exponent.parse().unwrap_or(0) }
    }

    fn write_plain(&self, output: &mut Vec<u8>) {
        let digit = |power: i64| usize::try_from(self.exponent - power).ok().and_then(|index| self.digits.get(index));
        let lowest_power = (self.exponent + 1 - self.digits.len() as i64).min(0);
        for power in (lowest_power..=self.exponent.max(0)).rev() {
            if power == -1 {
                output.push(b'.');
            }
            output.push(digit(power).copied().unwrap_or(b'0'));
        }
    }

    fn write_scientific(&self, output: &mut Vec<u8>) {
        for (index, digit) in self.digits.iter().enumerate() {
            if index == 1 {
                output.push(b'.');
            }
            output.push(*digit);
        }
        output.extend_from_slice(format!("e{:+03}", self.exponent).as_bytes());
    }
}

/// Returns the integer and the power of two whose product is the number.
fn mantissa_and_exponent(number: f64) -> (u64, i64) {
    let fraction = number.to_bits() & ((1 << FRACTION_BITS) - 1);
    match number.to_bits() >> FRACTION_BITS {
        0 => (fraction, -1074),
        biased => (fraction | 1 << FRACTION_BITS, biased as i64 - 1075),
    }
}

fn write_binary(output: &mut Vec<u8>, number: f64) {
    let (mantissa, exponent) = mantissa_and_exponent(number);
    output.extend_from_slice(format!("{mantissa}p{exponent:+}").as_bytes());
}

fn write_hexadecimal(output: &mut Vec<u8>, number: f64, places: Option<usize>) {
    let (mut mantissa, mut exponent) = mantissa_and_exponent(number);
    let shift = mantissa.leading_zeros() - (63 - FRACTION_BITS);
    mantissa <<= shift;
    exponent = if mantissa == 0 { 0 } else { exponent + i64::from(FRACTION_BITS) - i64::from(shift) };
    if let Some(places @ 0..13) = places {
        let unit = 1 << (FRACTION_BITS as usize - 4 * places);
        let is_odd = u64::from(mantissa & unit != 0);
        mantissa = (mantissa + unit / 2 - 1 + is_odd) & !(unit - 1);
        if mantissa >> FRACTION_BITS > 1 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let digits = format!("{mantissa:014x}");
    let (whole, fraction) = digits.split_at(1);
    let mut fraction = fraction.trim_end_matches('0').to_owned();
    fraction += &"0".repeat(places.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() { "" } else { "." };
    output.extend_from_slice(format!("0x{whole}{point}{fraction}p{exponent:+03}").as_bytes());
}
