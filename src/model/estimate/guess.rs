//! A guess at misses that samples cannot all show, scaled up from a part that they can.

/// For each of the two ways in which a file may be mapped.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Guess {
    pub if_random: f64,
    pub with_readahead: f64,
}

impl Guess {
    pub fn add(&mut self, other: Self, scale: f64) {
        self.if_random += other.if_random * scale;
        self.with_readahead += other.with_readahead * scale;
    }

    pub fn misses(self, is_random: bool) -> f64 {
        if is_random { self.if_random } else { self.with_readahead }
    }
}
