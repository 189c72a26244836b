//! `faultmap export` and `report --trace`, on traces of programs whose faults are known.

mod names;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Lab, Launcher, User, every_user, every_way, has_tool, page, unsupported};

const TRACE: &str = "faults.trace";
const OPTIMISED: [&str; 2] = ["-O2", "-fomit-frame-pointer"];
const FLAMEGRAPH: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

type Row = HashMap<String, String>;

fn one_way(test: impl Fn(&Lab)) {
    if let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) {
        test(&lab);
    }
}

fn build(lab: &Lab) -> PathBuf {
    lab.build("callers", "callers", &OPTIMISED)
}

/// Records every fault of `program` on the file `data`, with stalls and stacks. Returns the log.
fn record(lab: &Lab, program: &Path) -> PathBuf {
    record_on(lab, program, "data")
}

/// Like [`record`], on a file of another name.
pub fn record_on(lab: &Lab, program: &Path, name: &str) -> PathBuf {
    crate::support::evict(program);
    let data = lab.cold_file(name, 700 * page());
    let launch = lab.record_command(program).arg(data).log_to("log.csv").option("faults", "all");
    crate::trace::record_every_stack(launch.flag("stalls"), &lab.path(TRACE));
    lab.path("log.csv")
}

fn export(lab: &Lab, args: &str) -> String {
    lab.faultmap(["export", TRACE].into_iter().chain(args.split(' '))).success().stdout
}

fn rows(text: &str) -> Vec<Row> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn with(rows: &[Row], wanted: &[(&str, &str)]) -> Vec<Row> {
    let matches = |row: &&Row| wanted.iter().all(|(column, cell)| row[*column] == *cell);
    rows.iter().filter(matches).cloned().collect()
}

/// The weight of the folded stacks that hold `calls`.
fn weight(folded: &str, calls: &str) -> u64 {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.filter(|line| line.0.contains(calls)).map(|line| line.1.parse::<u64>().unwrap()).sum()
}

#[test]
fn misses_lie_under_their_callers_without_frame_pointers() {
    every_way(|lab| {
        record(lab, &build(lab));
        let folded = export(lab, "--format folded --weight misses");
        let stacks = [";main;left;miss_100", ";main;left;miss_200", ";main;right;miss_300"];
        assert_eq!(stacks.map(|calls| weight(&folded, calls)), [100, 200, 300], "{folded}");

        // These pass through the distribution's libc, in which only the debug file names `msort`.
        let sorting: Vec<_> = folded.lines().filter(|line| line.contains(";compare ")).collect();
        assert_eq!(weight(&sorting.join("\n"), ";main;sort;"), 40, "{folded}");
        for line in sorting {
            assert!(line.starts_with("callers;_start;__libc_start_main;"), "{line}");
            assert!(line.contains("qsort") && !line.contains('['), "is libc6-dbg missing? {line}");
        }
    });
}

#[test]
fn all_faults_with_stacks_are_a_memory_profile() {
    one_way(|lab| {
        record(lab, &build(lab));
        let folded = export(lab, "--format folded");
        let stacks = [";main;small_cache;first_touch ", ";main;large_cache;first_touch "];
        for (calls, pages) in stacks.into_iter().zip([50, 150]) {
            assert!(folded.contains(&format!("{calls}{pages}\n")), "{folded}");
        }
        assert_eq!(weight(&export(lab, "--format folded --weight misses"), "first_touch"), 0);
    });
}

