//! Implements Sprig's arithmetic. Every operand is cast first, and integers wrap around.

mod decimal;

use std::cmp::{self, Ordering};

use self::decimal::Decimal;
use super::cast::{to_float, to_int};
use super::{Function, Int64, Rest, Result, functions};
use crate::engine::value::Value;

pub static FUNCTIONS: &[Function] = functions! {
    "add" => |terms: Rest<Value>| fold(Value::Int(0), &terms, i64::wrapping_add),
    "add1" => |term: Value| fold(term, &[Value::Int(1)], i64::wrapping_add),
    "sub" => |left: Value, right: Value| fold(left, &[right], i64::wrapping_sub),
    "mul" => |first: Value, others: Rest<Value>| fold(first, &others, i64::wrapping_mul),
    "div" => |left: Value, right: Value| divide(left, right, i64::wrapping_div),
    "mod" => |left: Value, right: Value| divide(left, right, i64::wrapping_rem),
    "max" | "biggest" => |first: Value, others: Rest<Value>| fold(first, &others, cmp::max),
    "min" => |first: Value, others: Rest<Value>| fold(first, &others, cmp::min),
    "addf" => |terms: Rest<Value>| fold_decimals(Value::Int(0), &terms, Decimal::add),
    "add1f" => |term: Value| fold_decimals(term, &[Value::Int(1)], Decimal::add),
    "subf" => |first: Value, others: Rest<Value>| fold_decimals(first, &others, Decimal::subtract),
    "mulf" => |first: Value, others: Rest<Value>| fold_decimals(first, &others, Decimal::multiply),
    "divf" => |first: Value, others: Rest<Value>| fold_decimals(first, &others, Decimal::divide),
    "maxf" => |first: Value, others: Rest<Value>| extreme(first, &others, Ordering::Greater),
    "minf" => |first: Value, others: Rest<Value>| extreme(first, &others, Ordering::Less),
    "floor" => |number: Value| to_float(&number).floor(),
    "ceil" => |number: Value| to_float(&number).ceil(),
    "round" => round,
};

fn fold(first: Value, others: &[Value], operation: fn(i64, i64) -> i64) -> Int64 {
    Int64(others.iter().map(to_int).fold(to_int(&first), operation))
}

fn divide(dividend: Value, divisor: Value, operation: fn(i64, i64) -> i64) -> Result<Int64> {
    match to_int(&divisor) {
        0 => Err("integer divide by zero".into()),
        divisor => Ok(Int64(operation(to_int(&dividend), divisor))),
    }
}

fn fold_decimals(first: Value, others: &[Value], operation: fn(Decimal, Decimal) -> Result<Decimal>) -> Result<f64> {
    let decimal = |value| Decimal::from_float(to_float(value));
    Ok(others.iter().try_fold(decimal(&first)?, |left, right| operation(left, decimal(right)?))?.to_float())
}

/// Returns the largest or smallest number. As in Go, NaN wins over all but the infinity on that side, and -0 is less
/// than 0.
fn extreme(first: Value, others: &[Value], side: Ordering) -> f64 {
    let infinity = if side.is_gt() { f64::INFINITY } else { f64::NEG_INFINITY };
    others.iter().map(to_float).fold(to_float(&first), |best, next| match next.total_cmp(&best) {
        _ if best == infinity || next == infinity => infinity,
        _ if best.is_nan() || next.is_nan() => f64::NAN,
        order if order == side => next,
        _ => best,
    })
}

/// Rounds up if the fraction is at least `threshold`, by default a half. So Sprig always rounds a negative number down.
fn round(number: Value, places: i64, threshold: Rest<f64>) -> f64 {
    let scale = power_of_ten(places);
    let scaled = to_float(&number) * scale;
    let is_up = scaled.fract() >= threshold.first().copied().unwrap_or(0.5);
    (if is_up { scaled.ceil() } else { scaled.floor() }) / scale
}

/// Computes the power by repeated squaring, to get the rounding errors of Go's `math.Pow`. The powers of two are kept
/// apart, so that nothing overflows on the way to a tiny result.
fn power_of_ten(exponent: i64) -> f64 {
    let power = |base: f64| {
        let squares = std::iter::successors(Some(base), |square| Some(square * square));
        let bits = (0..u64::BITS).map(|bit| exponent.unsigned_abs() >> bit & 1 == 1);
        let product: f64 = squares.zip(bits).filter_map(|(square, is_set)| is_set.then_some(square)).product();
        if exponent < 0 { product.recip() } else { product }
    };
    power(5.0) * power(2.0)
}
