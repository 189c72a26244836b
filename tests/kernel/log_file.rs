//! The log as a file: its text, its permissions, and what it may replace.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use crate::launching::assert_one_line_naming;
use crate::support::{Lab, Launcher, Outcome, every_host, every_way, page};

#[test]
fn the_header_has_every_column_of_format_1() {
    let columns = "time,kind,pid,process,region,path,tag,misses,method,resident,loaded,evicted,\
        address,offset,size,file_mapped,file_resident,advice,ended,repeat_misses,minor_faults,\
        fault_us,stall_us,stall_histogram,touched,written,touch_method,counter_misses,task_misses,\
        read_bytes,lost,note,loaded_touched";
    every_way(|lab| {
        lab.record_command("true").log_to("log.csv").run();
        let text = fs::read_to_string(lab.path("log.csv")).unwrap();
        let header: Vec<_> = text.lines().next().unwrap().split(',').collect();
        for column in columns.split(',') {
            assert!(header.contains(&column), "{column} in {header:?}");
        }
    });
}

#[test]
fn awkward_paths_survive() {
    let names: [(&[u8], &str); 7] = [
        (b"a,b", "a,b"),
        (b"\"quoted\" 'twice'", "\"quoted\" 'twice'"),
        (b"two\nlines\r", "two\nlines\r"),
        (b"caf\xe9\xff", r"caf\xe9\xff"),
        ("日本語 ñ".as_bytes(), "日本語 ñ"),
        (br"back\x41slash\012", r"back\x5cx41slash\x5c012"),
        (b" spaces ", " spaces "),
    ];
    every_way(|lab| {
        let make = |(&(name, _), pages)| lab.cold_file(OsStr::from_bytes(name), pages * page());
        let (_, log) = lab.record("touch").args(names.iter().zip(1..).map(make)).run();
        for ((_, spelled), pages) in names.iter().zip(1..) {
            assert_eq!(log.file(&lab.path(spelled)).misses(), pages, "{spelled:?} in {log:#?}");
        }
    });
}

#[test]
fn a_name_that_ends_like_a_deleted_files_survives() {
    every_way(|lab| {
        let cold = lab.cold_file("not (deleted)", 3 * page());
        assert_eq!(lab.record("touch").arg(&cold).run().1.file(&cold).misses(), 3);
    });
}

#[test]
fn a_process_named_like_a_formula_stays_text() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", page());
        let (_, log) = lab
            .record_command("dash")
            .args(["-c", "exec \"$@\"", "dash"])
            .args([&lab.build("touch", "=SUM(1,2)", &[]), &cold])
            .run();
        assert_eq!(log.file(&cold)[0].raw("process"), "'=SUM(1,2)");
    });
}

#[test]
fn only_its_owner_can_read_a_log_even_one_that_replaced_another() {
    every_way(|lab| {
        let path = lab.path("log.csv");
        for program in ["true", "sync"] {
            let launch = lab.record_command(program).arg("--version").log_to(&path);
            let (_, log) = launch.under(["dash", "-c", "umask 0; exec \"$@\"", "dash"]).run();
            assert!(log.note("command").unwrap().starts_with(program));
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
            fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        }
    });
}

/// Requires that faultmap refused `log`: `run` by failing, the library by standing aside.
#[track_caller]
fn assert_refused(lab: &Lab, out: Outcome, log: &str) {
    assert_one_line_naming(&out, log);
    let preloaded = lab.launcher == Launcher::Preload;
    assert_eq!(out.stdout.is_empty(), !preloaded);
    out.code(if preloaded { 0 } else { 125 });
}

#[test]
fn a_file_that_is_no_log_is_never_overwritten() {
    every_way(|lab| {
        std::os::unix::fs::symlink("precious", lab.path("link")).unwrap();
        for contents in ["my thesis\n", "time,kind\n1,apple\n"] {
            let precious = lab.write("precious", contents);
            for log in ["precious", "link"] {
                assert_refused(lab, lab.record("touch").log_to(log).outcome(), log);
                assert_eq!(fs::read_to_string(&precious).unwrap(), contents);
            }
        }
    });
}

#[test]
fn a_log_that_is_still_being_written_is_never_overwritten() {
    every_way(|lab| {
        let mut first = lab.record("hold").log_to("busy.csv").spawn();
        let pid = first.wait_for("pid");
        assert_refused(lab, lab.record("touch").log_to("busy.csv").outcome(), "busy.csv");

        let (_, log) = first.finish();
        assert_eq!(log.with("pid", pid).len(), log.len());
    });
}

#[test]
fn a_file_that_the_program_prints_to_is_neither_log_nor_trace() {
    every_host(|lab| {
        for (option, path, redirection) in [
            ("log", "/dev/stdout", ">> out"),
            ("log", "/dev/fd/3", "> out 3>&1"),
            ("log", "out", "> out"),
            ("trace", "/dev/stdout", "> out"),
        ] {
            let script = format!("exec \"$@\" {redirection}");
            let launch = lab.record_command("echo").arg("mine").under(["sh", "-c", &script, "sh"]);
            let launch =
                if option == "log" { launch.log_to(path) } else { launch.option(option, path) };
            lab.write("out", "");
            let out = launch.outcome();
            assert_one_line_naming(&out, "standard output");
            let (code, printed) =
                if lab.launcher == Launcher::Run { (125, "") } else { (0, "mine\n") };
            out.code(code);
            assert_eq!(fs::read_to_string(lab.path("out")).unwrap(), printed);
        }
    });
}

#[test]
fn a_descriptor_of_its_own_takes_the_log_until_the_program_writes_to_it() {
    every_host(|lab| {
        let on_descriptor = |script| {
            let launch = lab.record_command("bash").args(["-c", script]).log_to("/dev/fd/3");
            launch.under(["sh", "-c", "exec \"$@\" 3> out", "sh"]).outcome().success()
        };
        on_descriptor(":");
        crate::support::Log::wait(&lab.path("out"));
        let out = on_descriptor("printf %02000d 0 >&3");
        assert!(out.stderr.contains("changed"), "{out:?}");
        assert!(fs::read_to_string(lab.path("out")).unwrap().starts_with(&"0".repeat(2000)));
    });
}

#[test]
fn a_log_on_a_terminal_has_no_escapes() {
    every_host(|lab| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let name = nix::unistd::ttyname(&terminal.slave).unwrap();
        lab.give(&name);
        let shown = std::thread::spawn(|| {
            let mut shown = Vec::new();
            // A terminal that has been closed ends with an error.
            let _ = std::io::Read::read_to_end(&mut fs::File::from(terminal.master), &mut shown);
            String::from_utf8(shown).unwrap()
        });
        let cold = lab.cold_file("a\x1b[2J", page());
        lab.record("touch").arg(cold).log_to(&name).outcome().success();
        let out = lab.record("touch").option("labels", &name).outcome();
        assert!(out.stderr.contains("it is a terminal"), "{out:?}");
        drop(terminal.slave);
        let shown = shown.join().unwrap();
        assert!(shown.contains(r"/a\x1b[2J") && !shown.contains('\x1b'), "{shown:?}");
    });
}
