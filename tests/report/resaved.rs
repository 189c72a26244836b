//! Logs that a spreadsheet has saved again.

use std::io::Cursor;

use faultmap::log::{Error, Reader, Row};

use crate::Log;
use crate::command::report;

fn rows(bytes: impl Into<Vec<u8>>) -> Result<Vec<Row>, Error> {
    Reader::new(Cursor::new(bytes.into()))?.collect()
}

fn log() -> String {
    Log::starting("1700000000.25", "0.25")
        .file("/é", "misses=4096 size=1048576")
        .counted(4096)
        .end()
}

#[test]
fn every_dialect_gives_the_same_rows() {
    let (log, expected) = (log(), rows(log()).unwrap());
    let german = log.replace(',', ";").replace("00.25", "00,25").replace("1048576", "1.048.576");
    for text in [
        german,
        log.replace(',', "\t"),
        log.replace(',', " , "),
        log.replace('\n', "\r"),
        log.replace('\n', "\r\n").trim_end().into(),
        log.replace('\n', "\n,,,\n\n"),
        log.replace("4096", "\"4,096\"").replace("1048576", "1048576.0"),
        format!("Misses, \"Monday\n\n{}", log.replacen("time,kind", "Time,KIND", 1)),
    ] {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16, text.clone().into_bytes()] {
            assert_eq!(rows(bytes).unwrap(), expected, "{text}");
        }
    }
}

#[test]
fn what_cannot_be_read_back_is_named() {
    for (text, cause) in [
        (log().replace("1048576", "1.05E+06"), "line 5: size is \"1.05E+06\""),
        (log().replace("1048576", "1.05E+06").replace('\n', "\r\n"), "line 5: size"),
        (log().replace("1700000000.25", "1.7E+09"), "rounded"),
        (log().replace("4096", "4.096"), "thousands or for decimals"),
        (log().replacen("tag", "Misses", 1), "two columns named misses"),
        ("PK\x03\x04".into(), "workbook"),
    ] {
        let error = rows(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn rounded_times_and_sorted_rows_are_warned_of() {
    let at = |time| report(&[&Log::new().counted(0).at(time).counted(0).end()], "");
    assert!(at(100).contains("share a time") && at(99).contains("out of time order"));
    assert!(!at(101).contains("warning"));
}

#[test]
fn spaces_around_a_quoted_cell_are_no_part_of_it() {
    let found = rows("time,kind,misses,path,tag\n1,file,2, \" a,b \" , \"c\" \n").unwrap();
    assert_eq!((found[0].path.as_deref(), found[0].tag.as_deref()), (Some(" a,b "), Some("c")));
}
