//! The pure core: events in; rows, and the ranges to sample, out.
//!
//! Nothing here makes a system call, reads a clock or starts a thread.

mod claims;
mod closing;
mod estimate;
mod faults;
mod file;
mod file_rows;
mod files;
mod labels;
mod ledger;
mod moving;
mod parts;
mod peek;
mod process;
mod regions;
mod repeats;
mod rows;
mod sheet;
mod space;
mod tags;
mod tasks;
#[cfg(test)]
mod tests;
mod touch_rows;
mod touches;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use closing::Closing;
pub(crate) use ledger::{Counters, Ledger};
use process::{Process, Witness};
use regions::{RegionKey, Regions};
pub(crate) use tags::MAX_TAGS;
pub(crate) use tasks::Tasks;

use crate::types::{
    Event, EventKind, FileKey, FileTarget, LARGE_MAPPING, Labels, Mapping, Nanos, Pid, Residency,
    Scan, Spans, Text, TraceEventKind, Unseen,
};

/// Every process's mappings, and the misses that they have had in this interval.
#[derive(Debug)]
pub(crate) struct Model {
    page_size: u64,
    changes_only: bool,
    /// Tags that were refused for being too many.
    pub refused_tags: u64,
    processes: FxHashMap<Pid, Process>,
    regions: Regions,
    last_region_number: u64,
    /// Records were lost before this moment, so nothing last confirmed before it may take a miss.
    trusted_from: Nanos,
    is_in_doubt: bool,
    faults: faults::Faults,
    /// All events before this moment have been applied.
    pub applied_until: Nanos,
    wanted_scans: FxHashSet<Pid>,
    wanted_files: Vec<FileTarget>,
    estimator: Option<estimate::Estimator>,
}

impl Model {
    pub fn new(page_size: u64, changes_only: bool) -> Self {
        Self {
            page_size,
            changes_only,
            refused_tags: 0,
            processes: <_>::default(),
            regions: Regions::default(),
            last_region_number: 0,
            trusted_from: 0,
            is_in_doubt: false,
            faults: <_>::default(),
            applied_until: 0,
            wanted_scans: <_>::default(),
            wanted_files: Vec::new(),
            estimator: None,
        }
    }

    /// Adds a process that was running before the recording began.
    pub fn adopt(&mut self, pid: Pid, name: Text, threads: &[Pid], scan: &Scan) {
        let mut process = Process::new(pid, name);
        process.threads.extend(threads);
        let added = process.reconcile(scan, &mut self.regions);
        self.processes.insert(pid, process);
        for file in
            added.iter().filter_map(|key| self.regions[*key].source.file()).collect::<Vec<_>>()
        {
            let file = &mut self.regions.files[file];
            file.is_preexisting = !file.is_background;
        }
        scan.mappings.iter().for_each(|mapping| self.watch(pid, mapping));
    }

    /// Events must come in time order, except that a late unmapping does no harm.
    pub fn apply(&mut self, Event { time, pid, kind }: Event) {
        match kind {
            EventKind::RecordsLost { until } => {
                self.trusted_from = self.trusted_from.max(until);
                self.is_in_doubt = true;
                self.processes.values_mut().for_each(|process| process.is_execing = false);
                self.unpark_all();
                self.wanted_scans.extend(self.processes.keys());
            }
            EventKind::Forked { parent } => {
                self.end_process(pid, time);
                if let Some(parent) = self.processes.get(&parent) {
                    let child = parent.fork(pid, time, &mut self.regions);
                    if self.wanted_scans.contains(&parent.pid) {
                        self.wanted_scans.insert(pid);
                    }
                    self.processes.insert(pid, child);
                }
            }
            EventKind::Touched(scan) => self.take_touches(pid, &scan),
            EventKind::Stack(stack) => self.trace(pid, time, TraceEventKind::Stack(stack)),
            EventKind::ThreadNamed { tid, name } => {
                self.trace(pid, time, TraceEventKind::Named { tid, name })
            }
            EventKind::NameTaken { tid, from } => {
                self.trace(pid, time, TraceEventKind::Born { tid, from })
            }
            EventKind::ThreadEnded { tid, .. } => {
                self.trace(pid, time, TraceEventKind::Ended { tid });
                let process = self.processes.get_mut(&pid);
                if process.is_some_and(|p| p.threads.remove(&tid) && p.threads.is_empty()) {
                    self.end_process(pid, time);
                }
            }
            EventKind::Gone => self.end_process(pid, time),
            EventKind::Scanned(scan) => self.reconcile(pid, &scan),
            EventKind::Exiting(report) if report.totals.is_some_and(|t| t.misses > 0) => {
                self.keep_regions(pid)
            }
            EventKind::Exiting(_) => {}
            kind => self.apply_to_running(time, pid, kind),
        }
    }

