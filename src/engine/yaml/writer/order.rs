//! Sorts keys as go-yaml does, so that numbers in them count by their value.
//!
//! The order has cycles (`v2`, `v10`, `v1alpha1`), so the standard library's sort may panic on it. Helm's output then
//! varies from run to run; ours is always the same one of those.

use bstr::ByteSlice;
use unicode_general_category::{GeneralCategory, get_general_category};

use super::Dialect;
use crate::engine::value::{Str, Value};

/// Does a merge sort, which has little to do on entries that come sorted by their bytes.
pub fn sorted(mut entries: Vec<(Str, Value)>, dialect: Dialect) -> Vec<(Str, Value)> {
    if entries.is_sorted_by(|left, right| precedes(&left.0, &right.0, dialect)) {
        return entries;
    }
    let mut merged = Vec::with_capacity(entries.len());
    let mut right = sorted(entries.split_off(entries.len() / 2), dialect).into_iter().peekable();
    for left in sorted(entries, dialect) {
        merged.extend(std::iter::from_fn(|| right.next_if(|right| precedes(&right.0, &left.0, dialect))));
        merged.push(left);
    }
    merged.extend(right);
    merged
}

fn precedes(left: &[u8], right: &[u8], dialect: Dialect) -> bool {
    let mut shared = left.iter().zip(right).take_while(|(left, right)| left == right).count();
    while shared > 0 && left.get(shared).is_some_and(|byte| byte.leading_ones() == 1) {
        shared -= 1;
    }
    let prefix = &left[..shared];
    let left = &left[shared..];
    let right = &right[shared..];
    let (Some(first_left), Some(first_right)) = (left.chars().next(), right.chars().next()) else {
        return left.len() < right.len();
    };
    let mut digits_before = prefix.chars().rev().take_while(|&character| is_digit(character));
    match (is_letter(first_left), is_letter(first_right)) {
        (true, true) => first_left < first_right,
        (false, false) => {
            // Zeros inside a number are not leading zeros.
            let inside = (first_left == '0' || first_right == '0') && digits_before.any(|digit| digit != '0');
            (leading_number(left, inside), first_left) < (leading_number(right, inside), first_right)
        }
        (left_is_letter, _) if dialect == Dialect::Pretty && digits_before.next().is_some() => left_is_letter,
        (_, right_is_letter) => right_is_letter,
    }
}

/// Returns the value and the length of the text's leading digits. `after_one` counts them as if a 1 came first.
fn leading_number(text: &[u8], after_one: bool) -> (i64, usize) {
    let digits = text.chars().take_while(|&character| is_digit(character));
    digits.fold((after_one.into(), 0), |(value, length): (i64, usize), digit| {
        (value.wrapping_mul(10).wrapping_add(digit as i64 - '0' as i64), length + 1)
    })
}

fn is_letter(character: char) -> bool {
    use GeneralCategory::{LowercaseLetter, ModifierLetter, OtherLetter, TitlecaseLetter, UppercaseLetter};
    if character.is_ascii() {
        return character.is_ascii_alphabetic();
    }
    matches!(
        get_general_category(character),
        UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter
    )
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
        || !character.is_ascii() && get_general_category(character) == GeneralCategory::DecimalNumber
}
