//! DSA keys of 2048 and 256 bits, which `genPrivateKey` offers and our cryptography library does not.

use num_bigint::BigUint;
use num_traits::{One, Zero};
use rand_chacha::rand_core::Rng;

/// What FIPS 186-4 asks for at these sizes.
const MILLER_RABIN_ROUNDS: usize = 56;

/// A new key with new parameters, in OpenSSL's DER: a zero, then p, q, g, y and x.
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

/// A prime of exactly `bits` that is one more than a multiple of `step`.
fn prime(rng: &mut impl Rng, bits: u64, step: &BigUint) -> BigUint {
    loop {
        let drawn = nonzero_below(rng, &(BigUint::one() << bits));
        let candidate = &drawn - &drawn % step + 1_u8;
        if candidate.bits() == bits && is_probably_prime(rng, &candidate) {
            return candidate;
        }
    }
}

/// For large odd numbers.
fn is_probably_prime(rng: &mut impl Rng, number: &BigUint) -> bool {
    let minus_one = number - 1_u8;
    let twos = minus_one.trailing_zeros().unwrap_or_default();
    let passes_round = |_| {
        let power = nonzero_below(rng, number).modpow(&(&minus_one >> twos), number);
        let mut squares = std::iter::successors(Some(power.clone()), |last| Some(last * last % number));
        power.is_one() || squares.by_ref().take(twos as usize).any(|square| square == minus_one)
    };
    (3..2000_u32).step_by(2).all(|divisor| !(number % divisor).is_zero()) && (0..MILLER_RABIN_ROUNDS).all(passes_round)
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

    #[test]
    fn a_product_of_large_primes_is_no_prime() {
        let rng = &mut ChaCha20Rng::seed_from_u64(1);
        let [first, second] = [89, 127].map(|exponent| (BigUint::one() << exponent) - 1_u8);
        assert!(is_probably_prime(rng, &first) && is_probably_prime(rng, &second));
        assert!(!is_probably_prime(rng, &(first * second)));
    }
}
