//! Recordings that run for months: metrics for Prometheus, and rotation.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::launching::assert_one_line_naming;
use crate::support::{
    Lab, Launcher, Log, Process, Recording, User, every_host, every_way, has_tool, page,
    python_with, wait_until,
};

fn get(address: &str, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok()?;
    answer
        .split_once("\r\n\r\n")
        .filter(|(head, _)| head.contains(" 200 "))
        .map(|(_, body)| body.into())
}

/// Starts a program that misses 300 times on a file and then waits. Also returns the metrics' address.
fn serving(lab: &Lab, name: &str) -> (Recording, String) {
    let file = lab.cold_file(name, 300 * page());
    let launch = lab
        .record("use")
        .arg(file)
        .args(["random wait", "300", "0"])
        .option("metrics", "0")
        .option("interval", "20ms")
        .flag("stalls");
    let recording = launch.spawn();
    let log = recording.wait_for_log("the misses", |log| log.with("kind", "file").misses() >= 300);
    (recording, log.note("metrics").unwrap().into())
}

struct Prometheus {
    server: Process,
    address: String,
}

impl Prometheus {
    fn start(lab: &Lab, targets: &[&str]) -> Self {
        let job =
            format!("job_name: db, scrape_interval: 100ms, static_configs: [targets: {targets:?}]");
        lab.write("prometheus.yml", format!("scrape_configs: [{{{job}}}]"));
        let flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            "--web.listen-address=127.0.0.1:0",
        ];
        let server = lab.spawn(
            lab.command("sh").args(["-c", r#"exec prometheus "$@" 2>server.log"#, "-"]).args(flags),
        );
        let address = wait_until("Prometheus", || {
            let said = std::fs::read_to_string(lab.path("server.log")).ok()?;
            Some(said.split_once("\"Listening on\" address=")?.1.split_once('\n')?.0.to_string())
        });
        Self { server, address }
    }

    fn query(&self, query: &str) -> Option<Vec<Value>> {
        let answer = get(&self.address, &format!("/api/v1/query?query={query}"))?;
        serde_json::from_str::<Value>(&answer).ok()?["data"]["result"].as_array().cloned()
    }

    fn stop(self) {
        self.server.signal(nix::sys::signal::SIGTERM);
        self.server.wait();
    }
}

#[test]
fn a_real_prometheus_has_the_logs_total_and_a_hostile_path_as_text() {
    if !has_tool("prometheus", "--version") {
        return;
    }
    let Some(lab) = Lab::new(Launcher::Preload, User::Unprivileged) else { return };
    let name = "a\"} 1\n# EOF\né";
    let (mut recording, target) = serving(&lab, name);
    let prometheus = Prometheus::start(&lab, &[&target]);
    let query = |query: &str| prometheus.query(query)?.into_iter().next();
    let value = |series: Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap();
    let log = || Log::so_far(&recording.log).unwrap();
    for total in ["sum(faultmap_misses_total)", "faultmap_recording_misses_total"] {
        wait_until(total, || {
            query(total).filter(|series| value(series.clone()) == log().misses() as f64)
        });
    }
    let top = query("topk(1,faultmap_misses_total)").unwrap();
    assert_eq!(top["metric"]["path"].as_str(), lab.path(name).to_str());
    assert_eq!(value(top), 300.0);
    assert_eq!(value(query("max(faultmap_resident_bytes)").unwrap()), (300 * page()) as f64);
    let stall_us = value(query("sum(faultmap_stall_seconds_total)").unwrap()) * 1e6;
    assert!((stall_us - log().sum("stall_us") as f64).abs() < 100.0);
    prometheus.stop();
    recording.resume();
    recording.finish();
}

#[test]
fn a_real_prometheus_ranks_files_across_two_recorders() {
    if !has_tool("prometheus", "--version") {
        return;
    }
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    for (name, pages) in [("shared", 200), ("a", 300), ("b", 100)] {
        lab.cold_file(name, pages * page());
    }
    let recorders = ["a", "b"].map(|own| {
        let steps = ["map", own, "read", "map", "shared", "read", "evict", "await", "done"];
        let launch = lab.record("act").option("metrics", "0").option("interval", "50ms");
        let mut recording = launch.args(steps).spawn();
        recording.wait_for("done");
        let log = recording.wait_for_log("an address", |log| log.note("metrics").is_some());
        (log.note("metrics").unwrap().to_owned(), recording)
    });
    let prometheus = Prometheus::start(&lab, &[&recorders[0].0, &recorders[1].0]);
    let expected = [("shared", "400"), ("a", "300"), ("b", "100")];
    let expected = expected.map(|(name, misses)| json!([lab.path(name), misses]));
    wait_until("the files in order", || {
        let ranked = prometheus.query("topk(3,sum(faultmap_misses_total)by(path))")?;
        let ranked =
            ranked.iter().map(|series| json!([series["metric"]["path"], series["value"][1]]));
        ranked.eq(expected.clone()).then_some(())
    });
    prometheus.stop();
    for (_, recording) in recorders {
        recording.finish();
    }
}

#[test]
fn the_alert_rules_pass_their_tests() {
    if has_tool("promtool", "--version") {
        let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/prometheus/alerts.test.yml");
        let out =
            std::process::Command::new("promtool").args(["test", "rules", tests]).output().unwrap();
        assert!(out.status.success(), "{out:?}");
    }
}

#[test]
fn clients_that_stall_hold_up_neither_the_log_nor_another_client() {
    every_host(|lab| {
        let (mut recording, address) = serving(lab, "cold");
        assert!(address.starts_with("127.0.0.1:"));
        let mut idlers: Vec<_> = (0..40).map(|_| TcpStream::connect(&address).unwrap()).collect();
        for idler in idlers.iter_mut().step_by(2) {
            let _ = idler.write_all(b"GET /met");
        }
        let line = format!(
            "faultmap_misses_total{{path=\"{}\",tag=\"\"}} 300\n",
            lab.path("cold").display()
        );
        assert!(get(&address, "/metrics").unwrap().contains(&line));
        assert_eq!(get(&address, "/"), None);
        let before = Log::so_far(&recording.log).unwrap().checks().len();
        recording.wait_for_log("more intervals", |log| log.checks().len() > before + 2);
        recording.resume();
        recording.finish();
    });
}

#[test]
fn a_port_that_is_taken_stops_run_but_not_a_preloaded_recording() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    every_way(|lab| {
        let launch = lab
            .record_command("true")
            .option("metrics", taken.local_addr().unwrap().port().to_string());
        let out =
            if lab.launcher == Launcher::Run { launch.outcome().code(125) } else { launch.run().0 };
        assert_one_line_naming(&out, "cannot serve metrics");
    });
}

