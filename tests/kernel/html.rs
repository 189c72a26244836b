//! `report --html`: its file, and its page in headless Chromium. `tests/browser` has the scenarios.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::{Lab, Launcher, User, every_user, has_tool, page, python_with};

const SCENARIOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/scenarios.py");

/// Runs a scenario in the folder that `prepare` has filled.
fn browse_after(scenario: &str, prepare: impl Fn(&Lab)) {
    let Some(python) = python_with("selenium") else { return };
    if !has_tool("chromedriver", "--version") {
        return;
    }
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    prepare(&lab);
    let mut command = Command::new(python);
    command.args(["-B", SCENARIOS, scenario]).current_dir(lab.folder());
    let output = command.env("FAULTMAP", lab.faultmap_path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn browse(scenario: &str) {
    browse_after(scenario, |_| {});
}

#[test]
fn charts_add_up_to_the_log_and_zoom_by_pointer_and_keyboard() {
    browse("zoom");
}

#[test]
fn the_table_sorts_and_searches_and_fits_a_narrow_dark_window() {
    browse("table");
}

#[test]
fn hostile_paths_tags_and_notes_stay_text() {
    browse("hostile");
}

#[test]
fn a_day_of_thousands_of_files_is_folded_and_loses_no_miss() {
    browse("day");
}

#[test]
fn a_log_without_intervals_gives_a_page_without_charts() {
    browse("empty");
}

#[test]
fn a_trace_adds_a_heat_map_and_a_flame_graph() {
    browse_after("traced", |lab| {
        let program = lab.build("callers", "callers", &["-O2"]);
        let mut rename = Command::new("objcopy");
        assert!(
            rename
                .arg("--redefine-sym=miss_100=miss_<img>")
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
        lab.give(&program);
        crate::export::record_on(lab, &program, "data<!--<script>");
    });
}

#[test]
fn the_page_is_private_and_never_replaces_a_log_or_a_trace() {
    every_user(|lab| {
        let data = lab.cold_file("data", 700 * page());
        lab.record("callers").arg(data).log_to("log.csv").option("trace", "trace").run();
        let report = |out| lab.faultmap(["report", "log.csv", "--html", out]);

        let old = lab.write("old.html", "old");
        fs::set_permissions(old, Permissions::from_mode(0o644)).unwrap();
        for out in ["new.html", "old.html"] {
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

        lab.faultmap(["report", "absent.csv", "--html", "old.html"]).code(1);
        assert!(fs::read_to_string(lab.path("old.html")).unwrap().ends_with("</html>\n"));
        lab.faultmap(["report", "log.csv", "--html", "old.html", "--format", "csv"]).code(2);
    });
}
