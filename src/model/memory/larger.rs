//! Caches that are each so much larger than the real one, and the pages that they would have loaded.
//!
//! Like the kernel's, they drop pages in the order in which they came. So one of them can drop a page
//! that the real cache has, and then miss on what was a hit. Such hits are drawn at the page's rate.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::choice::scramble;
use super::history::{MAX_PAGES, PageIndex, PageStep};
use super::rates::{RateClass, ReturnRates};

/// A smaller difference than so many chosen pages is lost in chance.
const LEAST_EXTRA: u64 = 8;

/// Bounds the memory. Few pages are in the real cache and not in a larger one.
const MAX_HITS_TO_COME: usize = 32_768;

#[derive(Clone, Debug)]
struct LargerCache {
    /// In pages, chosen or not.
    extra: u64,
    /// The oldest first.
    queue: VecDeque<PageIndex>,
    /// A bit for each page in the queue.
    members: Vec<u64>,
}

impl LargerCache {
    fn has(&self, page: PageIndex) -> bool {
        self.members[usize::from(page / 64)] >> (page % 64) & 1 == 1
    }

    fn push(&mut self, page: PageIndex) {
        self.members[usize::from(page / 64)] |= 1 << (page % 64);
        self.queue.push_back(page);
    }

    fn pop(&mut self) -> Option<PageIndex> {
        let page = self.queue.pop_front()?;
        self.members[usize::from(page / 64)] &= !(1 << (page % 64));
        Some(page)
    }
}

/// A page as the real cache has it.
#[derive(Clone, Copy, Debug, Default)]
struct RealPage {
    is_resident: bool,
    is_kept: bool,
    class: RateClass,
    tally: u8,
    /// Tells one stay in memory from the next.
    stay: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct HiddenHit {
    time: u64,
    page: PageIndex,
    stay: u8,
    cache: u8,
}

/// How many chosen pages of one file a batch loaded.
#[derive(Clone, Debug, Default)]
pub(super) struct BatchLoads {
    pub real: u32,
    /// Those of them that no miss had loaded before, and of those the ones that had been resident.
    pub new: u32,
    pub new_repeats: u32,
    /// Those that had left long before they were taken to.
    pub out_of_turn: u32,
    /// For each larger cache, without the new ones.
    pub larger: Vec<u32>,
}

#[derive(Debug)]
pub(super) struct LargerCaches {
    /// By rising size. The last has room for every page, so it has dropped none.
    caches: Vec<LargerCache>,
    pages: Vec<RealPage>,
    resident: usize,
    hits: BinaryHeap<Reverse<HiddenHit>>,
    clock: u64,
    draws: u64,
    /// The most pages that have been gone at once.
    most_gone: u64,
}

impl LargerCaches {
    pub fn new() -> Self {
        let members = vec![0; MAX_PAGES / 64];
        Self {
            caches: vec![LargerCache { extra: u64::MAX, queue: VecDeque::new(), members }],
            pages: Vec::new(),
            resident: 0,
            hits: BinaryHeap::new(),
            clock: 0,
            draws: 0,
            most_gone: 0,
        }
    }

    /// The extra pages of each. For the last, the least with which it would have dropped none.
    pub fn sizes(&self) -> Vec<u64> {
        self.caches.iter().map(|cache| cache.extra.min(self.most_gone)).collect()
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        let queues: usize = self.caches.iter().map(|cache| cache.queue.capacity()).sum();
        queues * size_of::<PageIndex>()
            + self.caches.len() * MAX_PAGES / 8
            + self.pages.capacity() * size_of::<RealPage>()
            + self.hits.capacity() * size_of::<HiddenHit>()
    }

    /// Moves each page to its new place, or drops it.
    pub fn move_pages(&mut self, moves: &[Option<PageIndex>]) {
        let mut places = moves.iter();
        self.pages.retain(|_| places.next().is_some_and(Option::is_some));
        self.resident = self.pages.iter().filter(|page| page.is_resident).count();
        for cache in &mut self.caches {
            cache.members.fill(0);
            for page in std::mem::take(&mut cache.queue) {
                if let Some(page) = moves[usize::from(page)] {
                    cache.push(page);
                }
            }
        }
        let moved = |Reverse(hit): Reverse<HiddenHit>| {
            Some(Reverse(HiddenHit { page: moves[usize::from(hit.page)]?, ..hit }))
        };
        self.hits = std::mem::take(&mut self.hits).into_iter().filter_map(moved).collect();
    }

    /// Comes before a batch after which `gone` pages are gone. A cache that is larger than any was
    /// needed to be is a copy of the last, so only those sizes can be added.
    pub fn prepare(&mut self, pages: usize, gone: u64, weight: u64) {
        self.pages.resize(pages, RealPage::default());
        let most_gone = gone.max(self.most_gone);
        let is_wanted = |extra: u64| extra >= LEAST_EXTRA * weight && is_step(extra, most_gone);
        let mut moves = Vec::new();
        let mut kept = 0;
        self.caches.retain(|cache| {
            let stays = cache.extra == u64::MAX || is_wanted(cache.extra);
            moves.push(stays.then_some(kept));
            kept += u8::from(stays);
            stays
        });
        let moved = |Reverse(hit): Reverse<HiddenHit>| {
            Some(Reverse(HiddenHit { cache: moves[usize::from(hit.cache)]?, ..hit }))
        };
        self.hits = std::mem::take(&mut self.hits).into_iter().filter_map(moved).collect();
        let steps = (0..48).flat_map(|octave| (8..16).map(move |eighths| eighths << octave));
        for extra in steps.filter(|extra| (self.most_gone..most_gone).contains(extra)) {
            if is_wanted(extra) {
                let last = self.caches.len() - 1;
                self.caches.insert(last, LargerCache { extra, ..self.caches[last].clone() });
            }
        }
        self.most_gone = most_gone;
        for cache in &mut self.caches {
            cache.queue.reserve_exact(pages - cache.queue.len());
        }
    }

