//! A small store in one mapped file, with its index and its heap tagged, and a test that holds a
//! lookup to a budget of misses.
//!
//! ```text
//! cargo run --example tagged_store
//! cargo test --example tagged_store
//! ```
//!
//! The file goes in `/var/tmp`, or in `FAULTMAP_TEST_DIR`. That must be on a disk.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};

use faultmap::{Recorder, Summary, Tag};
use memmap2::{Advice, Mmap};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

const RECORDS: usize = 1 << 16;
const KEY: usize = size_of::<u64>();
const VALUE: usize = 256;

/// The file holds the sorted keys, and then their values in the same order.
struct Store {
    // A tag borrows nothing, so it can lie beside the map. Fields are dropped in this order.
    _tags: [Tag; 2],
    map: Mmap,
}

impl Store {
    /// A store of the keys 0, 3, 6 and so on, none of which is in memory.
    fn cold() -> io::Result<Self> {
        let folder = std::env::var_os("FAULTMAP_TEST_DIR").unwrap_or("/var/tmp".into());
        let mut file = tempfile::NamedTempFile::with_prefix_in("store-", folder)?;
        let keys = || (0..RECORDS as u64).map(|index| 3 * index);
        file.write_all(&keys().flat_map(u64::to_be_bytes).collect::<Vec<_>>())?;
        file.write_all(keys().map(|key| [key as u8; VALUE]).collect::<Vec<_>>().as_flattened())?;
        file.as_file().sync_all()?;
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        Self::open(file.as_file())
    }

    #[allow(unsafe_code)]
    fn open(file: &File) -> io::Result<Self> {
        // SAFETY: the file is private, and is never written again.
        let map = unsafe { Mmap::map(file) }?;
        map.advise(Advice::Random)?;
        let (index, heap) = map.split_at(RECORDS * KEY);
        Ok(Self {
            _tags: [faultmap::tag("store.index", index), faultmap::tag("store.heap", heap)],
            map,
        })
    }

    fn get(&self, key: u64) -> Option<Vec<u8>> {
        let (index, heap) = self.map.split_at(RECORDS * KEY);
        let position = index.as_chunks::<KEY>().0.binary_search(&key.to_be_bytes()).ok()?;
        Some(heap[position * VALUE..][..VALUE].to_vec())
    }
}

/// The misses so far in the index, and in the heap.
fn misses(summary: &Summary) -> [u64; 2] {
    ["store.index", "store.heap"].map(|name| summary.tag(name).map_or(0, |tag| tag.misses))
}

fn main() -> Result<(), Box<dyn Error>> {
    let store = Store::cold()?;
    let recorder = Recorder::builder().start()?;
    println!("lookups  index misses  heap misses");
    for lookup in 1..=10_000_u64 {
        store.get(lookup * 40_503 % RECORDS as u64 * 3).ok_or("a key is missing")?;
        if [1, 10, 100, 1000, 10_000].contains(&lookup) {
            let [index, heap] = misses(&recorder.snapshot()?);
            println!("{lookup:7}  {index:12}  {heap:11}");
        }
    }
    for warning in recorder.finish()?.warnings {
        eprintln!("{warning}");
    }
    Ok(())
}

#[test]
fn a_cold_lookup_stays_within_its_budget() -> Result<(), Box<dyn Error>> {
    let store = Store::cold()?;
    let recorder = Recorder::builder().start()?;
    assert_eq!(store.get(3000), Some(vec![3000_u64 as u8; VALUE]));
    let summary = recorder.finish()?;

    // An estimate or a lower bound could pass a budget that the truth would break.
    assert_eq!(summary.method, faultmap::log::Method::Exact, "{:?}", summary.warnings);
    let [index, heap] = misses(&summary);
    // The index has at most 128 pages, and each step of the search halves those that are left.
    assert!((1..=9).contains(&index), "{index} misses in the index");
    assert_eq!(heap, 1);
    Ok(())
}
