//! What a trace adds to a page: finer tracks, heat maps and a flame graph, all on one grid of ticks.
//!
//! A tick starts as a thousandth of the timeline's bucket, and widens while there are too many cells.
//! A bucket stays a whole number of ticks, so the page's figures agree on any range, until a tick is
//! the longer of the two.

use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};

use super::flame::FlameStacks;
use super::heat::HeatMaps;
use super::run::PageRun;
use super::track::{Track, TrackCell, Tracks, named};
use crate::analysis::By;
use crate::cli::export::{StackNames, Trace};
use crate::cli::logs::remarks;
use crate::cli::text::counted;
use crate::log::format::escape;
use crate::trace::Fault;

const MAX_CELLS: usize = 250_000;
const TICKS_A_BUCKET: u64 = 1000;

/// The trace's tracks of the log's files and tags.
#[derive(Default)]
pub struct FineTracks {
    files: Tracks,
    tags: Tracks,
    pub unplaced: Track,
}

impl FineTracks {
    /// A trace has no cgroups.
    pub fn tracks(&self, by: By) -> Option<&Tracks> {
        match by {
            By::File => Some(&self.files),
            By::Tag => Some(&self.tags),
            _ => None,
        }
    }

    fn add(&mut self, fault: &Fault, cell: TrackCell, run: &PageRun) -> usize {
        let Some(area) = &fault.area else { return self.unplaced.add(cell) };
        let path = escape(&area.path);
        let mut added = named(&mut self.files, run.analysis.files.line_of(&path)).add(cell);
        if run.analysis.tags.has_names() {
            let tag = escape(area.tag.as_deref().unwrap_or_default());
            added += named(&mut self.tags, &tag).add(cell);
        }
        added
    }

    fn tracks_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.files.values_mut().chain(self.tags.values_mut()).chain([&mut self.unplaced])
    }
}

pub struct TracedPage {
    /// `None` if they would be no finer than the log's, or may be of other files.
    pub fine: Option<FineTracks>,
    /// A `Traced` of `assets/data.js`.
    pub json: Value,
    pub warnings: Vec<String>,
    pub is_of_the_run: bool,
}

struct TickGrid {
    /// Of a tick, in thousandths of a bucket.
    width: u64,
    cells: usize,
    fine: Option<FineTracks>,
    heat: HeatMaps,
    flame: FlameStacks,
}

impl TickGrid {
    fn widen(&mut self) {
        let factor = if [2, 20, 200].contains(&self.width) { 5 } else { 2 };
        self.width *= factor;
        self.fine.take_if(|_| self.width >= TICKS_A_BUCKET);
        let fine = self.fine.iter_mut().flat_map(FineTracks::tracks_mut);
        let tracks = fine.chain(self.heat.tracks_mut()).chain(self.flame.tracks_mut());
        self.cells = tracks.map(|track| track.widen(factor as i64)).sum();
    }
}

impl TracedPage {
    pub fn read(path: &Path, run: &PageRun) -> anyhow::Result<Self> {
        let PageRun { analysis, timeline } = run;
        let heat = HeatMaps::for_trace(&mut Trace::open(path)?)?;
        ensure!(path.is_file(), "--html reads the trace more than once; save {path:?} as a file");
        let mut trace = Trace::open(path)?;
        let header = trace.header().clone();
        let doubt = remarks::doubt_of_trace(analysis, &header);
        let shares_paths = analysis.file_names.has_renamed;
        let is_of_the_run = doubt.is_none();
        let fine = (is_of_the_run && !shares_paths).then(FineTracks::default);
        let mut grid = TickGrid { width: 1, cells: 0, fine, heat, flame: FlameStacks::default() };

        let [start, step, length] =
            [timeline.start(), timeline.step, timeline.length()].map(|time| time.as_nanos());
        let widest = TICKS_A_BUCKET * timeline.buckets() as u64;
        let (mut stacks, mut flame_places) = (StackNames::default(), Vec::new());
        let (mut outside, mut untimed) = (0, 0);
        while let Some(fault) = trace.next_fault()? {
            let since = u128::from(fault.time_ns).checked_sub(start);
            let Some(since) = since.filter(|since| *since < length) else {
                outside += 1;
                continue;
            };
            untimed += u64::from(header.has_stalls && fault.duration_ns.is_none());
            let stack = stacks.place(&fault, &mut trace);
            if stack == flame_places.len() {
                flame_places.push(grid.flame.place(stacks.folded(stack)));
            }
            let tick = since * u128::from(TICKS_A_BUCKET) / step / u128::from(grid.width);
            let cell = TrackCell::of_fault(tick as i64, &fault);
            grid.cells += grid.heat.add(&fault, cell) + grid.flame.add(flame_places[stack], cell);
            grid.cells += grid.fine.as_mut().map_or(0, |fine| fine.add(&fault, cell, run));
            while grid.cells > MAX_CELLS && grid.width < widest {
                grid.widen();
            }
        }

        let faults = |number| counted(number, "fault", "faults");
        let lacks = [
            (outside > 0, format!("left out, as outside the log's time: {}", faults(outside))),
            (untimed > 0, format!("the trace has no time for {}", faults(untimed))),
            (outside == 0 && flame_places.is_empty(), "the trace has no faults".into()),
            (shares_paths, "heat maps go by path, which here is not always one file".into()),
        ];
        let lacks = lacks.into_iter().filter_map(|(is_so, text)| is_so.then_some(text));
        let warnings = doubt.into_iter().chain(lacks).chain(stacks.lack()).chain(trace.warnings());
        let json = json!({
            "tick": timeline.step.as_secs_f64() * grid.width as f64 / TICKS_A_BUCKET as f64,
            "mark": if trace.is_whole() { "" } else { "≥" },
            "hasStalls": header.has_stalls,
            "hasMinorFaults": header.has_minor_faults,
            "hasStacks": header.has_stacks,
            "heat": grid.heat.json(),
            "withoutHeat": grid.heat.left_out,
            "flame": grid.flame.json(),
        });
        Ok(Self { fine: grid.fine, json, warnings: warnings.collect(), is_of_the_run })
    }
}