    /// Returns the loads of each of so many tallies. Each chosen page stands for `weight` pages.
    pub fn replay(
        &mut self,
        steps: &[PageStep],
        rates: &ReturnRates,
        weight: u64,
        tallies: usize,
    ) -> Vec<BatchLoads> {
        let none = BatchLoads { larger: vec![0; self.caches.len()], ..BatchLoads::default() };
        let mut replay = BatchReplay { caches: self, rates, weight, loads: vec![none; tallies] };
        for step in steps {
            replay.take(*step);
        }
        replay.loads
    }
}

/// Sizes lie closest near the end of the curve, where a cycle has its cliff. That makes about 32.
fn is_step(extra: u64, end: u64) -> bool {
    let digits = extra.ilog2() + 1 - extra.trailing_zeros();
    match end / extra {
        ..2 => digits <= 4,
        2..32 => digits <= 3,
        32..512 => digits <= 2,
        _ => false,
    }
}

struct BatchReplay<'a> {
    caches: &'a mut LargerCaches,
    rates: &'a ReturnRates,
    weight: u64,
    loads: Vec<BatchLoads>,
}

impl BatchReplay<'_> {
    fn take(&mut self, step: PageStep) {
        match step {
            PageStep::Came { wanted, class, is_new } => {
                let real = &mut self.caches.pages[usize::from(wanted.page)];
                (real.class, real.tally) = (class, wanted.tally);
                let loads = &mut self.loads[usize::from(wanted.tally)];
                loads.real += 1;
                loads.new += u32::from(is_new);
                loads.new_repeats += u32::from(is_new && wanted.is_repeat);
                self.arrive(wanted.page, !is_new);
                self.caches.clock += self.weight;
                self.take_hits();
            }
            PageStep::LeftEarly { page, ahead } => self.leave_early(page, ahead),
            PageStep::Found(page) => self.arrive(page, false),
            PageStep::Kept(page) => self.caches.pages[usize::from(page)].is_kept = true,
            PageStep::Left(page) => {
                let real = &mut self.caches.pages[usize::from(page)];
                (real.is_resident, real.is_kept) = (false, false);
                real.stay = real.stay.wrapping_add(1);
                self.caches.resident -= 1;
            }
        }
    }

    /// Nothing tells how long ago it left: just now, or before any number of those `ahead`. Each is
    /// taken as often. A cache with less room than for those has missed too.
    fn leave_early(&mut self, page: PageIndex, ahead: u32) {
        self.caches.draws += 1;
        let most = u64::from(ahead) * self.weight;
        let left_since = (scramble(self.caches.draws) % (2 * most + 1)).saturating_sub(most);
        let tally = self.caches.pages[usize::from(page)].tally;
        let Some(loads) = self.loads.get_mut(usize::from(tally)) else { return };
        loads.out_of_turn += u32::from(2 * most > self.caches.most_gone);
        for (cache, loads) in self.caches.caches.iter().zip(&mut loads.larger) {
            *loads += u32::from(cache.extra < left_since && cache.has(page));
        }
    }

    fn arrive(&mut self, page: PageIndex, is_counted: bool) {
        self.caches.pages[usize::from(page)].is_resident = true;
        self.caches.resident += 1;
        for cache in 0..self.caches.caches.len() {
            self.load(cache, page, is_counted);
        }
    }

    fn take_hits(&mut self) {
        // A hit pushes a page out, whose own may be due at once.
        for _ in 0..4 * self.caches.caches.len() {
            let Some(&Reverse(hit)) = self.caches.hits.peek() else { return };
            if hit.time > self.caches.clock {
                return;
            }
            self.caches.hits.pop();
            let real = self.caches.pages[usize::from(hit.page)];
            if real.is_resident && real.stay == hit.stay {
                self.load(hit.cache.into(), hit.page, true);
            }
        }
    }

    fn load(&mut self, place: usize, page: PageIndex, is_counted: bool) {
        let LargerCaches { caches, pages, resident, hits, clock, draws, .. } = &mut *self.caches;
        let cache = &mut caches[place];
        if cache.has(page) {
            return;
        }
        if let Some(loads) = self.loads.get_mut(usize::from(pages[usize::from(page)].tally)) {
            loads.larger[place] += u32::from(is_counted);
        }
        let room = (cache.extra >> self.weight.trailing_zeros()).saturating_add(*resident as u64);
        while cache.queue.len() as u64 >= room.max(*resident as u64 + 1)
            && let Some(oldest) = cache.pop()
        {
            let real = pages[usize::from(oldest)];
            if real.is_kept {
                cache.push(oldest);
            } else if real.is_resident {
                *draws += 1;
                let wait = self.rates.draw_wait(real.class, scramble(*draws));
                // By then the page has left the real cache too.
                if wait < *resident as u64 * self.weight && hits.len() < MAX_HITS_TO_COME {
                    let (time, cache) = (*clock + wait, place as u8);
                    hits.push(Reverse(HiddenHit { time, page: oldest, stay: real.stay, cache }));
                }
            }
        }
        cache.push(page);
    }
}
