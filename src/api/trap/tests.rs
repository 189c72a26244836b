//! A handler that fails, which no program can bring about on purpose.

use nix::errno::Errno;

use super::*;
use crate::observe::registry::ONE_TEST_AT_A_TIME;

fn survives(note: fn(&Journal, &Waiter) -> nix::Result<()>, cause: Errno) {
    let _alone = ONE_TEST_AT_A_TIME.lock();
    let page = page_size() as usize;
    let memory = Box::new(memmap2::MmapMut::map_anon(8 * page).unwrap());
    let start = memory.as_ptr().addr() as u64;
    let bytes = start..start + memory.len() as u64;
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log.csv");
    let recorder = crate::api::recorder::Recorder::builder().perf(false).log(&log).start().unwrap();
    let watch = Watch::new("failing", bytes, SystemCalls::FailWithEfault, note).unwrap();
    let mut trap = Trap { watch, memory };
    std::thread::scope(|scope| {
        for chunk in trap.chunks_mut(page) {
            scope.spawn(|| chunk.fill(7));
        }
    });
    assert!(trap.iter().all(|byte| *byte == 7));
    let error = trap.touches().unwrap_err().to_string();
    assert!(error.contains(&format!("os error {}", cause as i32)), "{error}");
    recorder.finish().unwrap();
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains(&format!(",{},,upper_bound,", 8 * page)), "{log}");
}

#[test]
fn a_failed_handler_leaves_no_thread_waiting_and_the_log_an_upper_bound() {
    survives(|_, _| Err(Errno::ENOMEM), Errno::ENOMEM);
}

#[test]
fn so_does_one_that_panics() {
    survives(|_, _| panic!("on purpose"), Errno::ENOTRECOVERABLE);
}
