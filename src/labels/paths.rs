//! Which `path` cells name a mapped file. Paths are compared as the log spells them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use glob::{MatchOptions, Pattern};
use rustc_hash::FxHashMap;

use super::error::Problem;
use crate::log::cells::excerpt;
use crate::log::format::escape;
use crate::types::Matcher;

const MAX_PATHS: usize = 100_000;
/// Each is tried on every file that the program maps.
const MAX_GLOBS: usize = 1_000;
const MAX_PATH_BYTES: usize = 4096;

const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Paths {
    /// Full paths, and ends of paths such as a file's name.
    literal: FxHashMap<String, Vec<usize>>,
    globs: Vec<(Pattern, usize)>,
}

impl Paths {
    pub fn add(&mut self, cell: &str, group: usize) -> Result<(), Problem> {
        let refuse = |why: &str| Problem::Path { found: excerpt(cell.as_bytes()), why: why.into() };
        if group >= MAX_PATHS {
            return Err(Problem::TooMany { limit: MAX_PATHS, what: "different paths" });
        }
        let path = normalised(cell).map_err(refuse)?;
        if path.contains(['*', '?', '[']) {
            if self.globs.len() == MAX_GLOBS {
                return Err(Problem::TooMany { limit: MAX_GLOBS, what: "different globs" });
            }
            let pattern = Pattern::new(&path).map_err(|error| {
                refuse(&format!("{}; a plain [ is [[], and * is [*]", error.msg))
            })?;
            self.globs.push((pattern, group));
        }
        // A glob is also taken as it stands, since a file may be called `part[1]`.
        for path in resolved(&path).into_iter().chain([path]) {
            self.literal.entry(path).or_default().push(group);
        }
        Ok(())
    }

    /// Gives each group that names `path`, some of them twice. It does not allocate.
    pub fn each_group(&self, path: &str, mut found: impl FnMut(usize)) {
        let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        for tail in tails.chain([path]) {
            self.literal.get(tail).into_iter().flatten().for_each(|group| found(*group));
            let globs =
                self.globs.iter().filter(|(glob, _)| glob.matches_with(tail, AS_IN_A_SHELL));
            globs.for_each(|(_, group)| found(*group));
        }
    }
}

impl Matcher for Paths {
    fn groups_for(&self, path: &[u8]) -> Vec<usize> {
        let mut groups = Vec::new();
        self.each_group(&escape(path), |group| groups.push(group));
        groups.sort_unstable();
        groups.dedup();
        groups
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
fn resolved(path: &str) -> Option<String> {
    let path = Some(Path::new(path)).filter(|path| path.is_absolute())?;
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let real = path.canonicalize().ok().or_else(in_folder)?;
    Some(escape(real.as_os_str().as_bytes()).into_owned())
}
