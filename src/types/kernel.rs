//! Versions of Linux, and what they count as a major fault.

/// The first two numbers of a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KernelVersion(pub u32, pub u32);

impl KernelVersion {
    /// Reads a release such as `6.1.0-50-amd64`.
    pub fn parse(release: &str) -> Option<Self> {
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// A fault counts as major if it had to be tried twice, and older kernels retry more of them.
    pub fn cached_misses(self) -> CachedMisses {
        CachedMisses {
            readahead_waits: self < Self(6, 6),
            warm_writes: (Self(5, 9)..Self(6, 0)).contains(&self),
        }
    }
}

/// The faults that a kernel counts as major although they start no read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CachedMisses {
    /// A wait for a page that readahead has asked for already.
    pub readahead_waits: bool,
    /// A write to a clean page of a shared mapping.
    pub warm_writes: bool,
}
