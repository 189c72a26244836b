//! Checks what a whole log can show of the format's seven rules. Every log read is checked.

use std::collections::{BTreeMap, HashSet};

use super::{Log, MIB, Row};

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($why:tt)+) => {
        if !$holds {
            return Err(format!($($why)+));
        }
    };
}

const SUMMABLE: [&str; 14] = [
    "misses",
    "loaded",
    "evicted",
    "repeat_misses",
    "minor_faults",
    "fault_us",
    "stall_us",
    "touched",
    "written",
    "counter_misses",
    "task_misses",
    "read_bytes",
    "lost",
    "ended",
];

pub(super) fn check(log: &Log) -> Verdict {
    // Rule 6 comes first, since a log that is not whole breaks the others too.
    written_in_order_to_the_end(log).map_err(|why| format!("rule 6: {why}"))?;
    cells_fit_their_rows(log).map_err(|why| format!("columns: {why}"))?;
    one_check_row_per_interval(log).map_err(|why| format!("rule 1: {why}"))?;
    misses_add_up(log).map_err(|why| format!("rule 2: {why}"))?;
    regions_have_rows_when_due(log).map_err(|why| format!("rule 3: {why}"))?;
    one_row_per_part(log).map_err(|why| format!("rule 4: {why}"))?;
    folded_rows_name_their_file(log).map_err(|why| format!("rule 5: {why}"))?;
    text_is_guarded(log).map_err(|why| format!("rule 7: {why}"))
}

fn cells_fit_their_rows(log: &Log) -> Verdict {
    require!(log.notes("format") == ["1"], "there must be one note format=1");
    require!(log.notes("interval").len() == 1, "there must be one note interval=");
    for row in log.iter() {
        if row.raw("kind") == "note" {
            require!(row.raw("note").contains('='), "not key=value: {row:?}");
            require!(SUMMABLE.iter().all(|c| row.raw(c).is_empty()), "a note counts: {row:?}");
        } else if row.raw("kind") == "read" {
            require!(SUMMABLE.iter().all(|c| row.raw(c).is_empty()), "a read row counts: {row:?}");
            require!(row.number("read_resident") <= row.number("read_size"), "size: {row:?}");
        } else if row.is_region() {
            let method = row.raw("method");
            require!(["exact", "lower_bound", "estimated"].contains(&method), "method: {row:?}");
            require!(row.number("repeat_misses") <= row.number("misses"), "repeats: {row:?}");
            require!(["", "1"].contains(&row.raw("ended")), "ended: {row:?}");
            for (part, whole) in [("resident", "size"), ("file_resident", "file_mapped")] {
                // A page goes by its first byte, so a part of pages can hold more than its size.
                let limit = row.number(whole).filter(|bytes| bytes.is_multiple_of(super::page()));
                require!(
                    limit.is_none() || row.number(part) <= limit,
                    "{part} exceeds {whole}: {row:?}"
                );
            }
        } else {
            require!(row.raw("kind") == "check", "unknown kind: {row:?}");
            require!(row.raw("path") == "[unplaced]", "path: {row:?}");
        }
    }
    Ok(())
}

fn one_check_row_per_interval(log: &Log) -> Verdict {
    let (interval, checks) = (log.interval(), log.checks());
    let times: HashSet<_> = checks.iter().map(Row::time).collect();
    for row in log.iter() {
        require!(row.time().as_nanos() % interval.as_nanos() == 0, "off the grid: {row:?}");
        let decimals = row.raw("time").contains('.');
        require!(!decimals || interval.subsec_nanos() != 0, "needless decimals: {row:?}");
        require!(times.contains(&row.time()), "no check row at the time of {row:?}");
    }
    for row in checks.iter() {
        require!(row.raw("misses").parse::<u64>().is_ok(), "misses is no count: {row:?}");
    }
    let gaps = log.filter(|row| row.raw("note").starts_with("gap="));
    for pair in checks.windows(2) {
        let (before, after) = (pair[0].time(), pair[1].time());
        let excused =
            after > before && gaps.iter().any(|gap| [before, after].contains(&gap.time()));
        require!(after == before + interval || excused, "not consecutive: {pair:#?}");
    }
    Ok(())
}

fn misses_add_up(log: &Log) -> Verdict {
    let (misses, checks) = (log.misses(), log.checks());
    let (counter, task) = (checks.sum("counter_misses"), checks.sum("task_misses"));
    require!(misses >= counter, "{misses} misses, but perf counted {counter}");
    match log.notes("total")[..] {
        // A cgroup or the host has no task accounting.
        [_] if log.note("scope").is_some() => require!(misses == counter, "{misses} of {counter}"),
        ["exact"] => require!(misses == task, "{misses} misses, but the kernel counted {task}"),
        ["partial"] => require!(misses >= task, "{misses} misses, but {task} were accounted"),
        ref totals => return Err(format!("the notes total= are {totals:?}")),
    }
    Ok(())
}