/// The numbered files in order, and then the live one.
fn files(lab: &Lab) -> Vec<PathBuf> {
    let paths = lab.folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.filter(|path| path.to_str().unwrap().contains("/misses.part")).collect();
    files.sort();
    files.push(lab.path("misses.csv"));
    files
}

/// Misses 500 times in each of eight rounds, with a rotation after each.
fn rotating(lab: &Lab, keep: &str) {
    let script = r#"
        part() { grep -so ',part=[0-9]*' misses.csv; }
        for round in 1 2 3 4 5 6 7 8; do
            dd if=cold iflag=nocache count=0 2>/dev/null
            bin/touch cold
            before=$(part)
            while [ "$(part)" = "$before" ]; do sleep 0.02; done
        done"#;
    lab.program("touch");
    lab.cold_file("cold", 500 * page());
    let launch = lab
        .record_command("dash")
        .args(["-c", script])
        .option("interval", "10ms")
        .option("rotate", "4K")
        .option("keep", keep);
    // By a relative path, although a preloaded recorder leaves the folder.
    launch.default_log().env("FAULTMAP_LOG", "misses.csv").outcome().success();
}

#[test]
fn each_rotated_file_is_a_whole_log_and_together_they_lack_nothing() {
    every_way(|lab| {
        rotating(lab, "1000");
        let files = files(lab);
        let logs: Vec<_> = files.iter().map(|path| Log::read(path)).collect();
        assert!(logs.len() >= 3, "{files:?}");
        assert_eq!(logs.iter().map(|log| log.file(&lab.path("cold")).misses()).sum::<u64>(), 4000);
        for (index, pair) in logs.windows(2).enumerate() {
            assert_eq!(
                (pair[0].note("end"), pair[1].note("part")),
                (Some("rotated"), Some(&*(index + 2).to_string()))
            );
            assert_eq!(pair[0].last().unwrap().time() + pair[0].interval(), pair[1][0].time());
        }
        let report =
            |files: &[PathBuf]| lab.faultmap([&["report".into()], files].concat()).success().stdout;
        assert!(
            report(&files).contains("Counters agree") && !report(&files).contains("rotated"),
            "{}",
            report(&files)
        );
        assert!(report(&files[1..]).contains("rotated"), "{}", report(&files[1..]));
    });
}

#[test]
fn only_the_latest_files_are_kept_and_nothing_else_is_deleted() {
    every_way(|lab| {
        let foreign = lab.write("misses.part000001.csv", "mine");
        rotating(lab, "1");
        assert_eq!((files(lab).len(), std::fs::read(foreign).unwrap()), (3, b"mine".into()));
        let earlier = std::fs::read(lab.path("misses.csv")).unwrap();
        lab.record_command("true").option("rotate", "1M").log_to("misses.csv").run();
        assert_eq!(
            std::fs::read(&files(lab)[2]).unwrap(),
            earlier,
            "a restart keeps the log before it"
        );
    });
}

#[test]
fn the_manuals_query_adds_up_the_rotated_logs_of_several_hosts() {
    let Some((python, lab)) =
        python_with("duckdb, pandas").zip(Lab::new(Launcher::Run, User::Unprivileged))
    else {
        return;
    };
    rotating(&lab, "1000");
    let copy = "mkdir -p logs/db1 logs/db2 && cp misses*.csv logs/db1 && sed -i 's/,host=[^,]*,/,host=db2,/' misses*.csv && cp misses*.csv logs/db2";
    lab.spawn(lab.command("sh").args(["-c", copy])).wait().success();
    let manual = include_str!("../../docs/hosts.md");
    let section = lab.write("page.md", &manual[manual.find("\n## Many hosts").unwrap()..]);
    let script = lab.write("run_queries.py", include_str!("../programs/run_queries.py"));
    let out = lab.spawn(lab.command(python).args([script, section])).wait().success();
    let results: Value = serde_json::from_str(&out.stdout).unwrap();
    let rows = &results["Many hosts"]["sql"];
    assert_ne!(rows[0][0], rows[1][0]);
    assert!(
        [&rows[0], &rows[1]]
            .iter()
            .all(|row| row[1].as_str() == lab.path("cold").to_str() && row[2] == 4000),
        "{rows}"
    );
}
