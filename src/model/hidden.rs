//! A file whose cache cannot be seen, as another user's. The pages in the program's page tables are the
//! least that is in memory.

use super::mappings::Mappings;
use super::shapes::segments;
use crate::types::{
    FileKey, FileTarget, Look, MILLISECOND, MappedPart, Nanos, Pages, SECOND, Spans,
};

/// How many of a file's mappings have their page tables read.
const MAX_PAGE_TABLES: usize = 8;
const MAX_FOLLOWED: usize = 64;
const FIRST_PAUSE: Nanos = 5 * MILLISECOND;

#[derive(Debug, Default)]
pub(super) struct HiddenFile {
    /// The fullest look of this interval. A later one may have come after `munmap`.
    pub look: Option<Pages>,
    /// How many pages the latest interval with a look found.
    found_before: u64,
    /// Of the bytes that the program has read, the pages that it was given; and whether it got any last time.
    pub pages_read: u64,
    pub was_loading: bool,
}

impl HiddenFile {
    pub fn take_look(&mut self, pages: &Pages) {
        if self.look.as_ref().is_none_or(|look| look.len() <= pages.len()) {
            self.look = Some(pages.clone());
        }
    }

    pub fn has_changed(&self) -> bool {
        self.look.as_ref().is_some_and(|look| look.len() != self.found_before)
    }

    /// Whether a scan may be under way, which after its first miss takes no other.
    pub fn may_be_scanned(&self) -> bool {
        let has_grown = self.look.as_ref().map(|look| look.len() > self.found_before);
        self.pages_read > 0 && has_grown.unwrap_or(self.was_loading)
    }

    pub fn roll_over(&mut self) {
        self.found_before = self.look.take().map_or(self.found_before, |look| look.len());
    }
}

/// Page tables end with their process, so a short program's are read before the interval's end too:
/// often at first, and then ever less.
#[derive(Debug, Default)]
pub(super) struct EarlyLooks(Vec<EarlyLook>);

#[derive(Debug)]
struct EarlyLook {
    key: FileKey,
    due_at: Nanos,
    pause: Nanos,
}

impl EarlyLooks {
    pub fn add(&mut self, key: FileKey) {
        if self.0.len() < MAX_FOLLOWED {
            self.0.push(EarlyLook { key, due_at: 0, pause: FIRST_PAUSE });
        }
    }

    pub fn take_due(&mut self, mappings: &Mappings, now: Nanos) -> Vec<FileTarget> {
        let is_mapped = |key| mappings.regions.files.get(key).is_some_and(|file| file.regions > 0);
        self.0.retain(|look| look.pause < SECOND && is_mapped(look.key));
        let mut targets = Vec::new();
        for look in self.0.iter_mut().filter(|look| look.due_at <= now) {
            (look.due_at, look.pause) = (now + look.pause, look.pause + look.pause / 4);
            targets.push(page_tables(mappings, look.key));
        }
        targets
    }

    pub fn due_at(&self) -> Option<Nanos> {
        self.0.iter().map(|look| look.due_at).min()
    }
}

/// The looks that stand in for those of these samples that are known to fail.
pub(super) fn surveys(mappings: &Mappings, samples: &[FileTarget]) -> Vec<FileTarget> {
    let is_hidden = |target: &&FileTarget| {
        target.look == Look::Whole && mappings.regions.files[target.key].hidden.is_some()
    };
    samples.iter().filter(is_hidden).map(|target| page_tables(mappings, target.key)).collect()
}

pub(super) fn page_tables(mappings: &Mappings, key: FileKey) -> FileTarget {
    let (regions, mut parts, mut offsets) = (&mappings.regions, Vec::new(), Spans::default());
    let own = regions.of_file(key).flat_map(|region| segments(mappings, region));
    let own = own.map(|segment| (regions[segment.region].pid, segment));
    let inherited = mappings
        .processes
        .values()
        .flat_map(|process| process.inherited_segments(key).map(|segment| (process.pid, segment)));
    for (pid, segment) in own.chain(inherited).take(MAX_PAGE_TABLES) {
        let addresses = segment.addresses();
        parts.push(MappedPart { pid, addresses, offset: segment.offset });
        offsets.insert(segment.offsets());
    }
    let whole = regions.files[key].target(key, 0, 0..0, offsets.pages(regions.page_size()));
    FileTarget { look: Look::PageTables(parts), ..whole }
}
