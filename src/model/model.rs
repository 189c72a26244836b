//! The model as the engine sees it. Each event goes to the part that it concerns.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::closing::{EndedInterval, RowSources};
use super::estimate::Estimator;
use super::faults::FaultPlacer;
use super::files::MappedFiles;
use super::held_files::{HeldFiles, SampleTime};
use super::inspections::{Inspections, UnreportedAdvice};
use super::labels::LabelTable;
use super::mappings::Mappings;
use super::memory::CurveRecorder;
use super::process::{EVERYTHING, LearnedFrom, Process};
use super::regions::{RegionKey, Regions};
use super::sampling::SampleRequests;
use super::touches::{self, TouchTracking};
use super::{hidden, populate, snapshot};
use crate::types::{
    Advice, Detail, Event, EventKind, ExitReport, FileKey, FileTarget, HeldFile, KernelVersion,
    Labels, Mapping, Nanos, NewTag, Note, Pid, RegionRow, Residency, Scan, Spans, Text, TraceEvent,
    TraceEventKind, Unseen,
};

/// About so many regions, tags or labels can be gone through in a few milliseconds.
const MANY_PARTS: usize = 4096;

#[derive(Default)]
pub(crate) struct ModelOptions {
    pub page_size: u64,
    pub changes_only: bool,
    /// No event tells of a miss, so each process's total is shared among its regions.
    pub is_estimating: bool,
    pub follows_touches: bool,
    pub has_trace: bool,
    pub has_memory_curve: bool,
    pub kernel: Option<KernelVersion>,
    /// What perf reports.
    pub detail: Detail,
    pub labels: Option<Labels>,
}

/// Every process's mappings, and the misses that they have had in this interval.
#[derive(Debug)]
pub(crate) struct Model {
    mappings: Mappings,
    faults: FaultPlacer,
    requests: SampleRequests,
    row_sources: RowSources,
    held: HeldFiles,
    /// Those of them that have had no sample.
    newly_held: Vec<FileTarget>,
    estimator: Option<Estimator>,
    inspections: Inspections,
    refused_tags: u64,
}

impl Model {
    pub fn new(options: ModelOptions) -> Self {
        let faults = FaultPlacer::new(&options);
        let touch_tracking = match (options.follows_touches, options.detail.touches) {
            (false, _) => TouchTracking::Off,
            (true, false) => TouchTracking::PageTables,
            (true, true) => TouchTracking::PageTablesAndFaults,
        };
        let labels = options.labels.map(|labels| LabelTable::new(labels, options.page_size));
        let curve =
            options.has_memory_curve.then(|| Box::new(CurveRecorder::new(options.page_size)));
        let mut regions =
            Regions::new(MappedFiles::new(labels, curve), options.page_size, touch_tracking);
        regions.shows_idle = !options.detail.is_scoped;
        Self {
            mappings: Mappings { processes: <_>::default(), regions },
            faults,
            requests: SampleRequests::default(),
            row_sources: RowSources::new(options.changes_only),
            held: HeldFiles::new(options.page_size),
            newly_held: Vec::new(),
            estimator: options.is_estimating.then(|| Estimator::new(options.kernel)),
            inspections: Inspections::default(),
            refused_tags: 0,
        }
    }

    /// Adds a process that was running before the recording began.
    pub fn adopt(&mut self, pid: Pid, name: Text, threads: &[Pid], scan: &Scan) {
        let Mappings { processes, regions } = &mut self.mappings;
        let mut process = Process::new(pid, name);
        process.threads.extend(threads);
        for region in process.reconcile(scan, regions) {
            if let Some(key) = regions[region].source.file() {
                let file = &mut regions.files[key];
                file.is_preexisting = !file.is_background;
            }
        }
        processes.insert(pid, process);
        for mapping in &scan.mappings {
            self.requests.watch(regions, pid, mapping);
        }
    }