#[test]
fn rows_tell_loads_from_stores_and_name_variables() {
    every_user(|lab| {
        record(lab, &build(lab));
        let text = export(lab, "--format csv");
        let header = "time_ns,pid,tid,thread,fault,mode,access,address,path,offset,tag,data_symbol,ip,symbol,stall_ns\n";
        assert!(text.starts_with(header));
        let all = rows(&text);
        let data = with(&all, &[("path", lab.path("data").to_str().unwrap()), ("fault", "major")]);
        assert_eq!(with(&data, &[("thread", "callers"), ("mode", "user")]).len(), 700);
        assert_eq!(with(&data, &[("symbol", "miss_200"), ("access", "read")]).len(), 200);
        for (symbol, access, count) in [("load", "read", 10), ("store", "write", 20)] {
            let access = if cfg!(target_arch = "x86_64") { access } else { "" };
            assert_eq!(with(&data, &[("symbol", symbol), ("access", access)]).len(), count);
        }
        if cfg!(target_arch = "x86_64") {
            assert_eq!(with(&data, &[("symbol", "update"), ("access", "write")]).len(), 30);
        }
        let fetches = with(&all, &[("access", "exec")]);
        assert!(!fetches.is_empty() && fetches.iter().all(|row| row["data_symbol"].is_empty()));

        let cold = with(&all, &[("symbol", "read_table"), ("fault", "major")]);
        assert!(
            !cold.is_empty() && cold.iter().all(|row| row["data_symbol"] == "cold_table"),
            "{cold:?}"
        );
        assert_eq!(
            with(&all, &[("symbol", "fill_table"), ("data_symbol", "zeroed_table")]).len(),
            30
        );
    });
}

#[test]
fn the_order_is_that_of_first_fault() {
    one_way(|lab| {
        let program = build(lab);
        record(lab, &program);
        let order = rows(&export(lab, "--format order"));
        let pages = with(&order, &[("kind", "page"), ("path", lab.path("data").to_str().unwrap())]);
        let pages: Vec<_> =
            pages.iter().map(|row| row["offset"].parse::<u64>().unwrap() / page()).collect();
        assert_eq!(pages.len(), 700);
        assert_eq!(pages[..600], (0..300).chain((300..600).rev()).collect::<Vec<_>>());

        let expected =
            ["miss_100", "miss_200", "miss_300", "compare", "load", "store", "first_touch"];
        let functions = with(&order, &[("kind", "function"), ("path", program.to_str().unwrap())]);
        let names = functions.iter().map(|row| row["linker_symbol"].as_str());
        assert_eq!(names.filter(|name| expected.contains(name)).collect::<Vec<_>>(), expected);
    });
}

#[test]
fn pprof_and_flamegraph_open_the_exports() {
    if !Path::new(FLAMEGRAPH).exists() {
        return unsupported("flamegraph.pl is not installed; see .ci/install");
    }
    if !has_tool("go", "version") {
        return;
    }
    one_way(|lab| {
        let log = crate::support::Log::read(&record(lab, &build(lab)));
        let run = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            lab.spawn(lab.command(words[0]).args(&words[1..])).wait().success().stdout
        };
        export(lab, "--format folded --weight misses -o folded");
        let picture = run(&format!("perl {FLAMEGRAPH} folded"));
        assert!(picture.contains("left (300 samples") && picture.contains("miss_200 (200 samples"));

        export(lab, "--format pprof --weight misses -o profile");
        let top = run("go tool pprof -top -tagfocus=path=/data$ profile");
        for (function, flat, cumulative) in [("miss_300", "300", "300"), ("left", "0", "300")] {
            let line = top.lines().find(|line| line.ends_with(function)).expect(&top);
            let cells: Vec<_> = line.split_whitespace().collect();
            assert_eq!((cells[0], cells[3]), (flat, cumulative), "{top}");
        }

        export(lab, "--format pprof --weight stall -o profile");
        let top = run("go tool pprof -top -unit=ns -nodefraction=0 -tagfocus=path=/data$ profile");
        let shown = top.split("accounting for ").nth(1).and_then(|rest| rest.split_once("ns"));
        let stall_us = shown.expect(&top).0.parse::<u64>().unwrap() / 1000;
        let logged = log.file(&lab.path("data"));
        assert!(stall_us.abs_diff(logged.sum("stall_us")) <= logged.len() as u64, "{top}");
    });
}

