//! The manual's recipe for systemd, on units of each kind.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Change, Guest, MANUAL, recipe};
use crate::support::{Lab, Launcher, Log, User, page, wait_until};

const DATA_PAGES: u64 = 100;
const LATE_PAGES: u64 = 30;

/// A unit that runs `service.c`.
struct Unit<'a> {
    // First, so that the unit is stopped before its folder goes.
    _installed: Change,
    guest: &'a Guest,
    name: &'static str,
    lab: Lab,
}

impl<'a> Unit<'a> {
    /// In `settings`, `SERVICE` stands for the program.
    fn bare(guest: &'a Guest, name: &'static str, user: User, settings: &str) -> Self {
        let lab = Lab::new(Launcher::Preload, user).unwrap();
        lab.cold_file("data", DATA_PAGES * page());
        lab.cold_file("late", LATE_PAGES * page());
        lab.write("said", "");
        let settings = settings.replace("SERVICE", lab.program("service").to_str().unwrap());
        let (folder, user) =
            (lab.folder().display(), if user == User::Root { "" } else { "nobody" });
        let text = format!(
            "[Service]\nWorkingDirectory={folder}\nStandardOutput=append:{folder}/said\nUser={user}\n{settings}\n"
        );
        fs::write(format!("/etc/systemd/system/{name}.service"), text).unwrap();
        let undo = format!(
            "systemctl stop {name}; systemctl reset-failed {name}; rm -rf {name}.* /var/log/faultmap/{name}"
        );
        Self {
            _installed: guest.change("/etc/systemd/system".as_ref(), ":", &undo),
            guest,
            name,
            lab,
        }
    }

    /// With the manual's drop-in, and the lines that its table adds for each of `conditions`.
    fn recorded(
        guest: &'a Guest,
        name: &'static str,
        user: User,
        settings: &str,
        conditions: &[&str],
    ) -> Self {
        let unit = Self::bare(guest, name, user, settings);
        let mut text = recipe("[Service]").to_owned();
        for condition in conditions {
            let row =
                MANUAL.lines().find(|line| line.starts_with(&format!("| `{condition}`"))).unwrap();
            text += &format!("{}\n", row.split(" | ").nth(1).unwrap().trim_matches('`'));
        }
        let path = text
            .lines()
            .next()
            .unwrap()
            .trim_start_matches("# ")
            .replace("db.", &format!("{name}."));
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        unit
    }

    #[track_caller]
    fn systemctl(&self, words: &str) -> String {
        self.guest.sh(&format!("systemctl {words} {}", self.name))
    }

    /// Returns the daemon's pid.
    #[track_caller]
    fn start(&self) -> u64 {
        self.guest.sh("systemctl daemon-reload");
        self.systemctl("start");
        self.wait_for("ready", 0)
    }

    #[track_caller]
    fn main_pid(&self) -> u64 {
        self.systemctl("show --value --property MainPID").parse().unwrap()
    }

    fn said(&self) -> String {
        fs::read_to_string(self.lab.path("said")).unwrap()
    }