    /// Events must come in time order, except that a late unmapping does no harm.
    pub fn apply(&mut self, Event { time, pid, kind }: Event) {
        if let Some(range) = kind.addresses() {
            self.mappings.take_inherited(pid, &range);
        }
        match kind {
            EventKind::Fault(fault) => {
                if !self.faults.place(&mut self.mappings, pid, time, fault) {
                    self.running(pid);
                    self.requests.want_scan(pid);
                }
            }
            EventKind::Touched(scan) => {
                if let Some(process) = self.mappings.processes.get(&pid) {
                    touches::apply_scan(&mut self.mappings.regions, process, &scan);
                }
            }

            EventKind::Area(area) => {
                let (process, regions) = self.running(pid);
                if process.is_mapped_anew(&area, regions) {
                    process.unmap(&area.addresses, time, regions);
                }
                self.map(pid, &area, time);
            }
            EventKind::Mapped(mapping) => {
                let (process, regions) = self.running(pid);
                process.unmap(&mapping.addresses, Nanos::MAX, regions);
                process.has_hooks = true;
                self.map(pid, &mapping, time);
            }
            EventKind::Unmapped(range) => {
                let (process, regions) = self.running(pid);
                process.unmap(&range, time, regions);
                self.faults.give_up_in(&mut self.mappings, pid, &range);
            }
            EventKind::MovedFrom { range, stays } => {
                let (process, regions) = self.running(pid);
                process.begin_move(&range, stays, time, regions);
            }
            EventKind::MovedTo { range, from_address } => {
                let trusted_from = self.faults.trusted_from();
                let (process, regions) = self.running(pid);
                if !process.finish_move(from_address, &range, time, trusted_from, regions) {
                    self.requests.want_scan(pid);
                }
                self.faults.give_up_in(&mut self.mappings, pid, &range);
            }
            EventKind::Advised { range, set, clear } => {
                let (process, regions) = self.running(pid);
                process.advise(&range, (set, clear), time, regions);
                if clear.intersects(Advice::PATTERN) {
                    self.inspections.note_report(pid, &range, time);
                }
            }
            EventKind::Populated(call) => {
                populate::place(&mut self.mappings, self.faults.unplaced(), (pid, time), &call);
            }
            EventKind::Baseline(baseline) => {
                let (_, regions) = self.running(pid);
                regions.files.expect_mapping(pid, time, *baseline);
            }
            EventKind::Scanned(scan) => self.reconcile(pid, &scan),
            EventKind::Inspected(found) => {
                self.inspections.apply(&mut self.mappings, pid, time, &found);
            }
            EventKind::Tagged(tag) => self.tag(pid, *tag, time),
            EventKind::Untagged(id) => {
                let (process, regions) = self.running(pid);
                process.untag(id, regions);
            }

            EventKind::Forked { parent } => self.fork(pid, parent, time),
            EventKind::Execed => self.exec(pid, time),
            EventKind::Named(name) => self.running(pid).0.name = name,
            EventKind::ThreadStarted(tid) => drop(self.running(pid).0.threads.insert(tid)),
            EventKind::ThreadEnded { tid, .. } => self.end_thread(pid, tid, time),
            EventKind::Exiting(report) => self.note_exit(pid, &report),
            EventKind::Gone => self.end_process(pid, time),
            EventKind::InCgroup(cgroup) => {
                if self.running(pid).0.cgroup.is_some() {
                    self.faults.give_up_in(&mut self.mappings, pid, &EVERYTHING);
                }
                let (process, regions) = self.running(pid);
                process.move_to(cgroup, regions);
            }
            EventKind::CgroupMade { .. } => {}
            EventKind::RecordsLost { until } => self.distrust(until),
            // All that these say here is that the process runs.
            EventKind::Found { .. }
            | EventKind::Populating(_)
            | EventKind::Entered { .. }
            | EventKind::Slept(_)
            | EventKind::Unpaired => {
                self.running(pid);
            }

            EventKind::Stack(stack) => self.trace(pid, time, TraceEventKind::Stack(stack)),
            EventKind::ThreadNamed { tid, name } => {
                self.trace(pid, time, TraceEventKind::Named { tid, name })
            }
            EventKind::NameTaken { tid, from } => {
                self.trace(pid, time, TraceEventKind::Born { tid, from })
            }
        }
    }

