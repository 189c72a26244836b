//! What a program may do to trapped memory, and what cannot be trapped.
#![allow(unsafe_code)]

use std::os::unix::fs::FileExt;
use std::sync::Barrier;

use faultmap::trap::{SystemCalls, Trap};
use memmap2::{MmapOptions, UncheckedAdvice};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, pipe, read};

use super::{at, memfd, pages_of, private, set, shared};
use crate::tags::{alone, map, touch};

#[test]
fn shared_pages_keep_their_contents_whether_mapped_cached_reserved_or_missing() {
    alone(|_| {
        let file = memfd(4);
        let mut memory = shared(&file);
        memory[0] = 1;
        file.write_all_at(&[2], at(1) as u64).unwrap();
        fallocate(&file, FallocateFlags::empty(), at(2) as _, at(1) as _).unwrap();
        let mut trap = set(memory);
        assert_eq!([1, 3, 0, 2].map(|page| trap[at(page)]), [2, 0, 1, 0]);
        assert_eq!((pages_of(&trap), trap.unseen().len()), (vec![1, 3, 0, 2], 0));
        trap[at(3)] = 4;
        assert_eq!(shared(&file)[at(3)], 4);
    });
}

#[test]
fn a_discarded_page_reads_as_it_should_and_is_reported_once() {
    alone(|_| {
        for (mut memory, left) in [(private(2), 0), (shared(&memfd(2)), 5)] {
            let start = memory.as_mut_ptr();
            // SAFETY: the map outlives the slice, and the trap keeps only its addresses.
            let trap = set(unsafe { std::slice::from_raw_parts(start, at(2)) });
            // SAFETY: the byte is mapped, and the trap's slice is never read.
            unsafe {
                start.write_volatile(5);
                memory.unchecked_advise(UncheckedAdvice::DontNeed).unwrap();
                assert_eq!(start.read_volatile(), left);
            }
            assert_eq!(pages_of(&trap), [0]);
        }
    });
}

#[test]
fn memory_that_grows_moves_or_goes_blocks_nobody() {
    alone(|_| {
        let start = std::mem::ManuallyDrop::new(private(8)).as_mut_ptr();
        let target = std::mem::ManuallyDrop::new(private(8)).as_mut_ptr();
        // SAFETY: both mappings are ours, and the trap's slice is never read.
        unsafe {
            assert_eq!(libc::mremap(start.cast(), at(8), at(4), 0), start.cast());
            let trap = set(std::slice::from_raw_parts(start, at(4)));
            start.write_volatile(1);
            // The trap's own mappings may have taken the room.
            if libc::mremap(start.cast(), at(4), at(8), 0) == start.cast() {
                assert_eq!(start.add(at(6)).read_volatile(), 0);
            }
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            assert_eq!(libc::mremap(start.cast(), at(4), at(8), flags, target), target.cast());
            assert_eq!([0, 2].map(|page| target.add(at(page)).read_volatile()), [1, 0]);
            assert_eq!(libc::munmap(target.cast(), at(8)), 0);
            assert_eq!(pages_of(&trap), [0]);
        }
    });
}

#[test]
fn a_forked_child_is_not_trapped_and_neither_ends_nor_prolongs_the_trap() {
    alone(|_| {
        let mut trap = set(private(8));
        trap[0] = 1;
        let ((ready, tell), (wait, release)) = (pipe().unwrap(), pipe().unwrap());
        // SAFETY: the other threads hold no lock that the child needs, and it leaves by `_exit`.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            let is_right = (trap[0], trap[at(1)]) == (1, 0) && trap.touches().is_err();
            drop((trap, tell, release));
            let _ = read(&wait, &mut [0]);
            // SAFETY: it only ends the process.
            unsafe { libc::_exit((!is_right).into()) }
        };
        drop(tell);
        assert_eq!(read(&ready, &mut [0]), Ok(0));
        touch(&trap, 2..3);
        assert_eq!(pages_of(&trap), [0, 2]);
        touch(&trap.into_inner(), 0..8);
        drop(release);
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    });
}

#[test]
fn racing_threads_give_each_page_once_and_all_go_on_when_the_trap_is_dropped() {
    alone(|_| {
        for memory in [private(4000), shared(&memfd(4000))] {
            let (trap, halfway) = (set(&memory[..]), Barrier::new(5));
            let pages = std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| {
                        (touch(&memory, 0..500), halfway.wait(), touch(&memory, 500..4000))
                    });
                }
                halfway.wait();
                let pages = pages_of(&trap);
                drop(trap);
                pages
            });
            assert_eq!(pages, Vec::from_iter(0..pages.len().max(500)));
        }
    });
}

#[test]
fn memory_that_cannot_be_trapped_is_refused_with_the_reason_and_left_alone() {
    alone(|lab| {
        let refused = |memory: &[u8], why: &str| {
            let error = Trap::new("no", memory, SystemCalls::FailWithEfault).unwrap_err();
            assert!(error.to_string().contains(why), "{error}");
        };
        let memory = private(2);
        refused(&[], "whole pages");
        refused(&memory[1..at(2) - 1], "whole pages");
        refused(&map(&lab.warm_file("data", at(2) as u64)), "--touches");
        // SAFETY: the file is the test's own.
        let mut copy = unsafe { MmapOptions::new().map_copy(&memfd(2)) }.unwrap();
        copy[0] = 3;
        refused(&copy, "shared mapping");
        assert_eq!(copy[0], 3);
        let first = set(&memory[..]);
        refused(&memory, "another trap");
        touch(&memory, 1..2);
        assert_eq!(pages_of(&first), [1]);
    });
}