#[test]
fn a_report_adds_functions_threads_and_libraries() {
    one_way(|lab| {
        let program = build(lab);
        let log = crate::support::Log::read(&record(lab, &program));
        let args = ["report", "log.csv", "--trace", TRACE, "--format"];
        let report = |format| lab.faultmap(args.into_iter().chain([format]));
        let json: Value = serde_json::from_str(&report("json").success().stdout).unwrap();
        let trace = &json["trace"];
        assert_eq!(trace["functions"][0]["symbol"], "miss_300");
        assert_eq!(trace["functions"][0]["misses"], 300);
        assert_eq!(trace["threads"][0]["thread"], "callers");
        assert_eq!(trace["threads"][0]["misses"], log.misses() - log.checks().misses());
        // The loader's burst of faults can outrun the ring of stacks.
        let mut warnings = trace["warnings"].as_array().unwrap().iter();
        assert!(warnings.all(|text| text.as_str().unwrap().contains("stack")), "{trace}");

        let libraries = trace["libraries"].as_array().unwrap();
        let find =
            |path: &Path| libraries.iter().find(|line| line["path"].as_str() == path.to_str());
        assert_eq!(find(&lab.path("data")), None);
        let own = find(&program).unwrap();
        assert_eq!(own["misses"], log.file(&program).misses());
        assert_eq!(own["pages"], fs::metadata(&program).unwrap().len().div_ceil(page()));
        assert!(own["faulted_pages"].as_u64() > Some(2));

        let table = report("table").success().stdout;
        let line = table.lines().find(|line| line.ends_with("miss_200 (callers)")).expect(&table);
        assert!(line.trim_start().starts_with("200 "), "{table}");
        report("csv").code(2);
    });
}

#[test]
fn an_export_harms_no_recording_and_says_what_is_missing() {
    one_way(|lab| {
        let data = lab.cold_file("data", 700 * page());
        lab.record_command(build(lab)).arg(data).log_to("log.csv").option("trace", TRACE).run();
        let whole = fs::read(lab.path(TRACE)).unwrap();
        std::os::unix::fs::symlink(TRACE, lab.path("link")).unwrap();
        for output in [TRACE, "link", "log.csv"] {
            assert!(
                lab.faultmap(["export", TRACE, "-o", output])
                    .code(1)
                    .stderr
                    .contains("another name")
            );
        }
        assert_eq!(fs::read(lab.path(TRACE)).unwrap(), whole);

        let out = lab.faultmap(["export", TRACE, "--format=folded"]).success();
        assert!(out.stdout.contains("callers;miss_300 300\n") && out.stderr.contains("--stacks"));
        let out = lab.faultmap(["export", TRACE, "--format=folded", "--weight=stall"]).code(1);
        assert!(out.stderr.contains("--stalls"));
        lab.faultmap(["export", "log.csv"]).code(1);
        lab.faultmap(["export", TRACE, "-o", "/dev/full"]).code(1);

        // The rows are more than a pipe holds.
        let script =
            format!("set -o pipefail; {} export {TRACE} | true", lab.faultmap_path().display());
        assert_eq!(
            lab.spawn(lab.command("bash").args(["-c", &script])).wait().success().stderr,
            ""
        );

        lab.write("cut", &whole[..whole.len() - 1]);
        assert!(lab.faultmap(["export", "cut"]).success().stderr.contains("stops before"));
    });
}

#[test]
fn a_scans_stalls_are_all_in_the_trace_and_under_their_callers() {
    every_way(|lab| {
        let file = lab.cold_file("data", 16_384 * page());
        let launch = lab.record("timed").args(["data", "sequential"]).flags(&["stalls", "stacks"]);
        let (_, log) = launch.option("trace", TRACE).run();
        let faults = with(&rows(&export(lab, "--format csv")), &[("path", file.to_str().unwrap())]);
        let traced: u64 = faults.iter().map(|row| row["stall_ns"].parse::<u64>().unwrap()).sum();
        // The log rounds each row to a microsecond.
        let logged = log.file(&file);
        assert!(
            (traced / 1000).abs_diff(logged.sum("stall_us")) <= logged.len() as u64,
            "{log:#?}"
        );

        let folded = export(lab, "--format folded --weight stall");
        assert!(weight(&folded, ";main") > 0 && weight(&folded, "") >= traced, "{folded}");
    });
}

#[test]
fn an_order_says_that_it_lacks_functions_and_how_to_get_them() {
    one_way(|lab| {
        lab.record("spread").option("trace", TRACE).option("faults", "all").run();
        let out = lab.faultmap(["export", TRACE, "--format", "order"]).success();
        let listed = out.stdout.lines().filter(|line| line.contains(",step_")).count();
        assert!(listed > 0 && out.stderr.contains("fault_around_bytes"), "{out:#?}");
    });
}
