//! Folded stacks as a tree of bounded size, for the flame graph.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::cli::text::{keep_start, printable};

const MAX_FRAMES: usize = 10_000;
const MAX_DEPTH: usize = 256;
/// A C++ or Rust name can run to many kilobytes.
const MAX_NAME: usize = 300;

struct FlameFrame<'a> {
    depth: usize,
    name: &'a str,
    value: u64,
}

/// Each frame, followed by its callees. Sorted stacks have those with the same callers together.
fn frames(stacks: &BTreeMap<Vec<String>, u64>) -> Vec<FlameFrame<'_>> {
    let mut frames = vec![FlameFrame { depth: 0, name: "all", value: 0 }];
    let mut open = vec![0];
    for (stack, &value) in stacks {
        let pairs = stack.iter().zip(&open[1..]);
        let shared = pairs.take_while(|&(name, &place)| frames[place].name == name).count();
        open.truncate(shared + 1);
        for name in &stack[shared..] {
            frames.push(FlameFrame { depth: open.len(), name, value: 0 });
            open.push(frames.len() - 1);
        }
        for &at in &open {
            frames[at].value = frames[at].value.saturating_add(value);
        }
    }
    frames
}

/// `None` if there is nothing to draw.
pub fn json(weight: &str, stacks: &BTreeMap<Vec<String>, u64>) -> Option<Value> {
    let frames = frames(stacks);
    // No callee outweighs its caller, and the sort is stable, so a kept frame's callers are kept.
    let mut kept: Vec<_> = (0..frames.len()).filter(|&at| frames[at].depth <= MAX_DEPTH).collect();
    kept.sort_by_key(|&at| Reverse(frames[at].value));
    kept.truncate(MAX_FRAMES);
    kept.sort_unstable();

    let (mut names, mut places) = (Vec::new(), FxHashMap::default());
    let rows = kept.iter().map(|&at| {
        let FlameFrame { depth, name, value } = frames[at];
        let place = *places.entry(name).or_insert_with(|| {
            names.push(keep_start(&printable(name), MAX_NAME));
            names.len() - 1
        });
        (depth, place, value)
    });
    let rows: Vec<_> = rows.collect();
    let folded = frames.len() - kept.len();
    (frames[0].value > 0)
        .then(|| json!({"weight": weight, "names": names, "frames": rows, "folded": folded}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_stacks_lose_only_their_smallest_callees() {
        let stack = |n: u64| vec![format!("caller{}", n % 2), format!("callee{n}")];
        let stacks = (1..=30_000).map(|n| (stack(n), n)).collect();
        let flame = json("misses", &stacks).unwrap();
        let rows: Vec<[u64; 3]> = serde_json::from_value(flame["frames"].clone()).unwrap();
        let values = |depth| rows.iter().filter(move |row| row[0] == depth).map(|row| row[2]);
        assert_eq!(values(0).collect::<Vec<_>>(), [30_000 * 30_001 / 2]);
        assert_eq!(values(1).collect::<Vec<_>>(), [15_000 * 15_001, 15_000 * 15_000]);
        assert_eq!((rows.len(), values(2).min()), (10_000, Some(20_004)));
        assert_eq!(flame["folded"], 20_003);
    }
}
