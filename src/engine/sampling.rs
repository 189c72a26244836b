//! The engine's side of the sampler: what has been asked, and where the answers go.

use super::inspections::InspectionOrder;
use super::notes::PendingNotes;
use super::observers::Observers;
use super::schedule::Schedule;
use crate::model::{DormantProcesses, Model};
use crate::observe::hook_server::HookServer;
use crate::observe::sampler::{Sampler, SamplerJob, SamplerReply};
use crate::sys::clock;
use crate::types::{
    Event, EventKind, FileKey, FileTarget, HeldFile, MILLISECOND, MemorySample, MemoryTarget,
    Nanos, Pid, Pressure, Residency, Text, Unseen,
};

/// Scans take at most 1/50 of the time, and so do listings.
const SCAN_PAUSE: Nanos = 50;

/// So many dormant processes are scanned in one job, which others may have to wait for.
const SCANNED_AHEAD: usize = 16;

/// The pause that building rows earns for each region or part, which keeps that to a tenth of the time.
const PAUSE_PER_ROW: Nanos = 10_000;

/// With intervals of this length or more, each has a round.
const LONGEST_PAUSE: Nanos = 750 * MILLISECOND;

/// Intervals that are shorter than this share a reading of the memory's pressure.
const PRESSURE_PAUSE: Nanos = 100 * MILLISECOND;

pub(super) struct Sampling {
    sampler: Sampler,
    /// `None` while a scan is under way.
    next_scan_at: Option<Nanos>,
    is_scanning_ahead: bool,
    is_in_round: bool,
    /// The end of the interval that the latest round was for, and of the latest that had a complete one.
    round_for: Nanos,
    covered_until: Nanos,
    /// Short intervals skip rounds, since one that the budget cuts short shows only some files.
    next_round_at: Nanos,
    unreleased: Vec<FileKey>,
    /// `None` while a listing is under way.
    next_listing_at: Option<Nanos>,
    /// The files that processes hold open, until the model can take them.
    listings: Vec<(Pid, Vec<HeldFile>)>,
    inspections: InspectionOrder,
    /// The process whose cgroup is read: the one that was last seen to miss most.
    followed: Pid,
    /// The earliest end of an interval that is to have a reading.
    next_pressure_for: Nanos,
    /// The readings since the last interval's end.
    pressure: Pressure,
}

impl Sampling {
    pub fn new(sampler: Sampler) -> Self {
        let (is_in_round, round_for, covered_until, next_round_at, unreleased) = <_>::default();
        let next_scan_at = Some(0);
        Self {
            sampler,
            next_scan_at,
            is_scanning_ahead: false,
            is_in_round,
            round_for,
            covered_until,
            next_round_at,
            unreleased,
            next_listing_at: Some(0),
            listings: Vec::new(),
            inspections: InspectionOrder::default(),
            followed: 0,
            next_pressure_for: PRESSURE_PAUSE,
            pressure: Pressure::default(),
        }
    }

    /// Reads this process's cgroup at once, since growth needs an earlier reading, and from now on.
    pub fn follow(&mut self, pid: Pid) {
        self.followed = pid;
        let _ = self.sampler.ask(SamplerJob::Pressure(pid));
    }

    pub fn take_pressure(&mut self) -> Pressure {
        std::mem::take(&mut self.pressure)
    }

    /// Has a process inspected, if one is due.
    pub fn inspect(&mut self, observers: &Observers) {
        let misses = || observers.misses_by_process();
        let Some(pid) = self.inspections.take_due(misses, clock::now()) else { return };
        self.follow(pid);
        if self.sampler.ask(SamplerJob::Inspect(pid)).is_err() {
            self.inspections.finish(0, clock::now());
        }
    }

    /// Passes on what the model wants to know soon. Returns when a scan that has to wait may begin.
    pub fn ask(&mut self, model: &mut Model) -> Option<Nanos> {
        let files = model.take_wanted_files();
        if !files.is_empty() {
            let _ = self.sampler.ask(SamplerJob::Watch(files));
        }
        if !model.wants_scans() {
            return None;
        }
        let at = self.next_scan_at?;
        if clock::now() < at {
            return Some(at);
        }
        self.scan_now(model);
        None
    }

    pub fn scan_now(&mut self, model: &mut Model) {
        if self.sampler.ask(SamplerJob::Scan(model.take_wanted_scans())).is_ok() {
            self.next_scan_at = None;
        }
    }

    pub fn scan_ahead(&mut self, dormant: &mut DormantProcesses) {
        if !self.is_scanning_ahead && dormant.wants_scans() {
            let job = SamplerJob::ScanAhead(dormant.take_wanted_scans(SCANNED_AHEAD));
            self.is_scanning_ahead = self.sampler.ask(job).is_ok();
        }
    }

    pub fn is_scanning_ahead(&self) -> bool {
        self.is_scanning_ahead
    }

