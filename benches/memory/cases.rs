//! The workloads. Each is run with readahead and without.

/// In MiB.
const SMALL_LIMIT: u64 = 16;
const LARGE_LIMIT: u64 = 1024;

#[derive(Clone, Copy)]
pub enum Program {
    /// A pattern of `patterns.c`, and the sizes of its files in sixteenths of the limit.
    Pattern(&'static str, &'static [u64]),
    /// A store of `lookups.py`, of four times the limit.
    Store(&'static str),
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub program: Program,
    pub has_readahead: bool,
    /// In bytes.
    pub limit: u64,
    /// So many touches come before the recorder attaches.
    pub unrecorded: u64,
    pub touches: u64,
    /// The estimate is known to be poor here, so only its range counts in full.
    pub is_hard: bool,
}

impl Case {
    /// It takes long, so it runs only when it is named.
    pub fn is_large(&self) -> bool {
        self.limit == LARGE_LIMIT << 20
    }
}

pub fn all() -> Vec<Case> {
    use Program::{Pattern, Store};
    // With the touches without readahead and with it: enough to replace the cache several times.
    let table = [
        ("uniform", Pattern("uniform", &[64]), [80_000, 6000]),
        ("zipf", Pattern("zipf", &[64]), [300_000, 14_000]),
        ("two-files", Pattern("two", &[48, 16]), [160_000, 14_000]),
        ("moving", Pattern("moving", &[64]), [160_000, 14_000]),
        ("cycle", Pattern("cycle", &[36]), [50_000, 100_000]),
        ("hot-and-scan", Pattern("scan", &[20, 44]), [80_000, 30_000]),
        ("short", Pattern("uniform", &[64]), [15_000, 600]),
        ("sqlite", Store("sqlite"), [50_000, 6000]),
        ("lmdb", Store("lmdb"), [50_000, 6000]),
        ("large", Pattern("two", &[32, 16]), [3_000_000, 150_000]),
    ];
    let mut cases = Vec::new();
    for (name, program, touches) in table {
        for (has_readahead, touches) in [false, true].into_iter().zip(touches) {
            cases.push(Case {
                name: format!("{name}/{}", if has_readahead { "readahead" } else { "random" }),
                program,
                has_readahead,
                limit: (if name == "large" { LARGE_LIMIT } else { SMALL_LIMIT }) << 20,
                unrecorded: if name == "short" { 2 * touches } else { 0 },
                touches,
                is_hard: matches!(
                    (name, has_readahead),
                    ("hot-and-scan" | "short", _) | ("cycle", true)
                ),
            });
        }
    }
    cases
}
