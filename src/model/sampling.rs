//! What the model wants to have read before the interval's end, and taking the answers.

use rustc_hash::FxHashSet;

use super::estimate::Estimator;
use super::hidden::EarlyLooks;
use super::mappings::Mappings;
use super::regions::Regions;
use crate::types::{
    FileKey, FileTarget, LARGE_MAPPING, Look, Mapping, Nanos, Pid, Residency, Spans, Text, Unseen,
};

#[derive(Debug, Default)]
pub(super) struct SampleRequests {
    /// Processes whose mappings are unknown or in doubt.
    scans: FxHashSet<Pid>,
    files: Vec<FileTarget>,
    early_looks: EarlyLooks,
    /// All events before this moment have been applied, so an answer is newer than their misses.
    applied_until: Nanos,
}

impl SampleRequests {
    pub fn want_scan(&mut self, pid: Pid) {
        self.scans.insert(pid);
    }

    pub fn cancel_scan(&mut self, pid: Pid) {
        self.scans.remove(&pid);
    }

    pub fn wants_scan_of(&self, pid: Pid) -> bool {
        self.scans.contains(&pid)
    }

    pub fn wants_scans(&self) -> bool {
        !self.scans.is_empty()
    }

    pub fn take_scans(&mut self) -> Vec<Pid> {
        self.scans.drain().collect()
    }

    pub fn want_file(&mut self, target: FileTarget) {
        self.files.push(target);
    }

    /// Has a large file opened and sampled now, before it can be deleted or much of it read.
    pub fn watch(&mut self, regions: &mut Regions, pid: Pid, mapping: &Mapping) {
        let Some(key) = regions.source_of(&mapping.backing).and_then(|s| s.file()) else { return };
        let (page_size, file) = (regions.page_size(), &mut regions.files[key]);
        let length = mapping.addresses.end - mapping.addresses.start;
        if !file.is_watched && file.regions > 0 && (length >= LARGE_MAPPING || file.is_preexisting)
        {
            file.is_watched = true;
            let offsets = Spans::from(mapping.offset..mapping.offset.saturating_add(length));
            self.want_file(file.target(
                key,
                pid,
                mapping.addresses.clone(),
                offsets.pages(page_size),
            ));
        }
    }

    /// Asks for the page tables that are due. Returns when the next are.
    pub fn want_early_looks(&mut self, mappings: &Mappings, now: Nanos) -> Option<Nanos> {
        self.files.extend(self.early_looks.take_due(mappings, now));
        self.early_looks.due_at()
    }

    pub fn take_files(&mut self, regions: &Regions) -> Vec<FileTarget> {
        let mut wanted = std::mem::take(&mut self.files);
        // A library shows itself as one only with its second mapping.
        wanted.retain(|target| regions.files.get(target.key).is_some_and(|f| !f.is_background));
        wanted
    }

    pub fn set_applied_until(&mut self, time: Nanos) {
        self.applied_until = time;
    }

    /// Returns the file's path if the log should say why it has no residency.
    pub fn take_answer(
        &mut self,
        regions: &mut Regions,
        estimator: Option<&mut Estimator>,
        key: FileKey,
        sample: Result<Residency, Unseen>,
    ) -> Option<Text> {
        if let Some(survey) = sample.as_ref().ok().filter(|sample| sample.look != Look::Whole) {
            if let (Look::PageTables(_), Some(hidden)) =
                (&survey.look, &mut regions.files.get_mut(key)?.hidden)
            {
                hidden.take_look(&survey.resident);
            }
            estimator?.add_survey(key, regions.files.get(key)?, survey, regions.page_size());
            return None;
        }
        if let Ok(sample) = &sample {
            regions.files.note_device(key, sample.device);
        }
        let (page_size, file) = (regions.page_size(), regions.files.get_mut(key)?);
        if let Some(estimator) = estimator {
            estimator.add_sample(key, file, &sample, page_size);
        }
        let come_before = file.pages_come;
        let is_newly_hidden = file.take_sample(sample, self.applied_until, page_size);
        if is_newly_hidden {
            self.early_looks.add(key);
        }
        let hidden_path = is_newly_hidden.then(|| file.shown_path(&file.path));
        let arrivals = file.pages_come - come_before;
        regions.files.note_arrivals(key, arrivals);
        hidden_path
    }
}
