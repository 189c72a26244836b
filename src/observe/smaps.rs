//! `/proc/PID/smaps`: the advice that file mappings have, whoever gave it, and their pages in swap.
//!
//! The kernel walks a mapping's page tables for it, at up to 10 ms for each resident gibibyte, and
//! meanwhile the program's `mmap` calls wait. So it is read seldom, and never of a large process.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::procfs::{Procfs, numbers};
use crate::sys::pagemap::Pagemap;
use crate::sys::{clock, maps};
use crate::types::{Advice, Backing, InspectedArea, Inspection, Pid, Spans};

pub(crate) const MAX_RESIDENT_BYTES: u64 = 4 << 30;
pub(crate) const MAX_AREAS: usize = 8192;

const FLAGS: [(&[u8], Advice); 5] = [
    (b"rr", Advice::RANDOM),
    (b"sr", Advice::SEQUENTIAL),
    (b"lo", Advice::LOCKED),
    (b"hg", Advice::HUGEPAGE),
    (b"nh", Advice::NOHUGEPAGE),
];

/// It has no areas if the process is gone, or closed to us.
pub(super) fn inspect(procfs: Procfs, pid: Pid) -> Inspection {
    let mut inspection = Inspection { began: clock::now(), areas: Vec::new(), is_too_large: false };
    inspection.is_too_large = procfs.resident_bytes(pid) > Some(MAX_RESIDENT_BYTES);
    if inspection.is_too_large {
        return inspection;
    }
    let Ok(file) = File::open(procfs.path(pid, "smaps")) else { return inspection };
    let (mut area, mut has_swapped, mut count) = (None, false, 0);
    for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
        // An area begins with its line of `maps`, and ends with its flags.
        if !line.first().is_some_and(u8::is_ascii_uppercase) {
            (area, count) = (maps::parse(&line), count + 1);
            inspection.is_too_large = count > MAX_AREAS;
            if inspection.is_too_large {
                break;
            }
        } else if line.starts_with(b"Swap:") {
            has_swapped = numbers::<u64>(&line, "Swap:").first() > Some(&0);
        } else if let Some(flags) = line.strip_prefix(b"VmFlags:")
            && let Some(area) = area.take()
            && matches!(area.mapping.backing, Backing::File { .. })
        {
            let (addresses, mut copied) = (area.mapping.addresses, Spans::default());
            if has_swapped
                && !area.is_shared
                && let Some(tables) = Pagemap::open(&procfs.path(pid, "pagemap"))
            {
                tables.copied(&addresses, |run| copied.insert(run));
            }
            inspection.areas.push(InspectedArea { addresses, advice: advice_in(flags), copied });
        }
    }
    inspection
}

fn advice_in(flags: &[u8]) -> Advice {
    let is_set = |name: &[u8]| flags.split(|byte| *byte == b' ').any(|flag| flag == name);
    FLAGS.iter().filter(|(name, _)| is_set(name)).map(|(_, advice)| *advice).collect()
}
