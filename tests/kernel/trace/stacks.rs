//! Stacks in the trace: that they are right, small, and never cost a miss.

use faultmap::trace::Fault;

use super::{Trace, record_every_stack, sparse_file};
use crate::support::{Lab, Launcher, Perf, Recorder, User, every_host, every_way, page};

/// A stack's frames as the addresses that they had in the program.
fn addresses(fault: &Fault) -> Vec<u64> {
    let frames = fault.stack.as_ref().unwrap().frames.iter().map(|frame| {
        let module = fault.thread.modules.iter().find(|m| Some(&m.file) == frame.file.as_ref());
        module.map_or(frame.offset, |m| m.addresses.start + frame.offset - m.offset)
    });
    frames.collect()
}

#[test]
fn stacks_without_frame_pointers_are_those_of_backtrace() {
    every_host(|lab| {
        let file = lab.cold_file("data", 400 * page());
        let program = lab.build("backtraces", "backtraces", &["-O2", "-fomit-frame-pointer"]);
        let launch = lab.record_command(program).arg(&file);
        let (out, log) = record_every_stack(launch, &lab.path("trace"));
        let trace = Trace::beside(lab, &log);
        trace.assert_each_page_missed(&file, 400);
        let kinds = [("direct", false), ("library", false), ("deep", true), ("signal", true)];
        for (faults, (key, is_cut_short)) in trace.of(&file).chunks(100).zip(kinds) {
            let first = faults[0];
            assert!(faults.iter().all(|fault| fault.stack == first.stack), "one stack, one id");
            let (found, expected) = (addresses(first), out.values(key));
            assert_eq!(found[0], first.ip);
            assert_eq!(first.stack.as_ref().unwrap().is_cut_short, is_cut_short, "{key}");
            let length = if is_cut_short { found.len().max(2) - 1 } else { expected.len() };
            assert_eq!(found[1..], expected[..length], "{key}");
        }
    });
}

#[test]
fn a_burst_drops_stacks_and_no_misses() {
    // Their records fit the smallest ring of misses, unless a stack's size has been added to them.
    const MISSES: u64 = 2000;
    every_way(|lab| {
        let file = sparse_file(lab, "data", MISSES * page());
        let launch = lab.record("act").args("map data await ready read await done".split(' '));
        let mut act = launch.option("trace", "trace").flag("stacks").spawn();
        let mut recorder = Recorder::of(&mut act);
        act.wait_for("ready");
        recorder.stop();
        act.resume();
        act.wait_for("done");
        recorder.resume();
        act.resume();
        let (_, log) = act.finish();
        let trace = Trace::beside(lab, &log);
        trace.assert_each_page_missed(&file, MISSES);
        assert_eq!((log.checks().sum("lost"), trace.losses.records), (0, 0));
        let bare = trace.faults.iter().filter(|fault| fault.stack.is_none()).count() as u64;
        assert!(bare > 1000 && bare == trace.losses.stacks, "{bare} {:?}", trace.losses);
        let warning = format!("{bare} faults in the trace have no stack");
        assert!(log.notes("warning").iter().any(|note| note.starts_with(&warning)));
    });
}

#[test]
fn with_stacks_a_fault_takes_a_hundredth_of_what_it_takes_perf() {
    // Unprivileged, perf refuses to record call graphs of this kind.
    let Some(lab) = &Lab::new(Launcher::Run, User::Root) else { return };
    let Some(_) = Perf::new(lab) else { return };
    sparse_file(lab, "data", 2 << 30);
    let perf =
        "perf record -e major-faults -c1 -d --call-graph dwarf -BN --no-bpf-event -o perf.data";
    let launch = lab.record("scatter").args(["data", "2000"]).under(perf.split(' '));
    let (_, log) = launch.option("trace", "trace").flag("stacks").run();
    let trace = Trace::beside(lab, &log);
    assert!(trace.faults.iter().any(|fault| fault.stack.is_some()));
    // perf drops samples too, so what is compared is the bytes for each one that was kept.
    let script = lab
        .spawn(lab.command("perf").args("script -i perf.data -F tid".split(' ')))
        .wait()
        .success();
    let each = |name, count| lab.path(name).metadata().unwrap().len() as f64 / count as f64;
    let ours = each("trace", trace.faults.len());
    let theirs = each("perf.data", script.stdout.split_whitespace().count());
    println!("{ours:.1} bytes a fault, against perf's {theirs:.0}");
    assert!(100.0 * ours <= theirs);
}
