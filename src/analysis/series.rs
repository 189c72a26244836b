//! Misses over time in bounded memory, for recordings whose length is not known in advance.

use std::time::Duration;

const MAX_BUCKETS: usize = 256;

/// Numbers the intervals of all logs, from the first one read. Earlier ones are negative.
#[derive(Clone, Copy)]
pub struct TimeAxis {
    origin: Duration,
    step: Duration,
    first: i64,
    last: i64,
}

impl TimeAxis {
    pub fn new(origin: Duration, step: Duration) -> Self {
        Self { origin, step, first: 0, last: 0 }
    }

    /// Extends the axis to `time`, and gives its tick.
    pub fn place(&mut self, time: Duration) -> i64 {
        // Leaves room to subtract any two ticks.
        const FAR: i128 = 1 << 61;
        let since = time.as_nanos() as i128 - self.origin.as_nanos() as i128;
        let tick = since.div_euclid(self.step.as_nanos().max(1) as i128).clamp(-FAR, FAR) as i64;
        (self.first, self.last) = (self.first.min(tick), self.last.max(tick));
        tick
    }
}

/// Sorted buckets of `1 << shift` ticks each. Empty ones take no room.
#[derive(Clone, Default)]
pub struct MissSeries {
    shift: u32,
    buckets: Vec<(i64, u64)>,
    /// The bucket that is being filled, which is not among `buckets` yet. With thousands of series,
    /// reaching into those would miss the CPU's cache for every row.
    open: (i64, u64),
}

impl MissSeries {
    pub fn add(&mut self, tick: i64, misses: u64) {
        if misses == 0 {
            return;
        }
        if self.open.0 != tick >> self.shift {
            self.close_bucket();
            self.open.0 = tick >> self.shift;
        }
        self.open.1 = self.open.1.saturating_add(misses);
    }

    pub fn merge(&mut self, other: &Self) {
        self.close_bucket();
        while self.shift < other.shift {
            self.widen();
        }
        for &(bucket, misses) in other.buckets.iter().chain([&other.open]) {
            self.add(bucket << other.shift, misses);
        }
    }

    fn close_bucket(&mut self) {
        let (bucket, misses @ 1..) = std::mem::take(&mut self.open) else { return };
        // Rows nearly always come in order of time.
        let place = match self.buckets.last() {
            Some(&(last, _)) if last < bucket => Err(self.buckets.len()),
            _ => self.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket),
        };
        match place {
            Ok(at) => self.buckets[at].1 = self.buckets[at].1.saturating_add(misses),
            Err(at) => self.buckets.insert(at, (bucket, misses)),
        }
        while self.buckets.len() > MAX_BUCKETS {
            self.widen();
        }
    }

    fn widen(&mut self) {
        self.shift += 1;
        for (bucket, _) in &mut self.buckets {
            *bucket >>= 1;
        }
        self.buckets.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            if same {
                kept.1 = kept.1.saturating_add(later.1);
            }
            same
        });
    }

    /// Misses per tick, in at most `width` columns that span the axis.
    ///
    /// Columns hold whole buckets, and a short last one is scaled, so a steady rate looks steady.
    pub fn rates(&self, axis: &TimeAxis, width: usize) -> Vec<f64> {
        // A series coarsens only when it alone overflows, so never beyond this.
        let mut shift = self.shift;
        while (axis.last >> shift) - (axis.first >> shift) >= MAX_BUCKETS as i64 {
            shift += 1;
        }
        let first = axis.first >> shift;
        let buckets = ((axis.last >> shift) - first + 1) as usize;
        let per_column = buckets.div_ceil(width.max(1));
        let mut columns = vec![0.0; buckets.div_ceil(per_column)];
        let open = Some(&self.open).filter(|(_, misses)| *misses > 0);
        for &(bucket, misses) in self.buckets.iter().chain(open) {
            let place = (bucket >> (shift - self.shift)) - first;
            columns[place as usize / per_column] += misses as f64;
        }
        let edge = |column: usize| {
            ((first + (column * per_column) as i64) << shift).clamp(axis.first, axis.last + 1)
        };
        for (column, rate) in columns.iter_mut().enumerate() {
            *rate /= (edge(column + 1) - edge(column)) as f64;
        }
        columns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rate_stays_steady_and_bounded_at_any_length_and_in_either_order() {
        for length in [1, 2, 19, 20, 21, 256, 257, 1000, 30_001] {
            for origin in [0, length / 2] {
                let mut axis = TimeAxis::new(Duration::from_secs(origin), Duration::from_secs(1));
                let mut series = MissSeries::default();
                for time in (origin..length).chain(0..origin) {
                    series.add(axis.place(Duration::from_secs(time)), 3);
                }
                let rates = series.rates(&axis, 20);
                assert!(series.buckets.len() <= MAX_BUCKETS);
                assert!((length.min(10) as usize..=20).contains(&rates.len()), "{length}");
                assert!(rates.iter().all(|&rate| rate == 3.0), "{length}: {rates:?}");
            }
        }
    }
}
