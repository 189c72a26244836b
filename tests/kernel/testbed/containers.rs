//! The manual's recipes for podman, and gVisor.

use super::{Change, Guest, recipe};
use crate::support::{Lab, Launcher, Log, User, page, wait_until};

/// Makes the image `service`, which has `service.c`, its files, and faultmap.
fn import_image(guest: &Guest, lab: &Lab) -> Change {
    std::fs::create_dir(lab.path("image")).unwrap();
    lab.warm_file("image/data", 100 * page());
    lab.warm_file("image/late", 30 * page());
    lab.program("service");
    lab.faultmap_path();
    let script = r#"
        printf '[containers]\nnetns="none"\nlog_driver="k8s-file"\n[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\n' \
            >/etc/containers/containers.conf
        printf '[storage]\ndriver="overlay"\nrunroot="/run/podman"\ngraphroot="/testbed/xfs/podman"\n' \
            >/etc/containers/storage.conf
        cp -L bin/service bin/faultmap image
        cp -L --parents $(ldd bin/faultmap | grep -o '/[^ ]*') image
        tar -cf image.tar -C image .
        podman import --quiet --change 'CMD=["/service"]' image.tar service
        sync
    "#;
    guest.change(lab.folder(), script, "podman rm --all --force --time 0")
}

/// Runs the manual's `podman run` with more options, until the daemon is ready.
fn start(guest: &Guest, lab: &Lab, options: &str) {
    let evict = "for file in /testbed/xfs/podman/overlay/*/diff/[dl]at?; do dd if=$file iflag=nocache count=0; done";
    let run = recipe("podman run").replace("IMAGE", &format!("--detach {options} service"));
    guest.sh_in(lab.folder(), &format!("{evict}\nrm -f db.csv\n{run}"));
    wait_until("the daemon's misses", || {
        Log::so_far(&lab.path("db.csv")).filter(|log| log.misses() >= 100)
    });
}

#[test]
#[ignore = "needs the test bed"]
fn a_container_is_recorded_from_inside_and_from_the_host_and_doctor_knows_what_denies_perf() {
    let guest = Guest::new();
    let lab = guest.root();
    let _image = import_image(&guest, &lab);
    let sh = |script: &str| guest.sh_in(lab.folder(), script);

    start(&guest, &lab, "--cap-add PERFMON -e FAULTMAP_ROTATE=100M");
    let doctor = sh("podman exec db /faultmap doctor 2>&1");
    for (words, is_due) in [
        ("perf_event_paranoid=2", true),
        ("podman: --security-opt seccomp=FILE, with a profile that allows perf_event_open", true),
        ("PERFMON", false),
        ("systemd", false),
        ("not recording", false),
    ] {
        assert_eq!(doctor.contains(words), is_due, "{words}: {doctor}");
    }
    sh(recipe("faultmap attach"));
    let attached = Log::read(&lab.path("attached.csv"));
    assert_eq!(attached.note("perf"), Some("all"));
    assert_eq!(
        attached.file("/data".as_ref()).latest("resident"),
        Some(100 * page()),
        "{attached:#?}"
    );
    sh("podman stop db; podman rm db");
    let log = Log::read(&lab.path("db.csv"));
    assert_eq!(sh("echo db*"), "db.csv");
    assert_eq!(log.file("/data".as_ref()).latest("resident"), Some(100 * page()), "{log:#?}");
    assert_eq!(log.file("/late".as_ref()).with("method", "estimated").misses(), 30, "{log:#?}");

    let _perf =
        guest.change(lab.folder(), recipe("seccomp.json"), "sysctl kernel.perf_event_paranoid=3");
    start(&guest, &lab, "--security-opt seccomp=perf.json");
    sh("podman stop db");
    let log = Log::read(&lab.path("db.csv"));
    assert_eq!(log.file("/data".as_ref()).with("method", "exact").misses(), 100, "{log:#?}");
}

#[test]
#[ignore = "needs the test bed"]
fn under_gvisor_no_count_is_called_exact() {
    Guest::new();
    let lab = Lab::new(Launcher::Run, User::Root).unwrap();
    let cold = lab.cold_file("cold", 100 * page());
    let launch = lab.record("touch").arg(&cold);
    let (out, log) = launch
        .under(["runsc", "--network=none", "--ignore-cgroups", "do", "--force-overlay=false"])
        .run();
    assert!(out.stderr.contains("counts no page faults"), "{out:#?}");
    assert_eq!(log.note("total"), Some("partial"));
    assert_eq!(log.with("method", "lower_bound").len(), log.len() - log.with("kind", "note").len());
    assert_eq!(log.numbers("task_misses"), [0u64; 0]);
}
