//! Plain data that the observers, the model and the writer pass to each other.

mod advice;
mod error;
mod event;
mod fault;
mod interval;
mod labels;
mod note;
mod sample;
mod spans;
mod tally;
mod touch;

pub(crate) use advice::Advice;
pub use error::Error;
pub(crate) use error::failed_to;
pub(crate) use event::{
    Backing, Baseline, Event, EventKind, ExitReport, FileId, Mapping, NewTag, Scan,
};
pub(crate) use fault::{Code, Detail, PageFault, Place, StackCopy, TraceEvent, TraceEventKind};
pub(crate) use interval::{CheckRow, CountMethod, Interval, Measure, RegionKind, RegionRow};
pub(crate) use labels::{LabelRange, Labels, MAX_NAME, Matcher};
pub(crate) use note::{Note, NoteKey, WarningCause};
pub(crate) use sample::{
    FileKey, FileTarget, MemorySample, MemoryTarget, Residency, TaskReading, Unseen,
};
pub(crate) use spans::Spans;
pub(crate) use tally::{Extras, FaultCounts, PartCounts};
pub(crate) use touch::{ScanReason, TouchCells, TouchScan};

/// A process or thread id, in the recorder's pid namespace.
pub(crate) type Pid = u32;

/// A moment on `CLOCK_MONOTONIC`, or a duration.
pub(crate) type Nanos = u64;

pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1000 * MILLISECOND;

/// A path or a name as the kernel or the program gave it: any bytes.
pub(crate) type Text = std::sync::Arc<[u8]>;

/// A set of one file's pages, by index. Pages past index 2³² (16 TiB or more) are not tracked.
pub(crate) type Pages = roaring::RoaringBitmap;

/// A mapping of at least this many bytes gets its residency baseline before it is first used.
pub(crate) const LARGE_MAPPING: u64 = 256 << 10;

/// Narrows a range of page indices to what [`Pages`] can hold.
pub(crate) fn page_range(pages: &std::ops::Range<u64>) -> std::ops::Range<u32> {
    let narrow = |page| u32::try_from(page).unwrap_or(u32::MAX);
    narrow(pages.start)..narrow(pages.end)
}

/// Adds the resident pages of a run, given as in [`Baseline`].
pub(crate) fn add_run(set: &mut Pages, pages: &std::ops::Range<u64>, resident: u128) {
    if resident == u128::MAX {
        set.insert_range(page_range(pages));
    } else if resident != 0 {
        let bits = page_range(pages).zip(0..128);
        set.extend(bits.filter(|(_, bit)| resident >> bit & 1 == 1).map(|(page, _)| page));
    }
}

/// Reads digits, and nothing else.
#[inline]
pub(crate) fn decimal(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, byte: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
