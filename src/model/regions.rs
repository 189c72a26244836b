//! Regions, from their mapping to their last row.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::claims::Claim;
use super::files::MappedFiles;
use super::parts::Tagged;
use super::space::Segment;
use super::tags::AddressTag;
use super::touches::{RegionTouches, TouchTracking};
use crate::types::{Advice, Backing, Extras, FileKey, Mapping, Measure, Nanos, Pid, Spans, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RegionKey(u32);

impl RegionKey {
    /// Below [`Regions::capacity`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a region's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum RegionSource {
    File(FileKey),
    Heap,
    Stack,
    Anonymous,
}

impl RegionSource {
    pub fn file(self) -> Option<FileKey> {
        if let Self::File(key) = self { Some(key) } else { None }
    }
}

/// One mapping of one process. It keeps its identity when it is split, shrunk, grown or moved.
#[derive(Debug)]
pub(super) struct Region {
    pub pid: Pid,
    pub source: RegionSource,
    /// A file with several names goes by the one that it was mapped under.
    pub path: Option<Text>,
    /// Given with its first row.
    pub number: Measure,
    pub advice: Advice,
    pub mapped_bytes: u64,
    /// In this interval, with those of its tagged parts.
    pub misses: u64,
    /// Of its untagged part.
    pub extras: Extras,
    pub tagged: Option<Box<Tagged>>,
    pub touches: Option<Box<RegionTouches>>,
    /// Offsets that were unmapped in this interval, and the address of the lowest of them.
    pub unmapped: Spans,
    pub unmapped_address: u64,
    /// The process's name at the moment when the region ended.
    pub ended_in: Option<Text>,
    pub is_new: bool,
    pub is_inherited: bool,
    pub is_folded: bool,
    pub has_changed: bool,
    pub has_moved: bool,
    pub was_sampled: bool,
    pub was_writable: bool,
}

impl Region {
    /// Keeps in mind, until the interval's end, what a tag named that has ended.
    pub fn keep_ended(&mut self, claim: Claim<Text>) {
        self.tagged.get_or_insert_default().keep_ended(claim);
    }
}

#[derive(Debug)]
pub(super) struct Regions {
    slab: Slab<Region>,
    /// Regions that began and ended in this interval. Later ones of their kind are folded into them.
    folds: FxHashMap<(Pid, RegionSource), RegionKey>,
    pub files: MappedFiles,
    page_size: u64,
    touch_tracking: TouchTracking,
}

impl Regions {
    pub fn new(files: MappedFiles, page_size: u64, touch_tracking: TouchTracking) -> Self {
        Self { slab: Slab::new(), folds: <_>::default(), files, page_size, touch_tracking }
    }

    pub fn page_size(&self) -> u64 {
        self.page_size
    }

    pub fn touch_tracking(&self) -> TouchTracking {
        self.touch_tracking
    }

    pub fn source_of(&self, backing: &Backing) -> Option<RegionSource> {
        Some(match backing {
            Backing::File { id, path } => RegionSource::File(self.files.find(id, path)?),
            Backing::Heap => RegionSource::Heap,
            Backing::Stack => RegionSource::Stack,
            Backing::Anonymous => RegionSource::Anonymous,
        })
    }

    /// Whether a report of the place where a region lies can be of that region.
    pub fn may_be(&self, key: RegionKey, backing: &Backing) -> bool {
        match (self[key].source, backing) {
            (RegionSource::File(file), Backing::File { id, path }) => {
                self.files[file].is_still(id, path)
            }
            (source, _) => Some(source) == self.source_of(backing),
        }
    }

    /// A region for `area`, with nothing mapped yet.
    pub fn create(&mut self, pid: Pid, area: &Mapping, time: Nanos) -> RegionKey {
        let Mapping { backing, addresses, offset, .. } = area;
        let Backing::File { id, path } = backing else {
            return self.add(pid, self.source_of(backing).unwrap_or(RegionSource::Anonymous), None);
        };
        let end = offset.saturating_add(addresses.end - addresses.start);
        let key =
            self.files.mapped(pid, id, path, offset / self.page_size..end / self.page_size, time);
        let other_name = (self.files[key].path != *path).then(|| path.clone());
        self.add(pid, RegionSource::File(key), other_name)
    }

    /// A forked child's copy of a region, with nothing mapped yet.
    pub fn inherit(&mut self, parent: RegionKey, pid: Pid) -> RegionKey {
        let Region { source, ref path, advice, was_writable, .. } = self[parent];
        let key = self.add(pid, source, path.clone());
        let region = &mut self[key];
        // Locks are not inherited.
        region.advice = advice.difference(Advice::LOCKED);
        region.is_inherited = true;
        region.was_writable = was_writable;
        if let Some(touches) = &mut region.touches {
            touches.is_current = true;
        }
        key
    }

    fn add(&mut self, pid: Pid, source: RegionSource, path: Option<Text>) -> RegionKey {
        if let Some(file) = source.file() {
            self.files[file].regions += 1;
        }
        RegionKey(
            self.slab.insert(Region {
                pid,
                source,
                path,
                number: Measure::NONE,
                advice: Advice::empty(),
                mapped_bytes: 0,
                misses: 0,
                extras: Extras::default(),
                tagged: None,
                unmapped: Spans::default(),
                unmapped_address: 0,
                ended_in: None,
                is_new: true,
                is_inherited: false,
                is_folded: false,
                has_changed: false,
                has_moved: false,
                was_sampled: false,
                was_writable: false,
                touches: (source.file().is_some() && self.touch_tracking != TouchTracking::Off)
                    .then(Box::default),
            }) as u32,
        )
    }

    /// Whether it maps a file that the program asked for, and not its code.
    pub fn is_data(&self, region: &Region) -> bool {
        let file = region.source.file().map(|file| &self.files[file]);
        file.is_some_and(|file| !file.is_background || file.labels.is_some())
    }

    /// Whether the region is one that has rows.
    pub fn is_shown(&self, region: &Region) -> bool {
        let is_brief_copy = region.is_inherited && region.is_new && region.mapped_bytes == 0;
        region.misses > 0
            || region.extras.is_some()
            || region.tagged.as_ref().is_some_and(|tagged| !tagged.counts.is_empty())
            || region.number != Measure::NONE
            || ((region.tagged.is_some() || self.is_data(region)) && !is_brief_copy)
    }

    /// Its path as the log gives it.
    pub fn path_of(&self, key: RegionKey) -> Text {
        static NAMES: LazyLock<[Text; 3]> =
            LazyLock::new(|| ["[heap]", "[stack]", "[anon]"].map(|name| name.as_bytes().into()));
        match self[key].source {
            RegionSource::File(file) => {
                let file = &self.files[file];
                file.shown_path(self[key].path.as_ref().unwrap_or(&file.path))
            }
            RegionSource::Heap => NAMES[0].clone(),
            RegionSource::Stack => NAMES[1].clone(),
            RegionSource::Anonymous => NAMES[2].clone(),
        }
    }

    /// Gives `misses` to the tag at an address or the label at its offset, whichever is smaller.
    /// Returns that part's other counts, and its name.
    pub fn extras_at(
        &mut self,
        key: RegionKey,
        offset: u64,
        tag: Option<&AddressTag>,
        misses: u64,
    ) -> (&mut Extras, Option<Text>) {
        let region = &mut self.slab[key.index()];
        region.misses += misses;
        let label =
            self.files.labels.as_ref().zip(region.source.file()).and_then(|(table, file)| {
                let label = self.files[file].labels.as_ref()?.at(offset)?;
                tag.is_none_or(|tag| label.rank.length < tag.rank.length)
                    .then(|| (label.name, table.name(label.name)))
            });
        let Some(name) = label.map(|(_, name)| name).or(tag.map(|tag| &tag.name)) else {
            return (&mut region.extras, None);
        };
        let tagged = region.tagged.get_or_insert_default();
        tagged.labels_hit.extend(label.map(|(label, _)| label));
        let counts = tagged.counts.entry(name.clone()).or_default();
        counts.misses += misses;
        (&mut counts.extras, Some(name.clone()))
    }

    /// Accounts for a segment that has left its address space.
    pub fn note_unmapped(&mut self, segment: &Segment, process: &Text) {
        let region = &mut self[segment.region];
        region.mapped_bytes -= segment.len();
        region.has_changed = true;
        if let Some(touches) = &mut region.touches {
            touches.note_unmapped(segment.offsets(), region.source.file().is_some());
        }
        if region.source.file().is_some() || region.tagged.is_some() || region.mapped_bytes == 0 {
            if region.unmapped.start().is_none_or(|lowest| segment.offset < lowest) {
                region.unmapped_address = segment.start;
            }
            region.unmapped.insert(segment.offsets());
        }
        if region.mapped_bytes == 0 {
            self.end(segment.region, process);
        }
    }

    fn end(&mut self, key: RegionKey, process: &Text) {
        if !self.is_shown(&self[key]) {
            self.remove(key);
            return;
        }
        self[key].ended_in = Some(process.clone());
        let Region { pid, source, is_new: true, .. } = self[key] else { return };
        let into = *self.folds.entry((pid, source)).or_insert(key);
        if into != key && self[into].path == self[key].path {
            let ended = self.remove(key);
            let fold = &mut self[into];
            fold.is_folded = true;
            fold.misses += ended.misses;
            fold.extras.add(ended.extras);
            fold.was_writable |= ended.was_writable;
            match (&mut fold.touches, ended.touches) {
                (Some(touches), Some(other)) => touches.fold(&other),
                (touches @ None, other) => *touches = other,
                (Some(_), None) => {}
            }
            if let Some(tagged) = ended.tagged {
                fold.tagged.get_or_insert_default().absorb(*tagged);
            }
            fold.advice |= ended.advice;
            if source.file().is_some() || fold.tagged.is_some() {
                fold.unmapped.extend(ended.unmapped.iter());
            }
        }
    }

    fn remove(&mut self, key: RegionKey) -> Region {
        let region = self.slab.remove(key.0 as usize);
        if let Some(file) = region.source.file() {
            self.files[file].regions -= 1;
        }
        region
    }

    pub fn capacity(&self) -> usize {
        self.slab.capacity()
    }

    pub fn iter(&self) -> impl Iterator<Item = (RegionKey, &Region)> {
        self.slab.iter().map(|(index, region)| (RegionKey(index as u32), region))
    }

    /// Ends the interval, once its rows are made.
    pub fn roll_over(&mut self) {
        self.folds.clear();
        self.slab.retain(|_, region| {
            (region.misses, region.extras) = <_>::default();
            if let Some(tagged) = &mut region.tagged {
                tagged.roll_over();
            }
            if let Some(touches) = &mut region.touches {
                touches.roll_over(self.page_size);
            }
            region.unmapped = Spans::default();
            region.is_new = false;
            region.has_changed = false;
            if let (Some(_), Some(file)) = (&region.ended_in, region.source.file()) {
                self.files[file].regions -= 1;
            }
            region.ended_in.is_none()
        });
    }
}

impl std::ops::Index<RegionKey> for Regions {
    type Output = Region;

    fn index(&self, key: RegionKey) -> &Region {
        &self.slab[key.index()]
    }
}

impl std::ops::IndexMut<RegionKey> for Regions {
    fn index_mut(&mut self, key: RegionKey) -> &mut Region {
        &mut self.slab[key.index()]
    }
}