    /// A process that an event shows to run. One that is new to us needs a scan.
    fn running(&mut self, pid: Pid) -> (&mut Process, &mut Regions) {
        let process = self.mappings.processes.entry(pid).or_insert_with(|| {
            self.requests.want_scan(pid);
            Process::new(pid, Text::default())
        });
        (process, &mut self.mappings.regions)
    }

    fn map(&mut self, pid: Pid, mapping: &Mapping, time: Nanos) {
        self.faults.give_up_in(&mut self.mappings, pid, &mapping.addresses);
        let Mappings { processes, regions } = &mut self.mappings;
        let Some(process) = processes.get_mut(&pid) else { return };
        let Some(region) = process.learn(mapping, time, LearnedFrom::Record, regions) else {
            return;
        };
        if let Some(file) = regions[region].source.file()
            && std::mem::take(&mut process.is_execing)
        {
            regions.files[file].is_background = true;
        }
        (process.size_when_scanned, process.is_like_parent) = (None, false);
        self.requests.watch(regions, pid, mapping);
    }

    fn reconcile(&mut self, pid: Pid, scan: &Scan) {
        let Some(process) = self.mappings.processes.get_mut(&pid) else { return };
        let added: FxHashSet<RegionKey> =
            process.reconcile(scan, &mut self.mappings.regions).into_iter().collect();
        self.faults
            .place_waiting(&mut self.mappings, pid, |segment| added.contains(&segment.region));
        if !added.is_empty() {
            for mapping in &scan.mappings {
                self.requests.watch(&mut self.mappings.regions, pid, mapping);
            }
        }
    }

    fn tag(&mut self, pid: Pid, tag: NewTag, time: Nanos) {
        let (process, regions) = self.running(pid);
        let is_mapped = process.space.at(tag.addresses.start).is_some();
        for segment in process.space.within(&tag.addresses) {
            let region = &mut regions[segment.region];
            region.is_inherited = false;
        }
        let tags = Arc::make_mut(&mut process.tags);
        let is_added = tags.add(tag.id, tag.addresses, tag.name, time);
        // One from before the recording may have outlived its mapping.
        if time == 0 {
            tags.keep_mapped(tag.id, &process.space);
        }
        self.refused_tags += u64::from(!is_added);
        if !is_mapped {
            self.requests.want_scan(pid);
        }
    }

    fn fork(&mut self, pid: Pid, parent: Pid, time: Nanos) {
        self.end_process(pid, time);
        if self.mappings.fork(pid, parent, time) && self.requests.wants_scan_of(parent) {
            self.requests.want_scan(pid);
        }
    }

    fn exec(&mut self, pid: Pid, time: Nanos) {
        // The hooks tell of an `exec` only once the executable has been mapped.
        let is_told_at_once = self.estimator.is_none();
        let (process, regions) = self.running(pid);
        process.clear(time, regions);
        process.is_execing = is_told_at_once;
        self.faults.give_up_in(&mut self.mappings, pid, &EVERYTHING);
    }

    fn end_thread(&mut self, pid: Pid, tid: Pid, time: Nanos) {
        self.trace(pid, time, TraceEventKind::Ended { tid });
        let Some(process) = self.mappings.processes.get_mut(&pid) else { return };
        if process.threads.remove(&tid) && process.threads.is_empty() {
            self.end_process(pid, time);
        }
    }

    fn note_exit(&mut self, pid: Pid, report: &ExitReport) {
        if let Some(process) = self.mappings.processes.get_mut(&pid) {
            process.has_never_missed = report.totals.is_some_and(|totals| totals.misses == 0);
        }
    }