    /// Asks which files these processes hold open, the most pressing first.
    pub fn list(&mut self, pids: Vec<Pid>) {
        if self.sampler.ask(SamplerJob::List(pids)).is_ok() {
            self.next_listing_at = None;
        }
    }

    pub fn may_list(&self) -> bool {
        self.next_listing_at.is_some_and(|at| at <= clock::now())
    }

    pub fn take_listings(&mut self) -> Vec<(Pid, Vec<HeldFile>)> {
        std::mem::take(&mut self.listings)
    }

    pub fn is_scanning(&self) -> bool {
        self.next_scan_at.is_none()
    }

    pub fn is_in_round(&self) -> bool {
        self.is_in_round
    }

    /// Whether the interval that has just ended is to have a round.
    pub fn is_due(&self, schedule: &Schedule) -> bool {
        schedule.ends_at() >= self.next_round_at || schedule.step() >= LONGEST_PAUSE
    }

    /// Samples have shown all that happened until then.
    pub fn covered_until(&self) -> Nanos {
        self.covered_until
    }

    /// For the interval that ended at `ended_at`.
    pub fn begin_round(
        &mut self,
        files: Vec<FileTarget>,
        memory: Vec<MemoryTarget>,
        ended_at: Nanos,
        is_last: bool,
    ) {
        self.round_for = ended_at;
        let reads_pressure = is_last || ended_at >= self.next_pressure_for;
        if reads_pressure {
            self.next_pressure_for = ended_at + PRESSURE_PAUSE;
            self.follow(self.followed);
        }
        if files.is_empty() && memory.is_empty() && !reads_pressure {
            self.covered_until = ended_at;
        } else {
            self.is_in_round =
                self.sampler.ask(SamplerJob::Round { files, memory, is_last }).is_ok();
        }
    }

    /// Takes how many regions and parts were looked at for the interval that ended at `ended_at`.
    pub fn note_work(&mut self, work: usize, ended_at: Nanos) {
        if ended_at == self.round_for {
            self.pause(work as Nanos * PAUSE_PER_ROW);
        }
    }

    fn pause(&mut self, pause: Nanos) {
        self.next_round_at = self.next_round_at.max(self.round_for + pause.min(LONGEST_PAUSE));
    }

    /// Hands out the answers that have come, and returns those about anonymous memory. `take_file`
    /// returns the file's path if the log should say why it has no residency.
    pub fn collect(
        &mut self,
        observers: &mut Observers,
        notes: &mut PendingNotes,
        mut take_file: impl FnMut(FileKey, Result<Residency, Unseen>) -> Option<Text>,
    ) -> Vec<MemorySample> {
        let mut memory = Vec::new();
        while let Some(reply) = self.sampler.reply() {
            match reply {
                SamplerReply::File(key, sample) => {
                    let why = sample.as_ref().err().copied();
                    if let Some((path, why)) = take_file(key, sample).zip(why) {
                        notes.unseen(&path, why);
                    }
                }
                SamplerReply::Memory(sample) => memory.push(sample),
                SamplerReply::Scanned(event) => observers.push(event),
                SamplerReply::ScansDone { cost } => {
                    self.next_scan_at = Some(clock::now() + SCAN_PAUSE * cost)
                }
                SamplerReply::ScansAheadDone => self.is_scanning_ahead = false,
                SamplerReply::Listed { listings, on_fuse, cost } => {
                    for path in on_fuse {
                        notes.unseen(&path, Unseen::OnFuse);
                    }
                    self.next_listing_at = Some(clock::now() + SCAN_PAUSE * cost);
                    self.listings.extend(listings);
                }
                SamplerReply::Inspected { pid, time, inspection, cost } => {
                    self.inspections.finish(cost, time);
                    if inspection.is_too_large {
                        notes.too_large_to_inspect(pid);
                    }
                    observers.push(Event {
                        time,
                        pid,
                        kind: EventKind::Inspected(inspection.into()),
                    });
                }
                SamplerReply::Pressure(reading) => {
                    let earlier = std::mem::replace(&mut self.pressure, reading);
                    self.pressure.add_earlier(earlier);
                }
                SamplerReply::RoundDone { is_complete, pause } => {
                    self.is_in_round = false;
                    self.pause(pause);
                    if is_complete {
                        self.covered_until = self.round_for;
                    }
                }
            }
        }
        memory
    }

    /// Has the sampler close all files, if a hook waits for that.
    pub fn serve_hooks(&self, server: &HookServer) {
        if server.header().open_files.must_close(clock::now) {
            let _ = self.sampler.ask(SamplerJob::Close);
        }
    }

    /// Has the sampler close these files.
    pub fn release(&mut self, files: Vec<FileKey>) {
        self.unreleased.extend(files);
        if !self.unreleased.is_empty()
            && let Err(SamplerJob::Release(files)) =
                self.sampler.ask(SamplerJob::Release(std::mem::take(&mut self.unreleased)))
        {
            self.unreleased = files;
        }
    }
}
