//! Generates random text and numbers. All are fit for passwords, and come from the render's
//! [`Entropy`](super::Entropy).

use bstr::ByteSlice;
use data_encoding::{BASE64, HEXLOWER};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::Rng;

use super::{Call, Function, FunctionError, GeneratedKind, Result, functions};
use crate::engine::value::Str;

pub static FUNCTIONS: &[Function] = functions! {
    "randAlpha" => |call: &mut Call, length: i64| text(call, length, u8::is_ascii_alphabetic),
    "randAlphaNum" => |call: &mut Call, length: i64| text(call, length, u8::is_ascii_alphanumeric),
    "randNumeric" => |call: &mut Call, length: i64| text(call, length, u8::is_ascii_digit),
    "randAscii" => |call: &mut Call, length: i64| text(call, length, |byte| (b' '..=b'~').contains(byte)),
    "randBytes" => bytes_in_base64,
    "randInt" => integer,
    "shuffle" => shuffle,
    "uuidv4" => uuid,
};

fn text(call: &mut Call, length: i64, allowed: fn(&u8) -> bool) -> Result<String> {
    let length = usize::try_from(length).unwrap_or(0);
    call.check_size(length)?;
    let alphabet: Vec<char> = (0..=127).filter(allowed).map(char::from).collect();
    password(call, length, |rng| (0..length).map(|_| alphabet[below(rng, alphabet.len() as u64) as usize]).collect())
}

fn bytes_in_base64(call: &mut Call, count: i64) -> Result<String> {
    let count = usize::try_from(count).map_err(|_| format!("cannot make {count} bytes"))?;
    call.check_size(count)?;
    password(call, count, |rng| {
        let mut bytes = vec![0; count];
        rng.fill_bytes(&mut bytes);
        BASE64.encode(&bytes)
    })
}

fn uuid(call: &mut Call) -> Result<String> {
    password(call, 16, |rng| {
        let mut bytes: [u8; 16] = array(rng);
        bytes[6] = bytes[6] & 0x0f | 0x40; // These bits say version 4.
        bytes[8] = bytes[8] & 0x3f | 0x80; // These bits say the variant of RFC 9562.
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| HEXLOWER.encode(&bytes[group])).join("-")
    })
}

/// A remembered password is kept even if its template now asks for another length, since a database may hold it.
fn password(call: &mut Call, length: usize, make: impl Fn(&mut ChaCha20Rng) -> String) -> Result<String> {
    let draw = call.draw();
    draw.value(GeneratedKind::Text, |known| known.is_empty() == (length == 0), || Ok(draw.text(make)))
}

/// Draws an integer that is at least `min` and less than `max`.
fn integer(call: &mut Call, min: i64, max: i64) -> Result<i64> {
    let span @ 1.. = max.wrapping_sub(min) else {
        return Err(format!("cannot draw from {min} up to {max}: the maximum must be above the minimum").into());
    };
    let draw = call.draw();
    let is_in_range = |known: &str| known.parse().is_ok_and(|number: i64| (min..max).contains(&number));
    let make = || Ok::<_, FunctionError>(draw.text(|rng| min.wrapping_add(below(rng, span as u64) as i64).to_string()));
    draw.value(GeneratedKind::Number, is_in_range, make)?.parse().map_err(|error| format!("{error}").into())
}

fn shuffle(call: &mut Call, text: Str) -> Result<String> {
    let draw = call.draw();
    let make = |rng: &mut ChaCha20Rng| {
        let mut characters: Vec<char> = text.chars().collect();
        for last in (1..characters.len()).rev() {
            characters.swap(last, below(rng, last as u64 + 1) as usize);
        }
        characters.into_iter().collect()
    };
    // The input is usually random itself, so a password that was taken over cannot be checked against it.
    draw.derived(GeneratedKind::Shuffle, &[&text], |_| true, || Ok(draw.text(make)))
}

pub(super) fn array<const LENGTH: usize>(rng: &mut impl Rng) -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    rng.fill_bytes(&mut bytes);
    bytes
}

/// Draws uniformly below `bound`. The few numbers that would favour small results are drawn again.
fn below(rng: &mut impl Rng, bound: u64) -> u64 {
    let fair = u64::MAX - u64::MAX % bound;
    loop {
        let number = rng.next_u64();
        if number < fair {
            return number % bound;
        }
    }
}
