//! The cells of one row, and splitting a line that has no quotes into them.

/// The cells lie in `bytes`, each followed by one byte that is no part of it.
pub(crate) struct SplitRow {
    bytes: Vec<u8>,
    /// Where each cell starts, and where one more would.
    starts: Vec<usize>,
}

impl SplitRow {
    pub(super) fn new() -> Self {
        Self { bytes: Vec::new(), starts: vec![0] }
    }

    pub(super) fn set<'a>(&mut self, cells: impl IntoIterator<Item = &'a [u8]>) {
        self.bytes.clear();
        self.starts.truncate(1);
        for cell in cells {
            self.bytes.extend(cell);
            self.bytes.push(0);
            self.starts.push(self.bytes.len());
        }
    }

    /// `line` has neither a quote nor its line break. Separators are too close together for `memchr`,
    /// so this looks at eight bytes at a time.
    pub(super) fn split(&mut self, line: &[u8], separator: u8) {
        self.bytes.clear();
        self.bytes.extend_from_slice(line);
        self.bytes.push(separator);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), !separator);
        self.starts.truncate(1);
        for (index, word) in self.bytes.as_chunks().0.iter().enumerate() {
            let mut found = matching_bytes(*word, separator);
            while found != 0 {
                self.starts.push(index * 8 + found.trailing_zeros() as usize / 8 + 1);
                found &= found - 1;
            }
        }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// A cell, which is empty past the last.
    #[inline]
    pub fn get(&self, place: usize) -> &[u8] {
        match self.starts.get(place..place + 2) {
            Some(&[start, next]) if next > start + 1 => &self.bytes[start..next - 1],
            _ => &[],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|place| self.get(place))
    }
}

/// The highest bit of each byte of `word` that equals `byte`.
fn matching_bytes(word: [u8; 8], byte: u8) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    let difference = u64::from_le_bytes(word) ^ u64::from_le_bytes([byte; 8]);
    // The sum carries into a byte's highest bit if any lower one is set.
    !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn a_line_splits_as_the_standard_library_splits_it(
            line in vec(prop_oneof![Just(b','), Just(b',' | 0x80), any::<u8>()], 0..40),
        ) {
            let mut row = SplitRow::new();
            row.split(&line, b',');
            assert!(row.iter().eq(line.split(|byte| *byte == b',')));
        }
    }
}
