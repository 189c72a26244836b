//! How a recording starts and ends: short programs, scripts, exit codes and bad settings.

use std::os::unix::process::ExitStatusExt;

use crate::support::{Launcher, Log, Outcome, each_of, every_user, every_way, page};

#[test]
fn a_program_that_lives_milliseconds_has_a_whole_log_when_it_returns() {
    every_way(|lab| {
        for round in 0..10 {
            let cold = lab.cold_file(format!("cold{round}"), 3 * page());
            let (out, log) = lab.record("touch").arg(&cold).run();
            assert_eq!(log.file(&cold).misses(), 3);
            assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        }
    });
}

#[test]
fn a_dash_script_has_one_whole_log_when_it_returns() {
    every_way(|lab| {
        let (a, b) = (lab.cold_file("a", 11 * page()), lab.cold_file("b", 22 * page()));
        lab.program("touch");
        lab.write("script", "bin/touch a\nbin/touch b | cat\nexit 0\n");
        let (out, log) = lab.record_command("dash").arg("script").run();

        let pids = out.values("pid");
        assert_eq!(log.file(&a).with("pid", pids[0]).misses(), 11);
        assert_eq!(log.file(&b).with("pid", pids[1]).misses(), 22);
        assert_eq!(log.note("total"), Some("exact"));
    });
}

#[test]
fn the_notes_describe_the_recording() {
    every_way(|lab| {
        let (out, log) =
            lab.record_command("dash").args(["-c", "exit 7"]).spawn().finish_eventually();
        out.code(7);
        assert_eq!(log.note("exit"), Some("7"));
        assert_eq!(log.note("interval"), Some("1"));
        assert_eq!(log.note("version"), Some(env!("CARGO_PKG_VERSION")));
        assert_eq!(log.note("page_size"), Some(&*page().to_string()));
        let command = log.note("command").unwrap();
        assert!(command.starts_with("dash -c ") && command.contains("exit 7"), "{command}");
        assert_eq!(log.note("warning"), None);
    });
}

#[test]
fn the_default_log_is_named_after_the_first_process() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 5 * page());
        let out = lab.record("touch").default_log().arg(&cold).outcome().success();
        let log = Log::read(&lab.path(format!("faultmap.{}.csv", out.value("pid"))));
        assert_eq!(log.file(&cold).misses(), 5);
        assert_eq!(log.checks().with("pid", out.value("pid")).len(), log.checks().len());
    });
}

#[test]
fn the_program_keeps_its_streams_and_only_run_adds_a_summary() {
    every_way(|lab| {
        let script = ["-c", "read line; echo out $line; echo err >&2"];
        let mut shell = lab.record_command("dash").args(script).spawn();
        shell.send(b"in\n");
        let (out, _) = shell.finish();

        assert_eq!(out.stdout, "out in\n");
        let summary = out.stderr.strip_prefix("err\n").unwrap();
        assert_eq!(summary.is_empty(), lab.launcher == Launcher::Preload, "{summary}");
    });
}

#[test]
fn run_quiet_prints_nothing() {
    every_user(|lab| assert_eq!(lab.record_command("true").flag("quiet").run().0.stderr, ""));
}

#[test]
fn run_shows_the_signal_that_ended_the_program() {
    every_user(|lab| {
        let shell = lab.record_command("dash").args(["-c", "kill -TERM $$"]).spawn();
        let (out, log) = shell.finish_eventually();
        // A shell shows both as 143.
        assert!(out.status.signal() == Some(15) || out.status.code() == Some(143), "{out:?}");
        assert_eq!((log.note("signal"), log.note("exit")), (Some("15"), None));
    });
}

#[test]
fn run_exits_127_for_a_missing_program_and_126_for_one_that_cannot_run() {
    every_user(|lab| {
        for (program, code) in [(lab.path("missing"), 127), (lab.write("text", "words"), 126)] {
            let out = lab.record_command(&program).outcome().code(code);
            assert_one_line_naming(&out, program.to_str().unwrap());
        }
    });
}

