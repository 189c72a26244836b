//! A trace's faults on a grid of file offset and time, for the files that had most.
//! `--group` does not apply, since an offset means something only within one file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::timeline::Timeline;
use crate::cli::export::{ExportError, Trace};
use crate::cli::text::printable;
use crate::log::format::escape;
use crate::trace::Fault;

const MAX_FILES: usize = 16;
const MAX_ROWS: u64 = 128;
const MAX_COLUMNS: u64 = 8192;
/// The first file's columns widen until it has no more cells than this, the second's until it has
/// half as many, the third's a third, and so on.
const MAX_CELLS: usize = 40_000;

/// A file's faults, and the lowest and highest offset among them.
pub struct FaultExtent {
    counts: HeatCounts,
    low: u64,
    high: u64,
}

pub type FaultExtents = FxHashMap<Arc<[u8]>, FaultExtent>;

/// Misses, and all faults.
type HeatCounts = [u64; 2];

fn add(sums: &mut HeatCounts, more: HeatCounts) {
    *sums = [sums[0] + more[0], sums[1] + more[1]];
}

fn place(fault: &Fault) -> Option<(&Arc<[u8]>, u64, HeatCounts)> {
    Some((&fault.area.as_ref()?.path, fault.offset()?, [fault.is_major.into(), 1]))
}

/// Reads a whole trace.
pub fn extents(trace: &mut Trace) -> Result<FaultExtents, ExportError> {
    let mut extents = FaultExtents::default();
    while let Some(fault) = trace.next_fault()? {
        let Some((path, offset, counts)) = place(&fault) else { continue };
        let new = FaultExtent { counts: [0; 2], low: offset, high: offset };
        let extent = extents.entry(path.clone()).or_insert(new);
        (extent.low, extent.high) = (extent.low.min(offset), extent.high.max(offset));
        add(&mut extent.counts, counts);
    }
    Ok(extents)
}

struct HeatMap {
    path: Arc<[u8]>,
    /// A power of two, and at least a page.
    row_bytes: u64,
    first_row: u64,
    rows: u64,
    column_ns: u64,
    max_cells: usize,
    cells: BTreeMap<(u64, u64), HeatCounts>,
}

impl HeatMap {
    fn add(&mut self, since_ns: u64, offset: u64, counts: HeatCounts) {
        // A trace that is still growing may have gone past the extent.
        let row = (offset / self.row_bytes).wrapping_sub(self.first_row);
        if row < self.rows {
            add(self.cells.entry((since_ns / self.column_ns, row)).or_default(), counts);
        }
        while self.cells.len() > self.max_cells {
            self.column_ns = self.column_ns.saturating_mul(2);
            for ((column, row), counts) in std::mem::take(&mut self.cells) {
                add(self.cells.entry((column / 2, row)).or_default(), counts);
            }
        }
    }

    fn json(&self) -> Value {
        let cells = self.cells.iter().map(|(at, sums)| json!([at.0, at.1, sums[0], sums[1]]));
        json!({
            "name": printable(&escape(&self.path)),
            "step": self.column_ns as f64 / 1e9,
            "offset": self.first_row * self.row_bytes,
            "rowBytes": self.row_bytes,
            "rows": self.rows,
            "cells": cells.collect::<Value>(),
        })
    }
}

/// Reads the trace of `extents` again. Faults outside the timeline are left out.
pub fn maps(
    trace: &mut Trace,
    extents: FaultExtents,
    timeline: &Timeline,
) -> Result<Value, ExportError> {
    let [start, length] = [timeline.start(), timeline.length()]
        .map(|time| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX));
    let mut ranked: Vec<_> = extents.into_iter().collect();
    ranked.sort_by_cached_key(|(path, extent)| (Reverse(extent.counts), path.clone()));
    let mut grids = Vec::new();
    for (path, FaultExtent { low, high, .. }) in ranked.into_iter().take(MAX_FILES) {
        let row_bytes = ((high - low) / MAX_ROWS + 1).next_power_of_two();
        let row_bytes = row_bytes.max(trace.header().page_size);
        grids.push(HeatMap {
            path,
            row_bytes,
            first_row: low / row_bytes,
            rows: high / row_bytes - low / row_bytes + 1,
            column_ns: length / MAX_COLUMNS + 1,
            max_cells: MAX_CELLS / (grids.len() + 1),
            cells: BTreeMap::new(),
        });
    }
    while let Some(fault) = trace.next_fault()? {
        if let Some((path, offset, counts)) = place(&fault)
            && let Some(since) = fault.time_ns.checked_sub(start).filter(|&since| since < length)
            && let Some(grid) = grids.iter_mut().find(|grid| grid.path == *path)
        {
            grid.add(since, offset, counts);
        }
    }
    Ok(grids.iter().map(HeatMap::json).collect())
}
