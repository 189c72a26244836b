//! The finding about bytes that were read from storage, and not through any mapping.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::case::NAME_WIDTH;
use super::next::NextCommands;
use super::{Finding, MIN_BYTES};
use crate::analysis::Analysis;
use crate::cli::text::{bytes, count, keep_end, share};
use crate::log::Method;

/// What a miss without a file, such as a swap-in, may have read.
const BYTES_PER_STRAY_MISS: u64 = 128 << 10;
const NAMED: usize = 3;

pub(super) fn finding(analysis: &Analysis, next: &NextCommands) -> Option<Finding> {
    // A host reads much without a mapping, and only a recording of one program can name that.
    if analysis.logs.iter().any(|log| log.notes.scope.is_some()) {
        return None;
    }
    let total = &analysis.total;
    let read = total.read_bytes.filter(|read| *read >= MIN_BYTES)?;
    let mapped = total.loaded_from_storage().saturating_sub(total.unmapped);
    if mapped.saturating_add(unseen_in_mappings(analysis)) >= read / 2 {
        return None;
    }
    let mut files =
        Vec::from_iter(analysis.files.histories().filter(|(_, it)| it.sums.unmapped > 0));
    files.sort_unstable_by_key(|(path, history)| (Reverse(history.sums.unmapped), *path));

    let mut evidence =
        format!("Mappings explain {} of {} ({})", bytes(mapped), bytes(read), share(mapped, read));
    let readers = readers(analysis);
    if !readers.is_empty() {
        evidence += &format!("; the rest was read by {}", readers.join(", "));
    }
    let has_reads = analysis.logs.iter().all(|log| log.notes.has_reads);
    match files.first() {
        Some((path, history)) if total.unmapped >= (read - mapped) / 2 => {
            let (name, most) = (keep_end(path, NAME_WIDTH), bytes(history.sums.unmapped));
            evidence += &format!(". Of that, {most} is from {name}.");
        }
        _ if has_reads => {
            evidence += ". Most of it left no trace in a file that was held open, as with O_DIRECT, \
                         files that are open for a moment, or other users' files.";
        }
        _ => evidence += ".",
    }
    Some(Finding {
        kind: "unmapped_reads",
        cause: None,
        is_certain: true,
        paths: files.iter().map(|(path, _)| (*path).into()).collect(),
        sentence: "Most of what was read from storage was not mapped, so no miss shows it.".into(),
        evidence,
        next: if has_reads { next.by_time() } else { next.record("--reads") },
    })
}

/// The most that mappings can have loaded beyond what their rows say.
fn unseen_in_mappings(analysis: &Analysis) -> u64 {
    let (mut unseen, mut stray_misses) = (0u64, analysis.total.misses);
    for (path, history) in analysis.files.histories() {
        let sums = &history.sums;
        let of_file = sums.misses.saturating_sub(sums.swap_misses.unwrap_or(0));
        stray_misses = stray_misses.saturating_sub(of_file);
        // A library has a row for its minor faults, and is loaded by nothing but misses.
        let is_idle_library = sums.misses == 0 && path.contains(".so");
        if matches!(sums.loaded.method(), None | Some(Method::LowerBound)) && !is_idle_library {
            unseen =
                unseen.saturating_add(history.mapped.saturating_sub(sums.loaded.sum.unwrap_or(0)));
        }
    }
    unseen.saturating_add(stray_misses.saturating_mul(BYTES_PER_STRAY_MISS))
}

/// Such as `postgres (pid 812, 1.2 GiB)`, those that read most first.
fn readers(analysis: &Analysis) -> Vec<String> {
    let mut by_name = BTreeMap::<&str, (u64, u32)>::new();
    for (name, &(read, pid)) in analysis.logs.iter().flat_map(|log| &log.notes.readers) {
        let (sum, _) = by_name.entry(name).or_insert((0, pid));
        *sum = sum.saturating_add(read);
    }
    let mut ranked = Vec::from_iter(by_name);
    ranked.sort_by_key(|(_, (read, _))| Reverse(*read));
    let spell =
        |(name, (read, pid)): &(&str, (u64, u32))| format!("{name} (pid {pid}, {})", bytes(*read));
    let mut named = Vec::from_iter(ranked.iter().take(NAMED).map(spell));
    if ranked.len() > NAMED {
        named.push(format!("and {} more", count((ranked.len() - NAMED) as u64)));
    }
    named
}
