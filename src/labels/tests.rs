//! Labels files as each program saves them, and each way to get one wrong.

use std::hash::BuildHasher;
use std::io::{self, Cursor, Read};

use super::parse;

const HEADER: &str = "path,offset,length,label\n";

/// Gives one byte at a time, so that every character and line break is split between reads.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

/// The ranges that apply to a file, as `START..END LABEL`, or the error.
fn ranges(bytes: impl Into<Vec<u8>>, file: &[u8]) -> Result<Vec<String>, String> {
    let labels = parse(Trickle(Cursor::new(bytes.into()))).map_err(|error| error.to_string())?;
    let ranges = labels.matcher.groups_for(file).into_iter().flat_map(|at| &labels.groups[at]);
    let name = |index: u32| str::from_utf8(&labels.names[index as usize]).unwrap();
    Ok(ranges.map(|range| format!("{:?} {}", range.offsets, name(range.name))).collect())
}

#[test]
fn every_way_to_save_a_file_reads_the_same() {
    let texts = [
        "path,offset,length,label\ndb,0,4096,\"a,b\"\ndb,0x1000,1048576,é𝄞\n",
        "path,offset,length,label\r\ndb,0,4096,\"a,b\"\r\ndb,0X1000,1048576,é𝄞",
        "path,offset,length,label\rdb,0,\"4,096\",\"a,b\",,\rdb,4096.0,\"1,048,576.00\",é𝄞\r",
        "sep=;\nPATH;Offset;LENGTH;Label\ndb;0,00;4 096;a,b\n;;;\ndb;4096;1.048.576;é𝄞\n",
        "label\tnote\tlength\tpath\toffset\na,b\t\t4096\tdb\t0\né𝄞\tx\t1048576\tdb\t4096\n",
        "Our 3\" disk, by path\n\n path , offset , length , label , why\n\n db , 0 , 4096 , \"a,b\" \n \n\
         \u{feff}path,offset,length,label\ndb,4096,1048576,\u{a0}é𝄞,why not\n",
    ];
    for text in texts.into_iter().flat_map(|text| [text.into(), format!("\u{feff}{text}")]) {
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let found = ranges(bytes, b"/data/db").unwrap_or_else(|why| panic!("{text:?}: {why}"));
            assert_eq!(found, ["0..4096 a,b", "4096..1052672 é𝄞"], "{text:?}");
        }
    }
}

#[test]
fn spaces_are_dropped_before_a_quote_only_where_it_opens_a_cell() {
    for (cells, label) in [
        (r#" "a, ""b"", c" ,"#, r#"a, "b", c"#),
        (" \"a,\n \"\"b\"\"\", \"why, not\"", "a,\n \"b\""),
        (r#"3" disk, "why, not""#, r#"3" disk"#),
    ] {
        let found = ranges(format!("path,offset,length,label,why\n \"db\",0,1,{cells}\n"), b"/db");
        assert_eq!(found, Ok(vec![format!("0..1 {label}")]));
    }
}

#[test]
fn a_bad_row_gives_its_line_and_its_cause() {
    let long = format!("db,0,1,{}", "x".repeat(256));
    for (row, cause) in [
        ("db,4.096,1,a", "thousands or for decimals"),
        ("db,0,1.07E+09,a", "rounded"),
        ("db,0,1.5,a", "length is \"1.5\""),
        ("db,-1,1,a", "offset is \"-1\""),
        ("db,0,4K,a", "like 4096"),
        ("db,0x,1,a", "offset is \"0x\""),
        ("db,0xffffffffffffffff,1,a", "64 bits"),
        ("db,,1,a", "offset is empty"),
        (",0,1,a", "path is empty"),
        ("db,0,1, ", "label is empty"),
        ("db,0,1", "only 3 of"),
        ("db,0,4,096,a", "5 cells"),
        ("db,0,1,\"a", "a quote"),
        ("db,0,1,\"a\ndb,1,1,\"b\"", "a quote"),
        ("db,0,1,\"a\"b", "a quote"),
        ("db,0,1,\"a\" \"b\"", "a quote"),
        (&long, "256 bytes"),
        ("d[b,0,1,a", "[[]"),
        ("../db,0,1,a", "not expanded"),
        ("data/,0,1,a", "a folder"),
        (r"C:\data\db,0,1,a", "separate folders"),
    ] {
        for line_break in ["\n", "\r\n", "\r"] {
            let text = format!("title\n\n{HEADER}db,0,1,\"two\nlines\"\n\n{row}\ndb,0,1,z\n");
            let error = ranges(text.replace('\n', line_break), b"/db").unwrap_err();
            assert!(error.starts_with("line 7: ") && error.contains(cause), "{row}: {error}");
        }
    }
}

#[test]
fn a_bad_file_gives_its_cause() {
    for (bytes, cause) in [
        (&b""[..], "no ranges"),
        (HEADER.as_bytes(), "no ranges"),
        (b"db,0,1,a\n", "no header"),
        (b"title\npath,offset,size,label\n", "line 2: the header lacks length;"),
        (b"path,offset,length,label,Label\n", "line 1 has two columns named label"),
        (b"path,offset,length,label,why\ndb,0,1,a,b,\n", "line 2: it has 6 cells"),
        (b"path;offset;length;label\ndb;4,096;1;a\n", "thousands or for decimals"),
        (b"path,offset,length,label\ndb,0,1,caf\xe9\n", "line 2: label is \"caf\u{fffd}\""),
        (b"PK\x03\x04", "a workbook"),
    ] {
        let error = ranges(bytes, b"/db").unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let error = |input: Box<dyn Read + Send>| parse(input).unwrap_err().to_string();
    assert!(error(Box::new(io::repeat(0))).contains("no header"));
    for byte in *b"x\n" {
        assert!(error(Box::new(HEADER.as_bytes().chain(io::repeat(byte)))).contains("1048576"));
    }
    for (count, star) in [(1000, "*"), (100_000, "")] {
        let rows: String = (0..=count).map(|n| format!("{n}{star},0,1,a\n")).collect();
        let error = error(Box::new(HEADER.as_bytes().chain(Cursor::new(rows))));
        assert!(error.starts_with(&format!("line {}: it is past the limit", count + 2)), "{error}");
    }
}

#[test]
fn a_path_is_a_full_path_the_end_of_one_or_a_glob() {
    let matches = |cell: &str, file: &[u8]| {
        !ranges(format!("{HEADER}{cell},0,1,a"), file).unwrap().is_empty()
    };
    let file = b"/srv/data/a.db";
    for cell in ["/srv//data/a.db", "a.db", "./a.db", "data/a.db", "*.db", "d*/?.db", "/srv/**/*"] {
        assert!(matches(cell, file), "{cell}");
    }
    for cell in ["/data/a.db", "/a.db", "db", "A.db", "ata/a.db", "/srv/*.db", "/*.db", "data"] {
        assert!(!matches(cell, file), "{cell}");
    }
    assert!(matches("part[1]", b"/part[1]") && matches(r"a\xff\x5c", b"/a\xff\\"));
}

#[test]
fn texts_whose_hashes_collide_stay_apart() {
    let hash = |text: &str| rustc_hash::FxBuildHasher.hash_one(text) as u32;
    let mut seen = std::collections::HashMap::new();
    let mut texts = (0u64..).map(|n| format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let (a, b) = texts.find_map(|b| Some((seen.insert(hash(&b), b.clone())?, b))).unwrap();
    let mut distinct = super::Interner::default();
    assert_eq!([&a, &b, &b, &a].map(|text| distinct.index(text)), [0, 1, 1, 0]);
}
