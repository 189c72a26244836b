//! The rows of an interval whose samples are in.

use super::Model;
use super::closing::{Closing, View};
use super::parts::Division;
use super::sheet::Sheet;
use crate::types::{FileKey, Nanos, RegionKind, RegionRow};

impl Model {
    /// Returns the interval's rows, and the files that the sampler is to let go of.
    pub fn finish_close(&mut self, closing: Closing, now: Nanos) -> (Vec<RegionRow>, Vec<FileKey>) {
        let (mut sheet, mut index) = (Sheet::default(), 0);
        for views in closing.by_source() {
            let mut file = views[0].source.file().map(|key| self.file_state(key, views));
            for view in views {
                let bound = file.as_mut().and_then(|file| file.bounds.next());
                if self.regions.is_shown(&self.regions[view.region]) {
                    let rows = match &mut file {
                        Some(file) => self.file_rows(view, &closing, file, bound),
                        None => self.memory_rows(view, &closing, closing.memory.get(&index)),
                    };
                    self.choose(view, rows, &mut sheet);
                }
                index += 1;
            }
        }
        let rows = self.written_rows(sheet);
        self.regions.roll_over(self.page_size);
        (rows, self.regions.files.roll_over(now))
    }

    /// A row for each of the division's parts, and last the one for the rest. They lack residency.
    pub(super) fn bare_rows(
        &mut self,
        view: &View,
        division: &Division,
        template: RegionRow,
    ) -> Vec<RegionRow> {
        let region = &self.regions[view.region];
        let lowest = view.offsets.start();
        let is_file = view.source.file().is_some();
        let mut rest = RegionRow {
            pid: region.pid,
            process: region
                .ended_in
                .as_ref()
                .or(self.name_of(region.pid))
                .cloned()
                .unwrap_or_default(),
            address: (!region.is_folded).then_some(view.addresses.start).into(),
            offset: lowest.filter(|_| is_file).into(),
            size: (view.offsets.total() - division.named.size).into(),
            advice: region.advice,
            ended: region.ended_in.is_some(),
            ..template
        };
        let region = &mut self.regions[view.region];
        let mut rows = Vec::with_capacity(division.parts.len() + 1);
        let mut untagged_misses = region.misses;
        for (name, part) in &division.parts {
            let tally = region
                .tagged
                .as_mut()
                .and_then(|tagged| tagged.tallies.remove(name))
                .unwrap_or_default();
            untagged_misses -= tally.misses;
            let distance = part.start.zip(lowest).map(|(start, lowest)| start - lowest);
            let address = match is_file {
                true => rest
                    .address
                    .get()
                    .zip(distance)
                    .filter(|_| view.is_linear)
                    .map(|(at, distance)| at + distance),
                false => part.start,
            };
            rows.push(RegionRow {
                tag: Some(name.clone()),
                misses: tally.misses,
                extras: tally.extras,
                address: address.into(),
                offset: part.start.filter(|_| is_file).into(),
                size: part.size.into(),
                ..rest.clone()
            });
        }
        (rest.misses, rest.extras) = (untagged_misses, region.extras.clone());
        rows.push(rest);
        rows
    }

    fn memory_rows(
        &mut self,
        view: &View,
        closing: &Closing,
        resident: Option<&Vec<u64>>,
    ) -> Vec<RegionRow> {
        let path = self.regions.path_of(view.region);
        let division = self.divide_memory(view, closing);
        let mut rows = self.bare_rows(
            view,
            &division,
            RegionRow { kind: RegionKind::Anon, path, ..RegionRow::default() },
        );
        self.add_tag_touches(view, &division, &mut rows);
        if let Some((whole, parts)) = resident.and_then(|resident| resident.split_first()) {
            let rest = whole.saturating_sub(parts.iter().sum());
            rows.iter_mut()
                .zip(parts.iter().chain([&rest]))
                .for_each(|(row, bytes)| row.resident = (*bytes).into());
        }
        rows
    }
}
