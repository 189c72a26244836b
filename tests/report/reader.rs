//! `faultmap::log::Reader`.

use std::io::{self, Cursor, Read};
use std::time::Duration;

use faultmap::log::{Error, Kind, Method, Reader, Row};

use crate::{HEADER, Log};

fn open(bytes: impl Into<Vec<u8>>) -> Result<Reader, Error> {
    Reader::new(Cursor::new(bytes.into()))
}

fn rows(text: &str) -> Vec<Row> {
    open(text).unwrap().collect::<Result<_, _>>().unwrap()
}

#[test]
fn every_column_reaches_its_own_field() {
    let line = "1700000000.01,shm,2,db,3,/p,t,4,lower_bound,5,6,7,0xff,8,9,10,11,random+locked,1,\
                12,13,14,15,HIST,16,17,upper_bound,18,19,20,21,a=b=c\n";
    let r = rows(&format!("{HEADER}{line}")).remove(0);
    assert_eq!((r.time, r.kind), (Duration::from_millis(1_700_000_000_010), Kind::Shm));
    assert_eq!((r.pid, r.address, r.ended), (Some(2), Some(255), true));
    assert_eq!((r.method, r.touch_method), (Some(Method::LowerBound), Some(Method::UpperBound)));
    assert_eq!(r.split_note(), Some(("a", "b=c")));
    let numbers = [
        &[r.region, r.misses, r.resident, r.loaded, r.evicted, r.offset, r.size][..],
        &[r.file_mapped, r.file_resident, r.repeat_misses, r.minor_faults, r.fault_us, r.stall_us],
        &[r.touched, r.written, r.counter_misses, r.task_misses, r.read_bytes, r.lost],
    ];
    assert_eq!(numbers.concat(), (3..=21).map(Some).collect::<Vec<_>>());
    let texts = [r.process, r.path, r.tag, r.advice, r.stall_histogram].map(Option::unwrap);
    assert_eq!(texts, ["db", "/p", "t", "random+locked", "HIST"]);
}

#[test]
fn a_reused_row_keeps_nothing_of_the_one_before() {
    let text = Log::new().file("/a", "tag=t misses=3 ended=1 loaded=0").counted(3).end();
    let (mut reader, mut row, mut reused) = (open(&*text).unwrap(), Row::default(), Vec::new());
    while reader.read_row(&mut row).unwrap() {
        reused.push(row.clone());
    }
    assert_eq!(reused, rows(&text));
    assert_eq!((reused[3].loaded, reused[3].evicted, reused[4].loaded), (Some(0), None, None));
}

#[test]
fn columns_are_found_by_name_and_what_is_unknown_is_passed_over() {
    let found = rows("misses,new,method,kind,time\n5,x,psychic,file,1\n?,x,,gpu,?\n");
    let found: Vec<_> = found.iter().map(|row| (row.misses, row.method)).collect();
    assert_eq!(found, [(Some(5), Some(Method::Estimated))]);
}

#[test]
fn only_the_spreadsheet_guard_is_taken_off() {
    for (cell, text) in [("'=1+1", "=1+1"), ("''a", "'a"), ("'a", "'a"), ("a,\"\n", "a,\"\n")] {
        assert_eq!(rows(&Log::new().file(cell, "").text)[3].path.as_deref(), Some(text));
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let text = Log::new().file("/a", "misses=3").counted(3).end();
    assert_eq!(rows(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), rows(&text));
}

#[test]
fn a_log_cut_at_any_byte_gives_exactly_its_whole_rows() {
    let mut log = Log { text: HEADER.into(), time: "1".into(), header: HEADER.into() };
    let mut ends = vec![HEADER.len()];
    for text in ["plain", "a,\"b\"\nc\n", "é=数"] {
        log = log.file(text, "misses=1234");
        ends.push(log.text.len());
        log = log.note(text);
        ends.push(log.text.len());
    }
    let all = rows(&log.text);
    for length in 1..=log.text.len() {
        let mut reader = open(&log.text.as_bytes()[..length]).unwrap();
        let found: Vec<_> = reader.by_ref().map(Result::unwrap).collect();
        let whole = ends[1..].iter().filter(|&&end| end <= length).count();
        assert_eq!(found, all[..whole], "cut at {length}");
        assert_eq!(reader.cut_off_at().is_none(), ends.contains(&length), "cut at {length}");
    }
}

#[test]
fn a_bad_row_is_named_and_reading_can_go_on() {
    let text =
        "time,kind,misses\n1,file,-4\n1,file\n,file,1\n1,file,18446744073709551616\n2,file,9\n";
    let mut reader = open(text).unwrap();
    for expected in ["line 2: misses is \"-4\"", "line 3 has 2 cells", "line 4: time", "line 5: m"]
    {
        let error = reader.next().unwrap().unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
    assert_eq!(reader.next().unwrap().unwrap().misses, Some(9));
}

#[test]
fn a_newer_format_is_refused_before_its_cells_are_judged() {
    let mut reader = open("time,kind,misses,note\nnoon,note,,format=2\n1,file,1,\n").unwrap();
    assert!(matches!(reader.next(), Some(Err(Error::NewerFormat { found, .. })) if found == "2"));
    assert!(reader.next().is_none());
}

#[test]
fn other_files_are_not_logs_even_endless_ones() {
    assert!(matches!(open(""), Err(Error::Empty)));
    for bytes in [&b"a,b\n1,2\n"[..], b"hello", b"\x7fELF\xff\xfe\n", b"time,kind\n", b",,"] {
        assert!(matches!(open(bytes), Err(Error::NotALog)), "{bytes:?}");
    }
    assert!(matches!(Reader::new(io::repeat(0)), Err(Error::NotALog)));
}

#[test]
fn an_endless_row_is_refused() {
    let mut reader = Reader::new(HEADER.as_bytes().chain(io::repeat(b'x'))).unwrap();
    assert!(matches!(reader.next(), Some(Err(Error::RowTooLong { line: 2, .. }))));
    assert!(reader.next().is_none());
}

/// A real recording, of a program that touched 100 cold pages and wrote 30. It is never to be changed.
#[test]
fn the_sample_of_format_1_opens_whole() {
    let rows: Vec<Row> =
        open(include_bytes!("format-1.csv")).unwrap().map(Result::unwrap).collect();
    let sum = |cell: fn(&Row) -> Option<u64>| rows.iter().filter_map(cell).sum::<u64>();
    assert_eq!((rows.len(), sum(|row| row.misses), sum(|row| row.task_misses)), (58, 100, 100));
    let bytes = [sum(|row| row.loaded), sum(|row| row.touched), sum(|row| row.written)];
    assert_eq!(bytes, [100 * 4096, 100 * 4096, 30 * 4096]);
    assert_eq!(sum(|row| if row.tag.as_deref() == Some("low") { row.misses } else { None }), 51);
    assert_eq!(sum(|row| row.stall_us), 10_380);
    assert_eq!(rows.last().and_then(Row::split_note), Some(("end", "exit")));
}
