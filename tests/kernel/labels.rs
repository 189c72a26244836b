//! `--labels` and `FAULTMAP_LABELS`, from the file to `report --by tag`.

mod command;
mod real_files;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{HeldPages, Lab, Launch, Launcher, every_host, every_user, every_way, page};

const HEADER: &str = "path,offset,length,label\n";
const LOG: &str = "misses.csv";

/// Writes a labels file whose ranges are given as a first page and a number of pages.
fn labels(lab: &Lab, rows: &[(&str, u64, u64, &str)]) -> PathBuf {
    let row = |&(path, first, count, label): &(&str, u64, u64, &str)| {
        let label = label.replace('"', "\"\"");
        format!("{path},{},{:#x},\"{label}\"\n", first * page(), count * page())
    };
    lab.write("labels.csv", HEADER.to_owned() + &rows.iter().map(row).collect::<String>())
}

fn record<'a>(lab: &'a Lab, program: &str) -> Launch<'a> {
    lab.record(program).option("labels", "labels.csv").log_to(LOG)
}

/// A column of `report --by tag`, for the lines that are tags.
fn by_tag(lab: &Lab, column: &str) -> BTreeMap<String, u64> {
    let out = lab.faultmap(["report", LOG, "--by", "tag", "--format", "json"]).success();
    let json: Value = serde_json::from_str(&out.stdout).unwrap();
    let rows = json["rows"].as_array().unwrap();
    let sum: u64 = rows.iter().map(|row| row["misses"].as_u64().unwrap()).sum();
    assert_eq!(json["total"]["misses"], sum);
    let cell = |row: &Value| Some((row["tag"].as_str()?.to_owned(), row[column].as_u64()?));
    rows.iter().filter_map(cell).filter(|(tag, _)| tag != "[unplaced]").collect()
}

fn counts<const N: usize>(pairs: [(&str, u64); N]) -> BTreeMap<String, u64> {
    pairs.into_iter().map(|(tag, count)| (tag.into(), count)).collect()
}

#[test]
fn each_label_gets_exactly_its_cold_pages() {
    every_host(|lab| {
        let file = lab.cold_file("data.db", 100 * page());
        std::os::unix::fs::symlink(lab.folder(), lab.path("link")).unwrap();
        let linked = lab.path("link/data.db");
        labels(
            lab,
            &[
                (file.to_str().unwrap(), 0, 40, "outer"),
                ("data.db", 10, 7, "nested"),
                ("*.db", 50, 5, "split"),
                (linked.to_str().unwrap(), 70, 6, "split"),
            ],
        );
        let _held = HeldPages::of(&file);
        let (_, log) = record(lab, "touch").arg(&file).run();
        let pages = counts([("outer", 33), ("nested", 7), ("split", 11)]);
        assert_eq!(by_tag(lab, "misses"), pages);
        let bytes = pages.into_iter().map(|(tag, count)| (tag, count * page())).collect();
        assert_eq!(by_tag(lab, "resident"), bytes);
        assert_eq!(by_tag(lab, "size"), bytes);
        assert_eq!((log.file(&file).with("tag", "").misses(), log.file(&file).misses()), (49, 100));
        assert!(log.notes("warning").iter().all(|warning| !warning.contains("label")));
    });
}

#[test]
fn labels_follow_a_file_into_windows_and_later_processes() {
    every_way(|lab| {
        lab.cold_file("data", 100 * page());
        labels(lab, &[("data", 0, 50, "low"), ("data", 50, 50, "high")]);
        let script = "\"$0\" data 45 8 90 4 && \"$0\" data 3 20";
        let launch = lab.record_command("sh").args(["-c", script]).arg(lab.program("touch_pages"));
        launch.option("labels", "labels.csv").log_to(LOG).run();
        assert_eq!(by_tag(lab, "misses"), counts([("low", 25), ("high", 7)]));
    });
}

