//! Running a case under a memory limit, bare or recorded.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::cases::{Case, Program};
use crate::job::{Job, Scratch};

const LOOKUPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/programs/lookups.py");
const PYTHON: &str = "/opt/faultmap-venv/bin/python3";
const CGROUP: &str = "/sys/fs/cgroup/curve";

/// A disk in memory, since each read of an emulated one waits for the host.
const STORES: &str = "/testbed/stores";

/// A line of `report --memory --format csv`: extra bytes, misses, and their range.
pub type CurveLine = [f64; 4];

/// The cgroup that the programs join. A new one knows nothing of earlier runs.
struct Limit;

impl Limit {
    fn new(bytes: u64) -> Self {
        fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory").expect("allow limits");
        fs::create_dir(CGROUP).expect("make a cgroup");
        fs::write(Path::new(CGROUP).join("memory.max"), bytes.to_string()).expect("set a limit");
        Self
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        let _ = fs::remove_dir(CGROUP);
    }
}

pub struct Runner {
    scratch: Scratch,
    patterns: PathBuf,
}

impl Runner {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        let script = format!(
            "truncate --size 200M /dev/shm/stores; mkfs.ext4 -q -b 4096 /dev/shm/stores
            mkdir {STORES}; mount -o loop /dev/shm/stores {STORES}"
        );
        assert!(Command::new("sh").args(["-ec", &script]).status().expect("run sh").success());
        Self { patterns: scratch.compile("patterns"), scratch }
    }

    /// With cold files.
    fn job(&self, case: &Case) -> Job {
        let (job, name, files) = match case.program {
            Program::Pattern(name, sizes) => {
                let holes = |(place, size)| self.holes(place, size * case.limit / 16);
                (Job::new(&self.patterns), name, sizes.iter().enumerate().map(holes).collect())
            }
            Program::Store(name) => {
                (Job::new(PYTHON).arg(LOOKUPS), name, vec![self.store(name, 4 * case.limit)])
            }
        };
        let advice = if case.has_readahead { "normal" } else { "random" };
        let mut job = job.arg(CGROUP).arg(name).arg(advice);
        job = job.arg(case.unrecorded.to_string()).arg(case.touches.to_string());
        for file in files {
            job = job.arg(&file).cold(file);
        }
        job.evict();
        job
    }

    /// A hole is reclaimed like any other page, and is read much faster.
    fn holes(&self, place: usize, bytes: u64) -> PathBuf {
        let path = self.scratch.path(&format!("holes{place}"));
        File::create(&path).and_then(|file| file.set_len(bytes)).expect("make a file of holes");
        path
    }

    fn store(&self, name: &str, bytes: u64) -> PathBuf {
        let path = Path::new(STORES).join(name);
        if !path.exists() {
            let mut make = Command::new(PYTHON);
            make.args([LOOKUPS, "make", name]).arg(&path).arg(bytes.to_string());
            assert!(make.status().expect("run Python; see .ci/install").success());
        }
        path
    }

    /// The misses that the program counts with so much more memory.
    pub fn truth(&self, case: &Case, extra_bytes: u64) -> f64 {
        let (job, _limit) = (self.job(case), Limit::new(case.limit + extra_bytes));
        let output =
            Command::new(&job.words[0]).args(&job.words[1..]).output().expect("run a case");
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8_lossy(&output.stdout);
        printed.lines().last().and_then(|line| line.parse().ok()).expect("a count of misses")
    }

    /// The curve, or what the report says in its place.
    pub fn estimate(&self, case: &Case, is_drawn: bool) -> Result<Vec<CurveLine>, String> {
        let log = self.scratch.path("curve.csv");
        self.record(case, &log);
        let report = || {
            let mut command = Command::new("faultmap");
            command.args(["report", "--memory"]).arg(&log);
            command
        };
        if is_drawn {
            report().status().expect("run faultmap");
        }
        let output = report().arg("--format=csv").output().expect("run faultmap");
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).trim().into());
        }
        let lines = csv::Reader::from_reader(&output.stdout[..]).into_deserialize();
        Ok(lines.map(|line| line.expect("a line of the curve")).collect())
    }

    fn record(&self, case: &Case, log: &Path) {
        let (job, _limit) = (self.job(case), Limit::new(case.limit));
        let recorder = |verb: &str| {
            let mut command = Command::new("faultmap");
            command.args([verb, "--memory", "-o"]).arg(log);
            command
        };
        let mut children = Vec::new();
        if case.unrecorded == 0 {
            children.push(spawn(recorder("run").arg("--").args(&job.words)));
        } else {
            let mut program = spawn(Command::new(&job.words[0]).args(&job.words[1..]));
            let pid = first_line(program.stdout.as_mut());
            let mut attached = spawn(recorder("attach").arg(pid));
            first_line(attached.stderr.as_mut());
            writeln!(program.stdin.as_mut().expect("a pipe")).expect("resume the program");
            children.extend([program, attached]);
        }
        for child in children {
            let output = child.wait_with_output().expect("wait for a recording");
            assert!(output.status.success(), "{output:?}");
        }
    }
}

fn spawn(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().expect("start a recording")
}

fn first_line(pipe: Option<impl Read>) -> String {
    let line = BufReader::new(pipe.expect("a pipe")).lines().next();
    line.and_then(Result::ok).expect("read a line")
}
