//! The ring, with real threads and with writers that stop halfway.

use std::sync::atomic::Ordering::Relaxed;

use super::ring::{RingCursor, RingSlot, push};
use super::ring_reader::RingReader;

fn slots(count: usize) -> Vec<RingSlot> {
    std::iter::repeat_with(RingSlot::default).take(count).collect()
}

fn drain(reader: &mut RingReader, cursor: &RingCursor, slots: &[RingSlot]) -> Vec<(u64, Vec<u8>)> {
    let mut records = Vec::new();
    reader.drain(cursor, slots, |_, words, text| records.push((words[0], text.to_vec())));
    records
}

#[test]
fn each_record_of_racing_writers_arrives_whole_and_once_or_is_counted_as_dropped() {
    const EACH: u64 = 20_000;
    let (cursor, slots, mut reader) = (RingCursor::default(), slots(4096), RingReader::default());
    let text = |id: u64| vec![id as u8; id as usize % 150];
    let (mut received, mut sent) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        let write = |first: u64| {
            let ids = first * EACH..(first + 1) * EACH;
            ids.filter(|id| push(&cursor, |_| &slots, 1, &[*id; 7], &text(*id)).is_some())
                .collect::<Vec<_>>()
        };
        let writers: Vec<_> = (0..4).map(|first| scope.spawn(move || write(first))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            received.extend(drain(&mut reader, &cursor, &slots));
        }
        sent = writers
            .into_iter()
            .flat_map(|writer| writer.join().unwrap())
            .map(|id| (id, text(id)))
            .collect();
    });
    received.extend(drain(&mut reader, &cursor, &slots));
    received.sort();
    assert_eq!(sent.len() as u64 + cursor.dropped.load(Relaxed), 4 * EACH);
    assert!(received == sent, "{} received, {} sent", received.len(), sent.len());
}

#[test]
fn a_writer_that_died_in_its_slot_holds_up_nobody() {
    let (cursor, slots, mut reader) = (RingCursor::default(), slots(16), RingReader::default());
    cursor.head.fetch_add(1, Relaxed);
    slots[0].0[0].store(1, Relaxed);
    for id in 0..20 {
        assert!(push(&cursor, |_| &slots, 1, &[id; 7], b"text").is_some());
        assert_eq!(drain(&mut reader, &cursor, &slots), [(id, b"text".to_vec())]);
    }
}
