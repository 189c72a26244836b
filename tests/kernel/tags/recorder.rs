//! `faultmap::Recorder`: what it sees, how it ends, and what it leaves alone.

use std::fs::{self, File};
use std::sync::Barrier;
use std::time::Duration;

use faultmap::log::Method;
use faultmap::{Error, Recorder, tag};
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{UsageWho, getrusage};

use super::{alone, assert_rows, assert_summary, cold_file, map, pages, touch};
use crate::support::{Log, evict, wait_until};

fn major_faults(who: UsageWho) -> u64 {
    getrusage(who).unwrap().major_page_faults() as u64
}

#[test]
fn it_sees_the_threads_mappings_and_tags_from_before_its_start_but_not_their_misses() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let (data, started) = (map(&file), Barrier::new(2));
        let _tag = tag("early", pages(&data, 0..50));
        touch(&data, 0..10);
        let recorder = std::thread::scope(|scope| {
            scope.spawn(|| (started.wait(), touch(&data, 10..55)));
            let recorder = Recorder::builder().start();
            started.wait();
            recorder.unwrap()
        });
        assert_summary(&recorder.finish().unwrap(), &file, &[("early", 40), ("", 5)]);
    });
}

#[test]
fn each_snapshot_has_every_miss_before_it() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let data = map(&file);
        let _tag = tag("all", &data);
        let recorder = Recorder::builder().interval(Duration::from_millis(10)).start().unwrap();
        for page in 0..100 {
            touch(&data, page..page + 1);
            assert_summary(&recorder.snapshot().unwrap(), &file, &[("all", page as u64 + 1)]);
        }
    });
}

#[test]
fn its_own_misses_are_not_the_programs() {
    const COLD: &str = "FAULTMAP_TEST_COLD";
    alone(|lab| {
        // A cold copy of this program, in which the recorder's own code has to be read from disk.
        if std::env::var_os(COLD).is_none() {
            let ((program, args), copy) = (super::this_test(lab), lab.path("copy"));
            fs::copy(program, &copy).unwrap();
            let mut command = std::process::Command::new(&copy);
            lab.spawn(command.args(args).env(COLD, "1")).wait().success();
            return;
        }
        let data = map(&cold_file(lab, "data"));
        let recorder = Recorder::builder().log(lab.path("log.csv")).start().unwrap();
        let before = [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_THREAD].map(major_faults);
        page_out_code();
        touch(&data, 0..5);
        let summary = recorder.finish().unwrap();
        let this_thread = major_faults(UsageWho::RUSAGE_THREAD);
        let others = major_faults(UsageWho::RUSAGE_SELF) - before[0] - (this_thread - before[1]);
        assert!(others > 0, "the recorder's threads did not miss");
        assert!(
            (5..=this_thread).contains(&summary.misses),
            "{this_thread} and {others}: {summary:?}"
        );
    });
}

/// Drops this executable's code from memory, and turns its readahead off.
#[allow(unsafe_code)]
fn page_out_code() {
    let (program, maps) =
        (std::env::current_exe().unwrap(), fs::read_to_string("/proc/self/maps").unwrap());
    let line = maps
        .lines()
        .find(|line| line.contains(" r-xp ") && line.ends_with(program.to_str().unwrap()));
    let mut bounds =
        line.unwrap().split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16).unwrap());
    let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
    for advice in [libc::MADV_RANDOM, libc::MADV_DONTNEED] {
        // SAFETY: the pages are never written, so the file has all that they hold.
        let result =
            unsafe { libc::madvise(std::ptr::without_provenance_mut(start), end - start, advice) };
        assert_eq!(result, 0);
    }
    evict(&program);
}

#[test]
fn dropping_it_finishes_the_log_and_it_can_start_again() {
    alone(|lab| {
        let (file, log) = (cold_file(lab, "data"), lab.path("log.csv"));
        let data = map(&file);
        let _tag = tag("all", &data);
        let held = || {
            ["task", "fd"]
                .map(|folder| fs::read_dir(format!("/proc/self/{folder}")).unwrap().count())
        };
        let before = held();
        for round in 1..=5 {
            let recorder = Recorder::builder().log(&log).start().unwrap();
            touch(&data, 10 * round..11 * round);
            drop(recorder);
            let log = Log::read(&log);
            assert_eq!((log.note("end"), log.note("total")), (Some("finished"), Some("exact")));
            assert_rows(&log.file(&file), &[("all", round as u64)]);
        }
        wait_until("the recorders' threads to end", || (held() == before).then_some(()));
    });
}

