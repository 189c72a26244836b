//! Which files a trial makes cold where no advice names any.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::cli::run::find_program;
use crate::log::format::escape;

/// The program, and the arguments that are files, as the log would spell them. A warm run has no row for
/// the first, and can be done with the others before they are seen.
pub(super) fn named_by(command: &[OsString]) -> impl Iterator<Item = String> {
    let arguments = command[1..].iter().map(PathBuf::from).filter(|path| path.is_file());
    let paths = find_program(&command[0]).ok().into_iter().chain(arguments);
    paths.filter_map(|path| Some(escape(path.canonicalize().ok()?.as_os_str().as_bytes()).into()))
}

/// Other programs keep these in memory, so a cold start is not expected to read them.
pub(super) fn is_the_systems(path: &str) -> bool {
    let folders =
        ["/etc/", "/dev/", "/usr/lib/locale/", "/usr/share/locale/", "/usr/share/zoneinfo/"];
    let is_library = path.ends_with(".so") || path.contains(".so.");
    folders.iter().any(|folder| path.starts_with(folder))
        || is_library && ["/lib", "/usr/lib"].iter().any(|folder| path.starts_with(folder))
}
