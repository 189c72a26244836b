//! One file's or tag's misses and residency, bucket by bucket.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

/// One track's rows in one bucket.
#[derive(Clone, Copy, Default)]
pub struct TrackCell {
    pub bucket: i64,
    pub misses: u64,
    /// The latest sample. There was none if nothing is `mapped`.
    pub resident: u64,
    pub mapped: u64,
    /// The sample does not hold past this bucket.
    pub ends: bool,
}

impl TrackCell {
    fn absorb(&mut self, later: Self) {
        self.misses = self.misses.saturating_add(later.misses);
        if later.mapped > 0 {
            (self.resident, self.mapped) = (later.resident, later.mapped);
        }
        self.ends = later.ends;
    }

    fn level(self) -> (u64, u64, bool) {
        (self.resident, self.mapped, self.ends)
    }
}

/// Cells in order of time. A bucket in which nothing happened has none.
#[derive(Default)]
pub struct Track {
    pub cells: Vec<TrackCell>,
}

impl Track {
    /// Returns how many cells it added.
    pub fn add(&mut self, cell: TrackCell) -> usize {
        let place = match self.cells.last() {
            Some(last) if last.bucket > cell.bucket => {
                self.cells.partition_point(|known| known.bucket <= cell.bucket)
            }
            _ => self.cells.len(),
        };
        match self.cells[..place].last_mut() {
            Some(known) if known.bucket == cell.bucket => known.absorb(cell),
            Some(known) if cell.misses == 0 && !cell.ends && known.level() == cell.level() => {}
            _ => {
                self.cells.insert(place, cell);
                return 1;
            }
        }
        0
    }

    pub fn widen(&mut self) -> usize {
        for cell in &mut self.cells {
            cell.bucket >>= 1;
        }
        self.cells.dedup_by(|later, kept| {
            let same = later.bucket == kept.bucket;
            if same {
                kept.absorb(*later);
            }
            same
        });
        self.cells.shrink_to_fit();
        self.cells.len()
    }

    pub fn size(&self) -> usize {
        self.cells.len()
    }

    /// Its misses and its levels, as `assets/data.js` has them.
    pub fn json(&self, first_bucket: i64) -> (Value, Value) {
        let (mut misses, mut levels, mut sample) = (Vec::new(), Vec::new(), None);
        for cell in &self.cells {
            let bucket = cell.bucket - first_bucket;
            misses.extend((cell.misses > 0).then_some((bucket, cell.misses)));
            let own = (cell.mapped > 0).then_some((cell.resident, cell.mapped));
            if let Some((resident, mapped)) = own.or(sample)
                && (cell.ends || own.is_some_and(|own| Some(own) != sample))
            {
                levels.push((bucket, resident, mapped, u8::from(!cell.ends)));
            }
            sample = if cell.ends { None } else { own.or(sample) };
        }
        (json!(misses), json!(levels))
    }
}

pub type Tracks = FxHashMap<Box<str>, Track>;

pub fn add_to(tracks: &mut Tracks, name: &str, cell: TrackCell) -> usize {
    match tracks.get_mut(name) {
        Some(track) => track.add(cell),
        None => tracks.entry(name.into()).or_default().add(cell),
    }
}
