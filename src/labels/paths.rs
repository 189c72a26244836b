//! Which `path` cells name a mapped file. Paths are compared as the log spells them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::error::Problem;
use crate::log::cells::excerpt;
use crate::log::format::escape;
use crate::protocol::glob::names;
use crate::types::Matcher;

const MAX_PATHS: usize = 100_000;
/// Each is tried on every file that the program maps.
const MAX_GLOBS: usize = 1_000;
const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(crate) struct Paths {
    /// Full paths, and ends of paths such as a file's name.
    literal: FxHashMap<String, Vec<usize>>,
    globs: Vec<(String, usize)>,
}

impl Paths {
    pub fn add(&mut self, cell: &str, group: usize) -> Result<(), Problem> {
        if group >= MAX_PATHS {
            return Err(Problem::TooMany { limit: MAX_PATHS, what: "different paths" });
        }
        let path = checked(cell)?;
        if path.contains(['*', '?', '[']) {
            if self.globs.len() == MAX_GLOBS {
                return Err(Problem::TooMany { limit: MAX_GLOBS, what: "different globs" });
            }
            self.globs.push((path.clone(), group));
        }
        for path in resolved(&path).into_iter().chain([path]) {
            self.literal.entry(path).or_default().push(group);
        }
        Ok(())
    }
}

impl Matcher for Paths {
    fn groups_for(&self, path: &[u8]) -> Vec<usize> {
        let (path, mut groups) = (escape(path), Vec::new());
        for end in path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([&*path]) {
            groups.extend(self.literal.get(end).into_iter().flatten());
        }
        let globs = self.globs.iter().filter(|(glob, _)| names(glob, &path));
        groups.extend(globs.map(|(_, group)| group));
        groups.sort_unstable();
        groups.dedup();
        groups
    }
}

/// A path or a glob in the form in which it is matched.
pub(super) fn checked(cell: &str) -> Result<String, Problem> {
    let refuse = |why: &str| Problem::Path { found: excerpt(cell.as_bytes()), why: why.into() };
    let path = normalised(cell).map_err(refuse)?;
    match glob::Pattern::new(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(refuse(&format!("{}; a plain [ is [[], and * is [*]", error.msg))),
    }
}

/// The path without `.` and repeated slashes, or why it could never match.
fn normalised(cell: &str) -> Result<String, &'static str> {
    let is_escape = |rest: &str| {
        matches!(rest.as_bytes(), [b'x', b'0'..=b'9' | b'a'..=b'f', b'0'..=b'9' | b'a'..=b'f', ..])
    };
    let parts: Vec<_> = cell.split('/').filter(|part| !["", "."].contains(part)).collect();
    if cell.len() > MAX_PATH_BYTES {
        Err("it is longer than the limit of 4096 bytes; look for an unclosed quote")
    } else if !cell.split('\\').skip(1).all(is_escape) {
        Err(r"separate folders with /, and write a backslash in a name as \x5c")
    } else if parts.is_empty() || cell.ends_with('/') {
        Err("it names a folder; add /* for the files in it")
    } else if cell.starts_with("~/") || parts.contains(&"..") {
        Err("~ and .. are not expanded; give the full path or the file's name")
    } else {
        Ok(format!("{}{}", if cell.starts_with('/') { "/" } else { "" }, parts.join("/")))
    }
}

/// The kernel reports a path without its symbolic links. The file itself may not exist yet.
pub(super) fn resolved(path: &str) -> Option<String> {
    let path = Some(Path::new(path)).filter(|path| path.is_absolute())?;
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let real = path.canonicalize().ok().or_else(in_folder)?;
    Some(escape(real.as_os_str().as_bytes()).into_owned())
}
