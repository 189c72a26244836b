//! `faultmap preload-path`: puts the library that the command carries where programs can load it.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::BuildHasher;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

static LIBRARY: &[u8] = include_bytes!(env!("FAULTMAP_PRELOAD_LIBRARY"));
const NAME: &str = "libfaultmap_preload.so";

/// Print the path of the library to use with LD_PRELOAD
#[derive(clap::Args)]
pub struct Args {}

pub fn main(_: Args) -> anyhow::Result<ExitCode> {
    let mut line = install()?.into_os_string();
    line.push("\n");
    std::io::stdout().write_all(line.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the library's path, which stays the same for this build and this user.
pub fn install() -> anyhow::Result<PathBuf> {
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
        match install_in(&folder) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{folder:?}: {error:#}")),
        }
    }
    bail!(
        "found no place for the library ({}); set XDG_CACHE_HOME to a folder of yours",
        failures.join("; ")
    )
}

fn install_in(folder: &Path) -> anyhow::Result<PathBuf> {
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)),
        "LD_PRELOAD cannot hold this path"
    );
    // Each build has its own folder: a running program's children must not get another version.
    let build = folder.join(format!(
        "{}-{:016x}",
        env!("CARGO_PKG_VERSION"),
        rustc_hash::FxBuildHasher.hash_one(LIBRARY)
    ));
    for folder in [folder, &build] {
        if fs::symlink_metadata(folder).is_err() {
            DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        ensure!(is_ours_alone(folder), "another user could change it");
    }
    ensure!(!statvfs(&build)?.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
    let path = build.join(NAME);
    if !(is_ours_alone(&path) && fs::read(&path).is_ok_and(|found| found == LIBRARY)) {
        // Writing in place would crash the programs that have it mapped.
        let draft = build.join(format!(".{}", std::process::id()));
        fs::write(&draft, LIBRARY)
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
