//! Records a real process that reads a cold file, and holds the log against `getrusage`.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::ProbeStatus::{Broken, Limited, Skipped, Works};
use super::test_file::TestFile;
use super::{ProbeContext, ProbeResult};
use crate::log::{Kind, Method, Reader};
use crate::sys::exercise;
use crate::sys::own_process::is_statically_linked;

/// What the recorded process does. Returns the line that it is to print.
pub fn touch_and_count(path: &Path) -> io::Result<String> {
    let misses = exercise::touch_every_page(&File::open(path)?)?;
    Ok(format!("{misses} {}", fs::read_dir("/proc/self/task")?.count()))
}

pub(super) fn under_run(context: &ProbeContext) -> ProbeResult {
    let mut command = without_settings(context.command);
    command.args(["run", "--quiet", "--"]).arg(context.command);
    record_and_compare(context, command)
}

pub(super) fn preloaded(context: &ProbeContext) -> ProbeResult {
    match &context.library {
        Ok(library) => {
            let mut command = without_settings(context.command);
            if is_statically_linked() {
                if crate::cli::preloadable::is_static("/bin/sh".as_ref()) {
                    return ProbeResult::new(Skipped, "needs a program that loads libraries");
                }
                // It loads no library, so a shell starts the recording and waits for its end.
                command = without_settings("/bin/sh".as_ref());
                command.args(["-c", r#""$0" "$@"; exit"#]).arg(context.command);
            }
            command.env("LD_PRELOAD", library);
            record_and_compare(context, command)
        }
        Err(why) => ProbeResult::new(Limited, why).losing(
            "LD_PRELOAD; and under run, advice and the first moments of each mapping",
            ["set XDG_CACHE_HOME to a folder of yours that is not mounted noexec"],
        ),
    }
}

#[derive(Default)]
struct RecordedCounts {
    /// By the process's own `getrusage`.
    misses: u64,
    threads: u64,
    on_file: u64,
    on_check: u64,
    is_estimated: bool,
    has_residency: bool,
    /// Neither perf nor the library could report the process's mappings.
    is_total_only: bool,
}

fn without_settings(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.as_bytes().starts_with(b"FAULTMAP_") || name == "LD_PRELOAD" {
            command.env_remove(name);
        }
    }
    command
}

fn record_and_compare(context: &ProbeContext, command: Command) -> ProbeResult {
    let Ok(test_file) = &context.test_file else {
        return ProbeResult::new(Skipped, "needs a folder");
    };
    match record(test_file, command) {
        Ok(counts) => compare(&counts),
        Err(why) => ProbeResult::new(Broken, format!("the recording failed: {why}")),
    }
}

fn record(
    test_file: &TestFile,
    mut command: Command,
) -> Result<RecordedCounts, Box<dyn std::error::Error>> {
    let log = test_file.folder.join("log.csv");
    let _ = fs::remove_file(&log);
    test_file.evict()?;
    // One interval, so that the comparison does not depend on where a boundary falls.
    command.env("FAULTMAP_LOG", "log.csv").env("FAULTMAP_INTERVAL", "24h");
    command.current_dir(&test_file.folder).args(["doctor", "--touch"]).arg(&test_file.path);
    let output = command.stdin(Stdio::null()).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<u64> =
        printed.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let (&[misses, threads], true) = (&numbers[..], output.status.success() && log.exists()) else {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{}, {:?}", output.status, errors.trim()).into());
    };
    let (mut counts, mut is_whole) =
        (RecordedCounts { misses, threads, ..RecordedCounts::default() }, false);
    for row in Reader::open(&log)? {
        let row = row?;
        is_whole = row.split_note().is_some_and(|(key, _)| key == "end");
        counts.is_total_only |= is_statically_linked() && row.split_note() == Some(("perf", "off"));
        counts.is_estimated |= row.method == Some(Method::Estimated);
        if row.kind == Kind::Check {
            counts.on_check += row.misses.unwrap_or(0);
        } else if row.path.as_deref().is_some_and(|path| path.ends_with("/cold")) {
            counts.on_file += row.misses.unwrap_or(0);
            counts.has_residency |= row.loaded.is_some();
        }
    }
    if is_whole { Ok(counts) } else { Err("its log has no end".into()) }
}

fn compare(counts: &RecordedCounts) -> ProbeResult {
    let RecordedCounts { misses, threads, on_file, on_check, is_estimated, .. } = *counts;
    let lacks_evidence =
        (counts.is_total_only && on_file != misses) || (is_estimated && !counts.has_residency);
    let method = if is_estimated { "estimated" } else { "exact" };
    let seen = format!("{on_file} of {misses} misses on the cold file ({method})");
    if misses == 0 {
        ProbeResult::new(Skipped, "recording works, but the file did not miss")
    } else if lacks_evidence && on_file + on_check >= misses {
        ProbeResult::new(Limited, format!("{seen}; the check row has the rest"))
    } else if on_file != misses {
        ProbeResult::new(Broken, seen)
    } else if threads > 1 {
        ProbeResult::new(Limited, format!("{seen}, but no recorder process could start")).losing(
            "child processes, and the last interval after a crash: threads in the program record",
            ["use `faultmap run`", "allow clone, execve and memfd_create in the sandbox"],
        )
    } else {
        ProbeResult::new(Works, format!("{seen}, by a recorder process"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_is_off_by_one_is_a_failure() {
        for (on_file, on_check, status) in [(511, 1, Broken), (512, 0, Works), (513, 0, Broken)] {
            let counts = RecordedCounts {
                misses: 512,
                threads: 1,
                on_file,
                on_check,
                ..RecordedCounts::default()
            };
            assert_eq!(compare(&counts).status, status);
        }
    }
}
