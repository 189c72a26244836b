//! When a file has a problem, and how to say so without claiming more than the log shows.
//!
//! A file that fits `working_set` gets neither `page_at_a_time` nor `cold_start`, and one that fits
//! `populate` does not get `cold_start`. One that was prefetched, locked or advised `random` does not get `readahead`.
//!
//! Advice can multiply what a program reads, so none rests on an estimate.

use super::next::NextCommands;
use super::{Finding, MIN_BYTES, MIN_MISSES};
use crate::analysis::{Analysis, FileHistory, FileSet, Sums, combine};
use crate::cli::logs::columns::qualifier;
use crate::cli::text::{bytes, count, counted, keep_end, micros, share};
use crate::log::Method;

/// Calls that load nothing are worth a finding if they take this many microseconds.
const LONG_POPULATE_US: u64 = 100_000;
/// No Linux has smaller pages.
const MIN_PAGE_SIZE: u64 = 4096;
/// A sentence names a file by this much of its path's end.
const NAME_WIDTH: usize = 40;

pub(super) type FindingRule = fn(&FileCase) -> Option<Finding>;

/// A file or a group, to be judged.
pub(super) struct FileCase<'a> {
    files: &'a FileSet<'a>,
    history: FileHistory,
    page_size: Option<u64>,
    /// Bytes that the whole recording read from storage, and that no file was seen to load.
    unexplained_reads: Option<u64>,
    /// Of the whole recording.
    total_cost: u64,
    next: &'a NextCommands<'a>,
}

impl<'a> FileCase<'a> {
    pub fn new(files: &'a FileSet, analysis: &Analysis, next: &'a NextCommands) -> Self {
        let mut history = FileHistory::default();
        for (_, member) in &files.members {
            history.merge(member);
        }
        if analysis.has_holes() {
            history.sums.method = combine(history.sums.method, Method::LowerBound);
        }
        let page_size = analysis.common_note(|notes| notes.page_size);
        let unexplained_reads = analysis.named_bytes().map(|(named, read)| read - named);
        Self {
            files,
            history,
            page_size,
            unexplained_reads,
            total_cost: analysis.total.cost(),
            next,
        }
    }

    /// The bytes that it made the program wait for, as nearly as is known.
    pub fn weight(&self) -> u64 {
        self.history.sums.weight(self.page_size.unwrap_or(1))
    }

    fn name(&self) -> String {
        keep_end(self.files.name, NAME_WIDTH)
    }

    fn is_estimated(&self) -> bool {
        self.history.sums.method == Method::Estimated
    }

    fn misses(&self, misses: u64) -> String {
        format!("{}{}", qualifier(self.history.sums.method), counted(misses, "miss", "misses"))
    }

    fn loaded(&self, loaded: u64) -> String {
        let method = self.history.sums.loaded.method().unwrap_or_default();
        format!("{}{} loaded", qualifier(method), bytes(loaded))
    }

    /// Whether pages came and went between two samples.
    fn has_unseen_turnover(&self) -> bool {
        self.history.sums.has_turnover
    }

    /// Whether pages may have been read more than once, going by what was measured alone.
    fn may_be_reread(&self) -> bool {
        let sums = &self.history.sums;
        let slack = Some(sums.loaded.sum.unwrap_or(0) / 4);
        self.has_unseen_turnover() || sums.evicted > slack || self.unexplained_reads > slack
    }

    fn finding(&self, kind: &'static str, is_certain: bool, texts: [String; 3]) -> Option<Finding> {
        let [sentence, mut evidence, next] = texts;
        evidence[..1].make_ascii_uppercase();
        let paths = vec![self.files.name.into()];
        Some(Finding { kind, is_certain, paths, sentence, evidence, next })
    }

    fn repeats(&self) -> Option<u64> {
        let sums = &self.history.sums;
        sums.repeat_misses.filter(|&repeats| repeats >= MIN_MISSES.max(sums.reading_misses() / 5))
    }

    /// Readahead can bring evicted pages back with hardly a miss, and without perf none is a repeat.
    fn reloads(&self) -> Option<u64> {
        let FileHistory { sums, mapped, .. } = &self.history;
        let (loaded, evicted) = sums.loaded.sum.zip(sums.evicted)?;
        let is_reloaded = *mapped > 0 && loaded / 3 >= mapped / 2 && evicted >= loaded / 4;
        (is_reloaded && evicted >= MIN_BYTES).then_some(loaded)
    }

    /// The microseconds in calls that load it, if they are a fifth of all the time lost.
    fn populate_time(&self) -> Option<u64> {
        let sums = &self.history.sums;
        let is_long =
            sums.loaded.sum >= Some(MIN_BYTES) || sums.populate_us() >= Some(LONG_POPULATE_US);
        // Its own misses may be inside those calls, and are then no further cost.
        let own_misses = if sums.stall.is_some() { 0 } else { sums.cost() - sums.lost_us()? };
        let others = self.total_cost.saturating_sub(own_misses);
        sums.populate_us().filter(|time| is_long && *time >= (others / 5).max(1))
    }

