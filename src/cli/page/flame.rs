//! A trace's faults by their call stack, as a tree of bounded size.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::track::{Track, TrackCell};
use crate::cli::text::{keep_start, printable};

const MAX_FRAMES: usize = 10_000;
const MAX_DEPTH: usize = 256;
/// A C++ or Rust name can run to many kilobytes.
const MAX_NAME: usize = 300;

#[derive(Default)]
pub struct FlameStacks {
    /// By the names of its frames, from the outermost: each stack's place among `tracks`.
    places: BTreeMap<Vec<String>, usize>,
    tracks: Vec<Track>,
}

struct FlameFrame<'a> {
    depth: usize,
    name: &'a str,
    /// Misses and minor faults, with those of its callees.
    faults: [u64; 2],
    /// Of the stack that ends in it.
    track: Option<&'a Track>,
}

impl FlameStacks {
    /// The number of a stack, which may be a new one.
    pub fn place(&mut self, names: Vec<String>) -> usize {
        *self.places.entry(names).or_insert_with(|| {
            self.tracks.push(Track::default());
            self.tracks.len() - 1
        })
    }

    /// Returns how many cells it added.
    pub fn add(&mut self, place: usize, cell: TrackCell) -> usize {
        self.tracks[place].add(cell)
    }

    pub fn tracks_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.tracks.iter_mut()
    }

    /// Each frame, followed by its callees. Sorted stacks have those with the same callers together.
    fn frames(&self) -> Vec<FlameFrame<'_>> {
        let mut frames = vec![FlameFrame { depth: 0, name: "all", faults: [0; 2], track: None }];
        let mut open = vec![0];
        for (stack, &place) in &self.places {
            let pairs = stack.iter().zip(&open[1..]);
            let shared = pairs.take_while(|&(name, &at)| frames[at].name == name).count();
            open.truncate(shared + 1);
            for name in &stack[shared..] {
                frames.push(FlameFrame { depth: open.len(), name, faults: [0; 2], track: None });
                open.push(frames.len() - 1);
            }
            let [misses, minor] = self.tracks[place].faults();
            for &at in &open {
                frames[at].faults = [frames[at].faults[0] + misses, frames[at].faults[1] + minor];
            }
            frames[open[open.len() - 1]].track = Some(&self.tracks[place]);
        }
        frames
    }

    /// A `Flame` of `assets/data.js`.
    pub fn json(&self) -> Value {
        let frames = self.frames();
        // No callee outweighs its caller, and the sort is stable, so a kept frame's callers are kept.
        let mut ranked =
            Vec::from_iter((0..frames.len()).filter(|&at| frames[at].depth <= MAX_DEPTH));
        ranked.sort_by_key(|&at| Reverse(frames[at].faults));
        let mut kept =
            BTreeMap::from_iter(ranked.iter().take(MAX_FRAMES).map(|&at| (at, Vec::new())));

        // For each depth of the current stack, the frame in which its faults count.
        let mut owners = Vec::new();
        for (at, frame) in frames.iter().enumerate() {
            owners.truncate(frame.depth);
            let owner = if kept.contains_key(&at) { at } else { owners[frame.depth - 1] };
            owners.push(owner);
            kept.entry(owner).or_default().extend(frame.track);
        }

        let folded = frames.len() - kept.len();
        let (mut names, mut places) = (Vec::new(), FxHashMap::default());
        let rows = Value::from_iter(kept.into_iter().map(|(at, tracks)| {
            let FlameFrame { depth, name, .. } = frames[at];
            let place = *places.entry(name).or_insert_with(|| {
                names.push(keep_start(&printable(name), MAX_NAME));
                names.len() - 1
            });
            json!([depth, place, Track::merged(tracks).counts_json(0)])
        }));
        json!({"names": names, "frames": rows, "folded": folded})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::Row;

    #[test]
    fn too_many_stacks_lose_only_their_smallest_callees() {
        let mut stacks = FlameStacks::default();
        for n in 1..=30_000 {
            let place = stacks.place(vec![format!("caller{}", n % 2), format!("callee{n}")]);
            stacks.add(place, TrackCell::of_row(0, &Row { misses: Some(n), ..Row::default() }));
        }
        let flame = stacks.json();
        let rows = flame["frames"].as_array().unwrap();
        let own = |depth: u64| {
            let rows = rows.iter().filter(move |row| row[0] == depth);
            rows.map(|row| row[2]["misses"][0].as_u64().unwrap())
        };
        assert_eq!((rows.len(), own(2).min()), (10_000, Some(20_004)));
        // The even numbers up to 20,002, and the odd ones up to 20,003.
        assert_eq!(Vec::from_iter(own(1)), [10_001 * 10_002, 10_002 * 10_002]);
        assert_eq!(flame["folded"], 20_003);
    }
}