#[test]
fn run_exits_125_without_starting_the_program_when_it_cannot_log() {
    every_user(|lab| {
        let out = lab.record("touch").log_to("missing/log.csv").outcome().code(125);
        assert_one_line_naming(&out, "missing/log.csv");
        assert_eq!(out.stdout, "");
    });
}

#[test]
fn run_exits_2_on_bad_usage() {
    every_user(|lab| {
        lab.faultmap(["run"]).code(2);
        lab.faultmap(["run", "--no-such-flag", "--", "true"]).code(2);
        for interval in ["soon", "0", "1ms"] {
            let out = lab.record("touch").option("interval", interval).outcome().code(2);
            assert!(out.stderr.contains("--interval") && out.stdout.is_empty(), "{out:?}");
        }
    });
}

#[test]
fn a_bad_variable_gives_one_line_and_the_program_runs_on() {
    let settings = [
        ("FAULTMAP_INTERVAL", "soon"),
        ("FAULTMAP_INTERVAL", "1ms"),
        ("FAULTMAP_INTERVAL", "-1s"),
        ("FAULTMAP_INTERVAL", "1e400s"),
        ("FAULTMAP_INTERVAL", "two\nlines"),
        ("FAULTMAP_PERF", "perhaps"),
        ("FAULTMAP_CHANGES_ONLY", "perhaps"),
    ];
    each_of(&[Launcher::Preload], |lab| {
        for (name, value) in settings {
            let out = lab.record_command("dash").env(name, value).args(FAMILY).outcome().code(3);
            assert_eq!(out.stdout, "a\nb\n");
            assert_one_line_naming(&out, name);
        }
    });
}

#[test]
fn an_unwritable_log_gives_one_line_and_the_program_runs_on() {
    each_of(&[Launcher::Preload], |lab| {
        lab.write("file", "");
        for log in ["missing/log.csv", "file/log.csv", "bin"] {
            let out = lab.record_command("dash").log_to(log).args(FAMILY).outcome().code(3);
            assert_eq!(out.stdout, "a\nb\n");
            assert_one_line_naming(&out, lab.path(log).to_str().unwrap());
        }
    });
}

/// A script with children, which inherit the settings and must not each complain again.
const FAMILY: [&str; 2] = ["-c", "/bin/echo a; /bin/echo b; exit 3"];

#[track_caller]
pub(crate) fn assert_one_line_naming(out: &Outcome, cause: &str) {
    assert_eq!(out.stderr.lines().count(), 1, "{out:#?}");
    assert!(out.stderr.starts_with("faultmap:") && out.stderr.contains(cause), "{out:#?}");
}

#[test]
fn the_suggested_report_runs_in_a_shell_whatever_the_log_is_called() {
    every_user(|lab| {
        for name in
            ["my log.csv", "-log.csv", "it's $HOME *.csv", "a\\b;\"c\".csv", "a\nb\x1bc.csv"]
        {
            let out = lab.faultmap(["run", &format!("--output={name}"), "--", "true"]).success();
            let hint = out.stderr.lines().last().unwrap().strip_prefix("faultmap: next: ").unwrap();
            assert!(!hint.contains(char::is_control), "{hint:?}");
            let script = format!(r#"faultmap() {{ "$0" "$@"; }}; {hint}"#);
            let mut shell = lab.command("bash");
            let report = lab.spawn(shell.args(["-c", &script]).arg(lab.faultmap_path())).wait();
            assert!(report.success().stdout.starts_with("true (exit 0)"), "{hint}");
        }
    });
}

#[test]
fn run_unpacks_its_library_into_an_empty_cache() {
    every_user(|lab| {
        let cache = lab.path("empty");
        let launch = lab.record_command("cat").arg("/proc/self/maps");
        let (out, _) = launch.env("XDG_CACHE_HOME", &cache).run();
        let library = out.stdout.lines().find(|line| line.ends_with("/libfaultmap_preload.so"));
        assert!(library.is_some_and(|line| line.contains(cache.to_str().unwrap())), "{out:#?}");
    });
}
