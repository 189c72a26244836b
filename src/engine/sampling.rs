//! The engine's side of the sampler: what has been asked, and where the answers go.

use super::notes::PendingNotes;
use super::observers::Observers;
use crate::model::Model;
use crate::observe::hook_server::HookServer;
use crate::observe::sampler::{Sampler, SamplerJob, SamplerReply};
use crate::sys::clock;
use crate::types::{
    FileKey, FileTarget, MemorySample, MemoryTarget, Nanos, Residency, Text, Unseen,
};

/// Scans take at most 1/50 of the time.
const SCAN_PAUSE: Nanos = 50;

pub(super) struct Sampling {
    sampler: Sampler,
    /// `None` while a scan is under way.
    next_scan_at: Option<Nanos>,
    is_in_round: bool,
    unreleased: Vec<FileKey>,
}

impl Sampling {
    pub fn new(sampler: Sampler) -> Self {
        Self { sampler, next_scan_at: Some(0), is_in_round: false, unreleased: Vec::new() }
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

    pub fn is_scanning(&self) -> bool {
        self.next_scan_at.is_none()
    }

    pub fn is_in_round(&self) -> bool {
        self.is_in_round
    }

    pub fn begin_round(
        &mut self,
        files: Vec<FileTarget>,
        memory: Vec<MemoryTarget>,
        is_last: bool,
    ) {
        self.is_in_round = !(files.is_empty() && memory.is_empty())
            && self.sampler.ask(SamplerJob::Round { files, memory, is_last }).is_ok();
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
        for reply in self.sampler.replies() {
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
                SamplerReply::RoundDone => self.is_in_round = false,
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
