//! First touches and writes.

use std::ops::Range;

use super::Measure;

/// One reading of the page tables of a range of addresses.
#[derive(Clone, Debug)]
pub(crate) struct TouchScan {
    pub range: Range<u64>,
    pub reason: ScanReason,
    /// Pages that are mapped because they were touched.
    pub touched: Vec<Range<u64>>,
    /// Pages that are mapped, perhaps only along with a neighbour or in advance.
    pub doubtful: Vec<Range<u64>>,
    /// Since the scan before.
    pub written: Vec<Range<u64>>,
    /// Some of the range could not tell them, which matters only if it has become writable.
    pub lacks_writes: bool,
}

impl TouchScan {
    pub fn new(range: Range<u64>, reason: ScanReason) -> Self {
        let (touched, doubtful, written) = <_>::default();
        Self { range, reason, touched, doubtful, written, lacks_writes: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScanReason {
    /// From now on, touches and writes there can be told exactly.
    Armed,
    /// From now on they cannot.
    Disarmed,
    /// The range is about to be unmapped.
    Last,
    Other,
}

/// A row's cells, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TouchCells {
    pub touched: Measure,
    pub written: Measure,
    pub loaded_touched: Measure,
    pub is_exact: bool,
}

impl TouchCells {
    /// Whether any page was touched or written.
    pub fn is_any(&self) -> bool {
        [self.touched, self.written, self.loaded_touched].iter().any(|cell| cell.get() > Some(0))
    }
}
