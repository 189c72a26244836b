//! Resource limits, locked memory and closed streams.

use super::{Hazard, assert_same};
use crate::support::{Launcher, each_of, every_host, every_way};

#[test]
fn a_program_can_lock_its_memory_and_a_burst_locks_no_more() {
    every_way(|lab| {
        let hazard = Hazard::new(lab, "burst").args(["lock"]);
        assert_eq!(hazard.compare().0.value("grown"), 0);
    });
}

#[test]
fn a_burst_takes_none_of_a_limited_address_space() {
    every_way(|lab| {
        let hazard = Hazard::new(lab, "burst").under(["prlimit", "--as=2000000000"]);
        assert_eq!(hazard.compare().0.value("grown"), 0);
    });
}

#[test]
fn a_program_runs_in_too_little_address_space_for_a_recorder() {
    each_of(&[Launcher::Preload], |lab| {
        for mebibytes in [8, 16, 32, 40, 48, 64, 128] {
            let limit = format!("--as={}", mebibytes << 20);
            let hazard = Hazard::new(lab, "state").under(["prlimit", &limit]);
            assert_same(&hazard.bare(), &hazard.launch().outcome());
        }
        Hazard::new(lab, "state").under(["prlimit", "--as=16000000:unlimited"]).check();
    });
}

#[test]
fn a_limit_on_file_size_kills_no_program() {
    each_of(&[Launcher::Preload, Launcher::InProcess], |lab| {
        // Standard error is a file, so even a complaint is over the first limit.
        for bytes in [0, 100, 100_000] {
            let limit = format!("--fsize={bytes}");
            let hazard = Hazard::new(lab, "closed_streams").under(["prlimit", &limit]);
            assert_same(&hazard.bare(), &hazard.launch().outcome());
        }
    });
    every_way(|lab| Hazard::new(lab, "state").under(["prlimit", "--fsize=16000000"]).check());
    each_of(&[Launcher::Run], |lab| {
        let launch = lab.record_command("true").env("XDG_CACHE_HOME", lab.path("empty"));
        let (out, _) = launch.under(["prlimit", "--fsize=100000"]).run();
        assert!(out.stderr.contains("ulimit -f"), "{out:#?}");
    });
}

#[test]
fn closed_standard_streams_stay_closed() {
    every_host(|lab| {
        for closing in ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"] {
            let script = format!(r#"exec "$@" {closing}"#);
            Hazard::new(lab, "closed_streams").under(["dash", "-c", &script, "-"]).check();
        }
    });
}
