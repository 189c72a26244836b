//! When each chosen page came into memory and when it left.
//!
//! Misses tell when pages came, and samples which are still there. In between, pages are taken to leave in
//! the order in which they came, but for those that the sample shows to have stayed.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::choice::PageChoice;
use super::input::{CurveMiss, FileLookup};
use super::rates::{Absences, RateClass, ReturnRates};
use crate::types::{FileKey, Nanos};

/// A chosen page's place in the tables.
pub(super) type PageIndex = u16;

pub(super) const MAX_PAGES: usize = 16_384;

/// A chosen page that a miss has loaded if it was absent.
#[derive(Clone, Copy, Debug)]
pub(super) struct PageWanted {
    pub page: PageIndex,
    /// Where its file's misses are added up.
    pub tally: u8,
    /// The miss was on this very page, so it was absent.
    pub is_missed: bool,
    pub is_repeat: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum PageStep {
    Came {
        wanted: PageWanted,
        class: RateClass,
        is_new: bool,
    },
    Left(PageIndex),
    /// It has missed, so it had left, though this many pages were to go before it.
    LeftEarly {
        page: PageIndex,
        ahead: u32,
    },
    /// The kernel has kept it past its turn.
    Kept(PageIndex),
    /// It was taken to have left, and had not.
    Found(PageIndex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PageState {
    Unseen,
    /// With the number of its entry in the queue.
    Resident {
        entry: u32,
        is_kept: bool,
    },
    /// With the time up to which the rates know of that.
    Absent {
        since: u64,
        counted_until: u64,
    },
}

#[derive(Clone, Copy, Debug)]
struct ChosenPage {
    identity: u64,
    number: u32,
    file: FileKey,
    /// No earlier than it last came or left.
    changed_at: Nanos,
    state: PageState,
    absences: Absences,
    /// How often it is still wanted in this batch.
    wants_left: u32,
    /// Whether it is in memory at this batch's end, if a sample tells.
    sampled: Option<bool>,
    /// Its file is still sampled.
    is_watched: bool,
}

impl ChosenPage {
    fn is_resident(&self) -> bool {
        matches!(self.state, PageState::Resident { .. })
    }
}

#[derive(Debug, Default)]
pub(super) struct CacheHistory {
    choice: PageChoice,
    pages: Vec<ChosenPage>,
    places: FxHashMap<(u64, u32), PageIndex>,
    /// The oldest first. An entry counts only while its page has its number.
    queue: VecDeque<(PageIndex, u32)>,
    last_entry: u32,
    resident: usize,
    /// How many pages have been loaded, chosen or not.
    clock: u64,
    /// Pages left in the latest batch.
    is_full: bool,
    batch_ended_at: Nanos,
    unsampled: u64,
    rates: ReturnRates,
    steps: Vec<PageStep>,
}

impl CacheHistory {
    pub fn choice(&self) -> PageChoice {
        self.choice
    }

    pub fn rates(&self) -> &ReturnRates {
        &self.rates
    }

    pub fn len(&self) -> usize {
        self.pages.len()
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        // A table has eight places for seven entries, and a byte for each.
        let places = self.places.capacity() * 8 / 7 * (size_of::<((u64, u32), PageIndex)>() + 1);
        let queue = self.queue.capacity() * size_of::<(PageIndex, u32)>();
        self.pages.capacity() * size_of::<ChosenPage>() + places + queue
    }

    /// How many pages, chosen or not, have been in memory and are not now.
    pub fn pages_gone(&self) -> u64 {
        (self.pages.len() - self.resident) as u64 * self.choice.weight()
    }

    /// How many pages, chosen or not, the latest batch had loaded since their sample began. Where no
    /// sample has shown how many the cache holds, that is all of them.
    pub fn pages_unsampled(&self) -> u64 {
        self.unsampled * self.choice.weight()
    }

    /// The place of a chosen page that `miss` wants. `None` if there is no room for it.
    pub fn place(&mut self, identity: u64, number: u32, miss: &CurveMiss) -> Option<PageIndex> {
        let (file, changed_at) = (miss.file, miss.time);
        if let Some(&index) = self.places.get(&(identity, number)) {
            let page = &mut self.pages[usize::from(index)];
            (page.file, page.changed_at) = (file, changed_at);
            return Some(index);
        }
        if self.pages.len() == MAX_PAGES {
            return None;
        }
        let index = self.pages.len() as PageIndex;
        self.places.insert((identity, number), index);
        self.pages.push(ChosenPage {
            identity,
            number,
            file,
            changed_at,
            state: PageState::Unseen,
            absences: Absences::default(),
            wants_left: 0,
            sampled: None,
            is_watched: false,
        });
        Some(index)
    }

    /// Chooses half as many pages. Returns each one's new place.
    pub fn halve(&mut self) -> Vec<Option<PageIndex>> {
        self.choice.halve();
        self.places.clear();
        let mut moves = Vec::with_capacity(self.pages.len());
        self.pages.retain(|page| {
            let stays = self.choice.has(page.identity, page.number.into());
            let index = stays.then_some(self.places.len() as PageIndex);
            self.places.extend(index.map(|index| ((page.identity, page.number), index)));
            moves.push(index);
            stays
        });
        self.queue.retain_mut(|(page, _)| moves[usize::from(*page)].map(|to| *page = to).is_some());
        self.resident = self.pages.iter().filter(|page| page.is_resident()).count();
        moves
    }

    /// Gives what happened in a batch that had misses at these `times`, in order. With `is_sampled`,
    /// samples have followed nearly all of them.
    pub fn follow(
        &mut self,
        wanted: &[PageWanted],
        files: &FileLookup,
        times: Range<Nanos>,
        is_sampled: bool,
    ) -> Vec<PageStep> {
        for wanted in wanted {
            self.pages[usize::from(wanted.page)].wants_left += 1;
        }
        let level = self.read_samples(files, is_sampled.then_some(times.start));
        let mut capacity = level.unwrap_or(if self.is_full { self.resident } else { MAX_PAGES });
        self.is_full &= !is_sampled;
        self.batch_ended_at = times.end;
        self.rates.fade();
        for wanted in wanted {
            self.want(*wanted, &mut capacity, level.is_some());
        }
        self.agree_with_samples(is_sampled);
        if level.is_none() && self.is_full {
            self.unsampled = self.resident as u64;
        }
        std::mem::take(&mut self.steps)
    }

    /// Returns how many chosen pages the cache holds, if samples tell. Those from `current_from` on show
    /// the batch's end.
    fn read_samples(&mut self, files: &FileLookup, current_from: Option<Nanos>) -> Option<usize> {
        let (mut when_sampled, mut at_most, mut has_lost_pages) = (0, 0, false);
        self.unsampled = 0;
        for page in &mut self.pages {
            let file = files(page.file);
            let has = |time| file.and_then(|file| file.has(page.number, time));
            let (seen, since_change) = (has(0), has(page.changed_at));
            let current = current_from.and_then(|time| has(time.max(page.changed_at)));
            let may_be_resident = page.is_resident() || page.wants_left > 0;
            // An older sample still has the pages that have had their turn since.
            let is_overdue = !matches!(page.state, PageState::Resident { is_kept: false, .. });
            page.sampled = current.or(since_change.filter(|is_there| !is_there || is_overdue));
            page.is_watched = seen.is_some();
            self.unsampled +=
                u64::from(may_be_resident && seen.is_some() && since_change.is_none());
            has_lost_pages |= since_change == Some(false);
            when_sampled += usize::from(seen.unwrap_or(may_be_resident));
            at_most += usize::from(page.sampled.unwrap_or(may_be_resident));
        }
        // In a full cache, the pages that have come since a sample have replaced as many.
        if has_lost_pages { Some(when_sampled) } else { current_from.map(|_| at_most) }
    }

    fn want(&mut self, wanted: PageWanted, capacity: &mut usize, has_level: bool) {
        let index = usize::from(wanted.page);
        if let PageState::Resident { entry, is_kept } = self.pages[index].state {
            if !wanted.is_missed {
                self.pages[index].wants_left -= 1;
                return;
            }
            if !(is_kept || (has_level && self.pages[index].is_watched)) {
                self.leave_up_to(wanted.page);
                *capacity = (self.resident + 1).min(*capacity);
            } else {
                let ahead = self.queue.front().map_or(0, |(_, oldest)| entry.wrapping_sub(*oldest));
                let ahead = ahead.min((self.pages.len() - self.resident) as u32);
                self.leave(wanted.page);
                self.steps.push(PageStep::LeftEarly { page: wanted.page, ahead });
            }
        }
        // A cache that has shrunk loses its pages bit by bit.
        for _ in 0..2 {
            if self.resident >= *capacity {
                self.leave_oldest();
            }
        }
        let is_new = self.pages[index].state == PageState::Unseen;
        if let PageState::Absent { since, .. } = self.pages[index].state {
            self.count_absence(index, true);
            let stay = self.stay();
            self.pages[index].absences.add(self.clock - since, stay);
        }
        self.pages[index].wants_left -= 1;
        self.clock += self.choice.weight();
        self.resident += 1;
        self.enqueue(wanted.page, false);
        self.steps.push(PageStep::Came {
            wanted,
            class: self.pages[index].absences.class(),
            is_new,
        });
    }

    /// How long a page stays in memory.
    fn stay(&self) -> u64 {
        self.resident as u64 * self.choice.weight()
    }

    /// Only the start of an absence counts: no hidden hit comes later, and the page may be dead.
    fn count_absence(&mut self, index: usize, has_returned: bool) {
        let (stay, page) = (self.stay(), &mut self.pages[index]);
        let PageState::Absent { since, counted_until } = &mut page.state else { return };
        let until = self.clock.min(*since + stay).max(*counted_until);
        let time = until - std::mem::replace(counted_until, until);
        self.rates.add(page.absences.class(), time, has_returned && until == self.clock);
    }

    fn enqueue(&mut self, page: PageIndex, is_kept: bool) {
        self.last_entry = self.last_entry.wrapping_add(1);
        self.pages[usize::from(page)].state =
            PageState::Resident { entry: self.last_entry, is_kept };
        self.queue.push_back((page, self.last_entry));
    }

    fn is_current(&self, (page, number): (PageIndex, u32)) -> bool {
        let state = self.pages[usize::from(page)].state;
        matches!(state, PageState::Resident { entry, .. } if entry == number)
    }

    /// Takes the oldest page that may have left. Those before it go round again.
    fn leave_oldest(&mut self) -> Option<PageIndex> {
        for _ in 0..self.queue.len() {
            let entry = self.queue.pop_front()?;
            if !self.is_current(entry) {
                continue;
            }
            let page = self.pages[usize::from(entry.0)];
            let was_kept = matches!(page.state, PageState::Resident { is_kept: true, .. });
            if page.wants_left > 0 || page.sampled != Some(true) {
                self.leave(entry.0);
                return Some(entry.0);
            }
            self.enqueue(entry.0, true);
            self.steps.extend((!was_kept).then_some(PageStep::Kept(entry.0)));
        }
        None
    }

    /// Where no sample tells, a page's miss shows that the older ones have left too.
    fn leave_up_to(&mut self, page: PageIndex) {
        while self.leave_oldest().is_some_and(|left| left != page) {}
    }

    fn leave(&mut self, page: PageIndex) {
        let state = PageState::Absent { since: self.clock, counted_until: self.clock };
        let left = &mut self.pages[usize::from(page)];
        (left.state, left.changed_at) = (state, self.batch_ended_at);
        self.resident -= 1;
        self.is_full = true;
        self.steps.push(PageStep::Left(page));
    }

    fn agree_with_samples(&mut self, is_sampled: bool) {
        for index in 0..self.pages.len() {
            let page = self.pages[index];
            match (page.is_resident(), page.sampled) {
                (true, Some(false)) => self.leave(index as PageIndex),
                (false, Some(true)) => {
                    self.resident += 1;
                    self.enqueue(index as PageIndex, !is_sampled);
                    self.steps.push(PageStep::Found(index as PageIndex));
                    self.steps.extend((!is_sampled).then_some(PageStep::Kept(index as PageIndex)));
                }
                _ => self.count_absence(index, false),
            }
        }
        let mut queue = std::mem::take(&mut self.queue);
        queue.retain(|entry| self.is_current(*entry));
        self.queue = queue;
    }
}
