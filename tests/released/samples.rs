//! A log and a trace that version 0.1.0 wrote. Never record them again: add new ones beside them.
//!
//! What is expected comes from `samples/shop.c`, and from what it printed, `samples/shop.out`.

use std::ops::Range;

use faultmap::log::{self, Kind, Method, Row};
use faultmap::trace::{self, Fault, Losses};

const LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/samples/shop.csv");
const TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/samples/shop.trace");
const PAGE: u64 = 4096;
const ORDERS: &str = "/var/tmp/shop/orders.db";
const ITEMS: &str = "/var/tmp/shop/items.db";

/// Cold pages that one process read in order.
struct Reads {
    process: &'static str,
    path: &'static str,
    tag: Option<&'static str>,
    pages: Range<u64>,
}

const READS: [Reads; 4] = [
    Reads { process: "parent", path: ORDERS, tag: Some("index, \"by date\""), pages: 0..20 },
    Reads { process: "parent", path: ORDERS, tag: None, pages: 32..39 },
    Reads { process: "child", path: ITEMS, tag: Some("names"), pages: 4..16 },
    Reads { process: "child", path: ITEMS, tag: None, pages: 16..21 },
];

impl Reads {
    fn count(&self) -> u64 {
        self.pages.end - self.pages.start
    }

    fn pid(&self) -> u32 {
        printed(self.process) as u32
    }

    fn rows(&self) -> Vec<Row> {
        let mut rows = rows();
        rows.retain(|row| {
            row.pid == Some(self.pid())
                && row.path.as_deref() == Some(self.path)
                && row.tag.as_deref() == self.tag
        });
        rows
    }

    fn faults(&self) -> Vec<Fault> {
        let mut faults = faults();
        faults.retain(|fault| {
            let area = fault.area.as_ref().unwrap();
            fault.thread.pid == self.pid()
                && *area.path == *self.path.as_bytes()
                && area.tag.as_deref() == self.tag.map(str::as_bytes)
        });
        faults
    }
}

fn printed(key: &str) -> u64 {
    let mut lines = include_str!("samples/shop.out").lines();
    lines.find_map(|line| line.strip_prefix(key)?.strip_prefix('=')?.parse().ok()).unwrap()
}

fn rows() -> Vec<Row> {
    log::Reader::open(LOG).unwrap().map(Result::unwrap).collect()
}

fn faults() -> Vec<Fault> {
    trace::Reader::open(TRACE).unwrap().map(Result::unwrap).collect()
}

fn sum(rows: &[Row], column: impl Fn(&Row) -> Option<u64>) -> u64 {
    rows.iter().filter_map(column).sum()
}

#[test]
fn the_log_opens_whole_and_has_the_kernels_count() {
    let mut reader = log::Reader::open(LOG).unwrap();
    let rows: Vec<_> = reader.by_ref().map(Result::unwrap).collect();
    assert_eq!(reader.cut_off_at(), None);
    assert_eq!(rows.len(), std::fs::read_to_string(LOG).unwrap().lines().count() - 1);
    assert_eq!(sum(&rows, |row| row.misses), printed("total"));
    assert_eq!(sum(&rows, |row| row.task_misses), printed("total"));

    let notes: Vec<_> = rows.iter().filter_map(Row::split_note).collect();
    for note in [("command", "./shop"), ("host", "shop1"), ("interval", "0.1"), ("exit", "0")] {
        assert!(notes.contains(&note), "{note:?} in {notes:?}");
    }
    assert_eq!(notes.last(), Some(&("end", "exit")));
}

#[test]
fn the_log_has_each_read_under_its_process_file_and_tag() {
    for reads in READS {
        let rows = reads.rows();
        assert_eq!(sum(&rows, |row| row.misses), reads.count());
        assert_eq!(sum(&rows, |row| row.loaded), reads.count() * PAGE);
        assert_eq!(sum(&rows, |row| row.touched), reads.count() * PAGE);
        assert!(rows[0].stall_histogram.is_some());
        let last = rows.last().unwrap();
        assert_eq!((last.kind, last.method, last.ended), (Kind::File, Some(Method::Exact), true));
        assert_eq!(last.resident, Some(reads.count() * PAGE));
        assert_eq!(last.advice.as_deref(), Some("random"));
    }
    assert_eq!(READS[0].rows()[0].address, Some(printed("orders")));
}

#[test]
fn the_trace_opens_whole_and_has_the_kernels_count() {
    let mut reader = trace::Reader::open(TRACE).unwrap();
    let misses = reader.by_ref().map(Result::unwrap).filter(|fault| fault.is_major).count();
    assert_eq!(misses as u64, printed("total"));
    assert_eq!((reader.losses(), reader.is_cut_off()), (Losses::default(), false));

    let header = reader.header();
    assert_eq!((header.page_size, header.architecture.as_str()), (PAGE, "x86_64"));
    assert!(header.has_stalls && header.has_stacks);
    assert!(header.notes.contains(&("command".into(), "./shop".into())));
}

#[test]
fn the_trace_has_each_page_in_order_and_the_logs_stalls() {
    for reads in READS {
        let faults = reads.faults();
        let pages: Vec<_> = faults.iter().map(|fault| fault.offset().unwrap() / PAGE).collect();
        assert_eq!(pages, Vec::from_iter(reads.pages.clone()));
        let stall_ns: u64 = faults.iter().map(|fault| fault.stall_ns().unwrap()).sum();
        assert!((stall_ns / 1000).abs_diff(sum(&reads.rows(), |row| row.stall_us)) <= 1);
    }
    assert_eq!(READS[0].faults()[0].address, printed("orders"));
}

#[test]
fn each_stack_goes_from_main_to_its_caller() {
    for fault in READS.iter().flat_map(Reads::faults) {
        let stack = fault.stack.as_ref().unwrap();
        let caller = fault.thread.frame_at(printed("caller"));
        assert!(caller.file.as_ref().unwrap().path.ends_with(b"/libc.so.6"));
        assert_eq!(stack.frames[..2], [fault.instruction(), caller]);
        assert!(!stack.is_cut_short);

        let program = fault.instruction().file.unwrap();
        assert_eq!(*program.path, *b"/var/tmp/shop/shop");
        // The linker was given this id.
        assert_eq!(program.build_id, Some(0x0123456789abcdef_u64.to_be_bytes().into()));
    }
}

#[test]
#[cfg(feature = "cli")]
fn the_command_reports_on_both() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_faultmap"))
        .args(["report", LOG, "--trace", TRACE, "--format", "json"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    for (index, (path, misses)) in [(ORDERS, 27), (ITEMS, 17)].into_iter().enumerate() {
        assert_eq!(report["rows"][index]["path"], path);
        assert_eq!(report["rows"][index]["misses"], misses);
        assert_eq!(report["trace"]["threads"][index]["misses"], misses);
    }
}
