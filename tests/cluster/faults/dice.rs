//! This module makes random choices from a seed, so that a run can be repeated.

use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// Returns separate dice for another thread, so that its timing does not affect this thread's choices.
    pub fn another(&mut self) -> Self {
        Self::new(self.0.next_u64())
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.0.next_u32() as usize % choices.len()]
    }

    pub fn shuffled<T, const N: usize>(&mut self, mut all: [T; N]) -> [T; N] {
        all.sort_by_cached_key(|_| self.0.next_u64());
        all
    }

    pub fn duration(&mut self, longest: Duration) -> Duration {
        longest.mul_f64(f64::from(self.0.next_u32()) / f64::from(u32::MAX))
    }
}
