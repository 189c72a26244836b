//! Recording one run of a program twice: exactly, and with `--no-perf`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::job::{Job, Scratch};
use crate::workloads::Setting;

const FAULTMAP: &str = env!("CARGO_BIN_EXE_faultmap");

const LIMIT_MEMORY: &str =
    "cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir -p limited
    echo 16M >limited/memory.max; echo $$ >limited/cgroup.procs; exec \"$@\"";

pub fn unmet_need(setting: Setting) -> Option<&'static str> {
    let is_guest = std::env::var_os("FAULTMAP_TEST_EMULATED").is_some();
    match setting {
        Setting::MemoryLimit if !is_guest => Some("the test bed"),
        Setting::ForeignFiles if !nix::unistd::geteuid().is_root() => Some("root"),
        _ => None,
    }
}

/// Returns the exact log, and the estimated one.
pub fn record_twice(
    job: &Job,
    setting: Setting,
    scratch: &Scratch,
    no_preload: bool,
) -> [PathBuf; 2] {
    let (exact, estimated) = (scratch.path("exact.csv"), scratch.path("estimated.csv"));
    let mut command = Command::new(FAULTMAP);
    command.args(["run", "-q", "--no-preload", "-o"]).arg(&exact).arg("--");
    let mut inner = PathBuf::from(FAULTMAP);
    if setting == Setting::ForeignFiles {
        // That user may be unable to reach the build.
        inner = scratch.path("faultmap");
        fs::copy(FAULTMAP, &inner).expect("copy faultmap");
        fs::set_permissions(scratch.path(""), Permissions::from_mode(0o777))
            .expect("open a folder");
        command.env("XDG_CACHE_HOME", scratch.path("cache"));
        command.args(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    if setting != Setting::Attached {
        command.arg(inner).args(["run", "-q", "--no-perf", "-o"]).arg(&estimated);
        command.args(no_preload.then_some("--no-preload"));
        command.args((setting == Setting::ShortInterval).then_some("--interval=10ms")).arg("--");
    }
    if setting == Setting::MemoryLimit {
        command.args(["sh", "-ec", LIMIT_MEMORY, "sh"]);
    }
    command.args(&job.words).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut program = command.spawn().expect("run faultmap");
    let attached = (setting == Setting::Attached).then(|| attach(&mut program, &estimated));
    for child in [program].into_iter().chain(attached) {
        let output = child.wait_with_output().expect("wait for faultmap");
        assert!(output.status.success(), "{output:?}");
    }
    [exact, estimated]
}

/// To a program that has printed its id, and waits for its input to end.
fn attach(program: &mut Child, log: &Path) -> Child {
    let pid = first_line(program.stdout.as_mut());
    let mut command = Command::new(FAULTMAP);
    command.args(["attach", "--no-perf", pid.trim(), "-o"]).arg(log);
    let mut recorder = command.stderr(Stdio::piped()).spawn().expect("attach faultmap");
    first_line(recorder.stderr.as_mut());
    // Or the program would start while the recorder is still at its most alert.
    std::thread::sleep(std::time::Duration::from_millis(1300));
    recorder
}

fn first_line(pipe: Option<impl Read>) -> String {
    let line = BufReader::new(pipe.expect("a pipe")).lines().next();
    line.and_then(Result::ok).expect("read a line")
}
