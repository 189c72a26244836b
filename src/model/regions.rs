//! Regions, from their mapping to their last row.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::claims::Claim;
use super::files::Files;
use super::parts::Tagged;
use super::space::Segment;
use super::tags::Tag;
use super::touches::Touches;
use crate::types::{Advice, Backing, Extras, FileKey, Measure, Pid, Spans, Text};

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
pub(super) enum Source {
    File(FileKey),
    Heap,
    Stack,
    Anonymous,
}

impl Source {
    pub fn file(self) -> Option<FileKey> {
        if let Self::File(key) = self { Some(key) } else { None }
    }
}

/// One mapping of one process. It keeps its identity when it is split, shrunk, grown or moved.
#[derive(Debug)]
pub(super) struct Region {
    pub pid: Pid,
    pub source: Source,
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
    pub touches: Option<Box<Touches>>,
    /// Offsets that were unmapped in this interval, and the address of the lowest of them.
    pub departed: Spans,
    pub departed_address: u64,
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
    pub fn retire(&mut self, claim: Claim<Text>) {
        self.tagged.get_or_insert_default().retire(claim);
    }
}

#[derive(Debug, Default)]
pub(super) struct Regions {
    slab: Slab<Region>,
    /// Regions that began and ended in this interval. Later ones of their kind are folded into them.
    folds: FxHashMap<(Pid, Source), RegionKey>,
    pub files: Files,
    /// `None` unless touches are followed, and then whether perf reports each fault.
    pub touch_faults: Option<bool>,
}

impl Regions {
    pub fn source_of(&self, backing: &Backing) -> Option<Source> {
        Some(match backing {
            Backing::File { id, path } => Source::File(self.files.find(id, path)?),
            Backing::Heap => Source::Heap,
            Backing::Stack => Source::Stack,
            Backing::Anonymous => Source::Anonymous,
        })
    }

    /// A region with nothing mapped yet.
    pub fn create(&mut self, pid: Pid, backing: &Backing) -> RegionKey {
        let Backing::File { id, path } = backing else {
            return self.add(pid, self.source_of(backing).unwrap_or(Source::Anonymous), None);
        };
        let key = self.files.mapped(pid, id, path);
        let other_name = (self.files[key].path != *path).then(|| path.clone());
        self.add(pid, Source::File(key), other_name)
    }

    /// A forked child's copy of a region, with nothing mapped yet.
    pub fn inherit(&mut self, parent: RegionKey, pid: Pid) -> RegionKey {
        let Region { source, ref path, advice, was_writable, .. } = self[parent];
        let key = self.add(pid, source, path.clone());
        let region = &mut self[key];
        // Locks are not inherited.
        region.advice = advice.without(Advice::LOCKED);
        region.is_inherited = true;
        region.was_writable = was_writable;
        region.touches.iter_mut().for_each(|touches| touches.is_current = true);
        key
    }

    fn add(&mut self, pid: Pid, source: Source, path: Option<Text>) -> RegionKey {
        if let Some(file) = source.file() {
            self.files[file].regions += 1;
        }
        RegionKey(self.slab.insert(Region {
            pid,
            source,
            path,
            number: Measure::NONE,
            advice: Advice::NONE,
            mapped_bytes: 0,
            misses: 0,
            extras: Extras::default(),
            tagged: None,
            departed: Spans::default(),
            departed_address: 0,
            ended_in: None,
            is_new: true,
            is_inherited: false,
            is_folded: false,
            has_changed: false,
            has_moved: false,
            was_sampled: false,
            was_writable: false,
            touches: source.file().and(self.touch_faults).map(|_| Box::default()),
        }) as u32)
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
            || region.tagged.as_ref().is_some_and(|tagged| !tagged.tallies.is_empty())
            || region.number != Measure::NONE
            || ((region.tagged.is_some() || self.is_data(region)) && !is_brief_copy)
    }

    /// Its path as the log gives it.
    pub fn path_of(&self, key: RegionKey) -> Text {
        static NAMES: LazyLock<[Text; 3]> =
            LazyLock::new(|| ["[heap]", "[stack]", "[anon]"].map(|name| name.as_bytes().into()));
        match self[key].source {
            Source::File(file) => {
                let file = &self.files[file];
                file.shown_path(self[key].path.as_ref().unwrap_or(&file.path))
            }
            Source::Heap => NAMES[0].clone(),
            Source::Stack => NAMES[1].clone(),
            Source::Anonymous => NAMES[2].clone(),
        }
    }

    /// Gives `misses` to the tag at an address or the label at its offset, whichever is smaller.
    /// Returns that part's other counts, and its name.
    pub fn extras_at(
        &mut self,
        key: RegionKey,
        offset: u64,
        tag: Option<&Tag>,
        misses: u64,
    ) -> (&mut Extras, Option<Text>) {
        let region = &mut self.slab[key.index()];
        region.misses += misses;
        let label =
            self.files.labels.as_ref().zip(region.source.file()).and_then(|(book, file)| {
                let label = self.files[file].labels.as_ref()?.at(offset)?;
                tag.is_none_or(|tag| label.rank.length < tag.rank.length)
                    .then(|| (label.name, book.name(label.name)))
            });
        let Some(name) = label.map(|(_, name)| name).or(tag.map(|tag| &tag.name)) else {
            return (&mut region.extras, None);
        };
        let tagged = region.tagged.get_or_insert_default();
        tagged.labels_hit.extend(label.map(|(label, _)| label));
        let tally = tagged.tallies.entry(name.clone()).or_default();
        tally.misses += misses;
        (&mut tally.extras, Some(name.clone()))
    }

    /// Accounts for a segment that has left its address space.
    pub fn depart(&mut self, segment: &Segment, process: &Text) {
        let region = &mut self[segment.region];
        region.mapped_bytes -= segment.len();
        region.has_changed = true;
        if let Some(touches) = &mut region.touches {
            touches.depart(segment.offsets(), region.source.file().is_some());
        }
        if region.source.file().is_some() || region.tagged.is_some() || region.mapped_bytes == 0 {
            if region.departed.start().is_none_or(|lowest| segment.offset < lowest) {
                region.departed_address = segment.start;
            }
            region.departed.insert(segment.offsets());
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
                _ => {}
            }
            if let Some(tagged) = ended.tagged {
                fold.tagged.get_or_insert_default().absorb(*tagged);
            }
            fold.advice = fold.advice.with(ended.advice);
            if source.file().is_some() || fold.tagged.is_some() {
                fold.departed.extend(ended.departed.iter());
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
    pub fn roll_over(&mut self, page_size: u64) {
        self.folds.clear();
        self.slab.retain(|_, region| {
            (region.misses, region.extras) = <_>::default();
            region.tagged.iter_mut().for_each(|tagged| tagged.roll_over());
            region.touches.iter_mut().for_each(|touches| touches.roll_over(page_size));
            region.departed = Spans::default();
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
