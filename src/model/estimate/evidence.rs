//! What the shape of the pages that came into memory says about the misses that brought them.
//!
//! A miss reads a window of pages around its own, of the device's readahead size. A scan then runs
//! ahead of the program. It does not miss again, but for a kernel that counts each wait for a window.
//! With `MADV_RANDOM`, or once a mapping has had 100 more misses than hits, a miss reads one page.

use std::ops::Range;

use crate::types::{Advice, Pages};

/// Bounds of a file's misses, from the fewest that its pages need to the most that they allow.
pub(super) type Bounds = [u64; LEVELS];
pub(super) const LEVELS: usize = 7;

/// The level of the best guess, and the first at which a bound is no more than possible.
pub(super) const LIKELY: usize = 2;
pub(super) const REMOTE: usize = 4;
/// The level at which each page counts as a miss, though its mapping may have read ahead.
pub(super) const EVERY_PAGE: usize = 5;

/// This many separate places in one sample are no scan.
const SCATTERED_FROM: u64 = 4;

/// The loaded pages of one file, summed over an interval's samples.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    pub pages: u64,
    /// Pages with too few resident neighbours to have come in a window.
    pub singles: u64,
    /// Separate places where a window was read.
    places: u64,
    /// Further windows that it takes to fill those places, if they are scattered and if they are not.
    scattered_windows: u64,
    scanned_windows: u64,
    /// Pages that came at an unknown time or from `write`, and the windows that they fill.
    doubtful_pages: u64,
    doubtful_windows: u64,
    /// The pages of a mapping that was found all in memory, as a warm one is.
    warm_pages: u64,
    /// Pages left memory too, so others may have come and gone between two samples.
    pub is_churning: bool,
}

impl Evidence {
    /// Adds a sample. `resident` includes `loaded`. `window` is in pages.
    pub fn add(&mut self, loaded: &Pages, resident: &Pages, window: u64, file_pages: u64) {
        let window = window.max(1);
        // At a file's edge, half of the window is cut off.
        let shortest = window.div_ceil(2).min(file_pages);
        let (mut singles, mut fresh, mut extended, mut windows) = (0, 0, 0, 0);
        let (mut gaps, mut gap_pages, mut gap_reach) = (0, 0, 0);
        let (mut surroundings, mut around) = (runs(resident), 0..0);
        for run in runs(loaded) {
            if around.end < run.end {
                around = surroundings.find(|around| around.end >= run.end).unwrap_or(run.clone());
            }
            let length = run.end - run.start;
            if window == 1 || around.end - around.start < shortest {
                singles += length;
            } else if length < shortest {
                // One window fills all the gaps in its reach.
                if run.start >= gap_reach {
                    (gaps, gap_reach) = (gaps + 1, run.start + window);
                }
                gap_pages += length;
            } else {
                *(if around.start < run.start { &mut extended } else { &mut fresh }) += 1;
                windows += length.div_ceil(window) - 1;
            }
        }
        self.pages += loaded.len();
        if singles > fresh + extended {
            // Windows are off, so these gaps were filled page by page too.
            (singles, gaps) = (singles + gap_pages, 0);
        }
        self.singles += singles;
        if fresh + gaps + singles >= SCATTERED_FROM || self.places >= 2 * SCATTERED_FROM {
            self.places += fresh + extended + gaps;
            self.scattered_windows += windows;
        } else {
            self.places += fresh + gaps;
            self.scanned_windows += windows + extended;
        }
    }

    pub fn add_doubtful(&mut self, pages: &Pages, window: u64, is_all: bool) {
        if is_all && pages.len() > window {
            self.warm_pages += pages.len();
            return;
        }
        self.doubtful_pages += pages.len();
        self.doubtful_windows += pages.len().div_ceil(window.max(1));
    }

    /// All that samples have found new.
    pub fn all_pages(&self) -> u64 {
        self.pages + self.doubtful_pages + self.warm_pages
    }

    /// The bounds, had all the pages come through a mapping with this advice.
    pub fn bounds(&self, advice: Advice, scans_miss: bool) -> Bounds {
        let Self { pages, singles, places, scattered_windows, scanned_windows, .. } = *self;
        let all = pages + self.doubtful_pages;
        let fewest = singles + places;
        let waits = if scans_miss { scanned_windows } else { 0 };
        let likely = fewest + scattered_windows + waits;
        // A miss at the edge of what is resident loads only half a window.
        let plausible = singles + 2 * (places + scattered_windows + waits);
        let possible = plausible + 2 * (scanned_windows - waits) + self.doubtful_windows;
        let is_prefetched = advice.intersects(Advice::POPULATE | Advice::LOCKED | Advice::WILLNEED);
        let bounds = match (advice.intersects(Advice::RANDOM), is_prefetched) {
            (true, false) => [pages, pages, pages, pages, all, all],
            (true, true) => [singles, singles, singles, singles, all, all],
            (false, true) => [singles, singles, singles, singles, possible, possible],
            _ if advice.intersects(Advice::SEQUENTIAL) => {
                [singles, fewest, fewest + waits, fewest + waits, possible, possible]
            }
            _ => [singles, fewest, likely, plausible, possible, all],
        };
        std::array::from_fn(|level| match bounds.get(level) {
            Some(bound) => all.min(*bound),
            None => all.min(bounds[EVERY_PAGE]) + self.warm_pages,
        })
    }
}

pub(super) fn runs(pages: &Pages) -> impl Iterator<Item = Range<u64>> {
    let mut pages = pages.iter();
    std::iter::from_fn(move || pages.next_range())
        .map(|run| u64::from(*run.start())..u64::from(*run.end()) + 1)
}