#[test]
fn of_very_many_labels_those_that_missed_have_their_counts() {
    every_user(|lab| {
        let file = lab.cold_file("data", 400 * page());
        let step = page() / 64;
        let rows = (0..400 * 64).map(|n| format!("data,{},{step},n{n}\n", n * step));
        lab.write("labels.csv", HEADER.to_owned() + &rows.collect::<String>());
        let (_, log) = record(lab, "touch").arg(&file).run();
        let mut misses = by_tag(lab, "misses");
        misses.retain(|_, count| *count > 0);
        assert_eq!(misses, (0..400).map(|page| (format!("n{}", page * 64), 1)).collect());
        assert!(log.file(&file).filter(|row| row.misses() == 0).len() < 400 * 16);
    });
}

#[test]
fn odd_labels_stay_text() {
    let names = ["a,\"b\"", "two\nlines", "=cmd()", "<script>", "\x1b[2Jwiped", "数据"];
    every_way(|lab| {
        let file = lab.cold_file("data", 6 * page());
        let rows: Vec<_> = names.iter().zip(0..).map(|(name, at)| ("data", at, 1, *name)).collect();
        labels(lab, &rows);
        let (out, log) = record(lab, "touch").arg(&file).run();
        assert_eq!(by_tag(lab, "misses"), counts(names.map(|name| (name, 1))));
        assert_eq!(log.with("tag", "=cmd()")[0].raw("tag"), "'=cmd()");
        let show = |format| lab.faultmap(["report", LOG, "--by", "tag", "--format", format]).stdout;
        let table = show("table");
        assert!(table.contains(r"\x1b[2Jwiped") && table.contains(r"two\x0alines"), "{table}");
        assert!(show("csv").contains("\n'=cmd(),1,") && !out.stderr.contains('\x1b'));
    });
}

#[test]
fn a_label_that_matched_no_mapping_is_named_at_the_end() {
    every_way(|lab| {
        let file = lab.cold_file("data", 10 * page());
        labels(lab, &[("data", 0, 5, "used"), ("dtaa", 0, 5, "typo"), ("data", 10, 5, "beyond")]);
        let (out, log) = record(lab, "touch").arg(&file).run();
        let warning = "labels that matched no mapping: \"typo\", \"beyond\"";
        assert!(log.notes("warning").contains(&warning), "{log:?}");
        assert!(lab.launcher != Launcher::Run || out.stderr.contains(warning), "{out:?}");
    });
}

#[test]
fn a_bad_file_stops_run_but_not_a_preloaded_program() {
    every_host(|lab| {
        lab.write("cell.csv", format!("{HEADER}data,0,1,a\ndata,4.096,1,b\n"));
        File::create(lab.path("huge.csv")).unwrap().set_len(1 << 30).unwrap();
        for (name, cause) in [
            ("cell.csv", "line 3: offset is \"4.096\""),
            ("huge.csv", "limit of 512 MiB"),
            ("absent.csv", "No such file"),
            ("/dev/zero", "no header"),
        ] {
            let file = lab.cold_file("data", 10 * page());
            let launch = lab.record("touch").arg(&file).option("labels", name).log_to(LOG);
            let out = if lab.launcher == Launcher::Run {
                let out = launch.outcome().code(125);
                assert!(out.stdout.is_empty() && !lab.path(LOG).exists(), "{out:?}");
                out
            } else {
                let (out, log) = launch.run();
                assert_eq!(log.file(&file).with("tag", "").misses(), 10);
                out
            };
            let [line] = out.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{out:?}") };
            assert!(
                line.starts_with("faultmap:") && line.contains(name) && line.contains(cause),
                "{line}"
            );
        }
    });
}

#[test]
fn labels_come_through_a_pipe_and_one_without_a_writer_holds_nobody_up() {
    every_host(|lab| {
        let file = lab.cold_file("data", 10 * page());
        lab.write("labels.csv", format!("{HEADER}data,0,1,first\n"));
        let launch = lab.record("touch").arg(&file).option("labels", "/dev/fd/5");
        let (_, log) = launch.under(["bash", "-c", "exec \"$@\" 5< <(cat labels.csv)", "-"]).run();
        assert_eq!(log.with("tag", "first").misses(), 1);

        nix::unistd::mkfifo(&lab.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        lab.give(&lab.path("pipe"));
        let out = lab.record("touch").option("labels", "pipe").outcome();
        assert!(out.stderr.contains("nobody writes"), "{out:?}");
        out.code(if lab.launcher == Launcher::Run { 125 } else { 0 });
    });
}
