//! Why a file's residency cannot be told.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unseen {
    /// `mincore` would call every page resident.
    Withheld,
    /// A sandbox does not allow `mincore`.
    Denied,
    /// Opening it would break a write lease, for which the holder is sent `SIGIO`.
    Leased,
    /// Opening or mapping a file there can empty its cache.
    OnFuse,
    /// A privileged recorder asks nothing of a server or a daemon, which might never answer.
    NotLocal,
    /// Deleted, renamed or out of reach.
    NotOpened,
    /// A device, or another thing without a page cache of its own.
    NotRegular,
}
