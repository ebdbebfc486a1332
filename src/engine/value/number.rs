//! Parses numbers in Go's syntax, as `strconv` does.

/// Parses a signed integer whose prefix (`0x`, `0o`, `0b` or `0`) gives its base.
pub fn parse_int(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    let magnitude = i128::from(parse_uint(digits)?);
    i64::try_from(if negative { -magnitude } else { magnitude }).ok()
}

/// Works like [`parse_int`], but allows no sign.
pub fn parse_uint(text: &[u8]) -> Option<u64> {
    let (base, digits) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'o' | b'O', digits @ ..] => (8, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    if digits.is_empty() || !underscores_separate_digits(text) {
        return None;
    }
    digits.iter().filter(|byte| **byte != b'_').try_fold(0_u64, |number, byte| {
        number.checked_mul(base.into())?.checked_add(char::from(*byte).to_digit(base)?.into())
    })
}

/// Parses a decimal or hexadecimal float, `inf`, `infinity` or `nan`. A number too large for a `float64` is refused.
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let (negative, unsigned) = split_sign(text);
    let is = |word: &str| unsigned.eq_ignore_ascii_case(word.as_bytes());
    let magnitude = match unsigned {
        _ if is("inf") || is("infinity") => f64::INFINITY,
        _ if is("nan") && unsigned.len() == text.len() => f64::NAN,
        [b'0'..=b'9' | b'.', ..] if underscores_separate_digits(unsigned) => {
            let plain = str::from_utf8(unsigned).ok()?.replace('_', "").to_ascii_lowercase();
            let number = plain.strip_prefix("0x").map_or_else(|| plain.parse().ok(), parse_hexadecimal_float);
            number.filter(|number| number.is_finite())?
        }
        _ => return None,
    };
    Some(if negative { -magnitude } else { magnitude })
}

fn parse_hexadecimal_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (negative, exponent) = split_sign(exponent.as_bytes());
    if whole.len() + fraction.len() == 0 || exponent.is_empty() {
        return None;
    }
    let exponent = exponent
        .iter()
        .try_fold(0, |sum: i64, byte| Some((sum * 10 + i64::from(char::from(*byte).to_digit(10)?)).min(1 << 40)))?;
    let mut exponent = if negative { -exponent } else { exponent } - 4 * fraction.len() as i64;
    let mut bits = 0_u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if bits >> 60 == 0 {
            bits = bits << 4 | digit;
        } else {
            // Digits past a float's precision only decide the rounding.
            bits |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    // This scales in two steps, because the whole power of two may be out of range while the product is not.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    Some(bits as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// Tells whether each `_` stands between two digits, or between a base prefix and a digit.
fn underscores_separate_digits(text: &[u8]) -> bool {
    let prefix = match text {
        [b'0', letter, ..] => letter.to_ascii_lowercase(),
        _ => 0,
    };
    let is_digit = |byte: &u8| byte.is_ascii_digit() || prefix == b'x' && byte.is_ascii_hexdigit();
    (0..text.len()).filter(|position| text[*position] == b'_').all(|position| {
        let follows_prefix = position == 2 && b"xob".contains(&prefix);
        (follows_prefix || text[..position].last().is_some_and(is_digit))
            && text.get(position + 1).is_some_and(is_digit)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers() {
        let valid = [("0", 0), ("-12", -12), ("+0x_fF", 255), ("010", 8), ("0o17", 15), ("0b11", 3), ("1_000", 1000)];
        for (text, expected) in valid.into_iter().chain([("-9223372036854775808", i64::MIN)]) {
            assert_eq!(parse_int(text.as_bytes()), Some(expected), "{text}");
        }
        for text in ["", "-", "0x", "08", "_1", "1_", "1__0", "1.0", "--1", " 1", "9223372036854775808"] {
            assert_eq!(parse_int(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn floats() {
        let valid =
            [("1.", 1.0), ("-.5", -0.5), ("1_0E2", 1e3), ("0x1.8p1", 3.0), ("0x1p-1074", 5e-324), ("010", 10.0)];
        for (text, expected) in valid.into_iter().chain([("-Inf", f64::NEG_INFINITY), ("1e-999", 0.0)]) {
            assert_eq!(parse_float(text.as_bytes()), Some(expected), "{text}");
        }
        for text in ["", ".", "1e", "0x1", "0xp1", "1e999", "+nan", "1_.0", "+-1", "infinit"] {
            assert_eq!(parse_float(text.as_bytes()), None, "{text}");
        }
    }
}
