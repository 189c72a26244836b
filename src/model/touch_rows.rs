//! The touch cells of an interval's rows.
//!
//! Where page tables were not read in time, resident pages count as touched, as an upper bound.

use super::file::{PageChanges, restricted};
use super::parts::Division;
use super::region::Region;
use super::regions::Regions;
use super::shapes::RegionShape;
use super::touches::{RegionTouches, TouchTracking};
use crate::types::{FaultCounts, FileKey, Pages, RegionRow, TouchCells};

/// The pages of a region that may have had their first touch without anything showing it.
pub(super) enum UnseenTouches {
    /// Touches of this file are not followed.
    NotFollowed,
    /// Neither its page tables nor its residency could be read in time.
    Unknown,
    AtMost(Pages),
}

/// What an interval adds to the touches of one file.
pub(super) struct FileTouches {
    /// For each of its regions in turn.
    pub unseen: Vec<UnseenTouches>,
    /// Pages that were loaded, now or earlier, and have had their first touch since in this interval.
    pub newly_used: Pages,
}

/// Ends the interval for the touches of a file. `shapes` are all its regions that have rows.
pub(super) fn close_file(
    regions: &mut Regions,
    key: FileKey,
    shapes: &[RegionShape],
    is_sampled: bool,
) -> FileTouches {
    if regions.touch_tracking() == TouchTracking::Off
        || !regions.is_data(&regions[shapes[0].region])
    {
        let unseen = shapes.iter().map(|_| UnseenTouches::NotFollowed).collect();
        return FileTouches { unseen, newly_used: Pages::new() };
    }
    let file = &regions.files[key];
    let changes = file.changes.as_deref().cloned().unwrap_or_default();
    let was_in_memory = &file.resident | &changes.evicted;
    let unseen: Vec<_> = shapes
        .iter()
        .map(|shape| take_unseen(regions, shape, &changes, &was_in_memory, is_sampled))
        .collect();

    let file = &mut regions.files[key];
    let usage = file.usage.get_or_insert_default();
    for unseen in &unseen {
        if let UnseenTouches::AtMost(pages) = unseen {
            usage.add_touched(pages);
        }
    }
    FileTouches { unseen, newly_used: usage.roll_over(&changes, &file.resident) }
}

/// The pages that it returns count as touched from then on.
fn take_unseen(
    regions: &mut Regions,
    shape: &RegionShape,
    changes: &PageChanges,
    was_in_memory: &Pages,
    is_sampled: bool,
) -> UnseenTouches {
    let sees_faults = regions.touch_tracking() == TouchTracking::PageTablesAndFaults;
    let region = &regions[shape.region];
    let lacks_scan = regions.is_shown(region) && lacks_scan(region, sees_faults);
    let used = shape.pages_used(regions);
    let touches = regions[shape.region].touches.get_or_insert_default();
    let candidates = match (lacks_scan, sees_faults) {
        (true, _) if !is_sampled => return UnseenTouches::Unknown,
        // Any page that was in memory may have been touched.
        (true, _) => restricted(was_in_memory, &used),
        // Nothing tells whether a page was touched before it was evicted.
        (false, false) => restricted(&changes.evicted, &used),
        (false, true) => Pages::new(),
    };
    let mut unseen = Pages::new();
    for page in candidates {
        if touches.ever.insert(page.into()) {
            unseen.insert(page);
        }
    }
    UnseenTouches::AtMost(unseen)
}

/// Whether its page tables were not read in time, and faults do not make up for that.
fn lacks_scan(region: &Region, sees_faults: bool) -> bool {
    region.touches.as_ref().is_some_and(|touches| {
        let is_covered = sees_faults && (touches.is_armed() || touches.is_current);
        let is_overlooked = region.ended_in.is_none() && !touches.was_seen && !region.is_new;
        !is_covered && (touches.has_left_unseen || is_overlooked)
    })
}

/// `unseen` is how many of the region's [`UnseenTouches`] are this row's, if that is known.
pub(super) fn cells(
    region: &Region,
    row: &RegionRow,
    is_armed: bool,
    unseen: Option<u64>,
    page_size: u64,
) -> Box<TouchCells> {
    let count = |pick: fn(&FaultCounts) -> u64| row.extras.get().map_or(0, pick);
    let is_whole = |touches: &RegionTouches| {
        !(touches.has_unseen_writes || touches.lacks_writes || touches.has_left_unseen)
    };
    let knows_writes =
        !region.was_writable || (is_armed && region.touches.as_deref().is_some_and(is_whole));
    Box::new(TouchCells {
        touched: unseen.map(|unseen| (count(|counts| counts.touched) + unseen) * page_size).into(),
        written: knows_writes.then(|| count(|counts| counts.written) * page_size).into(),
        is_exact: is_armed && unseen == Some(0) && count(|counts| counts.doubtful) == 0,
        ..TouchCells::default()
    })
}

/// A trap may have ended within the interval. It sees no write after a page's first touch.
fn trap_cells(row: &RegionRow, is_armed: bool, page_size: u64) -> Option<Box<TouchCells>> {
    let (touched, doubtful) = row.extras.get().map_or((0, 0), |c| (c.touched, c.doubtful));
    (is_armed || touched > 0).then(|| {
        let touched = (touched * page_size).into();
        Box::new(TouchCells { touched, is_exact: doubtful == 0, ..TouchCells::default() })
    })
}

/// For memory that is not a followed file: its tagged parts have cells, if they are followed.
pub(super) fn add_to_tags(
    regions: &Regions,
    shape: &RegionShape,
    division: &Division,
    rows: &mut [RegionRow],
) {
    let (region, page_size) = (&regions[shape.region], regions.page_size());
    let Some(touches) = &region.touches else { return };
    for (row, part) in rows.iter_mut().zip(division.parts.values()) {
        let is_armed = part.tagged.iter().all(|span| touches.armed.gaps(span).next().is_none());
        if regions.touch_tracking() == TouchTracking::Off {
            row.touches = trap_cells(row, is_armed && part.tagged.start().is_some(), page_size);
        } else if is_armed || touches.was_seen {
            row.touches = Some(cells(region, row, is_armed, Some(0), page_size));
        }
    }
}
