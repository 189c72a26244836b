//! The finding about pages that leave memory and are read again, with its cause.

use super::case::FileCase;
use super::cause::CauseWords;
use super::next::{Next, NextCommands};
use super::{Finding, MIN_MISSES, Verdict};
use crate::analysis::{Analysis, EvictionCause};
use crate::cli::memory;
use crate::cli::text::{bytes, count};

/// `cases` come with the heaviest first.
pub(super) fn finding(
    cases: &[&FileCase],
    analysis: &Analysis,
    next: &NextCommands,
) -> Option<Finding> {
    let (mut churning, calm): (Vec<_>, Vec<_>) =
        cases.iter().copied().partition(|case| case.is_churning());
    // Files that are each too small to show a pattern may show one together.
    let may_churn = |case: &&FileCase| {
        let (sums, misses) = (&case.history.sums, case.history.sums.reading_misses());
        sums.repeat_misses > Some(misses / 5)
            || sums.evicted > Some(case.weight() / 4)
            || (case.history.resident.is_none() && misses < MIN_MISSES)
    };
    let small = calm.into_iter().filter(may_churn).flat_map(|case| case.files.clone());
    let together = FileCase::new(small.collect(), analysis);
    if together.is_churning() {
        churning.insert(churning.partition_point(|it| it.weight() >= together.weight()), &together);
    }
    let worst = churning.first()?;
    let words = CauseWords::new(worst.cause(), analysis.pressure.limit.as_ref());
    let verdict = verdict(worst, &words, analysis);
    let finding = Finding::of_files("working_set", verdict, &churning, &churning, next);
    Some(Finding { cause: Some(words.name), ..finding })
}

fn verdict(case: &FileCase, words: &CauseWords, analysis: &Analysis) -> Verdict {
    let (history, name, cause) = (&case.history, case.name(), case.cause());
    let misses = case.misses(history.sums.misses);
    let is_certain = case.repeats().is_some()
        || (cause.is_shortage() && case.is_refaulted() && history.sums.evicted > Some(0));
    let (sign, mut evidence) = if let Some(repeats) = case.repeats() {
        ("is read again", format!("{misses}, of which {} or more repeat", count(repeats)))
    } else if let Some(loaded) = case.reloads() {
        let sign = if is_certain { "is read again" } else { "seems to be read again" };
        (sign, format!("{} for {} mapped", case.loaded(loaded), bytes(history.mapped)))
    } else {
        ("leaves as fast as it is read", format!("{misses} in {} mapped", bytes(history.mapped)))
    };
    let (does, place) = (if is_certain { "does" } else { "may" }, words.room.as_deref());
    let sentence = match cause {
        EvictionCause::OnRequest => format!("Pages are evicted on request: {name} {sign}."),
        _ if place.is_none() && is_certain => {
            format!("The working set does not stay in memory: {name} {sign}.")
        }
        _ => format!(
            "The working set {does} not fit {}: {name} {sign}.",
            place.unwrap_or("in memory")
        ),
    };
    if let Some(evicted @ 1..) = history.sums.evicted {
        let how = if case.has_unseen_turnover() { "evicted, by estimate" } else { "seen evicted" };
        evidence += &format!("; {} {how}", bytes(evicted));
    }
    if history.is_advised_random {
        evidence += "; under the advice random, each page takes a miss";
    }
    let mut sentences = vec![evidence + ".", words.remedy.clone()];
    let next = if cause == EvictionCause::OnRequest {
        Next::Cost
    } else {
        sentences.extend(memory::headline(analysis));
        Next::MemoryCurve
    };
    sentences.retain(|sentence| !sentence.is_empty());
    Verdict { is_certain, sentence, evidence: sentences.join(" "), next }
}
