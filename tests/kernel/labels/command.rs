//! `faultmap labels`, judged by each format's own tools; and labels that are applied to a trace.

use std::collections::BTreeSet;
use std::fs;

use crate::cache::resident;
use crate::support::{
    Lab, Launcher, Process, User, every_user, evict, has_tool, page, python_with,
};

/// An offset, a length and a label.
type Range = (u64, u64, String);

fn one_way(test: impl Fn(&Lab)) {
    if let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) {
        test(&lab);
    }
}

fn ranges(csv: &str) -> BTreeSet<Range> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(csv.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

fn labels(lab: &Lab, name: &str) -> BTreeSet<Range> {
    let out = lab.faultmap(["labels", name]).success();
    assert_eq!(out.stderr, "");
    let mut reader = csv::Reader::from_reader(out.stdout.as_bytes());
    assert_eq!(reader.headers().unwrap(), vec!["path", "offset", "length", "label"]);
    let rows = reader.deserialize::<(String, u64, u64, String)>().map(Result::unwrap);
    let range = |(path, offset, length, label): (String, _, _, _)| {
        assert_eq!(path, lab.path(name).to_str().unwrap());
        (offset, length, label)
    };
    rows.map(range).collect()
}

fn by_page(ranges: BTreeSet<Range>, size: u64) -> BTreeSet<Range> {
    let mut pages = BTreeSet::new();
    for (offset, length, label) in ranges {
        pages.extend(
            (offset..offset + length).step_by(size as usize).map(|at| (at, size, label.clone())),
        );
    }
    pages
}

/// Long rows and keys, a long schema, odd names, and pages that were freed.
const TABLES: &str = "
    CREATE TABLE \"order, \"\"é\"\"\" (id INTEGER PRIMARY KEY, name TEXT UNIQUE, data BLOB);
    CREATE TABLE keyed (key TEXT PRIMARY KEY, n) WITHOUT ROWID;
    CREATE TABLE gone (data); CREATE TABLE empty (data); CREATE VIEW view AS SELECT 1;
    CREATE VIRTUAL TABLE words USING fts5(text);
    INSERT INTO \"order, \"\"é\"\"\"
        SELECT value, value || hex(zeroblob(value * 7 % 3000)), zeroblob(value * 131 % 70000) FROM generate_series(1, 300);
    INSERT INTO keyed SELECT value || hex(zeroblob(value * 13 % 9000)), value FROM generate_series(1, 500);
    INSERT INTO gone SELECT zeroblob(5000) FROM generate_series(1, 50);
    DROP TABLE gone; DELETE FROM keyed WHERE n % 3 = 0;
";
const DBSTAT: &str = "SELECT (pageno - 1) * pgsize, pgsize, name FROM dbstat;";

fn sqlite(lab: &Lab, name: &str, script: &str) -> String {
    lab.spawn(lab.command("sqlite3").args(["-bail", "-csv", name, script])).wait().success().stdout
}

#[test]
fn every_page_of_a_database_has_the_owner_that_dbstat_gives_it() {
    if !has_tool("sqlite3", "-version") {
        return;
    }
    let wide = format!(
        "CREATE TABLE wide ({});",
        Vec::from_iter((0..900).map(|n| format!("column_{n}"))).join(",")
    );
    let many = String::from_iter((0..150).map(|n| format!("CREATE TABLE t{n} (a UNIQUE);")));
    one_way(|lab| {
        for (size, pragma) in [
            (512, "auto_vacuum = FULL"),
            (4096, "encoding = 'UTF-16be'"),
            (65536, "encoding = 'UTF-8'"),
        ] {
            let name = format!("{size}.db");
            sqlite(
                lab,
                &name,
                &format!(
                    "PRAGMA page_size = {size}; PRAGMA {pragma}; BEGIN; {wide} {many} {TABLES} COMMIT;"
                ),
            );
            let expected = ranges(&sqlite(lab, &name, DBSTAT));
            evict(&lab.path(&name));
            assert!(by_page(labels(lab, &name), size) == expected, "{name} differs");
            assert_eq!(resident(&lab.path(&name)), 0);
        }
    });
}

/// A connection that has run `script`, and stays.
fn connect(lab: &Lab, script: &str) -> Process {
    let mut connection = lab.spawn(lab.command("sqlite3").args(["-bail", "-csv", "live.db"]));
    connection.send(format!("{script}\nSELECT 'ready=1';\n").as_bytes());
    connection.wait_for("ready");
    connection
}

#[test]
fn a_live_database_is_read_with_its_wal_whoever_has_it_locked_and_is_not_changed() {
    if !has_tool("sqlite3", "-version") {
        return;
    }
    one_way(|lab| {
        let setup = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;";
        // The last transaction spills into the WAL, and is never committed.
        let open = "PRAGMA cache_size = 2; BEGIN; INSERT INTO empty SELECT zeroblob(9000) FROM generate_series(1, 50);";
        let _writer =
            connect(lab, &format!("{setup} {TABLES}\n.once expected.csv\n{DBSTAT}\n{open}"));
        let files = || {
            let paths = fs::read_dir(lab.folder()).unwrap().map(|entry| entry.unwrap().path());
            BTreeSet::from_iter(paths.map(|path| (fs::read(&path).ok(), path)))
        };
        let before = files();
        let expected = ranges(&fs::read_to_string(lab.path("expected.csv")).unwrap());
        assert!(expected.len() > 1000 && by_page(labels(lab, "live.db"), 4096) == expected);
        assert!(files() == before);
    });
}

const WRITE_MODELS: &str = r#"
import gguf, numpy as np, safetensors.numpy
writer = gguf.GGUFWriter("model.gguf", "llama")
writer.add_custom_alignment(64)
writer.add_array("tokenizer.ggml.tokens", [f"token{n}" for n in range(50000)])
writer.add_array("nested", [[1, 2], [3]])
writer.add_float64("scale", 0.5)
for kind, (_, block_bytes) in gguf.GGML_QUANT_SIZES.items():
    # Its size in this package is not the one that ggml has.
    if kind.name != "Q8_1":
        writer.add_tensor(f"blk.{kind.name}", np.ones((64, block_bytes), np.uint8), raw_dtype=kind)
writer.add_tensor("odd", np.ones(3, np.float32))
writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
with open("gguf.csv", "w") as out:
    for tensor in gguf.GGUFReader("model.gguf").tensors:
        print(tensor.data_offset, tensor.n_bytes, tensor.name, sep=",", file=out)

tensors = {f"layer.{n}": np.full(1000 * n, n, np.uint8) for n in range(4)}
safetensors.numpy.save_file(tensors, "model.safetensors", {"format": "np"})
"#;

#[test]
fn tensors_are_where_their_formats_own_libraries_put_them() {
    let Some(python) = python_with("gguf, safetensors") else { return };
    one_way(|lab| {
        lab.spawn(lab.command(python).args(["-c", WRITE_MODELS])).wait().success();
        let expected = ranges(&fs::read_to_string(lab.path("gguf.csv")).unwrap());
        assert!(expected.len() > 30);
        assert_eq!(labels(lab, "model.gguf"), expected);

        let (bytes, found) =
            (fs::read(lab.path("model.safetensors")).unwrap(), labels(lab, "model.safetensors"));
        assert_eq!(found.len(), 3);
        for (offset, length, label) in found {
            let number: u8 = label.strip_prefix("layer.").unwrap().parse().unwrap();
            assert_eq!(
                bytes[offset as usize..][..length as usize],
                vec![number; 1000 * usize::from(number)]
            );
        }
    });
}

#[test]
fn sections_are_where_readelf_finds_them() {
    one_way(|lab| {
        lab.build("touch", "touch", &[]);
        let listing =
            lab.spawn(lab.command("readelf").args(["-SW", "bin/touch"])).wait().success().stdout;
        let mut expected = BTreeSet::new();
        for line in listing.lines().filter_map(|line| line.split_once("] .")) {
            let words = Vec::from_iter(line.1.split_whitespace());
            let [offset, size] = [3, 4].map(|at| u64::from_str_radix(words[at], 16).unwrap());
            if words[1] != "NOBITS" && size > 0 {
                expected.insert((offset, size, format!(".{}", words[0])));
            }
        }
        assert!(expected.len() > 20);
        assert_eq!(labels(lab, "bin/touch"), expected);
    });
}

#[test]
fn a_damaged_or_unknown_file_gets_an_error_that_names_the_cause_and_nothing_is_lost() {
    let Some(python) = python_with("gguf, safetensors").filter(|_| has_tool("sqlite3", "-version"))
    else {
        return;
    };
    one_way(|lab| {
        lab.spawn(lab.command(python).args(["-c", WRITE_MODELS])).wait().success();
        sqlite(lab, "good.db", TABLES);
        lab.build("touch", "touch", &[]);
        let refuses = |bytes: &[u8], cause: &str| {
            lab.write("bad", bytes);
            let out = lab.faultmap(["labels", "good.db", "bad", "-o", "labels.csv"]).code(1);
            assert!(
                out.stderr.starts_with("faultmap: bad: ") && out.stderr.contains(cause),
                "{out:#?}"
            );
            assert!(!lab.path("labels.csv").exists());
        };
        refuses(b"", "it is empty");
        refuses(b"path,offset,length,label\n", "none of the known formats");
        for name in ["good.db", "model.gguf", "model.safetensors", "bin/touch"] {
            let bytes = fs::read(lab.path(name)).unwrap();
            for length in [40, bytes.len() / 2, bytes.len() - 70] {
                refuses(&bytes[..length], "cut off");
            }
            // Whatever a stray byte does, it is no panic, and no wait.
            for at in (16..bytes.len().min(9000)).step_by(197) {
                let mut damaged = bytes[..].to_vec();
                damaged[at] ^= 0xa5;
                lab.write("bad", damaged);
                assert!(lab.faultmap(["labels", "bad"]).status.code() <= Some(1), "{name} at {at}");
            }
        }
        let mut database = fs::read(lab.path("good.db")).unwrap();
        let out = lab.faultmap(["labels", "model.gguf", "-o", "good.db"]).code(1);
        assert!(
            out.stderr.contains("no labels file")
                && fs::read(lab.path("good.db")).unwrap() == database
        );
        database[4096..8192].fill(0);
        refuses(&database, "page 2 is not one of a tree");
    });
}

#[test]
fn labels_that_are_applied_to_a_trace_give_the_misses_that_recording_with_them_does() {
    every_user(|lab| {
        let (name, size) = ("a[1] *.dat", page());
        let file = lab.cold_file(name, 300 * size);
        let ranges =
            format!("a*.dat,0,{},head\na*.dat,{},{},inner\n", 200 * size, 50 * size, 30 * size);
        lab.write("labels.csv", format!("path,offset,length,label\n{ranges}"));
        lab.record("touch").arg(&file).option("trace", "t").flag("stalls").log_to("log.csv").run();

        let args =
            ["report", "log.csv", "--trace=t", "--labels=labels.csv", "--by=tag", "--format=csv"];
        let csv = lab.faultmap(args).success().stdout;
        let misses = |tag| {
            csv.lines()
                .find_map(|line| line.strip_prefix(tag)?.split(',').nth(1)?.parse::<u64>().ok())
        };
        assert_eq!([misses("head"), misses("inner")], [Some(170), Some(30)], "{csv}");
        let report = lab.report("log.csv", &["--trace=t", "--labels=labels.csv", "--by=tag"]);
        let lines = report["rows"].as_array().unwrap().iter();
        assert_eq!(
            lines.map(|line| line["misses"].as_u64().unwrap()).sum::<u64>(),
            report["total"]["misses"]
        );
        lab.faultmap(["report", "log.csv", "--labels=labels.csv"]).code(2);
    });
}

#[test]
fn labels_match_a_file_whatever_its_name() {
    one_way(|lab| {
        let program = lab.build("spread", "a[b *,\\\"c", &[]);
        lab.faultmap([std::ffi::OsStr::new("labels"), program.as_ref(), "-olabels.csv".as_ref()])
            .success();
        evict(&program);
        let (_, log) = lab.record_command(&program).option("labels", "labels.csv").run();
        assert!(log.with("tag", ".rodata").misses() > 0, "{log:#?}");
    });
}
