//! Why a file's residency cannot be told.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unseen {
    /// `mincore` would call every page resident.
    Withheld,
    /// Deleted, renamed or out of reach.
    NotOpened,
    /// A device, or another thing without a page cache of its own.
    NotRegular,
}
