//! The sentences that say how far the numbers of logs can be trusted.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::analysis::{
    Analysis, Audit, AuditCounts, AuditVerdict, By, LogEnd, LogNotes, LogStatus,
};
use crate::cli::text::{bytes, count, counted, duration, printable, share};
use crate::log::Method;
use crate::trace::Header;
use crate::types::NoteKey;

/// The logs' warnings and their other caveats. One that several logs share is given once.
pub fn warnings(analysis: &Analysis) -> Vec<String> {
    let mut found: Vec<(String, String, u64)> = Vec::new();
    let mut places = BTreeMap::new();
    for log in &analysis.logs {
        for caveat in caveats(log) {
            let place = *places.entry(caveat.clone()).or_insert(found.len());
            match found.get_mut(place) {
                Some((_, _, others)) => *others += 1,
                None => found.push((caveat, log.name(), 0)),
            }
        }
    }
    let word = |(caveat, name, others)| match others {
        _ if analysis.logs.len() == 1 => caveat,
        0 => format!("{name}: {caveat}"),
        _ => format!("{name} and {}: {caveat}", counted(others, "other", "others")),
    };
    let unmatched = analysis.files.unmatched().map(|glob| format!("--group {glob} got no file"));
    found.into_iter().map(word).chain(unmatched).collect()
}

/// Lines to show after the numbers, safe for a terminal. The last is the counters' verdict.
pub fn remarks(analysis: &Analysis, max_warnings: usize) -> Vec<String> {
    let mut warnings = warnings(analysis);
    if max_warnings < usize::MAX {
        warnings = without_repeated_reasons(warnings);
    }
    // A line that counts the rest is no shorter than one more warning.
    let shown =
        if warnings.len().saturating_sub(1) > max_warnings { max_warnings } else { warnings.len() };
    let mut remarks: Vec<_> =
        warnings[..shown].iter().map(|text| format!("warning: {}", printable(text))).collect();
    if shown < warnings.len() {
        remarks.push(format!("warning: {} more; see --format json", warnings.len() - shown));
    }
    remarks.extend(notes(analysis));
    let audit = analysis.audit();
    remarks.push(audit_sentence(&audit));
    remarks
}

/// Warnings about several files that give the same reason become one.
fn without_repeated_reasons(warnings: Vec<String>) -> Vec<String> {
    let mut kept: Vec<(String, u64)> = Vec::new();
    let reason =
        |text: &str| Some(text.split_once("no residency for ")?.1.rsplit_once(": ")?.1.to_owned());
    for warning in warnings {
        let own = reason(&warning);
        match kept.iter_mut().find(|(other, _)| own.is_some() && reason(other) == own) {
            Some((_, others)) => *others += 1,
            None => kept.push((warning, 0)),
        }
    }
    let word = |(warning, others): (String, u64)| match warning.rsplit_once(": ") {
        Some((what, why)) if others > 0 => format!("{what} and {} more: {why}", count(others)),
        _ => warning,
    };
    kept.into_iter().map(word).collect()
}

/// What is worth knowing, and is no reason for doubt.
pub fn notes(analysis: &Analysis) -> Vec<String> {
    let mut notes = Vec::new();
    if analysis.by == By::Tag && !analysis.groups.has_names() {
        notes.push("nothing has a tag; record with --labels FILE to name parts of files".into());
    }
    if analysis.by == By::Cgroup && analysis.logs.iter().any(|log| log.notes.scope.is_none()) {
        notes.push("only attach with --cgroup, --unit or --all records cgroups".into());
    }
    if let Some(before @ 1..) = analysis.misses_before() {
        let before = counted(before, "miss", "misses");
        notes.push(format!("not counted: {before} from before the recording began"));
    }
    let is_cut = |notes: &LogNotes| notes.end == Some(LogEnd::Duration) && notes.scope.is_none();
    if analysis.logs.iter().any(|log| is_cut(&log.notes)) {
        notes.push("not counted: what the program did after the recording's --duration".into());
    }
    notes.extend(cached_misses(analysis));
    notes.extend(named_bytes(analysis));
    let audit = analysis.audit();
    notes.extend(kernel_difference(audit.counts));
    notes.extend(audit_explanation(&audit, &analysis.logs));
    notes.iter().map(|text| format!("note: {text}")).collect()
}

fn named_bytes(analysis: &Analysis) -> Option<String> {
    let (named, read) = analysis.named_bytes().filter(|(_, read)| *read > 0)?;
    let how = match analysis.total.loaded.method() {
        Some(Method::Estimated) => "about ",
        Some(Method::LowerBound) if named < read => "at least ",
        _ => "",
    };
    let (part, named, read) = (share(named, read), bytes(named), bytes(read));
    Some(format!("named files account for {how}{named} ({part}) of the {read} read from storage"))
}

/// Why a kernel has counted misses that started no read, if they are a tenth of all or more.
fn cached_misses(analysis: &Analysis) -> Option<String> {
    let total = &analysis.total;
    let cached = total.cached_misses.filter(|&cached| cached > total.misses / 10)?;
    let mut kernels = analysis.logs.iter().filter_map(|log| log.notes.kernel);
    let writes = match kernels.any(|kernel| kernel.cached_misses().warm_writes) {
        true => ", and writes to cached pages",
        false => "",
    };
    let cached = counted(cached, "miss", "misses");
    Some(format!("about {cached} started no read: this kernel counts waits for readahead{writes}"))
}

