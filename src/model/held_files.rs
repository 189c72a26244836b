//! With `--reads`: the files that the program holds open, and what it has read of each.
//!
//! Nothing reports a `read`. A file gets the pages that came into its cache, as far as the program's
//! bytes read cover them.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{MappedFile, restricted, unmarked};
use super::files::is_named_like_library;
use super::read_balance::{PageClaim, UnnamedPages};
use super::regions::Regions;
use crate::types::{
    CountMethod, FileKey, FileTarget, HeldFile, Look, Nanos, Pages, Pid, ProcessReads, RegionKind,
    RegionRow, Residency, SECOND, Spans, Text, Unseen, page_range,
};

/// More files than the sampler's budget can reach in one interval.
pub(crate) const MAX_HELD_FILES: usize = 8192;

/// A server's workers come and go, and the next may open a file and be done with it unseen.
const KEPT_AFTER_CLOSE: Nanos = 3 * SECOND;

/// More bytes than a file system reads of its own in an interval.
const MANY_UNNAMED: u64 = 1 << 20;

/// Whether a sample can have pages that are not yet among the interval's bytes read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SampleTime {
    BeforeCount,
    AfterCount,
}

/// What samples have shown of a file in this interval.
#[derive(Debug, Default)]
struct Arrivals {
    seen: Pages,
    /// Found by the first sample, which comes a moment after the file is opened.
    doubtful: Pages,
    /// That sample came after the bytes read were counted.
    is_ahead: bool,
    has_lost_pages: bool,
    /// So some of the pages that came may not have been read.
    was_written: bool,
    is_hidden: bool,
    /// Its part of the bytes read.
    pages_read: u64,
    method: CountMethod,
}

#[derive(Debug)]
struct FollowedFile {
    listed: HeldFile,
    /// The processes that have held it in this interval, and whether each still does.
    holders: FxHashMap<Pid, bool>,
    /// The holder that has lately read most, and the bytes of all since the file's last row.
    reader: ProcessReads,
    /// The latest.
    sample: Option<Residency>,
    /// Pages that the last sample saw come, before task accounting had counted them.
    owed: u64,
    /// The same for the pages that its first sample found, which may have been there all along.
    perhaps_owed: u64,
    /// `None` until a sample has been tried in this interval.
    arrivals: Option<Arrivals>,
    /// When it was found to have no holder any more.
    closed_at: Nanos,
    /// The least certain method of its rows so far, if it has any.
    logged: Option<CountMethod>,
}

impl FollowedFile {
    fn target(&self, key: FileKey) -> FileTarget {
        let HeldFile { id, path, .. } = self.listed.clone();
        // To the end, wherever that is by then.
        let pages = Spans::from(0..u32::MAX.into());
        FileTarget {
            key,
            id,
            path,
            pid: self.reader.pid,
            addresses: 0..0,
            pages,
            look: Look::Whole,
        }
    }

    fn is_deleted(&self) -> bool {
        self.sample.as_ref().is_some_and(|sample| sample.is_deleted)
    }

