//! Garbage in the shared memory, through the ring's reader, the process tree and the model.

use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::process_tree::ProcessTree;
use crate::model::{Model, ModelOptions};
use crate::observe::hook_reader::HookReader;
use crate::observe::procfs::Procfs;
use crate::protocol::ring::{RingCursor, RingSlot, push};
use crate::types::{Backing, Event, EventKind, FileId, Mapping, PageFault, Residency, SECOND};

const PAGE: u64 = 4096;

/// Mostly values that meet: few pids, inodes and addresses, and the edges of each type.
fn word(rng: &mut TestRng) -> u64 {
    let small = rng.next_u64() % 8;
    match rng.next_u32() % 10 {
        0 => rng.next_u64(),
        1 => u64::MAX - small,
        2 => (1u64 << (rng.next_u32() % 64)).wrapping_sub(small % 2),
        3..=5 => small,
        _ => rng.next_u64() % 32 * PAGE + small / 6,
    }
}

fn write_garbage(rng: &mut TestRng, cursor: &RingCursor, slots: &[RingSlot]) {
    for _ in 0..60 {
        let mut words = std::array::from_fn(|_| word(rng));
        if !rng.next_u32().is_multiple_of(8) {
            words[0] = std::process::id().into();
        }
        let texts: [&[u8]; 5] = [b"", b"/a", b"/b", b"[heap]", &[0xff; 300]];
        let text = texts[rng.next_u32() as usize % texts.len()];
        push(cursor, |_| slots, (rng.next_u32() % 14) as u8, &words, text);
    }
    for _ in 0..rng.next_u32() % 20 {
        let slot = &slots[rng.next_u32() as usize % slots.len()];
        slot.0[rng.next_u32() as usize % 8].store(word(rng), Relaxed);
    }
    match rng.next_u32() % 12 {
        0 => cursor.head.store(word(rng), Relaxed),
        1 => cursor.dropped.store(word(rng), Relaxed),
        _ => {}
    }
}

/// What the kernel says meanwhile: a mapping, and a miss.
fn true_events(rng: &mut TestRng) -> [EventKind; 2] {
    let (start, inode) = (rng.next_u64() % 32 * PAGE, rng.next_u64() % 8);
    let id = FileId { device: 0, inode, generation: 0 };
    let backing = Backing::named(b"/a", id);
    let mapping = Mapping { addresses: start..start + 8 * PAGE, offset: 0, protection: 1, backing };
    [EventKind::Area(mapping.into()), EventKind::Fault(PageFault::miss(start))]
}

/// Returns how many records were taken for real, and how many rows came out.
fn record_garbage(seed: u64) -> (usize, usize) {
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let (pid, cursor) = (std::process::id(), RingCursor::default());
    let slots: Vec<_> = std::iter::repeat_with(RingSlot::default).take(512).collect();
    let mut tree = ProcessTree::new(Procfs::new().unwrap(), pid, None);
    tree.adopt_all().unwrap();
    let mut reader = HookReader::new(PAGE, seed.is_multiple_of(2), 0);
    let mut model = Model::new(ModelOptions { page_size: PAGE, ..ModelOptions::default() });
    let (mut admitted, mut rows) = (0, 0);
    for round in 1..=8 {
        let now = round * SECOND;
        write_garbage(rng, &cursor, &slots);
        let mut events = Vec::new();
        reader.drain(&cursor, &slots, || now, |event, space| events.push((event, Some(space))));
        events.extend(true_events(rng).map(|kind| (Event { time: now - 1, pid, kind }, None)));
        events.sort_by_key(|(event, _)| event.time);
        tree.begin_round();
        for (mut event, namespace) in events {
            assert!(event.time <= now, "seed {seed}: {event:?} would wait for ever");
            if tree.admit(&mut event, namespace) {
                admitted += 1;
                model.apply(event);
            }
        }
        let (_, reaped) = tree.read();
        tree.remove_reaped(&reaped);
        assert!(!tree.tasks().contains(1) || pid == 1, "seed {seed}: an outsider is recorded");
        tree.take_growth();

        let wanted = model.take_wanted_files();
        let mut ended = model.end_interval();
        for target in [wanted, ended.begin_round(true, false).0].concat() {
            let (pages, resident) = (target.pages, (0..4).collect());
            let sample =
                Residency { pages, resident, file_size: 64 * PAGE, time: now, ..<_>::default() };
            ended.take_file_sample(target.key, Ok(sample));
        }
        let written = ended.into_rows(now, now).regions;
        assert!(written.iter().map(|row| row.misses).sum::<u64>() <= 1, "seed {seed}: made up");
        rows += written.len();
    }
    (admitted, rows)
}

#[test]
fn garbage_in_the_shared_memory_causes_no_panic_and_makes_up_no_miss() {
    let seeds = std::env::var("FAULTMAP_FUZZ_SEEDS").map_or(100, |count| count.parse().unwrap());
    let (admitted, rows) =
        (0..seeds).map(record_garbage).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    // Or the garbage would not be reaching the model.
    assert!(admitted as u64 > 50 * seeds && rows as u64 > seeds, "{admitted} and {rows}");
}