    /// Whether samples of its cache show what was loaded, and not only the bytes that the program read.
    fn is_sampled(&self) -> bool {
        self.history.is_sampled || self.history.sums.loaded.method() == Some(Method::Exact)
    }

    fn is_churning(&self) -> bool {
        self.repeats().or(self.reloads()).is_some()
    }
}

pub(super) fn working_set(case: &FileCase) -> Option<Finding> {
    let (sums, name) = (&case.history.sums, case.name());
    let (sentence, mut evidence) = match case.repeats() {
        Some(repeats) => (
            format!("The working set does not stay in memory: {name} is read again."),
            format!("{}, of which {} or more repeat", case.misses(sums.misses), count(repeats)),
        ),
        None => (
            format!("The working set may not fit in memory: {name} seems to be read again."),
            format!("{} for {} mapped", case.loaded(case.reloads()?), bytes(case.history.mapped)),
        ),
    };
    if let Some(evicted @ 1..) = sums.evicted {
        let how = if case.has_unseen_turnover() { "evicted, by estimate" } else { "seen evicted" };
        evidence += &format!("; {} {how}", bytes(evicted));
    }
    let texts = [sentence, evidence + ".", case.next.cost()];
    case.finding("working_set", case.repeats().is_some(), texts)
}

pub(super) fn page_at_a_time(case: &FileCase) -> Option<Finding> {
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
    let (why, advice) = match history.is_advised_random {
        true => ("; the advice random turns readahead off", "normal"),
        false => ("", "willneed"),
    };
    let next = match case.unexplained_reads {
        None if case.is_estimated() => case.next.doctor(),
        _ => case.next.advise(case.files, advice),
    };
    let pages = counted(history.mapped.div_ceil(page), "mapped page", "mapped pages");
    let texts = [
        format!("Most of {} {verb} read a page at a time.", case.name()),
        format!("{} for {pages}{why}.", case.misses(misses)),
        next,
    ];
    case.finding("page_at_a_time", is_certain, texts)
}

pub(super) fn populate(case: &FileCase) -> Option<Finding> {
    let (time, name) = (micros(case.populate_time()?), case.name());
    let calls = "in mmap with MAP_POPULATE, mlock or madvise";
    let texts = match case.history.sums.loaded.sum {
        Some(loaded @ MIN_BYTES..) => [
            format!("The program waited {time} for {name} to be loaded in advance."),
            format!("{} {calls}, whether or not it is used.", case.loaded(loaded)),
            case.next.try_warm(case.files),
        ],
        _ => [
            format!("The program waited {time} for {name} to be mapped in advance."),
            format!("Little was seen to be read {calls}, so the time may be that of page tables."),
            case.next.by_time(),
        ],
    };
    case.finding("populate", true, texts)
}

pub(super) fn readahead(case: &FileCase) -> Option<Finding> {
    let (history, name) = (&case.history, case.name());
    let (Sums { method, touches, .. }, misses) = (history.sums, history.sums.reading_misses());
    let loaded = history.sums.loaded.sum.filter(|&loaded| loaded >= MIN_BYTES)?;
    // An executable has only a share of the bytes read, and takes no advice either.
    let is_share =
        history.sums.loaded.method() == Some(Method::Estimated) && !case.has_unseen_turnover();
    if history.is_prefetched || history.is_advised_random || is_share {
        return None;
    }
    let next = case.next.advise(case.files, "random");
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
            return case.finding("readahead", true, [sentence, evidence, next]);
        } else if unused.method() == Some(Method::Exact) {
            return None;
        }
    }
    // A scan also loads much for each miss, but leaves little out. An estimate of misses is itself
    // made from what was loaded, so it says nothing here.
    let each = loaded / misses.max(1);
    let is_sparse = loaded < history.mapped / 4 * 3 || case.repeats().is_some();
    if method != Method::Exact || misses < MIN_MISSES || each / 8 < case.page_size? || !is_sparse {
        return None;
    }
    let texts = [
        format!("Readahead may load more of {name} than is used."),
        format!(
            "{} for each of {}; only an exact --touches shows how much is used.",
            case.loaded(each),
            case.misses(misses)
        ),
        next,
    ];
    case.finding("readahead", false, texts)
}

pub(super) fn cold_start(case: &FileCase) -> Option<Finding> {
    let cold = case.history.cold();
    // Misses that brought in next to nothing were not on new pages, whatever else they were.
    let least = cold.misses.saturating_mul(case.page_size.unwrap_or(MIN_PAGE_SIZE) / 4);
    let is_many = cold.misses >= MIN_MISSES && cold.loaded.is_none_or(|loaded| loaded >= least);
    // Estimated misses, with no residency to bear them out, may as well be those of thrashing.
    let is_unfounded = case.is_estimated()
        && (cold.loaded.is_none() || cold.loaded > Some(case.history.mapped) && !case.is_sampled());
    let is_explained = case.is_churning() || case.populate_time().is_some();
    if !(is_many || cold.loaded >= Some(MIN_BYTES)) || is_unfounded || is_explained {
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
    case.finding("cold_start", is_certain, [sentence, evidence + ".", case.next.warm(case.files)])
}
