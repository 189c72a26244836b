//! The trace: every fault, from each host, and what becomes of its file.

mod stacks;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use faultmap::trace::{Fault, Losses, Reader};
use faultmap::{Faults, Recorder, tag};
use nix::sys::signal::Signal;

use crate::support::{
    self, Lab, Launch, Log, Outcome, Perf, Row, every_host, every_user, every_way, page, wait_until,
};
use crate::tags::{alone, map, touch};

struct Trace {
    faults: Vec<Fault>,
    losses: Losses,
    is_cut_off: bool,
}

impl Trace {
    fn so_far(lab: &Lab) -> Option<Self> {
        let mut reader = Reader::open(lab.path("trace")).ok()?;
        let faults = reader.by_ref().map(Result::unwrap).collect();
        Some(Self { faults, losses: reader.losses(), is_cut_off: reader.is_cut_off() })
    }

    /// A whole trace, whose major faults have to be the log's placed misses.
    #[track_caller]
    fn beside(lab: &Lab, log: &Log) -> Self {
        let trace = Self::so_far(lab).unwrap();
        let [mut traced, mut logged] = [BTreeMap::new(), BTreeMap::new()];
        for fault in trace.faults.iter().filter(|fault| fault.is_major) {
            let path = &*fault.area.as_ref().unwrap().path;
            *traced.entry((u64::from(fault.thread.pid), path)).or_insert(0) += 1;
        }
        for row in log.iter().filter(|row| row.is_region() && row.misses() > 0) {
            let key = (row.number("pid").unwrap(), row.text("path").as_bytes());
            *logged.entry(key).or_insert(0) += row.misses();
        }
        assert_eq!(traced, logged);
        assert!(!trace.is_cut_off);
        trace
    }

    fn of(&self, path: &Path) -> Vec<&Fault> {
        let is_there = |fault: &&Fault| {
            fault.area.as_ref().is_some_and(|area| *area.path == *path.as_os_str().as_bytes())
        };
        self.faults.iter().filter(is_there).collect()
    }

    #[track_caller]
    fn assert_each_page_missed(&self, path: &Path, pages: u64) {
        let found: Vec<_> = self.of(path).iter().map(|f| (f.is_major, f.offset())).collect();
        assert_eq!(found, (0..pages).map(|n| (true, Some(n * page()))).collect::<Vec<_>>());
    }
}

/// Records a program that calls `pace` and at last says `done`. It loses no stack from its first
/// pause on, however busy the machine is.
pub fn record_every_stack(launch: Launch, trace: &Path) -> (Outcome, Log) {
    let mut recording =
        launch.option("interval", "10ms").option("trace", trace).flag("stacks").spawn();
    recording.serve_pauses();
    // The unwinder has little time once the program exits, so it has to have caught up before.
    recording.wait_for_interval();
    let log = Log::so_far(&recording.log).unwrap();
    let regions = log.filter(Row::is_region);
    let logged = regions.misses() + regions.sum("minor_faults");
    wait_until("the log's faults in the trace", || {
        (Reader::open(trace).ok()?.count() as u64 >= logged).then_some(())
    });
    recording.finish()
}

/// Its pages miss like any others, but need no disk.
fn sparse_file(lab: &Lab, name: &str, bytes: u64) -> PathBuf {
    let path = lab.write(name, "");
    File::options().write(true).open(&path).unwrap().set_len(bytes).unwrap();
    path
}

#[test]
fn each_miss_has_its_time_thread_place_and_instruction() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    every_host(|lab| {
        let file = lab.cold_file("data", 300 * page());
        let program = lab.build("touch", "reader", &["-Wl,--build-id=0x0123456789abcdef"]);
        let began = now();
        let launch = lab.record_command(&program).arg(&file).flag("stalls");
        let (out, log) = launch.option("trace", "trace").run();
        let (ended, trace) = (now(), Trace::beside(lab, &log));
        trace.assert_each_page_missed(&file, 300);
        assert_eq!(trace.losses, Losses::default());
        assert_eq!(lab.path("trace").metadata().unwrap().mode() & 0o777, 0o600);

        let faults = trace.of(&file);
        assert!(faults.is_sorted_by_key(|fault| fault.time_ns));
        assert!(began < faults[0].time_ns && faults[299].time_ns < ended);
        let stalled: u64 = faults.iter().map(|fault| fault.stall_ns().unwrap()).sum();
        assert!((stalled / 1000).abs_diff(log.file(&file).sum("stall_us")) <= 10);
        let Fault { thread, area, address, is_in_kernel, .. } = faults[0];
        assert_eq!([thread.pid, thread.tid].map(u64::from), [out.value("pid"); 2]);
        assert_eq!(&*thread.name, b"reader");
        assert_eq!((*address, *is_in_kernel), (out.value("address"), false));
        let area = area.as_ref().unwrap();
        assert_eq!((area.protection, area.file.as_ref().unwrap().size), (1, Some(300 * page())));
        let code = faults[0].instruction().file.unwrap();
        assert_eq!(*code.path, *program.as_os_str().as_bytes());
        assert_eq!(code.build_id, Some(0x0123456789abcdef_u64.to_be_bytes().into()));
    });
}

