//! A workload's command, and the files that it works on.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use nix::unistd::{SysconfVar, sysconf};
use tempfile::TempDir;

/// A command. It may print `work_ns=N`, the time that its work took by its own clock.
pub struct Job {
    pub words: Vec<OsString>,
    cold: Vec<PathBuf>,
}

impl Job {
    pub fn new(program: impl Into<OsString>) -> Self {
        Self { words: vec![program.into()], cold: Vec::new() }
    }

    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.words.push(argument.into());
        self
    }

    /// Has the file evicted before every run.
    pub fn cold(mut self, file: PathBuf) -> Self {
        self.cold.push(file);
        self
    }

    pub fn evict(&self) {
        for path in &self.cold {
            let file = File::open(path).expect("open a cold file");
            file.sync_all().expect("sync a cold file");
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).expect("evict");
        }
    }
}

/// A directory on a disk, removed when dropped.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        // A guest of the test bed has a disk of its own.
        let in_guest = std::env::var("FAULTMAP_TEST_DIR");
        let parent = in_guest.as_deref().unwrap_or(env!("CARGO_TARGET_TMPDIR"));
        assert!(
            statfs(parent).expect(parent).filesystem_type() != TMPFS_MAGIC,
            "{parent} is on tmpfs, where nothing misses: set CARGO_TARGET_DIR to a place on a disk"
        );
        Self(TempDir::new_in(parent).expect("make a scratch directory"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file with no holes, since a miss on a hole reads nothing.
    pub fn file(&self, name: &str, pages: usize) -> PathBuf {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("the page size");
        let content = vec![1; page as usize];
        let path = self.path(name);
        let mut file = File::create(&path).expect("create a data file");
        for _ in 0..pages {
            file.write_all(&content).expect("write a data file");
        }
        path
    }

    /// Compiles `benches/programs/NAME.c`.
    pub fn compile(&self, name: &str) -> PathBuf {
        self.compile_from("benches/programs", name)
    }

    /// Compiles `NAME.c` in another folder of the project.
    pub fn compile_from(&self, folder: &str, name: &str) -> PathBuf {
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let status = Command::new("cc")
            .args(["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
            .arg(self.path(name))
            .arg(programs.join(name).with_extension("c"))
            .status()
            .expect("the benchmarks need a C compiler named cc");
        assert!(status.success(), "{name}.c does not compile");
        self.path(name)
    }
}