    fn end_process(&mut self, pid: Pid, time: Nanos) {
        self.faults.give_up_in(&mut self.mappings, pid, &EVERYTHING);
        let Mappings { processes, regions } = &mut self.mappings;
        if let Some(mut process) = processes.remove(&pid) {
            // Its last misses may have been in what it inherited.
            if let Some(estimator) = self.estimator.as_ref().filter(|_| !process.has_never_missed) {
                match process.has_long_inheritance() {
                    true => estimator.take_inherited(&mut process, regions),
                    false => process.take_inherited(&EVERYTHING, regions),
                }
                for segment in process.space.iter() {
                    regions[segment.region].awaits_estimate =
                        regions.is_data(&regions[segment.region]);
                }
            }
            process.clear(time, regions);
        }
        self.requests.cancel_scan(pid);
        self.held.end_process(pid);
    }

    fn distrust(&mut self, until: Nanos) {
        self.faults.distrust(&mut self.mappings, until);
        for (pid, process) in &mut self.mappings.processes {
            process.is_execing = false;
            self.requests.want_scan(*pid);
        }
    }

    /// Takes what `/proc` says of a process that runs. Nothing reports `munmap` from a program that
    /// bypasses libc, so one whose address space has changed at all is scanned.
    pub fn note_process(&mut self, pid: Pid, name: &Text, mapped_bytes: u64) {
        let process =
            self.mappings.processes.entry(pid).or_insert_with(|| Process::new(pid, name.clone()));
        if process.name.is_empty() {
            process.name = name.clone();
        }
        let has_changed = process.size_when_scanned.replace(mapped_bytes) != Some(mapped_bytes);
        if !std::mem::take(&mut process.is_like_parent) && has_changed {
            self.requests.want_scan(pid);
        }
    }

    /// Says that all events before `time` have been applied.
    pub fn set_applied_until(&mut self, time: Nanos) {
        self.requests.set_applied_until(time);
    }

