//! Loading just the pages that a trace names.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::changes::{CacheChanges, PathChange};
use super::file::CachedFile;
use super::{MemoryBudget, used_pages, walk};
use crate::cli::export::{ExportError, Trace};
use crate::observe::readahead::Readahead;
use crate::sys::sandbox::Survivable;

const CHANGED: &str =
    "it has changed since the recording began, so these may be the wrong pages; record again";
const NEIGHBOURS: &str = "the pages that the kernel brought in beside each fault are loaded too, \
    since the run may have used them. To load less, evict the files and record with \
    --advise 'GLOB=random', or for a program's own code with --faults all";

/// Loads each page that the recorded run may have used.
///
/// Paths are as the program saw them, so this has to run in the same container. Pages that the program
/// got by `read` took no fault, and are in no trace.
pub fn warm_from(path: &Path) -> Result<CacheChanges, ExportError> {
    let mut trace = Trace::open(path)?;
    let files = used_pages::read(&mut trace)?;
    let (page_size, mut readahead, mut has_neighbours) =
        (trace.header().page_size, Readahead::default(), false);
    let (survivable, mut budget, mut changes) =
        (Survivable::find(), MemoryBudget::new(), CacheChanges::default());
    let began = UNIX_EPOCH + Duration::from_nanos(trace.header().began_ns);
    // Shared memory has the name of a file, but none to load.
    let is_memory = |path: &[u8]| {
        ["/memfd:", "/SYSV", "/dev/zero"].iter().any(|name| path.starts_with(name.as_bytes()))
    };
    for (path, recorded) in files.iter().filter(|(path, _)| !is_memory(path)) {
        let path = Path::new(OsStr::from_bytes(path));
        let done = walk::open(path).and_then(|file| {
            let now = file.metadata()?;
            if recorded.size.is_some_and(|size| size != now.len()) || now.modified()? > began {
                changes.remark(path, CHANGED);
            }
            let file = CachedFile::new(file, survivable)?;
            let (needed, is_more) =
                recorded.bytes(page_size, readahead.bytes(now.dev()), file.size);
            let before = file.resident();
            has_neighbours |= is_more;
            budget.take(needed.total())?;
            file.load(&needed)?;
            let mut line = PathChange { needed: Some(needed.total()), ..PathChange::new(path) };
            line.add(file.size, before, file.resident());
            changes.lines.push(line);
            Ok(())
        });
        match done {
            Ok(()) => {}
            // Runs have temporary files, and map devices.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                changes.remark(path, "it has gone since the recording")
            }
            Err(error) if path.metadata().is_ok_and(|found| !found.is_file()) => {
                changes.remark(path, error)
            }
            Err(error) => changes.fail(path, error),
        }
    }
    if changes.lines.is_empty() {
        changes.fail(path, "it has no fault on a file that can be loaded; record a cold run");
    }
    if !trace.is_whole() {
        changes
            .notes
            .push("the trace lost faults or stops early, so their pages are not loaded".into());
    }
    if has_neighbours {
        changes.notes.push(NEIGHBOURS.into());
    }
    Ok(changes)
}
