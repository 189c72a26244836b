//! The finding about misses that were swap-ins: of anonymous and shared memory, and of the pages that
//! a private mapping has copied.

use std::cmp::Reverse;

use super::case::{MIN_PAGE_SIZE, NAME_WIDTH};
use super::cause::CauseWords;
use super::next::NextCommands;
use super::{Finding, MIN_MISSES};
use crate::analysis::Analysis;
use crate::cli::text::{bytes, count, keep_end};

/// Memory that missed, and that has no file to read from.
struct SwappedMemory<'a> {
    path: &'a str,
    misses: u64,
    is_copied: bool,
}

pub(super) fn finding(analysis: &Analysis, next: &NextCommands) -> Option<Finding> {
    let (swapped, pressure) = (swapped_memory(analysis), &analysis.pressure);
    let placed = swapped.iter().map(|memory| memory.misses).fold(0, u64::saturating_add);
    let unplaced = unplaced_swap_ins(analysis);
    // A fault that a userfaultfd resolves is major too.
    if placed.max(unplaced) < MIN_MISSES || pressure.swapped_in == Some(0) {
        return None;
    }
    let is_certain = unplaced == 0 && pressure.swapped_in.is_some();
    let waits = if is_certain { "waits" } else { "seems to wait" };
    let all = count(analysis.total.misses);
    let (what, mut evidence) = match swapped.first().filter(|_| unplaced == 0) {
        Some(SwappedMemory { path, is_copied, .. }) => {
            let (name, misses) = (keep_end(path, NAME_WIDTH), count(placed));
            let what = if *is_copied { format!("its private copy of {name}") } else { name };
            (what, format!("At least {misses} of {all} misses read no file"))
        }
        None => {
            ("its own memory".into(), format!("{} of {all} misses fit no file", count(unplaced)))
        }
    };
    if let Some(swapped_in) = pressure.swapped_in {
        evidence += &format!(", and {} came back from swap", bytes(swapped_in));
    }
    let cause = pressure.cause(placed.max(unplaced).saturating_mul(page_size(analysis)));
    let words = CauseWords::new(cause, pressure.limit.as_ref());
    let sentence = match &words.room {
        Some(room) => format!("The program {waits} for swap: {what} does not fit {room}."),
        None => format!("The program {waits} for swap: {what} was swapped out."),
    };
    evidence += &match cause.is_shortage() {
        true => format!(". {}", words.remedy),
        false => ". It may have left at an earlier shortage. mlock or MemorySwapMax=0 keeps it in."
            .into(),
    };
    Some(Finding {
        kind: "swap",
        cause: words.room.is_some().then_some(words.name),
        is_certain,
        paths: swapped.iter().map(|memory| memory.path.into()).collect(),
        sentence,
        evidence,
        next: next.cost(),
    })
}

/// The one with the most misses first.
fn swapped_memory(analysis: &Analysis) -> Vec<SwappedMemory<'_>> {
    let mut swapped = Vec::new();
    for (path, &misses) in &analysis.pressure.anonymous_misses {
        swapped.push(SwappedMemory { path, misses, is_copied: false });
    }
    for (path, history) in analysis.files.histories() {
        let (sums, is_copied) = (&history.sums, !history.is_shared_memory);
        let unread = if is_copied { 0 } else { sums.reading_misses() };
        let misses = unread.saturating_add(sums.swap_misses.unwrap_or(0));
        swapped.extend((misses > 0).then_some(SwappedMemory { path, misses, is_copied }));
    }
    swapped.sort_unstable_by_key(|memory| (Reverse(memory.misses), memory.path));
    swapped
}

/// Without perf, swap-ins stay unplaced. This is all unplaced misses, if most of them can be such.
pub(super) fn unplaced_swap_ins(analysis: &Analysis) -> u64 {
    let unplaced = analysis.unplaced.sums.misses;
    let pages = analysis.pressure.swapped_in.unwrap_or(0) / page_size(analysis);
    if !analysis.has_perf() && unplaced >= MIN_MISSES && pages >= unplaced / 2 {
        unplaced
    } else {
        0
    }
}

fn page_size(analysis: &Analysis) -> u64 {
    analysis.common_note(|notes| notes.page_size).unwrap_or(MIN_PAGE_SIZE)
}
