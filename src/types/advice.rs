//! What a program has told the kernel about a mapping.

use core::fmt::{self, Write};

bitflags::bitflags! {
    /// A set of advice. The log's `advice` column shows these names in lower case, joined by `+`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(crate) struct Advice: u8 {
        const RANDOM = 1;
        const SEQUENTIAL = 1 << 1;
        const WILLNEED = 1 << 2;
        const POPULATE = 1 << 3;
        const LOCKED = 1 << 4;
        const HUGEPAGE = 1 << 5;
        const NOHUGEPAGE = 1 << 6;
    }
}

impl Advice {
    /// One of these replaces the other, and `normal` ends both.
    pub const PATTERN: Self = Self::RANDOM.union(Self::SEQUENTIAL);
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (name, _) in self.iter_names() {
            f.write_str(separator)?;
            for c in name.chars() {
                f.write_char(c.to_ascii_lowercase())?;
            }
            separator = "+";
        }
        Ok(())
    }
}
