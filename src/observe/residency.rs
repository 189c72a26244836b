//! Sampling which pages of files are in memory, a slice of time at once.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;

use super::file_cache::FileCache;
use super::page_cache::{CacheState, PageCache};
use super::readahead::Readahead;
use crate::sys::clock;
use crate::sys::residency::{Probe, Run};
use crate::sys::sandbox::Survivable;
use crate::types::{
    FileKey, FileTarget, Look, MILLISECOND, Nanos, Pages, Residency, Spans, Unseen, add_run,
};

/// How long one file is worked on before the next gets its turn.
const SLICE: Nanos = MILLISECOND;

/// A pass that found this many pages is worth keeping, for as long as the page cache stands still.
const MANY_PAGES: u64 = 4096;

/// A pass over a file: one that is under way, or a complete one that may still hold.
#[derive(Clone)]
struct FilePass {
    /// As it was before the pass began, if that was read.
    cache_before: Option<CacheState>,
    /// When the file had last been written, at that time.
    modified: (i64, i64),
    is_complete: bool,
    began: Nanos,
    pages: Spans,
    next_page: u64,
    resident: Pages,
}

pub(super) struct FileSampler {
    survivable: Survivable,
    files: FileCache,
    passes: FxHashMap<FileKey, FilePass>,
    readahead: Readahead,
    page_cache: PageCache,
    /// As it was when the present job began. `None` has every file walked.
    cache_now: Option<CacheState>,
}

impl FileSampler {
    pub fn new(files: FileCache, survivable: Survivable) -> Self {
        Self {
            survivable,
            files,
            passes: <_>::default(),
            readahead: <_>::default(),
            page_cache: PageCache::new(),
            cache_now: None,
        }
    }

    /// Comes before the calls of [`Self::sample`] for these files.
    pub fn begin_job(&mut self, targets: &[FileTarget], may_reuse: bool) {
        let has_large_file = targets.iter().any(|target| target.pages.total() >= MANY_PAGES);
        self.cache_now = if may_reuse && has_large_file { self.page_cache.state() } else { None };
    }

    pub fn files(&mut self) -> &mut FileCache {
        &mut self.files
    }

    pub fn release(&mut self, key: FileKey) {
        self.files.close(key);
        self.passes.remove(&key);
    }

    /// Works on a file for one slice. Returns `None` if there is more to do.
    pub fn sample(&mut self, target: &FileTarget) -> Option<Result<Residency, Unseen>> {
        self.try_sample(target).transpose()
    }

    fn try_sample(&mut self, target: &FileTarget) -> Result<Option<Residency>, Unseen> {
        if !self.survivable.mincore {
            return Err(Unseen::Denied);
        }
        let (began, is_survey) = (clock::now(), target.look != Look::Whole);
        let deadline = if is_survey { Nanos::MAX } else { began + SLICE };
        let file = self.files.take(target)?;
        let found = file.metadata().map_err(|_| Unseen::NotOpened)?;
        let modified = (found.ctime(), found.ctime_nsec());
        let still_holds = |pass: &FilePass| {
            self.cache_now.is_some()
                && pass.cache_before == self.cache_now
                && pass.modified == modified
                && pass.pages == target.pages
        };
        // A survey leaves the pass that is under way alone.
        let pass = if is_survey { None } else { self.passes.remove(&target.key) };
        let pass = pass.filter(|pass| !pass.is_complete || still_holds(pass));
        let mut pass = pass.unwrap_or_else(|| FilePass {
            cache_before: self.cache_now.filter(|_| !is_survey),
            modified,
            is_complete: false,
            began,
            pages: target.pages.clone(),
            next_page: 0,
            resident: Pages::new(),
        });
        let readahead_bytes = self.readahead.bytes(found.dev());
        let outcome = self.advance(&file, found.len(), &mut pass, deadline);
        // A temporary file's blocks are to be free as soon as the program closes it.
        if found.nlink() > 0 || !target.key.is_held() {
            self.files.put_back(target.key, file);
        }
        let Some(in_memory_only) = outcome? else {
            self.passes.insert(target.key, pass);
            return Ok(None);
        };
        pass.resident.optimize();
        if pass.cache_before.is_some() && pass.resident.len() >= MANY_PAGES {
            self.passes.insert(target.key, FilePass { is_complete: true, ..pass.clone() });
        }
        Ok(Some(Residency {
            look: target.look.clone(),
            began: if pass.is_complete { began } else { pass.began },
            time: clock::now(),
            pages: pass.pages,
            resident: pass.resident,
            file_size: found.len(),
            device: found.dev(),
            in_memory_only,
            readahead_bytes,
            is_deleted: found.nlink() == 0,
            modified: pass.modified,
        }))
    }

    /// Once the pass is complete, returns whether the file lives in memory only.
    fn advance(
        &self,
        file: &File,
        size: u64,
        pass: &mut FilePass,
        deadline: Nanos,
    ) -> Result<Option<bool>, Unseen> {
        let mut probe = Probe::new(file.as_fd(), size, self.survivable.cachestat)?;
        let mut record = |run: Run| add_run(&mut pass.resident, &run.pages, run.resident);
        let mut has_stepped = false;
        for mut span in pass.pages.within(pass.next_page..u64::MAX) {
            while !span.is_empty() {
                if has_stepped && clock::now() >= deadline {
                    return Ok(None);
                }
                probe.step(&mut span, &mut record)?;
                has_stepped = span.start > pass.next_page;
                pass.next_page = span.start;
            }
        }
        Ok(Some(probe.in_memory_only))
    }
}
