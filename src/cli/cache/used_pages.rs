//! Which pages of each file a recorded run may have used.
//!
//! A fault names one page, but the kernel may have brought in its neighbours too, and the program then
//! used those without a fault.
//!
//! So a miss stands for its readahead window, or for its fault-around window if the trace has minor
//! faults too. Under the advice `random`, or with exact touches, it stands for its own page.

use std::sync::Arc;

use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;

use crate::cli::export::{ExportError, Trace};
use crate::types::{Mapping, Spans};

/// The kernel's default. The window is aligned by address.
const FAULT_AROUND: u64 = 64 << 10;

/// Pages go by their index.
#[derive(Default)]
pub(super) struct UsedPages {
    /// The file's length when it last faulted, as far as the recorder knew.
    pub size: Option<u64>,
    /// It is an executable or a library, which never has advice.
    is_code: bool,
    faulted: RoaringTreemap,
    mapped_around: RoaringTreemap,
    /// Misses that may have read a window around them.
    read_around: RoaringTreemap,
}

type FilePath = Arc<[u8]>;

/// Each file's used pages, in order of first fault.
pub(super) fn read(trace: &mut Trace) -> Result<Vec<(FilePath, UsedPages)>, ExportError> {
    let (page_size, has_minor_faults) = (trace.header().page_size, trace.header().has_minor_faults);
    let has_touches = trace.header().notes.iter().any(|(key, _)| key == "touches");
    let (mut files, mut places) = (Vec::<(_, UsedPages)>::new(), FxHashMap::default());
    while let Some(fault) = trace.next_fault()? {
        let Some((area, offset)) = fault.area.as_ref().zip(fault.offset()) else { continue };
        let place = *places.entry(area.path.clone()).or_insert_with(|| {
            files.push((area.path.clone(), UsedPages::default()));
            files.len() - 1
        });
        let used = &mut files[place].1;
        used.size = area.file.as_ref().and_then(|file| file.size).or(used.size);
        used.is_code |= area.protection & Mapping::EXECUTABLE != 0;
        used.faulted.insert(offset / page_size);
        // A miss maps its neighbours too, if readahead has brought them.
        let is_windowed = fault.is_major && !area.is_random;
        let sees_minor = has_minor_faults || has_touches;
        if (!fault.is_major || (is_windowed && sees_minor)) && !area.is_armed {
            let start = offset.saturating_sub(fault.address % FAULT_AROUND);
            used.mapped_around.insert_range(
                start / page_size..start.saturating_add(FAULT_AROUND).div_ceil(page_size),
            );
        } else if is_windowed && !sees_minor {
            used.read_around.insert(offset / page_size);
        }
    }
    Ok(files)
}

impl UsedPages {
    /// The bytes to load of a file of this size, and whether they are more than the pages that faulted.
    pub fn bytes(&self, page_size: u64, readahead_bytes: u64, size: u64) -> (Spans, bool) {
        let mut pages = &self.faulted | &self.mapped_around;
        let half = readahead_bytes / page_size / 2;
        // Misses that lie within each other's windows show advice that no hook saw. In code they are
        // usual, since a window ends with its segment and may not be read whole.
        let pairs = self.read_around.iter().zip(self.read_around.iter().skip(1));
        let close = pairs.filter(|(page, next)| next - page < half).count() as u64;
        if self.is_code || close * 2 <= self.read_around.len() {
            // Code that runs on into a window's end has the next ones read, with no miss.
            let ahead = if self.is_code { 5 * half } else { half };
            for page in &self.read_around {
                pages.insert_range(page.saturating_sub(half)..page + ahead);
            }
        }
        let offsets = pages
            .iter()
            .map(|page| page.saturating_mul(page_size))
            .take_while(|offset| *offset < size);
        (
            offsets.map(|at| at..at.saturating_add(page_size).min(size)).collect(),
            pages.len() > self.faulted.len(),
        )
    }
}
