//! Loading just the pages that a trace names.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::file::Cached;
use super::outcome::{Line, Outcome};
use super::{Room, walk};
use crate::export::{Error, FileOrder, Order, Trace};
use crate::sys::sandbox::Survivable;
use crate::trace::Header;
use crate::types::Spans;

/// Loads each page that faulted in a trace.
pub fn warm_from(path: &Path) -> Result<Outcome, Error> {
    let mut trace = Trace::open(path)?;
    let order = Order::of_pages(&mut trace)?;
    let (survivable, mut room, mut outcome) = (Survivable::find(), Room::new(), Outcome::default());
    let began = UNIX_EPOCH + Duration::from_nanos(trace.header().began_ns);
    // Shared memory has the name of a file, but none to load.
    let is_memory = |path: &[u8]| {
        ["/memfd:", "/SYSV", "/dev/zero"].iter().any(|name| path.starts_with(name.as_bytes()))
    };
    for recorded in order.files.iter().filter(|file| !is_memory(&file.path)) {
        let path = Path::new(OsStr::from_bytes(&recorded.path));
        let done = walk::open(path).and_then(|file| {
            let now = file.metadata()?;
            if recorded.size.is_some_and(|size| size != now.len()) || now.modified()? > began {
                let text = "it has changed since the recording began, so these may be the wrong pages; record again";
                outcome.remark(path, text);
            }
            let file = Cached::new(file, survivable)?;
            let (before, needed) = (file.resident(), bytes_of(recorded, order.page_size, file.size));
            room.take(needed.total())?;
            file.load(&needed.iter().collect::<Vec<_>>())?;
            let mut line = Line { needed: Some(needed.total()), ..Line::new(path) };
            line.add(file.size, before, file.resident());
            outcome.lines.push(line);
            Ok(())
        });
        match done {
            Ok(()) => {}
            // Runs have temporary files, and map devices.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                outcome.remark(path, "it has gone since the recording")
            }
            Err(error) if path.metadata().is_ok_and(|found| !found.is_file()) => {
                outcome.remark(path, error)
            }
            Err(error) => outcome.fail(path, error),
        }
    }
    if outcome.lines.is_empty() {
        outcome.fail(path, "it has no fault on a file that can be loaded; record a cold run");
    }
    if !trace.is_whole() {
        outcome
            .notes
            .push("the trace lost faults or stops early, so their pages are not loaded".into());
    }
    outcome.notes.extend(blind_spot(trace.header()).map(|what| {
        format!("{what}. For every page, evict the files and record with --advise 'GLOB=random'")
    }));
    Ok(outcome)
}

fn bytes_of(recorded: &FileOrder, page_size: u64, size: u64) -> Spans {
    let mut offsets: Vec<_> = recorded.page_offsets().filter(|offset| *offset < size).collect();
    offsets.sort_unstable();
    let mut bytes = Spans::default();
    offsets.into_iter().for_each(|at| bytes.insert(at..at.saturating_add(page_size).min(size)));
    bytes
}

/// Which pages the run may have used without a fault.
fn blind_spot(header: &Header) -> Option<&'static str> {
    let has =
        |name, part| header.notes.iter().any(|(key, value)| key == name && value.contains(part));
    if has("advise", "=random") {
        None
    } else if has("touches", "on") {
        Some("where the log's touch_method is upper_bound, the trace can lack pages")
    } else if header.has_minor_faults {
        Some("one minor fault maps several pages, and the trace names only one of them")
    } else {
        Some(
            "the trace has only misses, so it lacks pages that were cached or read ahead, and those will still miss",
        )
    }
}
