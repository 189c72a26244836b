//! The rate of misses in a file whose pages leave memory too soon for samples to show them all.
//!
//! What is left after a long gap is the part that happened to stay, in broken windows. So such a file
//! is sampled twice in quick succession, and what comes between the two stands for the time until the
//! next pair.

use super::evidence::{Evidence, LIKELY};
use super::guess::Guess;
use crate::types::{Advice, MILLISECOND, Nanos, Pages, SECOND};

/// Asking the sampler and being answered takes about this long.
const SHORTEST_GAP: Nanos = MILLISECOND;

/// A gap is too long if over one in so many of the newest pages leave in it, and can grow below the other.
const TOO_MANY_LOST: u64 = 4;
const FEW_LOST: u64 = 16;

#[derive(Debug, Default)]
pub(super) struct CloseLooks {
    /// Between the samples of a pair. `None` while every sample is close enough to the one before.
    gap: Option<Nanos>,
    /// What the latest sample found new.
    newest: Pages,
    /// Of the second samples since the last guess, and the sum of their gaps.
    evidence: Evidence,
    time: Nanos,
    /// Misses in a nanosecond.
    rate: Guess,
}

impl CloseLooks {
    /// Takes a sample that came `gap` after the last. Returns after how long it needs a second one.
    pub fn add(
        &mut self,
        gap: Nanos,
        loaded: &Pages,
        resident: &Pages,
        add_evidence: impl FnOnce(&mut Evidence),
    ) -> Option<Nanos> {
        let newest = std::mem::replace(&mut self.newest, loaded.clone());
        let lost = newest.difference_len(resident);
        let is_too_long = lost * TOO_MANY_LOST > newest.len();
        let Some(wanted) = self.gap else {
            self.gap = is_too_long.then_some((gap / 8).clamp(SHORTEST_GAP, SECOND / 8));
            return self.gap;
        };
        if gap > 2 * (wanted + SHORTEST_GAP) {
            return Some(wanted);
        }
        add_evidence(&mut self.evidence);
        self.time += gap;
        if is_too_long {
            self.gap = Some((wanted / 2).max(SHORTEST_GAP));
        } else if lost * FEW_LOST <= newest.len() {
            self.gap = Some(wanted + wanted / 4).filter(|gap| *gap < SECOND);
        }
        None
    }

    /// The misses of the time that has `elapsed` since the last guess. `None` if samples show them.
    pub fn take_guess(&mut self, elapsed: Nanos, scans_miss: bool) -> Option<Guess> {
        let (evidence, time) = (std::mem::take(&mut self.evidence), std::mem::take(&mut self.time));
        if time > 0 {
            let with_readahead = evidence.bounds(Advice::empty(), scans_miss)[LIKELY] as f64;
            self.rate = Guess::default();
            self.rate
                .add(Guess { if_random: evidence.pages as f64, with_readahead }, 1.0 / time as f64);
        }
        let mut guess = Guess::default();
        guess.add(self.rate, elapsed as f64);
        self.gap.map(|_| guess)
    }
}
