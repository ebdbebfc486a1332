//! `addf`, `subf`, `mulf` and `divf` use this exact decimal arithmetic, in which 0.1 + 0.2 is 0.3.

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use crate::engine::functions::Result;

/// A quotient keeps this many decimal places.
const DIVISION_PLACES: i32 = 16;
const OUT_OF_RANGE: &str = "the decimal exponent is out of range";

/// The number is `digits` times ten to the power of `exponent`.
pub struct Decimal {
    digits: BigInt,
    exponent: i32,
}

impl Decimal {
    /// Returns the shortest decimal that reads back as `number`.
    pub fn from_float(number: f64) -> Result<Self> {
        Self::parse(&format!("{number:e}")).ok_or_else(|| format!("cannot create a decimal from {number}").into())
    }

    fn parse(scientific: &str) -> Option<Self> {
        let (mantissa, exponent) = scientific.split_once('e')?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse::<i32>().ok()? - i32::try_from(fraction.len()).ok()?;
        Some(Self { digits: [whole, fraction].concat().parse().ok()?, exponent })
    }

    /// Rounds to the nearest float.
    pub fn to_float(&self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }

    pub fn add(self, other: Self) -> Result<Self> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Self { digits: self.digits_at(exponent) + other.digits_at(exponent), exponent })
    }

    pub fn subtract(self, other: Self) -> Result<Self> {
        self.add(Self { digits: -other.digits, ..other })
    }

    pub fn multiply(self, other: Self) -> Result<Self> {
        let exponent = self.exponent.checked_add(other.exponent).ok_or(OUT_OF_RANGE)?;
        Ok(Self { digits: self.digits * other.digits, exponent })
    }

    /// Divides, and rounds a half in the last place away from zero.
    pub fn divide(self, divisor: Self) -> Result<Self> {
        if divisor.digits.is_zero() {
            return Err("decimal division by 0".into());
        }
        let dividend = self.multiply(Self { digits: 1.into(), exponent: DIVISION_PLACES })?;
        let exponent = dividend.exponent.min(divisor.exponent);
        let dividend = dividend.digits_at(exponent);
        let divisor = divisor.digits_at(exponent);
        let magnitude: BigInt = (dividend.abs() * 2 + divisor.abs()) / (divisor.abs() * 2);
        Ok(Self { digits: magnitude * dividend.signum() * divisor.signum(), exponent: -DIVISION_PLACES })
    }

    /// Returns the digits that this number has when it is written with `exponent`, which must not exceed its own.
    fn digits_at(&self, exponent: i32) -> BigInt {
        &self.digits * BigInt::from(10).pow(self.exponent.abs_diff(exponent))
    }
}