    /// Leaves to the file's regions the pages that they speak for.
    fn leave_to(&mut self, mapped: &MappedFile) {
        let mut theirs = Pages::new();
        if let Some(changes) = &mapped.changes {
            theirs = &changes.loaded | &changes.unexplained;
        }
        if let Some(sample) = &mut self.sample {
            sample.resident |= &theirs;
        }
        let Some(Arrivals { seen, doubtful, .. }) = &mut self.arrivals else { return };
        for pages in [seen, doubtful] {
            // Their own next sample will find these.
            *pages -= restricted(pages, &mapped.known) - &mapped.resident;
            *pages -= &theirs;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct HeldFiles {
    page_size: u64,
    files: FxHashMap<FileKey, FollowedFile>,
    by_inode: FxHashMap<(u64, u64), FileKey>,
    by_process: FxHashMap<Pid, FxHashSet<FileKey>>,
    /// The bytes that each process read in the latest interval, perhaps of files that were not yet listed.
    last_reads: FxHashMap<Pid, u64>,
    keys_used: u64,
    /// Some files were left out, since there were too many.
    pub is_overfull: bool,
}

impl HeldFiles {
    pub fn new(page_size: u64) -> Self {
        Self { page_size, ..Self::default() }
    }

    /// Takes all that a process has open. Returns the files that are new, to be sampled at once.
    pub fn take_listing(&mut self, pid: Pid, name: &Text, held: Vec<HeldFile>) -> Vec<FileTarget> {
        let (mut keys, mut new) = (FxHashSet::default(), Vec::new());
        for listed in held {
            let inode = (listed.id.device, listed.id.inode);
            if let Some(key) = self.by_inode.get(&inode) {
                keys.insert(*key);
                // A file that the sampler does not keep open can pass its inode on to another.
                if let Some(file) = self.files.get_mut(key)
                    && (file.sample.is_none() || file.is_deleted())
                    && unmarked(&file.listed.path) != unmarked(&listed.path)
                {
                    (file.listed, file.sample) = (listed, None);
                }
            } else if self.files.len() >= MAX_HELD_FILES {
                self.is_overfull = true;
            } else {
                let key = FileKey(FileKey::FIRST_HELD + self.keys_used);
                let bytes = self.last_reads.get(&pid).copied().unwrap_or(0);
                let file = FollowedFile {
                    listed,
                    holders: <_>::default(),
                    reader: ProcessReads { pid, name: name.clone(), bytes },
                    sample: None,
                    owed: 0,
                    perhaps_owed: 0,
                    arrivals: None,
                    closed_at: Nanos::MAX,
                    logged: None,
                };
                new.push(file.target(key));
                keys.insert(key);
                self.keys_used += 1;
                self.by_inode.insert(inode, key);
                self.files.insert(key, file);
            }
        }
        self.end_process(pid);
        for key in &keys {
            if let Some(file) = self.files.get_mut(key) {
                file.holders.insert(pid, true);
                file.closed_at = Nanos::MAX;
            }
        }
        self.by_process.insert(pid, keys);
        new
    }

    pub fn end_process(&mut self, pid: Pid) {
        for key in self.by_process.remove(&pid).unwrap_or_default() {
            if let Some(file) = self.files.get_mut(&key) {
                file.holders.insert(pid, false);
            }
        }
    }

    /// Takes what each process has read in this interval.
    pub fn note_reads(&mut self, reads: &[ProcessReads]) {
        self.last_reads = reads.iter().map(|read| (read.pid, read.bytes)).collect();
        let by_pid: FxHashMap<_, _> = reads.iter().map(|read| (read.pid, read)).collect();
        for FollowedFile { holders, reader, .. } in self.files.values_mut() {
            let own = holders.keys().filter_map(|pid| by_pid.get(pid).copied());
            let bytes = own.clone().map(|read| read.bytes).fold(reader.bytes, u64::saturating_add);
            if let Some(most) = own.max_by_key(|read| (read.bytes, read.pid)) {
                *reader = ProcessReads { bytes, ..most.clone() };
            }
        }
    }

    /// Those whose holders have read most come first.
    pub fn begin_round(&self) -> Vec<FileTarget> {
        let mut files = Vec::from_iter(&self.files);
        files.sort_unstable_by_key(|(key, file)| {
            (Reverse((file.reader.bytes, file.listed.size)), **key)
        });
        files.into_iter().map(|(key, file)| file.target(*key)).collect()
    }

    /// Returns the file's path if the log should say why it has no residency.
    pub fn take_sample(
        &mut self,
        key: FileKey,
        sample: Result<Residency, Unseen>,
        time: SampleTime,
    ) -> Option<Text> {
        let file = self.files.get_mut(&key)?;
        let is_first = file.logged.is_none() && file.arrivals.is_none();
        let arrivals = file.arrivals.get_or_insert_default();
        let Ok(sample) = sample else {
            arrivals.is_hidden = true;
            // A small file that is held for a moment is not worth a warning.
            return (is_first && file.listed.size >= 1 << 20).then(|| file.listed.path.clone());
        };
        match &file.sample {
            Some(before) => {
                let mut arrived = &sample.resident - &before.resident;
                // What a file grows by was written.
                let old_end = before.file_size.div_ceil(self.page_size);
                arrived.remove_range(page_range(&(old_end..u64::MAX)));
                arrivals.seen |= arrived;
                arrivals.has_lost_pages |= !before.resident.is_subset(&sample.resident);
                arrivals.was_written |= before.modified != sample.modified;
            }
            // The loader holds a library only to map it.
            None if is_named_like_library(&file.listed.path) => {}
            None => {
                arrivals.doubtful = sample.resident.clone();
                arrivals.is_ahead = time == SampleTime::AfterCount;
            }
        }
        file.sample = Some(sample);
        None
    }

    pub fn has_samples(&self) -> bool {
        self.files.values().any(|file| file.arrivals.is_some())
    }

    /// `claim` gives a file's weight and the most that it can take.
    fn claims(&self, claim: impl Fn(&FollowedFile, &Arrivals) -> (u64, u64)) -> Vec<PageClaim> {
        let claim_of = |(key, file): (&FileKey, &FollowedFile)| {
            let (weight, most) = claim(file, file.arrivals.as_ref()?);
            Some((*key, weight, most))
        };
        self.files.iter().filter_map(claim_of).collect()
    }

    fn take(&mut self, shares: Vec<(FileKey, u64)>, method: CountMethod) {
        for (key, pages) in shares {
            if let Some(arrivals) = self.files.get_mut(&key).and_then(|it| it.arrivals.as_mut()) {
                arrivals.pages_read += pages;
                arrivals.method = arrivals.method.max(method);
            }
        }
    }

    /// Takes the pages that came between two samples.
    pub fn take_seen(&mut self, left: &mut UnnamedPages, regions: &Regions) {
        for file in self.files.values_mut() {
            if let Some(key) = regions.files.find(&file.listed.id, &file.listed.path) {
                file.leave_to(&regions.files[key]);
            }
        }
        let claims = self.claims(|file, it| (it.seen.len() + file.owed, it.seen.len() + file.owed));
        self.take(left.share_all(claims), CountMethod::Exact);
        for file in self.files.values_mut() {
            let Some(arrivals) = &mut file.arrivals else { continue };
            let lacking = arrivals.seen.len() + file.owed - arrivals.pages_read;
            let may_be_anothers = arrivals.was_written || file.reader.bytes == 0;
            if lacking > 0 || (arrivals.pages_read > 0 && may_be_anothers) {
                arrivals.method = CountMethod::Estimated;
            }
            file.owed = lacking.min(arrivals.seen.len());
        }
    }

    /// Takes those that may have come before the first.
    pub fn take_doubtful(&mut self, left: &mut UnnamedPages) {
        self.take_up_to(left, |_, arrivals| arrivals.doubtful.len());
        self.take_up_to(left, |file, _| file.perhaps_owed);
        for file in self.files.values_mut() {
            let Some(Arrivals { seen, doubtful, is_ahead, pages_read, .. }) = &file.arrivals else {
                continue;
            };
            let found = if *is_ahead || !seen.is_empty() { doubtful.len() + seen.len() } else { 0 };
            file.perhaps_owed = found.saturating_sub(pages_read + file.owed);
        }
    }

    fn take_up_to(&mut self, left: &mut UnnamedPages, pages: fn(&FollowedFile, &Arrivals) -> u64) {
        let claims = self.claims(|file, arrivals| {
            let most = pages(file, arrivals).min(file.reader.bytes / self.page_size);
            (most, most)
        });
        self.take(left.share_all(claims), CountMethod::Estimated);
    }

    /// Takes those that came and went, and those of a file whose cache is hidden, if there is only one
    /// that could hold them.
    pub fn take_unseen(&mut self, left: &mut UnnamedPages) {
        let page_size = self.page_size;
        let is_suspect = |file: &FollowedFile| {
            file.arrivals.as_ref().is_some_and(|arrivals| arrivals.is_hidden)
                && (1..=2 * file.listed.size).contains(&file.reader.bytes)
        };
        let suspects = self.files.values().filter(|file| is_suspect(file)).count();
        let claims = self.claims(|file, arrivals| {
            let most = file.reader.bytes / page_size;
            match suspects == 1 && is_suspect(file) {
                true => (most, most.min(file.listed.size.div_ceil(page_size))),
                false if arrivals.has_lost_pages => (arrivals.seen.len(), most),
                false => (0, 0),
            }
        });
        self.take(left.share_new(claims), CountMethod::Estimated);
        if left.new_pages() * page_size >= MANY_UNNAMED {
            let read = self.files.values_mut().filter(|file| file.reader.bytes >= MANY_UNNAMED);
            for arrivals in read.filter_map(|file| file.arrivals.as_mut()) {
                arrivals.method = arrivals.method.max(CountMethod::LowerBound);
            }
        }
    }

    /// A file that is also mapped has its bytes put on a row of its mapping.
    pub fn add_rows(&mut self, rows: &mut Vec<RegionRow>, regions: &Regions) {
        let mut files = Vec::from_iter(&mut self.files);
        files.sort_unstable_by_key(|(key, _)| **key);
        for (_, file) in files {
            let Some(arrivals) = file.arrivals.take() else { continue };
            let (path, bytes) = (unmarked(&file.listed.path), arrivals.pages_read * self.page_size);
            let has_news = file.logged < Some(arrivals.method);
            file.logged = file.logged.max(Some(arrivals.method));
            let is_mapped = regions.files.find(&file.listed.id, &file.listed.path).is_some();
            file.reader.bytes = 0;
            if bytes == 0 && (is_mapped || !has_news) {
                continue;
            }
            let is_own = |row: &&mut RegionRow| *row.path == *path && row.tag.is_none();
            if is_mapped && let Some(row) = rows.iter_mut().find(is_own) {
                row.add_read_loaded(bytes, arrivals.method);
                continue;
            }
            let mut row = RegionRow {
                kind: RegionKind::Read,
                pid: file.reader.pid,
                process: file.reader.name.clone(),
                path: path.into(),
                size: file.listed.size.into(),
                ..RegionRow::default()
            };
            if let Some(sample) = file.sample.as_ref().filter(|_| !arrivals.is_hidden) {
                row.size = sample.file_size.next_multiple_of(self.page_size).into();
                row.resident = (sample.resident.len() * self.page_size).into();
            }
            if bytes > 0 || !arrivals.is_hidden {
                row.add_read_loaded(bytes, arrivals.method);
            }
            rows.push(row);
        }
    }

    /// Ends the interval. Returns the files that the sampler is to let go of.
    pub fn roll_over(&mut self, now: Nanos) -> Vec<FileKey> {
        let gone = self.files.extract_if(|_, file| {
            file.holders.retain(|_, still_holds| *still_holds);
            if file.holders.is_empty() {
                file.closed_at = file.closed_at.min(now);
            }
            now.saturating_sub(file.closed_at) >= KEPT_AFTER_CLOSE
                || (file.holders.is_empty() && file.is_deleted())
        });
        let gone = Vec::from_iter(gone.map(|(key, _)| key));
        self.by_inode.retain(|_, key| self.files.contains_key(key));
        gone
    }
}
