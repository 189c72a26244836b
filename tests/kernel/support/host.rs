//! What the host offers, and how a test says that it offers too little.

use std::io::Write;
use std::path::PathBuf;

use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use nix::unistd::{SysconfVar, geteuid, sysconf};

/// Says that this host cannot support the calling test, which should then return. Fails in CI.
#[track_caller]
pub fn unsupported(reason: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must support this test: {reason}");
    let thread = std::thread::current();
    // A direct write, since the test runner hides what `eprintln!` prints in a test that passes.
    let _ = writeln!(std::io::stderr(), "\nNOT TESTED {}: {reason}", thread.name().unwrap_or(""));
}

/// Whether the tests run as root.
pub fn is_root() -> bool {
    geteuid().is_root()
}

/// The size of a page in bytes.
pub fn page() -> u64 {
    sysconf(SysconfVar::PAGE_SIZE).unwrap().unwrap() as u64
}

/// A folder that every user can reach, on a file system whose pages can be evicted.
pub(super) fn disk_folder() -> Result<PathBuf, String> {
    let folder = std::env::var_os("FAULTMAP_TEST_DIR").map_or("/var/tmp".into(), PathBuf::from);
    match folder.canonicalize() {
        Ok(real) if statfs(&real).is_ok_and(|fs| fs.filesystem_type() != TMPFS_MAGIC) => Ok(real),
        _ => Err(format!("{} is no folder on a disk; set FAULTMAP_TEST_DIR", folder.display())),
    }
}
