//! When a file has a problem with how it is loaded, and how to say so without claiming more than the
//! log shows.
//!
//! Advice can multiply what a program reads, so none rests on an estimate.

use super::case::{FileCase, MIN_PAGE_SIZE};
use super::next::Next;
use super::{MIN_BYTES, MIN_MISSES, Verdict};
use crate::analysis::Sums;
use crate::cli::logs::columns::qualifier;
use crate::cli::text::{bytes, count, counted, micros, share};
use crate::log::Method;

pub(super) type FindingRule = fn(&FileCase) -> Option<Verdict>;

pub(super) fn page_at_a_time(case: &FileCase) -> Option<Verdict> {
    most_pages_missed(case).or_else(|| pages_missed_in_order(case))
}

/// The end of the evidence, and the advice to try.
fn way_to_read_ahead(case: &FileCase) -> (&'static str, Next) {
    match case.history.is_advised_random {
        true => ("; the advice random turns readahead off", Next::Advise("normal")),
        false => ("", Next::Advise("willneed")),
    }
}

/// Readahead helps a scan, even of a part of a file, or of one that does not stay in memory.
fn pages_missed_in_order(case: &FileCase) -> Option<Verdict> {
    let (ordered, misses) = (case.history.ordered_misses, case.history.sums.reading_misses());
    let is_much = ordered.saturating_mul(case.page_size?) >= MIN_BYTES || case.is_churning();
    if ordered < MIN_MISSES.max(misses / 2) || !is_much {
        return None;
    }
    let (why, next) = way_to_read_ahead(case);
    Some(Verdict {
        is_certain: true,
        sentence: format!("A scan reads {} a page at a time.", case.name()),
        evidence: format!(
            "{}, of which {} hit the next page{why}.",
            case.misses(misses),
            count(ordered)
        ),
        next,
    })
}

fn most_pages_missed(case: &FileCase) -> Option<Verdict> {
    let (history, page) = (&case.history, case.page_size?);
    let misses = history.first_misses();
    let is_most = history.mapped > 0 && misses.saturating_mul(page) > history.mapped / 2;
    if misses < MIN_MISSES || !is_most || case.is_churning() {
        return None;
    }
    // Repeats are a lower bound, so only residency shows that these were different pages.
    let loaded = history.sums.loaded;
    let is_shown = case.is_sampled() && loaded.sum > Some(history.mapped / 2);
    if !is_shown && loaded.method() == Some(Method::Exact) {
        return None;
    }
    // An estimate cannot tell a first miss from a repeat, and readahead makes thrashing far worse.
    if case.is_estimated() && (!is_shown || case.may_be_reread()) {
        return None;
    }
    let is_certain = is_shown && !case.is_estimated() && !case.has_unseen_turnover();
    let verb = if is_certain { "is" } else { "seems to be" };
    let (why, advice) = way_to_read_ahead(case);
    let is_unchecked = case.is_estimated() && case.unexplained_reads.is_none();
    let pages = counted(history.mapped.div_ceil(page), "mapped page", "mapped pages");
    Some(Verdict {
        is_certain,
        sentence: format!("Most of {} {verb} read a page at a time.", case.name()),
        evidence: format!("{} for {pages}{why}.", case.misses(misses)),
        next: if is_unchecked { Next::Doctor } else { advice },
    })
}

pub(super) fn populate(case: &FileCase) -> Option<Verdict> {
    let (time, name) = (micros(case.populate_time()?), case.name());
    let calls = "in mmap with MAP_POPULATE, mlock or madvise";
    let (sentence, evidence, next) = match case.history.sums.loaded.sum {
        Some(loaded @ MIN_BYTES..) => (
            format!("The program waited {time} for {name} to be loaded in advance."),
            format!("{} {calls}, whether or not it is used.", case.loaded(loaded)),
            Next::TryWarm,
        ),
        _ => (
            format!("The program waited {time} for {name} to be mapped in advance."),
            format!("Little was seen to be read {calls}, so the time may be that of page tables."),
            Next::ByTime,
        ),
    };
    Some(Verdict { is_certain: true, sentence, evidence, next })
}

pub(super) fn readahead(case: &FileCase) -> Option<Verdict> {
    let (history, name) = (&case.history, case.name());
    let (Sums { method, touches, .. }, misses) = (history.sums, history.sums.reading_misses());
    let loaded = history.sums.loaded.sum.filter(|&loaded| loaded >= MIN_BYTES)?;
    // An executable has only a share of the bytes read, and takes no advice either.
    let is_share =
        history.sums.loaded.method() == Some(Method::Estimated) && !case.has_unseen_turnover();
    if history.is_prefetched || history.is_advised_random || is_share {
        return None;
    }
    let next = Next::Advise("random");
    let unused = touches.unused();
    // A page that is loaded twice is first touched only once, and so would pass for unused.
    if let Some(never) = unused.sum
        && history.sums.evicted <= Some(loaded / 10)
        && !case.has_unseen_turnover()
        && !(case.is_estimated() && case.may_be_reread())
    {
        if never >= loaded / 4 * 3 {
            let (bound, part) = (qualifier(unused.method()?), share(never, loaded));
            let waste = format!("{bound}{} ({part}) never touched", bytes(never));
            let sentence = format!("Readahead loads far more of {name} than is used.");
            let evidence = format!("{}, {waste}.", case.loaded(loaded));
            return Some(Verdict { is_certain: true, sentence, evidence, next });
        } else if unused.method() == Some(Method::Exact) {
            return None;
        }
    }
    // A scan also loads much for each miss, but leaves little out. An estimate of misses is itself
    // made from what was loaded, so it says nothing here.
    let each = loaded / misses.max(1);
    let is_sparse =
        loaded < history.mapped / 4 * 3 || case.repeats().is_some() || case.is_displaced();
    if method != Method::Exact || misses < MIN_MISSES || each / 8 < case.page_size? || !is_sparse {
        return None;
    }
    Some(Verdict {
        is_certain: false,
        sentence: format!("Readahead may load more of {name} than is used."),
        evidence: format!(
            "{} for each of {}; only an exact --touches shows how much is used.",
            case.loaded(each),
            case.misses(misses)
        ),
        next,
    })
}

pub(super) fn cold_start(case: &FileCase) -> Option<Verdict> {
    let cold = case.history.cold();
    // Misses that brought in next to nothing were not on new pages, whatever else they were.
    let least = cold.misses.saturating_mul(case.page_size.unwrap_or(MIN_PAGE_SIZE) / 4);
    let is_many = cold.misses >= MIN_MISSES && cold.loaded.is_none_or(|loaded| loaded >= least);
    // Estimated misses, with no residency to bear them out, may as well be those of thrashing.
    let is_unfounded = case.is_estimated()
        && (cold.loaded.is_none() || cold.loaded > Some(case.history.mapped) && !case.is_sampled());
    if !(is_many || cold.loaded >= Some(MIN_BYTES)) || is_unfounded {
        return None;
    }
    let (name, misses) = (case.name(), case.misses(cold.misses));
    let mut evidence = match cold.loaded {
        Some(loaded) => format!("{misses} and {}", case.loaded(loaded)),
        None => misses,
    };
    evidence += " in the first minute that it was used";
    let is_certain = cold.loaded.is_some() && case.is_sampled();
    let sentence = if is_certain {
        format!("A cold start: {name} had to be read from storage.")
    } else {
        evidence += "; what was in memory before could not be seen";
        format!("Probably a cold start: {name} missed mostly at first.")
    };
    Some(Verdict { is_certain, sentence, evidence: evidence + ".", next: Next::Warm })
}