/// What a reader must know before trusting a log's numbers, gravest first.
fn caveats(log: &LogStatus) -> Vec<String> {
    let mut caveats = Vec::new();
    for copy in &log.copies {
        let place = if *copy == log.path { "it".into() } else { copy.to_string_lossy() };
        caveats.push(format!("{place} holds another copy of this log; each row is counted once"));
    }
    if log.is_reordered {
        caveats.push("rows are out of time order: the log was sorted, or joined to another".into());
    }
    if log.has_repeated_times {
        caveats
            .push("intervals share a time: a spreadsheet rounded it, or rows were copied".into());
    }
    if let Some(line) = log.cut_off_at {
        caveats.push(format!("the log is cut off in line {line}; only whole rows are counted"));
    } else if log.lacks_end() && !log.links.has_hole_after {
        caveats.push("the log has no end: it is still growing, or its recorder died".into());
    }
    if log.lacks_start() {
        caveats.push("the log has no start: its first rows were removed".into());
    }
    if let missing @ 1.. = log.missing_intervals() {
        let missing = counted(missing, "interval", "intervals");
        caveats.push(format!("the log lacks {missing}: rows were removed, and their misses too"));
    }
    if log.links.has_hole_after {
        caveats.push("intervals are missing between this file of the log and the next".into());
    }
    if log.links.lacks_neighbour {
        caveats.push("the log was rotated, and not all of its files are here".into());
    }
    if log.notes.is_partial {
        let why = match log.notes.scope {
            Some(_) => "there were misses that perf did not report",
            None => "a process ended before its last misses were read",
        };
        caveats.push(format!("the total is a lower bound: {why}"));
    }
    if log.lost > 0 {
        let lost = counted(log.lost, "record", "records");
        let fate = if log.is_of_a_cgroup() { "missing" } else { "under [unplaced]" };
        caveats.push(format!(
            "the recorder fell behind and lost {lost}; misses among them are {fate}"
        ));
    }
    if let Some(gap) = log.notes.gap {
        caveats.push(format!(
            "a gap of {} has no rows; its misses are under [unplaced] in the next interval",
            duration(gap)
        ));
    }
    // The end that `--duration` asked for is no surprise, and has a note instead.
    if let Some(why) = log.notes.early_end().filter(|_| log.notes.end != Some(LogEnd::Duration)) {
        caveats.push(format!("the recording ended while the work went on: {why}"));
    }
    if let Some(pids) = &log.notes.alive {
        caveats.push(still_running(pids));
    }
    caveats.extend(log.warnings.iter().cloned());
    if log.further_warnings > 0 {
        caveats.push(format!("{} more in the log's notes", count(log.further_warnings)));
    }
    caveats
}

pub fn still_running(pids: &str) -> String {
    format!("still running when the recording ended: {pids}")
}

/// Why `pgmajfault` differs from the log, if it does by a twentieth or more.
fn kernel_difference(AuditCounts { logged, kernel, .. }: AuditCounts) -> Option<String> {
    let kernel = kernel.filter(|kernel| kernel.abs_diff(logged) > logged / 20)?;
    let by = count(kernel.abs_diff(logged));
    Some(if kernel > logged {
        format!(
            "pgmajfault has {by} more: it comes late, and also counts calls that load pages, such as mlock"
        )
    } else {
        format!(
            "pgmajfault has {by} fewer: it comes late, goes with its cgroup, and leaves out waits for a read under way"
        )
    })
}

/// Why the two counters differ, if they do in a healthy log.
fn audit_explanation(audit: &Audit, logs: &[LogStatus]) -> Option<String> {
    let (counter, task) = audit.counts.counter.zip(audit.counts.task)?;
    if audit.verdict != AuditVerdict::Agree {
        return None;
    }
    if let more @ 1.. = audit.counts.logged.saturating_sub(counter.max(task)) {
        let more = count(more);
        return Some(format!(
            "perf did not see {more} that task accounting did, and a process ended before it was read"
        ));
    }
    if counter == task {
        return None;
    }
    let by = count(counter.abs_diff(task));
    Some(if counter > task {
        format!("task accounting saw {by} fewer, as when a process ends before it is read")
    } else if logs.iter().any(|log| log.notes.user_faults_only) {
        format!("perf saw {by} fewer: unprivileged, it is blind to faults inside system calls")
    } else {
        format!("perf saw {by} fewer: it is blind to some faults inside system calls")
    })
}

pub fn audit_sentence(audit: &Audit) -> String {
    let AuditCounts { logged, counter, task, kernel, .. } = audit.counts;
    let lead = match audit.verdict {
        AuditVerdict::Agree => "Counters agree",
        AuditVerdict::Disagree => "Counters DISAGREE",
        AuditVerdict::Unsettled => "Counters not settled yet",
        AuditVerdict::Unchecked if task.is_some() => "No cross-check without perf",
        AuditVerdict::Unchecked => "No cross-check",
    };
    let mut sentence = format!("{lead}: {} logged", count(logged));
    for (misses, source) in [(counter, "perf"), (task, "task accounting"), (kernel, "pgmajfault")] {
        if let Some(misses) = misses {
            sentence += &format!(", {} by {source}", count(misses));
        }
    }
    sentence + "."
}

/// A warning, if a trace cannot be of these logs.
pub fn doubt_of_trace(analysis: &Analysis, trace: &Header) -> Option<String> {
    let identity = trace.notes.iter().find(|(key, _)| key == NoteKey::Recording.as_str());
    let identities: Option<Vec<_>> =
        analysis.logs.iter().map(|log| log.notes.recording.as_ref()).collect();
    if let Some(((_, identity), identities)) = identity.zip(identities) {
        return (!identities.contains(&identity))
            .then(|| "the trace is of another recording than the log".into());
    }
    let ((start, end), began) = (analysis.span?, Duration::from_nanos(trace.began_ns));
    // A log begins at the multiple of its interval before the recording does.
    (began + Duration::from_secs(1) < start || end < began)
        .then(|| "the trace began outside the log's time; is it of this recording?".into())
}
