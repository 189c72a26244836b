//! Naming memory.

use crate::observe::registry;
use crate::sys::preloaded;
use crate::types::MAX_NAME;

/// Names some memory until the result is dropped, so that its misses get rows of their own.
///
/// The tag reaches every [`Recorder`](crate::Recorder) in this process, also one that starts later,
/// and the recorder of `faultmap run` or `LD_PRELOAD`. It names addresses, whichever thread touches
/// them, and never touches them itself. Where tags overlap, the smallest wins, and of equal ones the
/// newest. A tag ends early if its memory is unmapped.
///
/// A name is cut to 255 bytes, or at a NUL. With an empty name or slice, nothing is tagged.
/// Tags of one name are counted together. A process can have 1,048,576 live tags. Further ones count as
/// `lost`, with a warning.
///
/// Without perf, a region's estimated misses are shared among its tags by the pages that were loaded,
/// so a short-lived tag is not exact. In a static program, or under `faultmap run --no-preload`, only a
/// `Recorder` gets the tag.
///
/// Making or dropping a tag takes a process-wide lock, and can allocate. So do neither in a signal
/// handler.
///
/// ```
/// let table = vec![0u64; 4096];
/// let (index, rows) = table.split_at(512);
/// let _tags = [faultmap::tag("orders.index", index), faultmap::tag("orders.rows", rows)];
/// ```
pub fn tag<T>(name: &str, memory: &[T]) -> Tag {
    let start = memory.as_ptr().addr();
    addresses(name, start..start + size_of_val(memory))
}

pub(crate) fn addresses(name: &str, range: std::ops::Range<usize>) -> Tag {
    let name = name[..name.floor_char_boundary(MAX_NAME)].split('\0').next().unwrap_or_default();
    let (start, length) = (range.start, range.len());
    if name.is_empty() || length == 0 {
        return Tag { id: None, preloaded_id: None };
    }
    Tag {
        id: Some(registry::tag(start as u64..(start + length) as u64, name.as_bytes().into())),
        preloaded_id: preloaded::tag(start, length, name),
    }
}

/// Keeps a [`tag`] alive. It borrows nothing, so it can be stored beside the map that it names.
/// Forgetting it is safe: the tag then lasts as long as its mapping.
#[derive(Debug)]
#[must_use = "the tag ends when this is dropped"]
pub struct Tag {
    id: Option<u64>,
    preloaded_id: Option<u64>,
}

impl Drop for Tag {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            registry::untag(id);
        }
        if let Some(id) = self.preloaded_id {
            preloaded::untag(id);
        }
    }
}
