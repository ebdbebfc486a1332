//! Generates DSA keys of 2048 and 256 bits, which `genPrivateKey` offers and our cryptography library does not.

use num_bigint::BigUint;
use num_prime::PrimalityTestConfig;
use num_prime::nt_funcs::is_prime;
use num_traits::{One, Zero};
use rand_chacha::rand_core::Rng;

/// Generates a key with new parameters, in OpenSSL's DER: a zero, then p, q, g, y and x.
pub fn generate(rng: &mut impl Rng) -> Vec<u8> {
    let numbers = numbers(rng, 2048, 256);
    yasna::construct_der(|der| {
        der.write_sequence(|sequence| {
            sequence.next().write_u8(0);
            numbers.iter().for_each(|number| sequence.next().write_bigint_bytes(&number.to_bytes_be(), true));
        })
    })
}

fn numbers(rng: &mut impl Rng, modulus_bits: u64, order_bits: u64) -> [BigUint; 5] {
    let order = prime(rng, order_bits, &2_u8.into());
    let modulus = prime(rng, modulus_bits, &(&order * 2_u8));
    let cofactor = (&modulus - 1_u8) / &order;
    let mut generator = BigUint::one();
    while generator.is_one() {
        generator = nonzero_below(rng, &modulus).modpow(&cofactor, &modulus);
    }
    let private = nonzero_below(rng, &order);
    let public = generator.modpow(&private, &modulus);
    [modulus, order, generator, public, private]
}

/// Finds a prime of exactly `bits` bits that is one more than a multiple of `step`.
fn prime(rng: &mut impl Rng, bits: u64, step: &BigUint) -> BigUint {
    loop {
        let drawn = nonzero_below(rng, &(BigUint::one() << bits));
        let candidate = &drawn - &drawn % step + 1_u8;
        if candidate.bits() == bits
            && !has_small_factor(&candidate)
            && is_prime::<BigUint>(&candidate, Some(PrimalityTestConfig::strict())).probably()
        {
            return candidate;
        }
    }
}

/// Most candidates have a small factor, which is far cheaper to find than the primality test is to run.
fn has_small_factor(number: &BigUint) -> bool {
    (3..2000_u32).step_by(2).any(|divisor| (number % divisor).is_zero())
}

/// Draws 64 bits more than the bound has, which makes the bias of the remainder negligible.
fn nonzero_below(rng: &mut impl Rng, bound: &BigUint) -> BigUint {
    let mut bytes = vec![0; bound.bits().div_ceil(8) as usize + 8];
    rng.fill_bytes(&mut bytes);
    BigUint::from_bytes_be(&bytes) % (bound - 1_u8) + 1_u8
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha20Rng;
    use rand_chacha::rand_core::SeedableRng;

    use super::*;

    #[test]
    fn the_numbers_make_a_key() {
        let [p, q, g, y, x] = numbers(&mut ChaCha20Rng::seed_from_u64(1), 256, 64);
        assert_eq!((p.bits(), q.bits()), (256, 64));
        assert!((&p % &q).is_one() && !g.is_one() && g.modpow(&q, &p).is_one());
        assert!(x < q && g.modpow(&x, &p) == y);
    }
}