#[test]
fn two_can_run_at_once() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let (data, outer) = (map(&file), Recorder::builder().start().unwrap());
        let _tag = tag("all", &data);
        touch(&data, 0..10);
        let inner = Recorder::builder().start().unwrap();
        touch(&data, 10..15);
        assert_summary(&inner.finish().unwrap(), &file, &[("all", 5)]);
        touch(&data, 15..17);
        assert_summary(&outer.finish().unwrap(), &file, &[("all", 17)]);
    });
}

#[test]
fn it_drops_no_posix_lock() {
    alone(|lab| {
        let (path, log) = (cold_file(lab, "data"), lab.path("log.csv"));
        let (data, file) = (map(&path), File::options().write(true).open(&path).unwrap());
        let mut lock =
            libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(&file, FcntlArg::F_SETLK(&lock)).unwrap();
        let recorder = Recorder::builder().log(&log).start().unwrap();
        touch(&data, 0..10);
        recorder.finish().unwrap();
        assert!(
            Log::read(&log).file(&path).latest("resident").is_some(),
            "the file was never opened"
        );
        // This kind of lock conflicts with the process's own POSIX locks.
        fcntl(&file, FcntlArg::F_OFD_GETLK(&mut lock)).unwrap();
        assert_eq!((lock.l_type, lock.l_pid), (libc::F_WRLCK as _, std::process::id() as _));
    });
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_can_tag_and_drop_it_without_ending_the_recording() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let (data, recorder) = (map(&file), Recorder::builder().start().unwrap());
        // SAFETY: glibc's `malloc` works after a fork, and the child leaves by `_exit`.
        match unsafe { nix::unistd::fork() }.unwrap() {
            nix::unistd::ForkResult::Child => {
                let _tag = tag("child", &data);
                touch(&data, 0..10);
                let is_stopped = matches!(recorder.finish(), Err(Error::Stopped));
                // SAFETY: it only ends the child.
                unsafe { libc::_exit(i32::from(!is_stopped)) }
            }
            nix::unistd::ForkResult::Parent { child } => {
                assert_eq!(
                    nix::sys::wait::waitpid(child, None),
                    Ok(nix::sys::wait::WaitStatus::Exited(child, 0))
                );
            }
        }
        touch(&data, 10..13);
        let summary = recorder.finish().unwrap();
        assert_summary(&summary, &file, &[("", 3)]);
        assert_eq!(summary.unplaced, 0);
    });
}

#[test]
fn without_perf_it_says_that_it_estimates() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let data = map(&file);
        let _tag = tag("half", pages(&data, 0..50));
        let recorder = Recorder::builder().perf(false).start().unwrap();
        touch(&data, 20..60);
        assert!(recorder.snapshot().unwrap().misses >= 40);
        let summary = recorder.finish().unwrap();
        assert_eq!(summary.method, Method::Estimated);
        assert!((25..=35).contains(&summary.tag("half").unwrap().misses), "{summary:?}");
    });
}

#[test]
fn bad_settings_are_typed_errors() {
    alone(|lab| {
        let (start, precious) =
            (|builder: faultmap::Builder| builder.start().unwrap_err(), lab.write("notes", "mine"));
        for interval in [Duration::ZERO, Duration::from_micros(10_500), Duration::MAX] {
            assert!(matches!(start(Recorder::builder().interval(interval)), Error::Setting { .. }));
        }
        for log in [&lab.path("missing/log.csv"), &precious] {
            assert!(matches!(start(Recorder::builder().log(log)), Error::Log { .. }));
        }
        assert!(matches!(start(Recorder::builder().labels(lab.path("missing"))), Error::Labels(_)));
        assert_eq!(fs::read_to_string(precious).unwrap(), "mine");
    });
}

#[test]
fn labels_name_parts_of_a_file_that_was_mapped_before_its_start() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let (data, length) = (map(&file), 30 * crate::support::page());
        let labels =
            lab.write("labels.csv", format!("path,offset,length,label\ndata,0,{length},head"));
        let recorder = Recorder::builder().labels(labels).start().unwrap();
        touch(&data, 10..37);
        assert_summary(&recorder.finish().unwrap(), &file, &[("head", 20), ("", 7)]);
    });
}

#[test]
fn it_refuses_to_start_when_a_filter_would_kill_the_program_for_it() {
    const FILTERED: &str = "FAULTMAP_TEST_FILTERED";
    alone(|lab| {
        if std::env::var_os(FILTERED).is_some() {
            let error = Recorder::builder().start().unwrap_err();
            return assert!(error.to_string().contains("seccomp"), "{error}");
        }
        let (program, args) = super::this_test(lab);
        for call in ["eventfd2", "close_range"] {
            let mut command = std::process::Command::new(lab.program("hazards/kill_for"));
            command.arg(call).arg(&program).args(&args).env(FILTERED, "1");
            assert!(lab.spawn(&mut command).wait().success().stdout.contains(" 1 passed"));
        }
    });
}
