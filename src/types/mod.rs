//! Plain data that the observers, the model and the writer pass to each other.

mod advice;
mod curve;
mod error;
mod event;
mod fault;
mod interval;
mod kernel;
mod labels;
mod note;
mod pressure;
mod sample;
mod scope;
mod spans;
mod tally;
mod text;
mod touch;
mod units;
mod unseen;

pub(crate) use advice::Advice;
pub(crate) use curve::{Curve, CurveDoubt, CurveNote, CurvePoint};
pub use error::Error;
pub(crate) use error::failed_to;
pub(crate) use event::{
    Backing, Baseline, Event, EventKind, ExitReport, FileId, InspectedArea, Inspection, Mapping,
    NewTag, PopulateCall, Scan,
};
pub(crate) use fault::{Code, Detail, PageFault, Place, StackCopy, TraceEvent, TraceEventKind};
pub(crate) use interval::{CheckRow, CountMethod, Interval, Measure, RegionKind, RegionRow};
pub(crate) use kernel::{CachedMisses, KernelVersion};
pub(crate) use labels::{LabelRange, Labels, Matcher};
pub(crate) use note::{Note, NoteKey, WarningCause};
pub(crate) use pressure::Pressure;
pub(crate) use sample::{
    FileKey, FileTarget, HeldFile, Look, MappedPart, MemorySample, MemoryTarget, ProcessReads,
    Residency, TaskReading,
};
pub(crate) use scope::{Scope, ScopeCells};
pub(crate) use spans::Spans;
pub(crate) use tally::{Extras, FaultCounts, MissKind, PartCounts};
pub(crate) use text::{ShortText, as_plain, decimal, spell, switch};
pub(crate) use touch::{ScanReason, TouchCells, TouchScan};
pub(crate) use units::{LARGE_MAPPING, MAX_NAME, MILLISECOND, Nanos, Pid, SECOND};
pub(crate) use unseen::Unseen;

/// A path or a name as the kernel or the program gave it: any bytes.
pub(crate) type Text = std::sync::Arc<[u8]>;

/// A set of one file's pages, by index. Pages past index 2³² (16 TiB or more) are not tracked.
pub(crate) type Pages = roaring::RoaringBitmap;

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