    fn apply_to_running(&mut self, time: Nanos, pid: Pid, kind: EventKind) {
        let regions = &mut self.regions;
        let process = self.processes.entry(pid).or_insert_with(|| {
            self.wanted_scans.insert(pid);
            Process::new(pid, Text::default())
        });
        match kind {
            EventKind::Fault(fault) => self.fault(pid, time, fault),
            EventKind::Area(area) => {
                if process.is_mapped_anew(&area, regions) {
                    process.unmap(&area.addresses, time, regions);
                }
                self.map(pid, &area, time);
            }
            EventKind::Mapped(mapping) => {
                process.unmap(&mapping.addresses, Nanos::MAX, regions);
                self.map(pid, &mapping, time);
            }
            EventKind::Unmapped(range) => {
                process.unmap(&range, time, regions);
                self.unpark(pid, &range);
            }
            EventKind::MovedFrom { range, stays } => process.pick_up(&range, stays, time, regions),
            EventKind::MovedTo { range, from_address } => {
                if !process.put_down(from_address, &range, time, self.trusted_from, regions) {
                    self.wanted_scans.insert(pid);
                }
                self.unpark(pid, &range);
            }
            EventKind::Advised { range, set, clear } => process.advise(&range, set, clear, regions),
            EventKind::Baseline(baseline) => regions.files.expect_mapping(pid, time, *baseline),
            EventKind::Tagged(tag) => {
                if process.space.at(tag.addresses.start).is_none() {
                    self.wanted_scans.insert(pid);
                }
                self.refused_tags +=
                    u64::from(!process.tags.add(tag.id, tag.addresses, tag.name, time));
                // One from before the recording may have outlived its mapping.
                if time == 0 {
                    process.tags.keep_mapped(tag.id, &process.space);
                }
            }
            EventKind::Untagged(id) => process.untag(id, regions),
            EventKind::Execed => {
                process.clear(time, regions);
                // Without perf this is told only once the executable has been mapped.
                process.is_execing = self.estimator.is_none();
                self.unpark(pid, &(0..u64::MAX));
            }
            EventKind::Named(name) => process.name = name,
            EventKind::ThreadStarted(tid) => drop(process.threads.insert(tid)),
            _ => {}
        }
    }

    fn map(&mut self, pid: Pid, mapping: &Mapping, time: Nanos) {
        self.unpark(pid, &mapping.addresses);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if let Some(region) = process.learn(mapping, time, Witness::Record, &mut self.regions) {
            if let Some(file) = self.regions[region].source.file()
                && std::mem::take(&mut process.is_execing)
            {
                self.regions.files[file].is_background = true;
            }
            process.size_when_scanned = None;
            self.watch(pid, mapping);
        }
    }

