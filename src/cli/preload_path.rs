//! `faultmap preload-path`: puts the library that the command carries where programs can load it.

use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

static LIBRARY: &[u8] = include_bytes!(env!("FAULTMAP_PRELOAD_LIBRARY"));
const NAME: &str = "libfaultmap_preload.so";

/// Print the path of the library to use with LD_PRELOAD
#[derive(clap::Args)]
pub struct PreloadPathArgs {}

pub fn main(_: PreloadPathArgs) -> anyhow::Result<ExitCode> {
    let mut line = install(Check::Contents)?.into_os_string();
    line.push("\n");
    std::io::stdout().write_all(line.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// How a copy from an earlier call is checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Contents,
    /// Reading it would add milliseconds to every command that is recorded.
    Length,
}

/// Returns the library's path, which stays the same for this build and this user.
///
/// It is in the first folder that only this user can write and that is not mounted `noexec`. `cargo
/// uninstall` does not remove it.
pub fn install(check: Check) -> anyhow::Result<PathBuf> {
    let variable =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let folders = [
        variable("XDG_CACHE_HOME").map(|cache| cache.join("faultmap")),
        // Root's programs often become another user, who cannot read root's home.
        geteuid().is_root().then(|| "/var/cache/faultmap".into()),
        variable("HOME").map(|home| home.join(".cache/faultmap")),
        Some(format!("/var/tmp/faultmap-{}", geteuid()).into()),
        Some(std::env::temp_dir().join(format!("faultmap-{}", geteuid()))),
    ];
    let mut failures = Vec::new();
    for folder in folders.into_iter().flatten() {
        match install_in(&folder, check) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{folder:?}: {error:#}")),
        }
    }
    bail!(
        "found no place for the library ({}); set XDG_CACHE_HOME to a folder of yours",
        failures.join("; ")
    )
}

fn install_in(folder: &Path, check: Check) -> anyhow::Result<PathBuf> {
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)),
        "LD_PRELOAD cannot hold this path"
    );
    // Each build has its own folder: a running program's children must not get another version.
    let build =
        folder.join(format!("{}-{}", env!("CARGO_PKG_VERSION"), env!("FAULTMAP_PRELOAD_HASH")));
    for folder in [folder, &build] {
        if fs::symlink_metadata(folder).is_err() {
            DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        ensure!(is_ours_alone(folder), "another user could change it");
    }
    ensure!(!statvfs(&build)?.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
    let path = build.join(NAME);
    let is_whole = is_ours_alone(&path)
        && match check {
            Check::Contents => fs::read(&path).is_ok_and(|found| found == LIBRARY),
            Check::Length => path.metadata().is_ok_and(|found| found.len() == LIBRARY.len() as u64),
        };
    if !is_whole {
        // Writing past the limit would kill this process.
        let (limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        ensure!(limit >= LIBRARY.len() as u64, "the library is larger than `ulimit -f` allows");
        // Writing in place would crash the programs that have it mapped.
        let draft = build.join(format!(".{}", std::process::id()));
        fs::write(&draft, LIBRARY)
            // So that a crash cannot leave a file of the right length with the wrong contents.
            .and_then(|()| fs::File::open(&draft)?.sync_data())
            .and_then(|()| fs::set_permissions(&draft, Permissions::from_mode(0o755)))
            .and_then(|()| fs::rename(&draft, &path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
            .context("writing the library")?;
    }
    Ok(path)
}

/// A symbolic link has every permission, so it never is.
fn is_ours_alone(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|found| found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0)
}