#[test]
fn attach_traces_a_running_program() {
    every_user(|lab| {
        let file = lab.cold_file("data", 50 * page());
        let steps = "map data await ready read await done".split(' ');
        let mut act = lab.spawn(lab.command(lab.program("act")).args(steps));
        let flags = ["--trace=trace", "--stacks"];
        let (recorder, log) = crate::attach::attach(lab, act.wait_for("ready"), &flags);
        act.resume();
        act.wait_for("done");
        recorder.signal(Signal::SIGINT);
        recorder.wait().success();
        let trace = Trace::beside(lab, &Log::read(&log));
        trace.assert_each_page_missed(&file, 50);
        for fault in trace.of(&file) {
            assert_eq!(&*fault.thread.name, b"act");
            assert!(!fault.stack.as_ref().unwrap().is_cut_short);
        }
    });
}

#[test]
fn the_crate_traces_tags_stacks_and_minor_faults() {
    alone(|lab| {
        let file = lab.cold_file("data", 40 * page());
        let (data, again) = (map(&file), map(&file));
        let _tag = tag("index", &data);
        let builder = Recorder::builder().log(lab.path("log")).stacks(true).faults(Faults::All);
        assert!(matches!(builder.clone().start(), Err(faultmap::Error::Setting { .. })));
        let recorder = builder.trace(lab.path("trace")).start().unwrap();
        touch(&data, 0..40);
        touch(&again, 0..1);
        recorder.finish().unwrap();
        let trace = Trace::beside(lab, &Log::read(&lab.path("log")));
        let seen = trace.of(&file).into_iter().map(|fault| {
            (fault.is_major, fault.area.as_ref().unwrap().tag.as_deref(), fault.stack.is_some())
        });
        let mut expected = vec![(true, Some(&b"index"[..]), true); 40];
        expected.push((false, None, true));
        assert_eq!(seen.collect::<Vec<_>>(), expected);
    });
}

#[test]
fn a_random_miss_takes_at_most_eight_bytes() {
    every_user(|lab| {
        sparse_file(lab, "data", 2 << 30);
        let launch = lab.record("scatter").args(["data", "10000"]).option("trace", "trace");
        let faults = Trace::beside(lab, &launch.run().1).faults.len() as u64;
        let bytes = lab.path("trace").metadata().unwrap().len();
        println!("{bytes} bytes for {faults} faults");
        assert!(faults > 9000 && bytes <= 8 * faults);
    });
}

#[test]
fn a_killed_recorder_leaves_its_whole_blocks() {
    every_way(|lab| {
        let file = lab.cold_file("data", 50 * page());
        let steps = "map data read await read".split(' ');
        let mut act = lab.record("act").args(steps).option("trace", "trace").spawn();
        let recorder = support::Recorder::of(&mut act);
        wait_until("the misses", || Trace::so_far(lab).filter(|t| t.of(&file).len() == 50));
        let second = lab.faultmap("run -o second --trace trace -- true".split(' ')).code(125);
        assert!(second.stderr.contains("still writing"), "{second:?}");
        recorder.signal(Signal::SIGKILL);
        recorder.wait_until_gone();
        act.resume();
        wait_until("the program's end", || act.printed("total"));
        let trace = Trace::so_far(lab).unwrap();
        trace.assert_each_page_missed(&file, 50);
        assert!(trace.is_cut_off);
    });
}

#[test]
fn only_an_earlier_trace_is_overwritten() {
    every_user(|lab| {
        let run = |name| lab.faultmap(["run", "-o", "log", "--trace", name, "--", "true"]);
        let thesis = lab.write("thesis", "It was a dark and stormy night.");
        assert!(run("thesis").code(125).stderr.contains("no faultmap trace"));
        assert_eq!(fs::read(thesis).unwrap(), b"It was a dark and stormy night.");
        run("trace").success();
        run("trace").success();
        Trace::beside(lab, &Log::read(&lab.path("log")));
    });
}

#[test]
fn all_faults_of_a_program_without_libc_are_those_that_perf_lists() {
    every_user(|lab| {
        let Some(_) = Perf::new(lab) else { return };
        let program = lab.build("bare", "bare", &["-static", "-nostdlib", "-fno-stack-protector"]);
        let perf = |words: &str, more: &[&Path]| {
            lab.spawn(lab.command("perf").args(words.split(' ')).args(more)).wait().success()
        };
        perf("record -e page-faults:u -c1 -d -BN --no-bpf-event -o perf.data --", &[&program]);
        let script = perf("script -i perf.data -F addr,ip", &[]).stdout;
        let expected: Vec<_> =
            script.split_whitespace().map(|hex| u64::from_str_radix(hex, 16).unwrap()).collect();
        assert!(expected.len() >= 2 * 3, "{script}");

        let launch = lab.record_command(&program).option("faults", "all").option("trace", "trace");
        let trace = Trace::beside(lab, &launch.run().1);
        let listed: Vec<_> = trace.faults.iter().filter(|fault| !fault.is_in_kernel).collect();
        assert_eq!(listed.iter().flat_map(|f| [f.address, f.ip]).collect::<Vec<_>>(), expected);
        // The program is linked for where it runs, and its .bss is in no mapping of its file.
        for fault in listed {
            let (file, linked) = fault.thread.image_at(fault.address).unwrap();
            assert_eq!((&*file.path, linked), (program.as_os_str().as_bytes(), fault.address));
        }
    });
}
