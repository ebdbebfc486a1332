//! Implements Sprig's sequences of integers.

use super::{Call, Function, Rest, Result, functions};
use crate::engine::value::List;

pub static FUNCTIONS: &[Function] = functions! {
    "until" => |call: &mut Call, end: i64| until_step(call, 0, end, direction(0, end)),
    "untilStep" => until_step,
    "seq" => sequence,
};

fn until_step(call: &mut Call, start: i64, end: i64, step: i64) -> Result<List> {
    Ok(List::of_ints(steps(call, start, end, step)?))
}

/// Works like the shell's `seq`, but prints one line. The last number is included.
fn sequence(call: &mut Call, arguments: Rest<i64>) -> Result<String> {
    let (first, step, last) = match *arguments {
        [last] => (1, direction(1, last), last),
        [first, last] => (first, direction(first, last), last),
        [first, step, last] => (first, step, last),
        _ => return Ok(String::new()),
    };
    let mut text = String::new();
    for number in steps(call, first, last.wrapping_add(direction(first, last)), step)? {
        text.push_str(&number.to_string());
        text.push(' ');
    }
    text.pop();
    Ok(text)
}

fn direction(start: i64, end: i64) -> i64 {
    if end < start { -1 } else { 1 }
}

/// Counts from `start` up or down to just before `end`. It yields nothing if `step` does not lead there.
fn steps(call: &Call, start: i64, end: i64, step: i64) -> Result<impl Iterator<Item = i64> + use<>> {
    let leads_there = step.signum() == direction(start, end);
    let count = if leads_there { start.abs_diff(end).div_ceil(step.unsigned_abs()) } else { 0 };
    call.check_size(usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(size_of::<i64>()))?;
    Ok((0..count).map(move |index| start.wrapping_add(step.wrapping_mul(index.cast_signed()))))
}
