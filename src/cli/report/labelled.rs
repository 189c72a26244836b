//! `report --labels`: naming the faults of a trace after the run.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, NamedFault, TracedTags};
use crate::log::format::escape;
use crate::model::{LabelMap, LabelTable};
use crate::sys::memory::page_size;
use crate::trace::Fault;

/// How long a pipe is waited for.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct TraceLabeller {
    table: LabelTable,
    maps: FxHashMap<Arc<[u8]>, Option<Arc<LabelMap>>>,
    tags: TracedTags,
    has_matched: bool,
}

impl TraceLabeller {
    pub fn new(labels: &Path, analysis: &Analysis) -> anyhow::Result<Self> {
        let table = LabelTable::new(crate::labels::read(labels, PATIENCE)?, page_size());
        let (maps, tags) = (FxHashMap::default(), TracedTags::new(analysis));
        Ok(Self { table, maps, tags, has_matched: false })
    }

    /// A fault that no label names keeps the tag that it was recorded with.
    pub fn add(&mut self, fault: &Fault) {
        let Some(area) = &fault.area else { return };
        let map =
            self.maps.entry(area.path.clone()).or_insert_with(|| self.table.map_for(&area.path));
        let label = map.as_ref().zip(fault.offset()).and_then(|(map, offset)| map.label_at(offset));
        self.has_matched |= label.is_some();
        let tag = label.map(|label| self.table.name(label)).or(area.tag.as_ref());
        self.tags.add(&NamedFault {
            time: Duration::from_nanos(fault.time_ns),
            path: &escape(&area.path),
            tag: tag.map(|tag| escape(tag)).as_deref(),
            is_miss: fault.is_major,
            stall_ns: fault.stall_ns(),
        });
    }

    /// Returns whether any fault got a label.
    pub fn replace_tags(self, analysis: &mut Analysis) -> bool {
        self.tags.replace_in(analysis);
        self.has_matched
    }
}
