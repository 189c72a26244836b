//! `faultmap::log`.

use std::fmt::Debug;
use std::hash::Hash;
use std::io::{self, Read};
use std::iter::FusedIterator;
use std::path::Path;
use std::time::Duration;

use faultmap::log::{Error, Kind, Method, Reader, Row};

use crate::AutoTraits;

implements!(Reader: FusedIterator<Item = Result<Row, Error>> + Debug + Send + Unpin);
const _: fn(&Reader) -> Option<u64> = Reader::cut_off_at;
const _: fn(&mut Reader, &mut Row) -> Result<bool, Error> = Reader::read_row;

fn _reader_takes_any_path<P: AsRef<Path>>() -> fn(P) -> Result<Reader, Error> {
    Reader::open
}

fn _reader_takes_any_input<R: Read + Send + 'static>() -> fn(R) -> Result<Reader, Error> {
    Reader::new
}

implements!(Row: AutoTraits + Clone + Debug + Default + Eq);
fields!(Row {
    time: Duration,
    kind: Kind,
    pid: Option<u32>,
    process: Option<String>,
    region: Option<u64>,
    path: Option<String>,
    tag: Option<String>,
    misses: Option<u64>,
    method: Option<Method>,
    resident: Option<u64>,
    loaded: Option<u64>,
    evicted: Option<u64>,
    address: Option<u64>,
    offset: Option<u64>,
    size: Option<u64>,
    file_mapped: Option<u64>,
    file_resident: Option<u64>,
    advice: Option<String>,
    ended: bool,
    repeat_misses: Option<u64>,
    minor_faults: Option<u64>,
    fault_us: Option<u64>,
    stall_us: Option<u64>,
    stall_histogram: Option<String>,
    touched: Option<u64>,
    written: Option<u64>,
    loaded_touched: Option<u64>,
    touch_method: Option<Method>,
    counter_misses: Option<u64>,
    task_misses: Option<u64>,
    read_bytes: Option<u64>,
    lost: Option<u64>,
    note: Option<String>,
    ..
});
const _: fn(&Row) -> Option<(&str, &str)> = Row::split_note;

implements!(Kind: AutoTraits + Copy + Debug + Default + Eq + Hash);
const _: [Kind; 5] = [Kind::File, Kind::Shm, Kind::Anon, Kind::Check, Kind::Note];

implements!(Method: AutoTraits + Copy + Debug + Default + Eq + Hash);
const _: fn(Method) -> &'static str = Method::as_str;

implements!(Error: std::error::Error + From<io::Error> + Send + Sync + Unpin);
const _: fn(io::Error) -> Error = Error::Io;
const _: [Error; 2] = [Error::Empty, Error::NotALog];
variant!(Error::NotText { what: &'static str });
variant!(Error::RepeatedColumn { line: u64, column: &'static str });
variant!(Error::NewerFormat { found: String });
variant!(Error::CellCount { line: u64, found: usize, expected: usize });
variant!(Error::Cell { line: u64, column: &'static str, found: String, expected: &'static str });
variant!(Error::RowTooLong { line: u64, limit: usize });

#[test]
fn methods_keep_their_words() {
    let methods = [Method::Exact, Method::LowerBound, Method::UpperBound, Method::Estimated];
    assert_eq!(methods.map(Method::as_str), ["exact", "lower_bound", "upper_bound", "estimated"]);
}

#[test]
fn the_default_kind_is_a_note_and_the_default_method_is_exact() {
    assert_eq!((Kind::default(), Method::default()), (Kind::Note, Method::Exact));
}
