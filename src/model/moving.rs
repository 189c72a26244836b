//! `mremap`, in two halves: another thread can reuse the old addresses before the call returns.

use std::ops::Range;

use super::process::Process;
use super::regions::Regions;
use crate::types::{Mapping, Nanos};

impl Process {
    pub fn pick_up(&mut self, range: &Range<u64>, stays: bool, time: Nanos, regions: &mut Regions) {
        let segments = if stays { self.space.within(range) } else { self.space.cut(range, time) };
        for segment in &segments {
            if stays {
                regions[segment.region].mapped_bytes += segment.len();
            } else {
                self.note_gone(*segment, time, regions);
            }
        }
        for abandoned in self.moving.insert(range.start, (time, segments)).unwrap_or_default().1 {
            regions.depart(&abandoned, &self.name);
        }
    }

    /// Returns false if it is unknown what was moved.
    pub fn put_down(
        &mut self,
        from: u64,
        to: &Range<u64>,
        time: Nanos,
        trusted_from: Nanos,
        regions: &mut Regions,
    ) -> bool {
        self.unmap(to, Nanos::MAX, regions);
        let (left_at, segments) = self.moving.remove(&from).unwrap_or_default();
        let kept = from..from.saturating_add(to.end - to.start);
        if let Some(last) =
            segments.last().filter(|_| from != to.start && self.space.at(from).is_none())
        {
            self.tags.shift(&(from..last.end.min(kept.end)), to.start, left_at);
        }
        for (index, old) in segments.iter().enumerate() {
            if old.start >= kept.end {
                self.depart(old, left_at, regions);
                continue;
            }
            let mut new = old.clipped(&kept);
            let cut_off = new.end..old.end;
            (new.start, new.end) = (to.start + (new.start - from), to.start + (new.end - from));
            let region = &mut regions[new.region];
            if index + 1 == segments.len() {
                region.mapped_bytes += to.end - new.end;
                new.end = to.end;
            }
            if region.source.file().is_none() {
                new.offset = new.start;
            }
            region.has_changed = true;
            region.has_moved |= from != to.start;
            // What was in doubt at its old address is in doubt at the new one.
            if new.as_of >= trusted_from {
                new.as_of = time;
            }
            self.code.take_if(|_| new.protection & Mapping::EXECUTABLE != 0);
            self.space.insert(new);
            if !cut_off.is_empty() {
                self.depart(&old.clipped(&cut_off), left_at, regions);
            }
        }
        !segments.is_empty()
    }
}
