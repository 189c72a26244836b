//! Files that can be made again from a recording, and so must never replace one.

use std::fs::{File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::{log, trace};
use anyhow::{Context, bail, ensure};

/// Fails if `path` is a log or a trace, even a damaged one. `flag` is the option that named it.
pub fn check(path: &Path, flag: &str) -> anyhow::Result<()> {
    let checked = || {
        if path.is_file() {
            match trace::Reader::open(path) {
                Err(trace::Error::NotATrace) => {}
                Err(trace::Error::Io(error)) => return Err(error.into()),
                _ => bail!("it is a trace; give {flag} another name"),
            }
            ensure!(log::Reader::open(path).is_err(), "it is a log; give {flag} another name");
        }
        Ok(())
    };
    checked().with_context(|| format!("cannot write {path:?}"))
}

/// Creates or empties `path`, for its owner alone, since it tells what the recording does.
pub fn create(path: &Path, flag: &str) -> anyhow::Result<File> {
    check(path, flag)?;
    let created = || {
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        if file.metadata()?.is_file() {
            // Some file systems have no modes to set.
            let _ = file.set_permissions(Permissions::from_mode(0o600));
        }
        anyhow::Ok(file)
    };
    created().with_context(|| format!("cannot write {path:?}"))
}
