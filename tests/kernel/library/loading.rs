//! Unusual ways in which the library, or a neighbour of it, comes to be loaded.

use std::fs;

use nix::sys::signal::Signal;

use super::{cold_file, preloaded, run_exactly};
use crate::support::wait_until;

#[test]
fn it_works_when_it_comes_after_the_c_library() {
    preloaded(|lab| {
        let list = format!("libc.so.6:{}", lab.library().display());
        run_exactly(lab, lab.record("touch").arg("data").env("LD_PRELOAD", list));
    });
}

#[test]
fn two_copies_report_each_call_once() {
    preloaded(|lab| {
        let copy = lab.write("copy.so", fs::read(lab.library()).unwrap());
        let list = std::env::join_paths([lab.library(), copy]).unwrap();
        let launch = lab.record("act").args(["map", "data", "resize", "200", "read"]);
        let (_, log) = run_exactly(lab, launch.env("LD_PRELOAD", list));
        let rows = log.file(&lab.path("data"));
        assert_eq!(rows.with("region", 1).len(), rows.len(), "{rows:#?}");
    });
}

/// The vDSO of gVisor and of old kernels is such an object.
#[test]
fn an_object_that_is_linked_for_a_high_address_is_no_trouble() {
    const PT_DYNAMIC: u32 = 2;
    const PF_R: u8 = 4;
    preloaded(|lab| {
        let flags = ["-shared", "-fPIC", "-nostdlib", "-Wl,-Ttext-segment=0xffffffffff700000"];
        let mut bytes = fs::read(lab.build("library/constant", "high.so", &flags)).unwrap();
        // glibc then leaves the addresses in the dynamic section as they are.
        let headers = &mut bytes[64..].chunks_mut(56);
        headers.find(|header| header[..4] == PT_DYNAMIC.to_ne_bytes()).unwrap()[4] = PF_R;
        let list = std::env::join_paths([lab.write("high.so", bytes), lab.library()]).unwrap();
        run_exactly(lab, lab.record("touch").arg("data").env("LD_PRELOAD", list));
    });
}

#[test]
fn a_warning_that_nobody_reads_leaves_the_program_to_its_signals() {
    preloaded(|lab| {
        cold_file(lab);
        let launch = lab.record("touch").arg("data").option("interval", "never");
        let program = launch.under([lab.program("library/full_stderr")]).spawn();
        wait_until("the warning's write", || {
            let call = fs::read_to_string(format!("/proc/{}/syscall", program.pid())).ok()?;
            call.starts_with(&format!("{} 0x2 ", libc::SYS_writev)).then_some(())
        });
        program.signal(Signal::SIGTERM);
        let status = program.outcome().status;
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGTERM));
    });
}
