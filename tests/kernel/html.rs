//! `--html`: its file, and its page in headless Chromium and Firefox. `tests/browser` has the scenarios.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::{Lab, Launcher, User, every_user, has_tool, page, python_with};

const SCENARIOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/scenarios.py");

/// Each with its driver.
const CHROMIUM: (&str, &str) = ("chromium", "chromedriver");
const FIREFOX: (&str, &str) = ("firefox", "/opt/faultmap-geckodriver/bin/geckodriver");

/// Runs scenarios in each browser, in the folder that `prepare` has filled.
fn browse_in(browsers: &[(&str, &str)], scenarios: &[&str], prepare: impl Fn(&Lab)) {
    let Some(python) = python_with("selenium") else { return };
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    prepare(&lab);
    for (browser, _) in browsers.iter().filter(|(_, driver)| has_tool(driver, "--version")) {
        let mut command = Command::new(python);
        command.args(["-B", SCENARIOS, browser]).args(scenarios).current_dir(lab.folder());
        let output = command.env("FAULTMAP", lab.faultmap_path()).output().unwrap();
        assert!(output.status.success(), "{browser}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

fn browse(scenarios: &[&str]) {
    browse_in(&[CHROMIUM, FIREFOX], scenarios, |_| {});
}

#[test]
fn every_figure_follows_the_zoom_and_the_zoom_leads_to_a_burst() {
    browse(&["ranges.sums", "ranges.burst", "ranges.peak", "ranges.child_exit"]);
}

#[test]
fn a_day_of_thousands_of_files_keeps_every_second_and_more_is_merged() {
    browse(&["ranges.day", "ranges.merged"]);
}

#[test]
fn long_odd_and_hostile_names_stay_text_and_can_be_told_apart_and_found() {
    browse(&["texts.table", "texts.long_names", "texts.odd_names", "texts.hostile"]);
}

#[test]
fn the_page_has_warnings_first_and_shows_cgroups_the_memory_curve_and_changes() {
    browse(&["texts.cut_off", "texts.host", "changes.before_and_after", "changes.other_intervals"]);
}

#[test]
fn the_page_fits_a_narrow_dark_window_and_allows_no_other_style() {
    browse_in(&[CHROMIUM], &["texts.themes", "texts.policy"], |_| {});
}

#[test]
fn a_trace_adds_finer_ranges_a_heat_map_and_a_flame_graph() {
    let scenarios = ["traces.flame", "traces.finer", "traces.picker", "traces.advice"];
    browse_in(&[CHROMIUM, FIREFOX], &scenarios, |lab| {
        let program = lab.build("callers", "callers", &["-O2"]);
        let mut rename = Command::new("objcopy");
        rename.arg("--redefine-sym=miss_100=miss_<img>").arg(&program);
        assert!(rename.status().unwrap().success());
        lab.give(&program);
        let log = crate::export::record_on(lab, &program, "data<!--<script>");
        fs::rename(log, lab.path("traced.csv")).unwrap();
    });
}

#[test]
fn the_page_is_private_and_replaces_nothing_but_a_page() {
    every_user(|lab| {
        let data = lab.cold_file("data", 700 * page());
        lab.record("callers").arg(data).log_to("log.csv").option("trace", "trace").run();
        let report = |out| lab.faultmap(["report", "log.csv", "--html", out]);

        let old = lab.write("old.html", "old");
        fs::set_permissions(old, Permissions::from_mode(0o644)).unwrap();
        lab.write("empty", "");
        for out in ["new.html", "old.html", "empty", "page", "page"] {
            assert!(report(out).success().stderr.contains(out));
            assert_eq!(lab.path(out).metadata().unwrap().permissions().mode() & 0o777, 0o600);
            assert!(fs::read_to_string(lab.path(out)).unwrap().ends_with("</html>\n"));
        }

        symlink("log.csv", lab.path("link")).unwrap();
        lab.write("torn", &fs::read(lab.path("trace")).unwrap()[..24]);
        for (out, kind) in
            [("log.csv", "log"), ("link", "log"), ("trace", "trace"), ("torn", "trace")]
        {
            let before = fs::read(lab.path(out)).unwrap();
            assert!(report(out).code(1).stderr.contains(&format!("it is a {kind}")), "{out}");
            assert_eq!(fs::read(lab.path(out)).unwrap(), before);
        }

        lab.write("notes.txt", "<!doctype html> is how a page starts");
        symlink("notes.txt", lab.path("link.html")).unwrap();
        for out in ["notes.txt", "link.html"] {
            assert!(report(out).code(1).stderr.contains("other contents than a page"), "{out}");
            lab.faultmap(["diff", "log.csv", "log.csv", "--html", out]).code(1);
            assert!(fs::read_to_string(lab.path(out)).unwrap().ends_with("starts"));
        }

        report("/dev/null").success();
        assert!(report("-").success().stdout.ends_with("</html>\n"));
        assert!(!lab.path("-").exists());

        lab.faultmap(["report", "absent.csv", "--html", "old.html"]).code(1);
        assert!(fs::read_to_string(lab.path("old.html")).unwrap().ends_with("</html>\n"));
        lab.faultmap(["report", "log.csv", "--html", "old.html", "--format", "csv"]).code(2);
    });
}
