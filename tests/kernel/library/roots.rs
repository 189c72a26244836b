//! Programs in a root that has only an old glibc, or only musl, and `/proc`.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};

use super::{PAGES, cold_file, quietly, run_exactly};
use crate::launching::assert_one_line_naming;
use crate::support::{HeldPages, Lab, Launch, Launcher, each_of, unsupported};

/// A C library other than the host's.
struct Libc {
    /// Each file, and its path in a root.
    files: Vec<(PathBuf, String)>,
    /// What `cc` needs to build against it.
    flags: Vec<String>,
}

impl Libc {
    fn glibc(version: &str) -> Self {
        let sysroot = format!("/opt/faultmap-glibc-{version}/{ARCH}-conda-linux-gnu/sysroot");
        let loader = if ARCH == "x86_64" {
            "lib64/ld-linux-x86-64.so.2"
        } else {
            "lib/ld-linux-aarch64.so.1"
        };
        let files = [loader, "lib64/libc.so.6", "lib64/libdl.so.2", "lib64/libpthread.so.0"];
        Self {
            files: files.map(|file| (Path::new(&sysroot).join(file), file.into())).into(),
            flags: vec![
                format!("--sysroot={sysroot}"),
                format!("-B{sysroot}/usr/lib64"),
                "-ldl".into(),
            ],
        }
    }

    fn musl() -> Self {
        let folder = format!("/usr/lib/{ARCH}-linux-musl");
        Self {
            files: vec![(format!("{folder}/libc.so").into(), format!("lib/ld-musl-{ARCH}.so.1"))],
            flags: vec![format!("-specs={folder}/musl-gcc.specs")],
        }
    }
}

/// The folder `root` of a case. The case's own folder, with the library, is mounted into it.
struct Root<'a> {
    lab: &'a Lab,
    libc: &'a Libc,
}

impl<'a> Root<'a> {
    fn new(lab: &'a Lab, libc: &'a Libc) -> Self {
        let root = lab.path("root");
        let mut folders = lab.command("mkdir");
        folders.args(["-p", "root/proc", "root/lib", "root/lib64"]);
        lab.spawn(folders.arg(root.join(lab.folder().strip_prefix("/").unwrap()))).wait().success();
        for (file, place) in &libc.files {
            lab.spawn(lab.command("install").arg(file).arg(root.join(place))).wait().success();
        }
        Self { lab, libc }
    }

    /// `tests/programs/NAME.c`, built for this root.
    fn program(&self, name: &str) -> PathBuf {
        let flags: Vec<_> = self.libc.flags.iter().map(String::as_str).collect();
        self.lab.build(name, &format!("foreign-{}", name.replace('/', "-")), &flags)
    }

    /// Prepares a recording that starts inside the root.
    fn record(&self, name: &str) -> Launch<'a> {
        let launch = quietly(self.lab, &self.program(name));
        launch.under([self.lab.program("library/in_root"), "root".into()])
    }
}

fn every_root(launcher: Launcher, test: impl Fn(&Lab, &Root)) {
    for libc in [Libc::glibc("2.17"), Libc::glibc("2.28"), Libc::musl()] {
        let loader = libc.files[0].0.display();
        if fs::exists(&libc.files[0].0).unwrap() {
            println!("loader: {loader}");
            each_of(&[launcher], |lab| test(lab, &Root::new(lab, &libc)));
        } else {
            unsupported(&format!("{loader} is not installed; see .ci/install"));
        }
    }
}

#[test]
fn a_program_and_its_child_are_exact() {
    every_root(Launcher::Preload, |lab, root| {
        let (out, log) = run_exactly(lab, root.record("touch").arg("data"));
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        assert_eq!(log.note("total"), Some("exact"));

        let launch = root.record("library/parent").arg(root.program("touch")).arg("data");
        let (_, log) = run_exactly(lab, launch);
        assert_eq!(log.note("total"), Some("exact"));
    });
}

#[test]
fn without_perf_the_total_is_exact() {
    every_root(Launcher::Preload, |lab, root| {
        let data = cold_file(lab);
        let _held = HeldPages::of(&data);
        // So long that no boundary falls between a total and its sample.
        let launch = root.record("touch").arg("data").flag("no-perf").option("interval", "24h");
        let (out, log) = launch.run();
        assert_eq!(out.stderr, "");
        assert_eq!(log.file(&data).misses(), PAGES, "{log:#?}");
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        assert_eq!([log.note("perf"), log.note("total")], [Some("off"), Some("exact")]);
    });
}

/// With readahead the program would miss far less often.
#[track_caller]
fn check_tag_and_advice(lab: &Lab, launch: Launch) {
    let (_, log) = run_exactly(lab, launch.arg("data").option("advise", "*/data=random"));
    assert_eq!(log.file(&lab.path("data")).with("tag", "head").misses(), 50, "{log:#?}");
}

#[test]
fn tags_and_advice_work() {
    every_root(Launcher::Preload, |lab, root| {
        check_tag_and_advice(lab, root.record("library/tagged"));
    });
}

#[test]
fn run_passes_the_library_to_a_descendant_there() {
    every_root(Launcher::Run, |lab, root| {
        let launch = quietly(lab, &lab.program("library/in_root")).arg("root");
        check_tag_and_advice(lab, launch.arg(root.program("library/tagged")));
    });
}

#[test]
fn ld_so_preload_serves_like_the_variable() {
    every_root(Launcher::Preload, |lab, root| {
        // Only glibc has that file.
        if root.libc.files.len() > 1 {
            fs::create_dir(lab.path("root/etc")).unwrap();
            lab.write("root/etc/ld.so.preload", lab.library().to_str().unwrap());
            let launch = quietly(lab, &lab.program("library/in_root")).env("LD_PRELOAD", "");
            run_exactly(lab, launch.arg("root").arg(root.program("touch")).arg("data"));
        }
    });
}

/// That loader makes do with `open` and `fstat`.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_filter_that_lets_musls_loader_pass_lets_the_library_pass() {
    let musl = Libc::musl();
    if !fs::exists(&musl.files[0].0).unwrap() {
        return unsupported("musl is not installed; see .ci/install");
    }
    each_of(&[Launcher::Preload, Launcher::Run], |lab| {
        let launch = quietly(lab, &lab.program("hazards/kill_for")).arg("openat,newfstatat");
        run_exactly(lab, launch.arg(Root::new(lab, &musl).program("touch")).arg("data"));
    });
}

#[test]
fn recording_inside_the_program_is_refused_in_one_line() {
    every_root(Launcher::InProcess, |lab, root| {
        cold_file(lab);
        let out = root.record("touch").arg("data").outcome().success();
        assert_eq!(out.value("misses"), PAGES);
        assert_one_line_naming(&out, "glibc");
    });
}

#[test]
#[ignore = "FAULTMAP_TEST_COMMAND must name the archive's command, as in .ci/package"]
fn the_static_command_runs_there() {
    every_root(Launcher::Run, |lab, root| check_tag_and_advice(lab, root.record("library/tagged")));
}