    fn reconcile(&mut self, pid: Pid, scan: &Scan) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let added: FxHashSet<RegionKey> =
            process.reconcile(scan, &mut self.regions).into_iter().collect();
        self.place_parked(pid, |segment| added.contains(&segment.region));
        if !added.is_empty() {
            scan.mappings.iter().for_each(|mapping| self.watch(pid, mapping));
        }
    }

    /// Has a large file opened and sampled now, before it can be deleted or much of it read.
    fn watch(&mut self, pid: Pid, mapping: &Mapping) {
        let Some(key) = self.regions.source_of(&mapping.backing).and_then(|s| s.file()) else {
            return;
        };
        let file = &mut self.regions.files[key];
        let length = mapping.addresses.end - mapping.addresses.start;
        if !file.is_watched && file.regions > 0 && (length >= LARGE_MAPPING || file.is_preexisting)
        {
            file.is_watched = true;
            self.wanted_files.push(FileTarget {
                key,
                id: file.id,
                path: file.path.clone(),
                pid,
                addresses: mapping.addresses.clone(),
                pages: Spans::from(mapping.offset..mapping.offset.saturating_add(length))
                    .pages(self.page_size),
            });
        }
    }

    fn end_process(&mut self, pid: Pid, time: Nanos) {
        self.unpark(pid, &(0..u64::MAX));
        if let Some(mut process) = self.processes.remove(&pid) {
            process.clear(time, &mut self.regions);
        }
        self.wanted_scans.remove(&pid);
    }

    /// Newly mapped files that should be sampled without waiting for the interval's end.
    pub fn take_wanted_files(&mut self) -> Vec<FileTarget> {
        let mut wanted = std::mem::take(&mut self.wanted_files);
        // A library shows itself as one only with its second mapping.
        wanted.retain(|target| {
            self.regions.files.get_mut(target.key).is_some_and(|f| !f.is_background)
        });
        wanted
    }

    pub fn wants_scans(&self) -> bool {
        !self.wanted_scans.is_empty()
    }

    /// Whether lost records may have kept a miss from its region in the interval that ends at `end`.
    pub fn take_doubt(&mut self, end: Nanos) -> bool {
        std::mem::replace(&mut self.is_in_doubt, self.trusted_from > end)
    }

    /// Processes whose mappings are unknown or in doubt.
    pub fn take_wanted_scans(&mut self) -> Vec<Pid> {
        self.wanted_scans.drain().collect()
    }

    /// Returns the file's path if the log should say why it has no residency.
    pub fn sampled(&mut self, key: FileKey, sample: Result<Residency, Unseen>) -> Option<Text> {
        self.weigh(key, &sample);
        let file = self.regions.files.get_mut(key)?;
        file.take_sample(sample, self.applied_until).then(|| file.shown_path(&file.path))
    }

    /// Notes the size of a process's address space. Nothing reports `munmap` from a program that
    /// bypasses libc, so a process whose mappings have changed at all is scanned.
    pub fn measured(&mut self, pid: Pid, name: &Text, mapped_bytes: u64) {
        let process = self.processes.entry(pid).or_insert_with(|| Process::new(pid, name.clone()));
        if process.name.is_empty() {
            process.name = name.clone();
        }
        if process.size_when_scanned.replace(mapped_bytes) != Some(mapped_bytes) {
            self.wanted_scans.insert(pid);
        }
    }

    pub fn want_scan(&mut self, pid: Pid) {
        self.wanted_scans.insert(pid);
    }

    pub fn has_tag(&self, pid: Pid, id: u64) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.tags.contains(id))
    }

    /// Comes before any mapping.
    pub fn use_labels(&mut self, labels: Labels) {
        self.regions.files.labels = Some(labels::LabelBook::new(labels, self.page_size));
    }

    /// The labels that have named no part of any mapping in the intervals so far.
    pub fn unmatched_labels(&self) -> Vec<Text> {
        self.regions.files.labels.iter().flat_map(|book| book.unmatched()).collect()
    }

    pub fn name_of(&self, pid: Pid) -> Option<&Text> {
        self.processes.get(&pid).map(|process| &process.name)
    }
}
