//! `faultmap::trap`: what it reports, and that the memory behaves as before.

mod hazards;

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use faultmap::Recorder;
use faultmap::trap::{SystemCalls, Trap};
use memmap2::{Advice, MmapMut};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::gettid;

use crate::support::{Log, is_root, page};
use crate::tags::{alone, touch};

fn at(pages: usize) -> usize {
    pages * page() as usize
}

fn private(pages: usize) -> MmapMut {
    let memory = MmapMut::map_anon(at(pages)).unwrap();
    memory.advise(Advice::NoHugePage).unwrap();
    memory
}

fn memfd(pages: usize) -> File {
    let file = File::from(memfd_create("trapped", MFdFlags::MFD_CLOEXEC).unwrap());
    file.set_len(at(pages) as u64).unwrap();
    file
}

#[allow(unsafe_code)]
fn shared(file: &File) -> MmapMut {
    // SAFETY: the file is the test's own.
    unsafe { MmapMut::map_mut(file) }.unwrap()
}

fn set<M: std::ops::Deref<Target = [u8]>>(memory: M) -> Trap<M> {
    Trap::new("trapped", memory, SystemCalls::FailWithEfault).unwrap()
}

fn pages_of<M>(trap: &Trap<M>) -> Vec<usize> {
    trap.touches().unwrap().iter().map(|touch| touch.offset / at(1)).collect()
}

#[test]
fn first_touches_come_in_order_with_their_thread_and_access() {
    alone(|_| {
        let huge = MmapMut::map_anon(at(2048)).unwrap();
        huge.advise(Advice::HugePage).unwrap();
        for memory in [private(2048), huge, shared(&memfd(2048))] {
            let mut trap = set(memory);
            trap[at(900) + 5] = 1;
            touch(&trap, 901..902);
            let write = || {
                (trap[at(901)], trap[at(3)]) = (2, 3);
                gettid()
            };
            let other = std::thread::scope(|scope| scope.spawn(write).join().unwrap());
            touch(&trap, 2047..2048);
            let [us, other] = [gettid(), other].map(|id| id.as_raw() as u32);
            let touches = trap.touches().unwrap();
            assert_eq!(
                Vec::from_iter(touches.iter().map(|t| (t.offset / at(1), t.thread, t.wrote))),
                [(900, us, true), (901, us, false), (3, other, true), (2047, us, false)]
            );
            assert!(touches.is_sorted_by_key(|touch| touch.time) && trap.unseen().is_empty());
            assert_eq!(trap.into_inner().iter().map(|byte| u64::from(*byte)).sum::<u64>(), 6);
        }
    });
}

#[test]
fn system_calls_fail_or_are_trapped_as_asked() {
    alone(|_| {
        let fill = |buffer: &mut [u8]| File::open("/dev/urandom").unwrap().read(buffer);
        let mut trap = set(private(4));
        assert_eq!(fill(&mut trap[..9]).unwrap_err().raw_os_error(), Some(libc::EFAULT));
        touch(&trap, 0..1);
        assert_eq!(fill(&mut trap[..9]).unwrap(), 9);
        assert_eq!(fill(&mut trap.into_inner()[at(1)..][..9]).unwrap(), 9);

        let sysctl = std::fs::read_to_string("/proc/sys/vm/unprivileged_userfaultfd").unwrap();
        let trap = Trap::new("trapped", private(4), SystemCalls::Trapped);
        if is_root() || sysctl.trim() == "1" {
            let mut trap = trap.unwrap();
            assert_eq!(fill(&mut trap[at(2)..][..9]).unwrap(), 9);
            assert_eq!(pages_of(&trap), [2]);
        } else {
            assert!(trap.unwrap_err().to_string().contains("CAP_SYS_PTRACE"));
        }
    });
}

#[test]
fn the_log_has_exact_touches_under_the_tag_with_and_without_perf() {
    alone(|lab| {
        for (perf, millis) in [(true, 10), (false, 10), (true, 60_000), (false, 60_000)] {
            let path = lab.path(format!("{perf}{millis}.csv"));
            let early = Trap::new("early", private(50), SystemCalls::FailWithEfault).unwrap();
            touch(&early, 0..10);
            let builder = Recorder::builder().perf(perf).interval(Duration::from_millis(millis));
            let recorder = builder.log(&path).start().unwrap();
            touch(&early, 5..17);
            // Each is gone before the next, which is likely to get its addresses.
            for round in 0..6 {
                let trap = set(if round < 3 { private(40) } else { shared(&memfd(40)) });
                touch(&trap, 0..20);
                // So that some of the short intervals end while a trap is set.
                std::thread::sleep(Duration::from_millis(4));
                touch(&trap, 10..30);
            }
            let summaries = [recorder.snapshot().unwrap(), recorder.finish().unwrap()];
            let log = Log::read(&path);
            for (name, pages) in [("early", 7), ("trapped", 180)] {
                let rows = log.with("tag", name).filter(|row| row.number("touched").is_some());
                assert_eq!(rows.sum("touched"), pages * page(), "{name} in {path:?}");
                for row in rows.iter() {
                    assert_eq!((row.text("touch_method"), row.text("written")), ("exact", ""));
                }
                for summary in &summaries {
                    assert_eq!(summary.tag(name).unwrap().touched, Some(pages * page()));
                }
            }
        }
    });
}

#[test]
fn private_pages_from_before_are_kept_and_make_the_log_an_upper_bound() {
    alone(|lab| {
        let path = lab.path("log.csv");
        let recorder = Recorder::builder().log(&path).start().unwrap();
        let mut memory = private(10);
        memory[at(2)..at(4)].fill(9);
        let trap = set(&memory[1..]);
        assert_eq!(trap.unseen(), [0..at(1) - 1, at(2) - 1..at(4) - 1]);
        touch(&memory, 0..6);
        let offsets = Vec::from_iter(trap.touches().unwrap().iter().map(|touch| touch.offset + 1));
        assert_eq!(offsets, [1, 4, 5].map(at));
        assert!(memory[at(2)..at(4)].iter().all(|byte| *byte == 9));
        assert_eq!(recorder.finish().unwrap().tag("trapped").unwrap().touched, Some(3 * page()));
        let rows = Log::read(&path).with("tag", "trapped");
        assert_eq!(rows.sum("touched"), 5 * page());
        assert!(rows.with("touch_method", "upper_bound").sum("touched") >= 2 * page());
    });
}