/// The log does not say whether `--changes-only` was on, nor which files were executables. So this
/// checks that a large region has a row in every interval if any region has an idle row.
fn regions_have_rows_when_due(log: &Log) -> Verdict {
    let mut regions = BTreeMap::<u64, Vec<&Row>>::new();
    for row in log.iter() {
        if let Some(region) = row.number("region") {
            regions.entry(region).or_default().push(row);
        }
    }
    for rows in regions.values() {
        let (first, last) = (rows[0], rows[rows.len() - 1]);
        for row in rows {
            require!(row.raw("pid") == first.raw("pid"), "a number is reused: {first:?}, {row:?}");
            let early_end = row.raw("ended") == "1" && row.time() != last.time();
            require!(!early_end, "{last:?} follows the region's end");
        }
        if first.raw("kind") == "anon" || is_library(first) {
            let mut opening = rows.iter().take_while(|row| row.time() == first.time());
            let has_cause = |row: &&Row| {
                let mut counts =
                    ["misses", "minor_faults", "touched", "written", "populate_us", "stall_us"]
                        .into_iter();
                !row.raw("tag").is_empty() || counts.any(|c| row.later_number(c) > Some(0))
            };
            require!(opening.any(has_cause), "a row before the first miss: {first:?}");
        }
    }

    let is_large = |row: &&Row| {
        let is_data = row.raw("kind") == "file" && !is_library(row) && !is_executable(row);
        is_data && row.number("size") >= Some(MIB)
    };
    let steady: Vec<_> = regions.values().filter(|rows| rows.iter().all(is_large)).collect();
    let idles = steady.iter().any(|rows| rows.windows(2).any(|pair| repeats(pair[0], pair[1])));
    let crowded = regions.values().filter(|rows| rows.iter().any(competes)).count() > 32;
    if idles && !crowded && log.note("gap").is_none() {
        let interval = log.interval();
        for pair in steady.iter().flat_map(|rows| rows.windows(2)) {
            require!(pair[1].time() <= pair[0].time() + interval, "no row between {pair:#?}");
        }
    }
    Ok(())
}

/// Whether a row's part competes for the 32 rows that every interval has.
fn competes(row: &&Row) -> bool {
    !row.raw("tag").is_empty() || row.number("size") >= Some(MIB)
}

/// Whether `row` says nothing that the region's previous row did not.
fn repeats(previous: &Row, row: &Row) -> bool {
    let levels = ["tag", "resident", "address", "size", "advice", "file_mapped", "file_resident"];
    let sums = SUMMABLE.iter().chain(&["populate_us", "read_loaded"]);
    sums.into_iter().all(|column| row.later_number(column).unwrap_or(0) == 0)
        && row.later_number("least_resident") == previous.later_number("least_resident")
        && levels.iter().all(|column| row.raw(column) == previous.raw(column))
}

fn is_library(row: &Row) -> bool {
    row.raw("path").ends_with(".so") || row.raw("path").contains(".so.")
}

fn is_executable(row: &Row) -> bool {
    row.raw("path").contains("/bin/")
}

fn one_row_per_part(log: &Log) -> Verdict {
    let mut seen = HashSet::new();
    for row in log.iter().filter(|row| !row.raw("region").is_empty()) {
        let part = (row.time(), row.raw("region"), row.raw("tag"));
        require!(seen.insert(part), "a second row in one interval: {row:?}");
    }
    Ok(())
}

fn folded_rows_name_their_file(log: &Log) -> Verdict {
    for row in log.iter().filter(|row| row.is_region() && row.raw("region").is_empty()) {
        require!(!row.raw("path").is_empty() && !row.raw("pid").is_empty(), "nameless: {row:?}");
    }
    Ok(())
}

fn written_in_order_to_the_end(log: &Log) -> Verdict {
    let ends = log.last().is_some_and(|row| row.raw("note").starts_with("end="));
    require!(ends && log.notes("end").len() == 1, "the last row is {:?}", log.last());
    for pair in log.windows(2) {
        require!(pair[0].time() <= pair[1].time(), "an interval in pieces: {pair:#?}");
    }
    Ok(())
}

fn text_is_guarded(log: &Log) -> Verdict {
    for row in log.iter() {
        for column in ["process", "path", "tag", "advice", "note"] {
            let risky = row.text(column).starts_with(['=', '+', '-', '@', '\'', '\t', '\r']);
            require!(risky == row.raw(column).starts_with('\''), "{column} in {row:?}");
        }
    }
    Ok(())
}
