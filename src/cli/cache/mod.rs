//! Putting files into the page cache, and taking them out. `docs/cache.md` describes it.

mod file;
mod needed;
mod needs;
mod outcome;
mod walk;

use std::io;
use std::path::{Path, PathBuf};

pub use needed::warm_from;
pub use outcome::Outcome;

use self::file::Cached;
use self::outcome::Line;
use crate::cli::text::bytes;
use crate::observe::headroom;
use crate::sys::sandbox::Survivable;

/// Drops the pages of these files, and of the files in these folders.
pub fn evict(paths: &[PathBuf]) -> Outcome {
    for_each_file(paths, |file, before, remarks| {
        let after = file.evict(before)?;
        if let Some(left @ 1..) = after {
            remarks.push(format!("{} stayed in memory: {}", bytes(left), file.why_pages_stay()));
        }
        Ok(after)
    })
}

/// Loads the whole of these files, and of the files in these folders.
pub fn warm(paths: &[PathBuf]) -> Outcome {
    let mut room = Room::new();
    for_each_file(paths, |file, before, remarks| {
        if before != Some(file.size) {
            room.take(file.size)?;
            file.load_all()?;
        }
        let after = file.resident();
        if let Some(lacking @ 1..) = after.map(|after| file.size - after) {
            remarks.push(format!("{} did not stay in memory", bytes(lacking)));
        }
        Ok(after)
    })
}

/// `act` gets the resident bytes, and returns what they have become.
fn for_each_file(
    paths: &[PathBuf],
    mut act: impl FnMut(&Cached, Option<u64>, &mut Vec<String>) -> io::Result<Option<u64>>,
) -> Outcome {
    let (survivable, mut outcome) = (Survivable::find(), Outcome::default());
    let mut walk = walk::Walk::default();
    for root in paths {
        let (mut line, failures) = (Line::new(root), outcome.failures);
        walk.visit(root, |path: &Path, file| {
            let mut remarks = Vec::new();
            let done = file.and_then(|file| {
                let file = Cached::new(file, survivable)?;
                let before = file.resident();
                line.add(file.size, before, act(&file, before, &mut remarks)?);
                Ok(())
            });
            remarks.iter().for_each(|remark| outcome.remark(path, remark));
            done.unwrap_or_else(|error| outcome.fail(path, error));
        });
        if line.files > 0 || outcome.failures == failures {
            outcome.lines.push(line);
        }
    }
    outcome
}

/// Loading more than fits would only push out the first pages, and everybody else's.
struct Room(u64);

impl Room {
    fn new() -> Self {
        Self(headroom::bytes().unwrap_or(u64::MAX))
    }

    fn take(&mut self, wanted: u64) -> io::Result<()> {
        self.0 = self.0.checked_sub(wanted).ok_or_else(|| {
            io::Error::other(format!(
                "not loaded, since {} would not fit in the {} of memory that is left; \
                 `warm --from TRACE` loads only what a run needed",
                bytes(wanted),
                bytes(self.0)
            ))
        })?;
        Ok(())
    }
}
