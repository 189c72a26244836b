//! Garbage requests, served against this process's real page tables.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::protocol::message;
use crate::sys::userfault::WriteWatch;

#[test]
fn garbage_requests_cause_no_panic_and_give_only_well_formed_scans() {
    let (pid, page) = (std::process::id(), page_size());
    // Far more than the requests name, so that no run of moves reaches other tests' memory.
    let mut memory = memmap2::MmapMut::map_anon(8192 * page as usize).unwrap();
    memory[..16 * page as usize].fill(1);
    let base = memory.as_ptr().addr() as u64;
    let mut scans = 0;
    for seed in 0..100u64 {
        let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let (outbox, replies) = crossbeam_channel::unbounded();
        let wake = Arc::new(EventFd::new().unwrap());
        let mut worker = ScanWorker::new(Procfs::new().unwrap(), None, outbox, wake);
        for _ in 0..200 {
            worker.senders.insert(1, (pid, 0));
            worker.spaces.entry(pid).or_insert_with(|| FollowedSpace::new(WriteWatch::open().ok()));
            let [address, length, word] =
                [base, 0, base].map(|near| match (rng.next_u32() % 16, rng.next_u64()) {
                    (0, any) => any | 1 << 59,
                    (1, any) => u64::MAX - any % 4,
                    (2, any) => near + any % (16 * page),
                    (_, any) => near + any % 8 * page,
                });
            let kind = RequestKind::ALL[rng.next_u32() as usize % RequestKind::ALL.len()];
            let sender = message::SenderId::from_bits(1);
            worker.answer(TouchRequest { sender, kind, address, length, word });
        }
        for reply in replies.try_iter() {
            let ScanReply::Scan(Event { kind: EventKind::Touched(scan), .. }) = reply else {
                continue;
            };
            scans += 1;
            for runs in [&scan.touched, &scan.doubtful, &scan.written] {
                let edges = runs.iter().flat_map(|run| [run.start, run.end]);
                let edges = [scan.range.start].into_iter().chain(edges).chain([scan.range.end]);
                assert!(edges.is_sorted(), "seed {seed}: {scan:?}");
            }
        }
    }
    assert!(scans > 1000, "{scans}");
}
