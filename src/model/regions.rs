//! The table of regions, from their mapping to their last row.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::file::count;
use super::files::MappedFiles;
use super::region::{Region, RegionOrigin, RegionSource};
use super::space::Segment;
use super::tags::AddressTag;
use super::touches::TouchTracking;
use crate::types::{Advice, Backing, Extras, FileKey, Mapping, Measure, Nanos, Pid, Spans, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RegionKey(u32);

impl RegionKey {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub(super) struct Regions {
    slab: Slab<Region>,
    /// Those that were borrowed to be changed in this interval. All others are idle.
    active: FxHashSet<RegionKey>,
    by_file: BTreeSet<(FileKey, RegionKey)>,
    last_lineage: u64,
    /// Of the regions with rows that have ended, and that children may have copies of.
    ended_lineages: FxHashSet<u64>,
    /// Regions that began and ended in this interval. Later ones of their kind are folded into them.
    folds: FxHashMap<(Pid, RegionSource, Advice, Option<Text>), RegionKey>,
    pub files: MappedFiles,
    /// Data files and tags have rows before they fault.
    pub shows_idle: bool,
    page_size: u64,
    touch_tracking: TouchTracking,
}

impl Regions {
    pub fn new(files: MappedFiles, page_size: u64, touch_tracking: TouchTracking) -> Self {
        let (slab, active, by_file, last_lineage, ended_lineages, folds) = <_>::default();
        Self {
            slab,
            active,
            by_file,
            last_lineage,
            ended_lineages,
            folds,
            files,
            shows_idle: true,
            page_size,
            touch_tracking,
        }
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

    /// Takes note that a child inherits a region.
    pub fn pass_on(&mut self, key: RegionKey) -> RegionOrigin {
        // That is nothing for its rows to tell, so it stays idle.
        let region = &mut self.slab[key.index()];
        region.is_passed_on = true;
        let Region { source, lineage, advice, was_writable, .. } = *region;
        let file = source.file().map(|key| &self.files[key]);
        let file = file.map(|file| (file.id, region.path.as_ref().unwrap_or(&file.path).clone()));
        // Locks are not inherited.
        RegionOrigin {
            source,
            file,
            lineage,
            advice: advice.difference(Advice::LOCKED),
            was_writable,
        }
    }

    /// A forked child's copy of a region, with nothing mapped yet.
    pub fn inherit(&mut self, origin: &RegionOrigin, pid: Pid) -> RegionKey {
        let key = match (origin.source.file(), &origin.file) {
            (Some(known), Some((id, path))) => {
                let file =
                    self.files.get(known).map(|_| known).or_else(|| self.files.find(id, path));
                let file = file.unwrap_or_else(|| self.files.add(id, path));
                let other_name = (self.files[file].path != *path).then(|| path.clone());
                self.add(pid, RegionSource::File(file), other_name)
            }
            _ => self.add(pid, origin.source, None),
        };
        let region = &mut self[key];
        (region.lineage, region.advice) = (origin.lineage, origin.advice);
        (region.is_inherited, region.was_writable) = (true, origin.was_writable);
        if let Some(touches) = &mut region.touches {
            touches.is_current = true;
        }
        key
    }

    fn add(&mut self, pid: Pid, source: RegionSource, path: Option<Text>) -> RegionKey {
        self.last_lineage += 1;
        let is_followed = source.file().is_some() && self.touch_tracking != TouchTracking::Off;
        let key = RegionKey(self.slab.insert(Region {
            pid,
            source,
            path,
            lineage: self.last_lineage,
            is_new: true,
            touches: is_followed.then(Box::default),
            ..Region::default()
        }) as u32);
        self.active.insert(key);
        if let Some(file) = source.file() {
            self.by_file.insert((file, key));
            self.files[file].regions += 1;
            self.note_reshaped(key);
        }
        key
    }

    /// Takes note that a region maps other pages than it did.
    pub fn note_reshaped(&mut self, key: RegionKey) {
        if let Some(file) = self[key].source.file() {
            self.files[file].extent.is_current = false;
        }
    }

    /// Whether it maps a file that the program asked for, and not its code.
    pub fn is_data(&self, region: &Region) -> bool {
        let file = region.source.file().map(|file| &self.files[file]);
        file.is_some_and(|file| !file.is_background || file.labels.is_some())
    }

    /// Whether the region is one that has rows.
    pub fn is_shown(&self, region: &Region) -> bool {
        let is_idle_copy = region.is_inherited && !(region.has_changed && region.mapped_bytes > 0);
        region.misses > 0
            || region.extras.is_some()
            || region.tagged.as_ref().is_some_and(|tagged| !tagged.counts.is_empty())
            || region.number != Measure::NONE
            || ((region.tagged.is_some() || self.is_data(region))
                && !is_idle_copy
                && self.shows_idle)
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

    pub fn mapping_of(&self, segment: &Segment) -> Mapping {
        let backing = match self[segment.region].source {
            RegionSource::File(key) => {
                Backing::File { id: self.files[key].id, path: self.path_of(segment.region) }
            }
            RegionSource::Heap => Backing::Heap,
            RegionSource::Stack => Backing::Stack,
            RegionSource::Anonymous => Backing::Anonymous,
        };
        let Segment { offset, protection, .. } = *segment;
        Mapping { addresses: segment.addresses(), offset, protection, backing }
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
        self.active.insert(key);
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
        self.note_reshaped(segment.region);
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
        let region = &self.slab[key.index()];
        if !self.is_shown(region) && !region.awaits_estimate {
            self.remove(key);
            return;
        }
        if region.is_passed_on && !region.is_inherited {
            self.ended_lineages.insert(region.lineage);
        }
        self[key].ended_in = Some(process.clone());
        let Region { pid, source, advice, is_new: true, .. } = self[key] else { return };
        // A program can map its own executable as data too, with advice that its code never had.
        let is_code = source.file().is_some_and(|file| self.files[file].is_background);
        let advice = if is_code { advice } else { Advice::empty() };
        let into =
            *self.folds.entry((pid, source, advice, self[key].cgroup.clone())).or_insert(key);
        if into != key && self[into].path == self[key].path {
            let ended = self.remove(key);
            let fold = &mut self[into];
            fold.is_folded = true;
            fold.is_inherited &= ended.is_inherited;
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
        self.note_reshaped(key);
        self.active.remove(&key);
        let region = self.slab.remove(key.index());
        if let Some(file) = region.source.file() {
            self.by_file.remove(&(file, key));
            self.files[file].regions -= 1;
        }
        region
    }

    pub fn take_ended_lineages(&mut self) -> FxHashSet<u64> {
        std::mem::take(&mut self.ended_lineages)
    }

    pub fn len(&self) -> usize {
        self.slab.len()
    }

    /// `None` if no region has that key any more.
    pub fn get(&self, key: RegionKey) -> Option<&Region> {
        self.slab.get(key.index())
    }

    pub fn iter(&self) -> impl Iterator<Item = (RegionKey, &Region)> {
        self.slab.iter().map(|(index, region)| (RegionKey(index as u32), region))
    }

    pub fn of_file(&self, file: FileKey) -> impl Iterator<Item = RegionKey> {
        let all = self.by_file.range((file, RegionKey(0))..=(file, RegionKey(u32::MAX)));
        all.map(|(_, key)| *key)
    }

    pub fn is_active(&self, key: RegionKey) -> bool {
        self.active.contains(&key)
    }

    /// All to which something may have happened in this interval.
    pub fn active(&self) -> Vec<RegionKey> {
        self.active.iter().copied().collect()
    }

    /// A file's regions for which this interval's samples are the first, or show a change.
    pub fn concerned_by_sample(&self, key: FileKey) -> Vec<RegionKey> {
        let file = &self.files[key];
        let is_first = file.has_unsampled_region && file.sample_outcome.is_some();
        if !is_first && file.changes.is_none() {
            return Vec::new();
        }
        let is_concerned = |key: &RegionKey| {
            let Region { offset_hull, was_sampled, .. } = &self[*key];
            let pages = Spans::from(offset_hull.clone()).pages(self.page_size);
            let mut changed = file.changes.iter().flat_map(|changes| changes.all());
            (is_first && !was_sampled) || changed.any(|changed| count(changed, &pages) > 0)
        };
        self.of_file(key).filter(is_concerned).collect()
    }

    /// Ends the interval, once its rows are made.
    pub fn roll_over(&mut self) {
        self.folds = FxHashMap::default();
        for key in std::mem::take(&mut self.active) {
            if self[key].ended_in.is_some() {
                self.remove(key);
                continue;
            }
            if self[key].unmapped.start().is_some() {
                self.note_reshaped(key);
            }
            let region = &mut self.slab[key.index()];
            if let Some(file) = region.source.file().filter(|_| !region.was_sampled) {
                self.files[file].has_unsampled_region = true;
            }
            (region.misses, region.extras, region.unmapped) = <_>::default();
            (region.is_new, region.has_changed) = (false, false);
            if let Some(touches) = &mut region.touches {
                touches.roll_over(self.page_size);
            }
            if region.tagged.as_mut().is_some_and(|tagged| tagged.roll_over()) {
                self.active.insert(key);
            }
        }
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
        self.active.insert(key);
        &mut self.slab[key.index()]
    }
}
