//! A set of intervals' times, which takes no more room for a day without holes than for a second.

use std::collections::BTreeSet;
use std::time::Duration;

/// Evenly spaced times, in nanoseconds. `step` is 0 while there is only one.
#[derive(Clone, Copy)]
struct TimeRun {
    first: u128,
    last: u128,
    step: u128,
}

#[derive(Default)]
pub(super) struct TimeSet {
    /// In order, and apart.
    runs: Vec<TimeRun>,
    /// Those that came after a later one.
    strays: BTreeSet<u128>,
    count: u64,
}

impl TimeSet {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn contains(&self, time: Duration) -> bool {
        let time = time.as_nanos();
        let run = self.runs.get(self.runs.partition_point(|run| run.last < time));
        run.is_some_and(|run| run.first <= time && (time - run.first).is_multiple_of(run.step))
            || self.strays.contains(&time)
    }

    /// Returns whether the time is new.
    pub fn insert(&mut self, time: Duration) -> bool {
        if self.contains(time) {
            return false;
        }
        let time = time.as_nanos();
        match self.runs.last_mut() {
            Some(run) if time < run.last => drop(self.strays.insert(time)),
            Some(run) if run.step == 0 || run.step == time - run.last => {
                (run.step, run.last) = (time - run.last, time);
            }
            _ => self.runs.push(TimeRun { first: time, last: time, step: 0 }),
        }
        self.count += 1;
        true
    }

    pub fn merge(&mut self, other: Self) {
        for TimeRun { first, last, step } in other.runs {
            for place in 0..=(last - first) / step.max(1) {
                self.insert(Duration::from_nanos_u128(first + place * step));
            }
        }
        for time in other.strays {
            self.insert(Duration::from_nanos_u128(time));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn it_holds_what_a_plain_set_does(times in proptest::collection::vec(0..40u64, 0..60)) {
            let (mut set, mut merged, mut plain) = <(TimeSet, TimeSet, BTreeSet<_>)>::default();
            for time in times {
                assert_eq!(set.insert(Duration::from_secs(time)), plain.insert(time));
            }
            merged.merge(set);
            assert_eq!(merged.count(), plain.len() as u64);
            for time in 0..40 {
                assert_eq!(merged.contains(Duration::from_secs(time)), plain.contains(&time));
            }
        }
    }
}
