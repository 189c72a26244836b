//! Which pages stand for the rest: one in each aligned block of a file, chosen by a hash.
//!
//! A block's page is that of one of its halves. So doubling the blocks only ever drops pages, and those
//! that stay have their whole history.

use std::ops::Range;

/// Mixes all bits, which the hasher of the tables does not.
pub(super) fn scramble(value: u64) -> u64 {
    let value = (value ^ value >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 29).wrapping_mul(0xd6e8_feb8_6659_fd93);
    value ^ value >> 32
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PageChoice {
    /// A block has 2 to this power of pages.
    level: u32,
}

impl PageChoice {
    /// How many pages each chosen one stands for.
    pub fn weight(self) -> u64 {
        1 << self.level
    }

    pub fn halve(&mut self) {
        self.level += 1;
    }

    pub fn has(self, file: u64, page: u64) -> bool {
        (0..self.level).all(|level| half(file, level, page >> (level + 1)) == page >> level & 1)
    }

    pub fn within(self, file: u64, pages: Range<u64>) -> impl Iterator<Item = u64> {
        let blocks = pages.start >> self.level..pages.end.div_ceil(self.weight());
        blocks.filter_map(move |mut block| {
            for level in (0..self.level).rev() {
                block = block << 1 | half(file, level, block);
                if block << level >= pages.end || (block + 1) << level <= pages.start {
                    return None;
                }
            }
            Some(block)
        })
    }
}

/// Which half of a block has its page. The halves are blocks of `level`.
fn half(file: u64, level: u32, block: u64) -> u64 {
    scramble(file ^ (block << 6 | u64::from(level))) & 1
}
