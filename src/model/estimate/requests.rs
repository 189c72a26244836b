//! What an estimate needs to have looked at, beyond each interval's sample.

use super::{Estimator, stripes};
use crate::model::hidden::page_tables;
use crate::model::mappings::Mappings;
use crate::model::sampling::SampleRequests;
use crate::types::{FileTarget, Look, MILLISECOND, Nanos, Spans};

/// Files that are being loaded are sampled between the intervals' ends too, since scattered windows
/// soon merge into what looks like a scan. A page takes up to 50 ns, so this pause keeps that to
/// about half of the sampler's budget. Each file gets an equal part, since small ones fill first.
const PAUSE_PER_PAGE: Nanos = 2500;
const PAUSE_PER_FILE: Nanos = 2 * MILLISECOND;
const SHORTEST_PAUSE: Nanos = 10 * MILLISECOND;
const MAX_RESAMPLED_FILES: usize = 64;

/// A larger file is surveyed instead.
const MAX_RESAMPLED_PAGES: u64 = 1 << 18;

impl Estimator {
    /// Asks for samples of the files that are being loaded, if it is time. Returns when it next is.
    pub fn resample(
        &mut self,
        mappings: &Mappings,
        requests: &mut SampleRequests,
        now: Nanos,
    ) -> Option<Nanos> {
        let regions = &mappings.regions;
        let loading = self.files.iter_mut().filter(|(_, loading)| loading.is_loading(now));
        let loading = Vec::from_iter(loading.take(MAX_RESAMPLED_FILES));
        let (sharers, mut earliest) = (loading.len() as u64, Nanos::MAX);
        for (&key, loading) in loading {
            let Some(file) = regions.files.get(key).filter(|file| file.is_watched) else {
                continue;
            };
            if now >= loading.next_sample_at {
                let target = match file.size {
                    _ if loading.page_tables.is_some() => page_tables(mappings, key),
                    // The sampler holds the file open, so it needs no process to find it by.
                    Some(_) => file.target(key, 0, 0..0, file.known.clone()),
                    None => continue,
                };
                let end = file.size.map_or(u64::MAX, |size| size.div_ceil(regions.page_size()));
                let pages: u64 = target.pages.total_within(0..end);
                if pages > MAX_RESAMPLED_PAGES && target.look == Look::Whole {
                    continue;
                }
                let pause =
                    (sharers * (PAUSE_PER_FILE + PAUSE_PER_PAGE * pages)).max(SHORTEST_PAUSE);
                // A round may have sampled it meanwhile.
                loading.next_sample_at = file.sampled_at + pause;
                if now >= loading.next_sample_at {
                    loading.next_sample_at = now + pause;
                    requests.want_file(target);
                }
            }
            earliest = earliest.min(loading.next_sample_at);
        }
        (earliest != Nanos::MAX).then_some(earliest)
    }

    /// The surveys that stand in for these samples, where those may be slow.
    pub fn surveys(&self, mappings: &Mappings, samples: &[FileTarget]) -> Vec<FileTarget> {
        let mut surveys = Vec::new();
        for target in samples.iter().filter(|target| target.look == Look::Whole) {
            let loading = self.files.get(&target.key);
            if loading.is_some_and(|loading| loading.page_tables.is_some()) {
                continue;
            }
            let size = mappings.regions.files[target.key].size;
            let surveyed_end = loading.and_then(|loading| loading.stripes.as_ref()?.file_pages);
            let end = surveyed_end.or(size.map(|size| size.div_ceil(mappings.regions.page_size())));
            let pages: Spans = target.pages.within(0..end.unwrap_or(u64::MAX)).collect();
            if pages.total() > MAX_RESAMPLED_PAGES {
                let look = Look::Stripes { of_pages: pages.total() };
                surveys.push(FileTarget { pages: stripes::choose(&pages), look, ..target.clone() });
            }
        }
        surveys
    }
}
