//! The writer under more than it can hold.

use std::io::Read;
use std::os::fd::AsRawFd;

use super::{ORIGIN, code, traced};
use crate::observe::procfs::Procfs;
use crate::trace::Reader;
use crate::trace::writer::{TraceFile, TraceOptions, Tracer};
use crate::types::{Detail, StackCopy, TraceEvent, TraceEventKind};

/// Lets `send` have a tracer whose pipe nobody reads until afterwards. Returns the trace.
fn through_a_pipe(stacks: bool, send: impl FnOnce(&mut Tracer)) -> (Vec<u8>, Vec<String>) {
    let (mut pipe, end) = std::io::pipe().unwrap();
    let file = TraceFile::create(format!("/proc/self/fd/{}", end.as_raw_fd()).as_ref()).unwrap();
    // The smallest pipe, filled, so that the very first write is stuck.
    let size = nix::fcntl::fcntl(&end, nix::fcntl::FcntlArg::F_SETPIPE_SZ(1)).unwrap() as usize;
    std::io::Write::write_all(&mut { end }, &vec![0; size]).unwrap();
    let mut tracer = Tracer::start(
        file,
        Procfs::new().unwrap(),
        TraceOptions { has_stacks: stacks, is_awaited: false },
    )
    .unwrap();
    tracer.begin(ORIGIN, Detail { stacks, ..Detail::default() }, &[]);
    send(&mut tracer);
    let reading = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).map(|_| bytes.split_off(size)).unwrap()
    });
    let warnings = tracer.finish().unwrap();
    (reading.join().unwrap(), warnings)
}

#[test]
fn a_stuck_disk_costs_stacks_and_then_faults_and_both_are_counted() {
    const SENT: u64 = 300_000;
    let code = code();
    let with_stack = |n| {
        let item = traced(n, &code);
        let TraceEventKind::Fault { fault, .. } = item.kind else { unreachable!() };
        let (tid, address, ip) = (fault.tid, fault.address, fault.ip);
        let (sp, frame_pointer, link_register, bytes) = <_>::default();
        let copy = StackCopy {
            tid,
            address,
            ip,
            sp,
            frame_pointer,
            link_register,
            is_for_stall: false,
            bytes,
        };
        let stack = TraceEvent { kind: TraceEventKind::Stack(copy.into()), ..item.clone() };
        if n % 3 == 1 { [stack, item] } else { [item, stack] }
    };
    let (bytes, warnings) = through_a_pipe(true, |tracer| {
        for first in (0..SENT).step_by(1000) {
            tracer.send((first..first + 1000).flat_map(with_stack).collect(), 7);
        }
    });
    let mut reader = Reader::new(&*bytes).unwrap();
    let stacks: Vec<_> = reader.by_ref().map(|fault| fault.unwrap().stack.is_some()).collect();
    let losses = reader.losses();
    assert!(stacks[..1000].iter().all(|has| *has) && !stacks[100_000..].contains(&true));
    assert_eq!(stacks.iter().filter(|has| !**has).count() as u64, losses.stacks);
    assert!(losses.faults > 0 && stacks.len() as u64 + losses.faults == SENT);
    assert_eq!((losses.records, warnings.len()), (7, 2));
}

#[test]
fn tags_without_end_renew_the_tables() {
    // Together they weigh more than a reader takes at once.
    let name = |n| format!("{n:4000}").into_bytes();
    let code = code();
    let tagged = |n| {
        let mut item = traced(0, &code);
        if let TraceEventKind::Fault { place: Some(place), .. } = &mut item.kind {
            place.tag = Some(name(n).into());
        }
        item
    };
    let (bytes, _) =
        through_a_pipe(false, |tracer| tracer.send((0..9000).map(tagged).collect(), 0));
    let tags = Reader::new(&*bytes).unwrap().map(|f| f.unwrap().area.unwrap().tag.clone());
    assert!(tags.eq((0..9000).map(|n| Some(name(n).into()))));
}
