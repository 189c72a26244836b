//! What a program has told the kernel about a mapping.

use std::fmt;

/// A set of advice, as the log's `advice` column shows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Advice(u8);

impl Advice {
    pub const NONE: Self = Self(0);
    pub const RANDOM: Self = Self(1);
    pub const SEQUENTIAL: Self = Self(2);
    pub const WILLNEED: Self = Self(4);
    pub const POPULATE: Self = Self(8);
    pub const LOCKED: Self = Self(16);
    pub const HUGEPAGE: Self = Self(32);
    pub const NOHUGEPAGE: Self = Self(64);

    const NAMES: [(Self, &str); 7] = [
        (Self::RANDOM, "random"),
        (Self::SEQUENTIAL, "sequential"),
        (Self::WILLNEED, "willneed"),
        (Self::POPULATE, "populate"),
        (Self::LOCKED, "locked"),
        (Self::HUGEPAGE, "hugepage"),
        (Self::NOHUGEPAGE, "nohugepage"),
    ];

    pub fn from_bits(bits: u64) -> Self {
        Self(bits as u8 & 127)
    }

    pub fn bits(self) -> u64 {
        self.0.into()
    }

    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (_, name) in Self::NAMES.iter().filter(|(advice, _)| self.has_any(*advice)) {
            write!(f, "{separator}{name}")?;
            separator = "+";
        }
        Ok(())
    }
}
