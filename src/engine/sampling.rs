//! The engine's side of the sampler: what has been asked, and where the answers go.

use super::intake::Intake;
use super::notes::Notes;
use crate::model::{Closing, Model};
use crate::observe::sampler::{Job, Reply, Sampler};
use crate::sys::clock;
use crate::types::{FileKey, Nanos};

/// Scans take at most 1/50 of the time.
const SCAN_PAUSE: Nanos = 50;

pub(crate) struct Sampling {
    sampler: Sampler,
    /// `None` while a scan is under way.
    next_scan_at: Option<Nanos>,
    pub is_in_round: bool,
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
            let _ = self.sampler.ask(Job::Watch(files));
        }
        let at = self.next_scan_at.filter(|_| model.wants_scans())?;
        if clock::now() < at {
            return Some(at);
        }
        self.scan_now(model);
        None
    }

    pub fn scan_now(&mut self, model: &mut Model) {
        if self.sampler.ask(Job::Scan(model.take_wanted_scans())).is_ok() {
            self.next_scan_at = None;
        }
    }

    pub fn begin_baselines(&mut self, model: &mut Model) {
        let (files, memory) = (model.take_wanted_files(), Vec::new());
        self.is_in_round = !files.is_empty()
            && self.sampler.ask(Job::Round { files, memory, is_last: false }).is_ok();
    }

    pub fn is_scanning(&self) -> bool {
        self.next_scan_at.is_none()
    }

    pub fn begin_round(&mut self, model: &mut Model, closing: &Closing, is_last: bool) {
        let (files, memory) = (model.file_targets(closing), model.memory_targets(closing));
        self.is_in_round = !(files.is_empty() && memory.is_empty())
            && self.sampler.ask(Job::Round { files, memory, is_last }).is_ok();
    }

    /// `closing` is the interval whose round is under way, if it still waits for that.
    pub fn collect(
        &mut self,
        model: &mut Model,
        intake: &mut Intake,
        notes: &mut Notes,
        mut closing: Option<&mut Closing>,
    ) {
        for reply in self.sampler.replies.try_iter() {
            match reply {
                Reply::File(key, sample) => {
                    let why = sample.as_ref().err().copied();
                    if let Some((path, why)) = model.sampled(key, sample).zip(why) {
                        notes.unseen(&path, why);
                    }
                }
                Reply::Memory { index, resident_bytes } => {
                    if let Some(closing) = &mut closing {
                        closing.memory_sampled(index, resident_bytes);
                    }
                }
                Reply::Scanned(event) => intake.push(event),
                Reply::ScansDone { cost } => {
                    self.next_scan_at = Some(clock::now() + SCAN_PAUSE * cost)
                }
                Reply::RoundDone => self.is_in_round = false,
            }
        }
    }

    pub fn release(&mut self, files: Vec<FileKey>) {
        self.unreleased.extend(files);
        if !self.unreleased.is_empty()
            && let Err(Job::Release(files)) =
                self.sampler.ask(Job::Release(std::mem::take(&mut self.unreleased)))
        {
            self.unreleased = files;
        }
    }
}