    /// The value on the line `KEY=…` with this index.
    #[track_caller]
    fn wait_for(&self, key: &str, index: usize) -> u64 {
        wait_until(key, || {
            let said = self.said();
            said.lines()
                .filter_map(|line| line.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
                .nth(index)
        })
    }

    fn log_path(&self, name: &str) -> PathBuf {
        format!("/var/log/faultmap/{}/{name}", self.name).into()
    }

    fn log_names(&self) -> String {
        self.guest.sh_in(&self.log_path(""), "echo *")
    }

    /// Stops it, and requires a whole log with the shutdown in it.
    #[track_caller]
    fn stop_with_log(&self, path: &Path) -> Log {
        self.systemctl("stop");
        assert_eq!(self.systemctl("show --value --property Result"), "success");
        let log = Log::read(path);
        assert_eq!(
            log.file(&self.lab.path("late")).misses(),
            LATE_PAGES,
            "{}: {log:#?}",
            self.said()
        );
        log
    }

    /// Kills the daemon, and returns the pid of the one that systemd starts in its place.
    #[track_caller]
    fn crash(&self, pid: u64) -> u64 {
        self.guest.sh(&format!("kill -KILL {pid}"));
        let next = self.wait_for("ready", 1);
        wait_until("a new main process", || (self.main_pid() == next).then_some(()));
        next
    }
}

#[test]
#[ignore = "needs the test bed"]
fn two_units_have_whole_logs_of_their_own_that_their_helpers_leave_alone() {
    let guest = Guest::new();
    let _perf = guest.allow_perf();
    let helpers = "ProtectProc=invisible\nExecStart=SERVICE\nExecStartPost=/bin/true\nExecReload=kill -HUP $MAINPID\nExecStopPost=/bin/true";
    let db = Unit::recorded(&guest, "db", User::Unprivileged, helpers, &[]);
    let other = Unit::recorded(
        &guest,
        "other",
        User::Root,
        "ExecStart=SERVICE\nKillMode=mixed",
        &["KillMode=mixed"],
    );
    db.start();
    other.start();
    db.systemctl("reload");
    db.wait_for("reloaded", 0);
    assert!(guest.sh("busybox wget -qO- 127.0.0.1:9464/metrics").contains("faultmap_"));

    for unit in [&db, &other] {
        let log = unit.stop_with_log(&unit.log_path("misses.csv"));
        assert_eq!(log.file(&unit.lab.path("data")).with("method", "exact").misses(), DATA_PAGES);
        assert_eq!((log.note("end"), &*unit.log_names()), (Some("exit"), "misses.csv"));
    }
    assert!(!db.said().contains("faultmap"), "{}", db.said());
}

#[test]
#[ignore = "needs the test bed"]
fn a_service_gets_its_log_after_a_command_that_ran_first_as_root() {
    let guest = Guest::new();
    let _perf = guest.allow_perf();
    let settings = "ExecStartPre=+/bin/true\nExecStartPre=/bin/true\nExecStart=SERVICE";
    let unit = Unit::recorded(&guest, "db", User::Unprivileged, settings, &[]);
    unit.start();
    unit.stop_with_log(&unit.log_path("misses.csv"));
    assert_eq!(unit.log_names(), "misses.csv misses.part000001.csv misses.uid0.csv");

    guest.sh_in(&unit.log_path(""), "chown root misses.csv");
    crate::support::evict(&unit.lab.path("late"));
    unit.systemctl("start");
    unit.wait_for("ready", 1);
    unit.stop_with_log(&unit.log_path("misses.uid65534.csv"));
    assert!(unit.said().contains("is another user's"), "{}", unit.said());
}

const FORKING: &str =
    "Type=forking\nExecStart=SERVICE fork\nExecReload=kill -HUP $MAINPID\nRestart=on-failure";

#[test]
#[ignore = "needs the test bed"]
fn a_forking_daemon_is_the_main_process_and_is_recorded() {
    let guest = Guest::new();
    let _perf = guest.allow_perf();
    for (user, conditions) in
        [(User::Root, &[][..]), (User::Unprivileged, &["Type=forking", "KillMode=mixed"])]
    {
        let unit =
            Unit::recorded(&guest, "db", user, &format!("{FORKING}\nKillMode=mixed"), conditions);
        let pid = unit.start();
        assert_eq!(unit.main_pid(), pid);
        unit.systemctl("reload");
        assert_eq!(unit.wait_for("reloaded", 0), pid);
        wait_until("the daemon's misses", || {
            let log = Log::so_far(&unit.log_path("misses.csv"))?;
            (log.file(&unit.lab.path("data")).with("pid", pid).misses() == DATA_PAGES).then_some(())
        });
        let next = unit.crash(pid);
        unit.systemctl("stop");
        assert_eq!(unit.wait_for("stopped", 0), next);
        if conditions.contains(&"KillMode=mixed") {
            unit.stop_with_log(&unit.log_path("misses.csv"));
        }
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_forking_daemon_that_cannot_be_recorded_without_harm_is_left_alone_and_told_why() {
    let guest = Guest::new();
    let unit = Unit::recorded(&guest, "db", User::Unprivileged, FORKING, &[]);
    assert_eq!(unit.start(), unit.main_pid());
    assert!(unit.said().contains("Delegate=yes to the unit; not recording"), "{}", unit.said());
    assert_eq!(unit.log_names(), "*");
}

#[test]
#[ignore = "needs the test bed"]
fn a_unit_with_a_list_of_allowed_calls_runs_and_the_manuals_line_gives_it_perf() {
    let guest = Guest::new();
    let settings = "ExecStart=SERVICE\nSystemCallFilter=@system-service\nProcSubset=pid";
    let unit = Unit::recorded(&guest, "db", User::Root, settings, &["SystemCallFilter="]);
    unit.start();
    let log = unit.stop_with_log(&unit.log_path("misses.csv"));
    let rows = log.file(&unit.lab.path("data")).with("method", "exact");
    assert_eq!(log.note("kernel"), Some(&*guest.sh("uname -r")));
    assert_eq!((rows.misses(), rows.latest("resident")), (DATA_PAGES, Some(DATA_PAGES * page())));
    drop(unit);

    let unit = Unit::recorded(&guest, "db", User::Root, settings, &[]);
    unit.start();
    unit.systemctl("stop");
    let log = Log::read(&unit.log_path("misses.csv"));
    assert!(log.misses() >= DATA_PAGES + LATE_PAGES && log.note("perf") == Some("off"), "{log:#?}");
}

#[test]
#[ignore = "needs the test bed"]
fn under_run_the_program_gets_the_notifications_the_sockets_and_the_restarts() {
    let guest = Guest::new();
    let settings = "Type=notify\nExecStart=faultmap run -o run.csv -- SERVICE\nWatchdogSec=1h\nRestart=on-failure\nTimeoutStartSec=40\nKillMode=mixed";
    let unit = Unit::bare(&guest, "db", User::Root, settings);
    let socket = "printf '[Socket]\\nListenStream=/run/db.socket\\n' >db.socket; systemctl daemon-reload; systemctl start db.socket";
    let _socket = guest.change("/etc/systemd/system".as_ref(), socket, "systemctl stop db.socket");
    let pid = unit.start();
    assert_eq!([unit.wait_for("listener", 0), unit.wait_for("watched", 0)], [pid; 2]);
    guest.sh(&format!("kill -KILL {pid}"));
    unit.wait_for("ready", 1);
    wait_until("the restart", || {
        (unit.systemctl("show --value --property SubState") == "running").then_some(())
    });
    unit.stop_with_log(&unit.lab.path("run.csv"));
}

#[test]
#[ignore = "needs the test bed"]
fn the_packaged_services_record_the_host_and_a_unit_from_before_its_start_and_over_restarts() {
    let guest = Guest::new();
    let lab = Lab::new(Launcher::Run, User::Unprivileged).unwrap();
    let data = lab.cold_file("data", DATA_PAGES * page());
    let script = format!(
        "cp {}/packaging/systemd/* .; systemctl daemon-reload\n{}",
        env!("CARGO_MANIFEST_DIR"),
        recipe("faultmap@")
            .lines()
            .filter(|line| line.starts_with("systemctl"))
            .collect::<Vec<_>>()
            .join("\n")
    );
    let undo = "systemctl disable --now faultmap faultmap@db; rm -r faultmap* /var/log/faultmap/host /var/log/faultmap/units";
    let _installed = guest.change("/etc/systemd/system".as_ref(), &script, undo);
    let logs = ["host", "units/db"]
        .map(|name| Path::new("/var/log/faultmap").join(name).join("misses.csv"));
    for log in &logs {
        wait_until("a first interval", || Log::so_far(log).filter(|log| !log.checks().is_empty()));
    }
    let unit = format!(
        "[Service]\nType=oneshot\nUser=nobody\nExecStart={:?} {data:?}",
        lab.program("touch")
    );
    let write = format!("echo '{unit}' | tee db.service other.service; systemctl daemon-reload");
    let _units =
        guest.change("/etc/systemd/system".as_ref(), &write, "rm db.service other.service");
    for unit in ["db", "other", "db", "db"] {
        crate::support::evict(&data);
        guest.sh(&format!("systemctl start {unit}"));
    }
    guest.sh("systemctl stop faultmap faultmap@db");

    let [host, unit] = logs.map(|log| Log::read(&log).file(&data));
    assert_eq!(
        [host.misses(), unit.misses()],
        [4 * DATA_PAGES, 3 * DATA_PAGES],
        "{host:#?} {unit:#?}"
    );
    assert_eq!(unit.with("cgroup", "/system.slice/db.service").misses(), 3 * DATA_PAGES);
}