    pub fn end_interval(&mut self) -> EndedInterval<'_> {
        let Self { mappings, faults, requests, row_sources, held, estimator, .. } = self;
        EndedInterval::new(mappings, faults, requests, row_sources, held, estimator.as_mut())
    }

    /// Whether an event or an interval's end may take long enough for a ring to fill.
    pub fn is_large(&self) -> bool {
        let tags = self.mappings.processes.values().map(|process| process.tags.len()).max();
        let labels = self.mappings.regions.files.labels.as_ref().map(LabelTable::len);
        self.mappings.regions.len() + tags.unwrap_or(0) + labels.unwrap_or(0) > MANY_PARTS
    }

    pub fn want_scan(&mut self, pid: Pid) {
        self.requests.want_scan(pid);
    }

    pub fn wants_scans(&self) -> bool {
        self.requests.wants_scans()
    }

    /// Processes whose mappings are unknown or in doubt.
    pub fn take_wanted_scans(&mut self) -> Vec<Pid> {
        self.requests.take_scans()
    }

    /// For estimates, files are sampled often while they are loaded, and so are the page tables of a new
    /// file whose cache is hidden. Returns when that is next due.
    pub fn want_loading_files(&mut self, now: Nanos) -> Option<Nanos> {
        let Self { mappings, requests, estimator, .. } = self;
        let resample_at = estimator.as_mut().and_then(|it| it.resample(mappings, requests, now));
        resample_at.into_iter().chain(requests.want_early_looks(mappings, now)).min()
    }

    /// Takes all the files that a process holds open. Returns true the first time that they are too many.
    pub fn take_listing(&mut self, pid: Pid, files: Vec<HeldFile>) -> bool {
        let (name, was_overfull) = (self.name_of(pid).cloned(), self.held.is_overfull);
        self.newly_held.extend(self.held.take_listing(
            pid,
            &name.clone().unwrap_or_default(),
            files,
        ));
        if name.is_none() {
            self.held.end_process(pid);
        }
        self.held.is_overfull && !was_overfull
    }

    /// Files that should be sampled without waiting for the interval's end.
    pub fn take_wanted_files(&mut self) -> Vec<FileTarget> {
        let mut files = self.requests.take_files(&self.mappings.regions);
        if let Some(estimator) = &self.estimator {
            let surveys = [
                estimator.surveys(&self.mappings, &files),
                hidden::surveys(&self.mappings, &files),
            ];
            files.splice(..0, surveys.concat());
        }
        files.append(&mut self.newly_held);
        files
    }

    /// Returns the file's path if the log should say why it has no residency.
    pub fn take_file_sample(
        &mut self,
        key: FileKey,
        sample: Result<Residency, Unseen>,
    ) -> Option<Text> {
        if key.is_held() {
            return self.held.take_sample(key, sample, SampleTime::BeforeCount);
        }
        self.requests.take_answer(&mut self.mappings.regions, self.estimator.as_mut(), key, sample)
    }

    /// Whether [`Self::take_curve_notes`] may take long enough for a ring to fill.
    pub fn has_long_curve_work(&self, now: Nanos) -> bool {
        self.mappings.regions.files.has_long_curve_work(now)
    }

    /// The memory curve of the misses since it was last taken, if that is due.
    pub fn take_curve_notes(&mut self, now: Nanos, is_last: bool) -> Vec<Note> {
        self.mappings.regions.files.take_curve_notes(now, is_last)
    }

    /// The addresses of each process whose page tables are to be read.
    pub fn touch_targets(&self) -> Vec<(Pid, Spans)> {
        touches::targets(&self.mappings)
    }

    /// Adds an event to the trace, if there is one.
    pub fn trace(&mut self, pid: Pid, time: Nanos, kind: TraceEventKind) {
        if let Some(trace) = self.faults.trace() {
            trace.push(&mut self.mappings, pid, time, kind);
        }
    }

    /// `None` without a trace.
    pub fn take_traced(&mut self) -> Option<Vec<TraceEvent>> {
        Some(self.faults.trace()?.take())
    }

    /// Whether faults at unknown addresses wait for a scan.
    pub fn has_waiting_faults(&self) -> bool {
        self.faults.has_waiting()
    }

    /// Whether some miss of the interval under way may be missing from its region.
    pub fn is_in_doubt_so_far(&self) -> bool {
        self.faults.is_in_doubt() || self.faults.has_waiting()
    }

    /// The misses of the interval under way, on rows that hold nothing else.
    pub fn rows_so_far(&self) -> Vec<RegionRow> {
        snapshot::rows(&self.mappings)
    }

    pub fn name_of(&self, pid: Pid) -> Option<&Text> {
        self.mappings.processes.get(&pid).map(|process| &process.name)
    }

    pub fn has_tag(&self, pid: Pid, id: u64) -> bool {
        self.mappings.processes.get(&pid).is_some_and(|process| process.tags.contains(id))
    }

    pub fn unreported_advice(&self) -> &[UnreportedAdvice] {
        self.inspections.unreported()
    }

    /// How many tags were refused for being too many.
    pub fn refused_tags(&self) -> u64 {
        self.refused_tags
    }

    /// The labels that have named no part of any mapping in the intervals so far.
    pub fn unmatched_labels(&self) -> Vec<Text> {
        self.mappings.regions.files.labels.iter().flat_map(LabelTable::unmatched).collect()
    }

    #[cfg(test)]
    pub(super) fn mapped_bytes(&mut self) -> u64 {
        for process in self.mappings.processes.values_mut() {
            process.take_inherited(&EVERYTHING, &mut self.mappings.regions);
        }
        self.mappings.regions.iter().map(|(_, region)| region.mapped_bytes).sum()
    }
}
