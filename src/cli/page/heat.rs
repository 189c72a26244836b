//! A trace's faults by their offset in each file.
//! `--group` does not apply, since an offset means something only within one file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::names;
use super::track::{Track, TrackCell};
use crate::cli::export::{ExportError, Trace};
use crate::cli::text::printable;
use crate::log::format::escape;
use crate::trace::Fault;

/// The files share so many rows, and each gets from `MIN_ROWS` to `MAX_ROWS` of them.
const ALL_ROWS: usize = 1 << 16;
const MIN_ROWS: usize = 8;
const MAX_ROWS: usize = 128;

/// A file's misses and faults, and the lowest and highest offset among them.
struct FaultExtent {
    counts: (u64, u64),
    low: u64,
    high: u64,
}

struct HeatMap {
    /// A power of two, and at least a page.
    row_bytes: u64,
    first_row: u64,
    height: u64,
    rows: BTreeMap<u64, Track>,
}

pub struct HeatMaps {
    maps: BTreeMap<Arc<[u8]>, HeatMap>,
    /// How many files faulted too seldom to get one.
    pub left_out: usize,
}

fn place(fault: &Fault) -> Option<(&Arc<[u8]>, u64)> {
    Some((&fault.area.as_ref()?.path, fault.offset()?))
}

impl HeatMaps {
    /// Reads a whole trace, and gives empty maps that have room for its faults.
    pub fn for_trace(trace: &mut Trace) -> Result<Self, ExportError> {
        let mut extents = FxHashMap::default();
        while let Some(fault) = trace.next_fault()? {
            let Some((path, offset)) = place(&fault) else { continue };
            let new = FaultExtent { counts: (0, 0), low: offset, high: offset };
            let extent = extents.entry(path.clone()).or_insert(new);
            (extent.low, extent.high) = (extent.low.min(offset), extent.high.max(offset));
            extent.counts = (extent.counts.0 + u64::from(fault.is_major), extent.counts.1 + 1);
        }
        let mut ranked = Vec::from_iter(extents);
        ranked.sort_by_cached_key(|(path, extent)| (Reverse(extent.counts), path.clone()));
        let rows = (ALL_ROWS / ranked.len().max(1)).clamp(MIN_ROWS, MAX_ROWS);
        let left_out = ranked.len().saturating_sub(ALL_ROWS / rows);

        let page_size = trace.header().page_size;
        let map = |(path, FaultExtent { low, high, .. })| {
            let row_bytes = ((high - low) / rows as u64 + 1).next_power_of_two().max(page_size);
            let (first_row, height) = (low / row_bytes, high / row_bytes - low / row_bytes + 1);
            (path, HeatMap { row_bytes, first_row, height, rows: BTreeMap::new() })
        };
        Ok(Self { maps: ranked.into_iter().take(ALL_ROWS / rows).map(map).collect(), left_out })
    }

    /// Returns how many cells it added.
    pub fn add(&mut self, fault: &Fault, cell: TrackCell) -> usize {
        let Some((path, offset)) = place(fault) else { return 0 };
        let Some(map) = self.maps.get_mut(path) else { return 0 };
        // A trace that is still growing may have gone past the extent.
        let row = (offset / map.row_bytes).wrapping_sub(map.first_row);
        if row < map.height { map.rows.entry(row).or_default().add(cell) } else { 0 }
    }

    pub fn tracks_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.maps.values_mut().flat_map(|map| map.rows.values_mut())
    }

    /// Each as a `Heat` of `assets/data.js`.
    pub fn json(&self) -> Value {
        let shown = Vec::from_iter(self.maps.keys().map(|path| printable(&escape(path))));
        let short = names::short(&shown, names::file_name);
        let json = |(map, (name, short)): (&HeatMap, (&String, String))| {
            let rows = map.rows.iter().map(|(row, track)| json!([row, track.counts_json(0)]));
            json!({
                "name": name,
                "short": short,
                "offset": map.first_row * map.row_bytes,
                "rowBytes": map.row_bytes,
                "height": map.height,
                "rows": Value::from_iter(rows),
            })
        };
        self.maps.values().zip(shown.iter().zip(short)).map(json).collect()
    }
}
