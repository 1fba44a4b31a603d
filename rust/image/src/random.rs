//! SplitMix64. A saved loader state must mean the same order in every release, and random-number
//! libraries keep the right to change their values.

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Random(u64);

/// What the numbers are for, so that no two uses share them.
#[derive(Clone, Copy)]
pub enum Purpose {
    Order,
    Crop,
    Flip,
    Substitute,
}

impl Random {
    pub fn new(purpose: Purpose, seed: u64, epoch: u64, image: usize) -> Self {
        let parts = [seed, epoch, image as u64];
        Self(parts.iter().fold(purpose as u64, |state, part| {
            Self(Self(state).next() ^ part).next()
        }))
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next()) * bound as u128) >> 64) as usize
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.next() >> 11) as f64 / (1_u64 << 53) as f64)
    }
}
