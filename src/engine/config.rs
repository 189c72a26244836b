//! A recording's settings, from flags or from the environment.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Error, Rules};
use crate::output::rotation::Limits;
use crate::types::{Detail, Pid};

/// A recording's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// The log's path, in which `%p` stands for the first process's id.
    pub log: Option<PathBuf>,
    /// Advice for the preloaded library to give.
    pub advise: Option<Rules>,
    /// A labels file.
    pub labels: Option<PathBuf>,
    /// The length of an interval: a value that [`parse_interval`] accepts.
    pub interval: Duration,
    /// Leaves out the rows of regions in which nothing happened.
    pub changes_only: bool,
    /// If false, behaves as if perf were denied.
    pub perf: bool,
    /// For the preloaded library: records on threads inside the program.
    pub in_process: bool,
    /// Times each fault.
    pub stalls: bool,
    /// Which faults are recorded.
    pub faults: Faults,
    /// The trace's path, in which `%p` stands for the first process's id.
    pub trace: Option<PathBuf>,
    /// Gives each fault in the trace its call stack.
    pub stacks: bool,
    /// Follows first touches and writes.
    pub touches: bool,
    /// Also samples the files that the program holds open and does not map.
    pub reads: bool,
    /// Estimates the misses that more memory would remove.
    pub memory: bool,
    /// Where to serve Prometheus metrics: a port, or a host and a port.
    pub metrics: Option<String>,
    /// The size at which the log is rotated, if one was asked for. `u64::MAX` is never.
    pub rotate: Option<u64>,
    /// How many rotated files are kept.
    pub keep: usize,
}

/// Which faults are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Faults {
    /// Only misses.
    #[default]
    Major,
    /// Minor faults too.
    All,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            log: Some("faultmap.%p.csv".into()),
            advise: None,
            labels: None,
            interval: Duration::from_secs(1),
            changes_only: false,
            perf: true,
            in_process: false,
            stalls: false,
            faults: Faults::Major,
            trace: None,
            stacks: false,
            touches: false,
            reads: false,
            memory: false,
            metrics: None,
            rotate: None,
            keep: 10,
        }
    }
}

impl Config {
    /// Reads the `FAULTMAP_` variables. One that is empty counts as not set.
    pub fn from_environment() -> Result<Self, Error> {
        let default = Self::default();
        Ok(Self {
            log: variable("FAULTMAP_LOG").map(PathBuf::from).or(default.log),
            advise: parsed("FAULTMAP_ADVISE", str::parse)?,
            labels: variable("FAULTMAP_LABELS").map(PathBuf::from),
            interval: parsed("FAULTMAP_INTERVAL", parse_interval)?.unwrap_or(default.interval),
            changes_only: parsed("FAULTMAP_CHANGES_ONLY", parse_switch)?
                .unwrap_or(default.changes_only),
            perf: parsed("FAULTMAP_PERF", parse_switch)?.unwrap_or(default.perf),
            in_process: parsed("FAULTMAP_IN_PROCESS", parse_switch)?.unwrap_or(default.in_process),
            stalls: parsed("FAULTMAP_STALLS", parse_switch)?.unwrap_or(default.stalls),
            faults: parsed("FAULTMAP_FAULTS", parse_faults)?.unwrap_or(default.faults),
            trace: variable("FAULTMAP_TRACE").map(PathBuf::from),
            stacks: parsed("FAULTMAP_STACKS", parse_switch)?.unwrap_or(default.stacks),
            touches: parsed("FAULTMAP_TOUCHES", parse_switch)?.unwrap_or(default.touches),
            reads: parsed("FAULTMAP_READS", parse_switch)?.unwrap_or(default.reads),
            memory: parsed("FAULTMAP_MEMORY", parse_switch)?.unwrap_or(default.memory),
            metrics: parsed("FAULTMAP_METRICS", |text| Ok(text.into()))?,
            rotate: parsed("FAULTMAP_ROTATE", parse_rotate)?,
            keep: parsed("FAULTMAP_KEEP", parse_keep)?.unwrap_or(default.keep),
        })
    }

    /// Refuses settings that do not go together.
    pub fn check(&self) -> Result<(), Error> {
        let refuse =
            |name, value: String, why: &str| Err(Error::Setting { name, value, why: why.into() });
        let refuse_stacks = |why| refuse("stacks", "on".into(), why);
        if self.stacks && !cfg!(feature = "stacks") {
            return refuse_stacks(
                "this build has no unwinder; turn on faultmap's cargo feature `stacks`",
            );
        }
        if self.stacks && !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return refuse_stacks(
                "stacks are unwound only on x86-64 and aarch64; record without them",
            );
        }
        match &self.trace {
            None if self.stacks => {
                refuse_stacks("stacks are kept in the trace, so name one (--trace, FAULTMAP_TRACE)")
            }
            Some(trace) if self.log.as_ref() == Some(trace) => {
                refuse("trace", trace.display().to_string(), "that is the log; name another file")
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits { bytes: self.rotate.unwrap_or(1 << 30), keep: self.keep }
    }

    pub(crate) fn detail(&self) -> Detail {
        let minor_faults = self.faults == Faults::All;
        Detail {
            minor_faults,
            stalls: self.stalls,
            stacks: self.stacks,
            touches: self.touches,
            thread_names: self.trace.is_some(),
            ..Detail::default()
        }
    }
}

/// Puts the process's id in place of each `%p`.
pub(crate) fn with_pid(path: &Path, pid: Pid) -> PathBuf {
    let (mut rest, mut path) = (path.as_os_str().as_bytes(), Vec::new());
    while let Some(at) = rest.windows(2).position(|pair| pair == b"%p") {
        path.extend([&rest[..at], pid.to_string().as_bytes()].concat());
        rest = &rest[at + 2..];
    }
    OsString::from_vec([&path, rest].concat()).into()
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn parsed<T>(name: &'static str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, Error> {
    let value = variable(name).map(|value| value.to_string_lossy().into_owned());
    value.map(|value| parse(&value).map_err(|why| Error::Setting { name, value, why })).transpose()
}

fn parse_switch(text: &str) -> Result<bool, String> {
    crate::types::switch(text.as_bytes()).ok_or("use 1 or on, or 0 or off".into())
}

/// Reads a size such as `64K`, `100MB` or `1.5GiB`, in powers of 1024; or `off`.
pub fn parse_rotate(text: &str) -> Result<u64, String> {
    let text: String = text.split_whitespace().collect();
    if text.eq_ignore_ascii_case("off") {
        return Ok(u64::MAX);
    }
    // The 0 is for `.5G`.
    match parse_size::Config::new().with_binary().parse_size(format!("0{text}")) {
        Ok(bytes @ 4096..) => Ok(bytes),
        Err(parse_size::Error::PosOverflow) => Ok(u64::MAX),
        _ => Err("give a size of 4K or more, such as 100M or 1G, or off".into()),
    }
}

/// Reads how many rotated files to keep.
pub fn parse_keep(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| *count > 0)
        .ok_or("give a number of files, from 1 up".into())
}

/// Reads `major` or `all`.
pub fn parse_faults(text: &str) -> Result<Faults, String> {
    match &*text.trim().to_ascii_lowercase() {
        "major" => Ok(Faults::Major),
        "all" => Ok(Faults::All),
        _ => Err("use major or all".into()),
    }
}

/// Reads a duration such as `250ms`, `1.5s`, `5m` or `2h`. A bare number is seconds.
///
/// `humantime` refuses `2`, `.5s` and `1.s`, and takes `1M` for a month.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit_millis = match unit.trim_start() {
        "ms" | "msec" => Some(1.0),
        "" | "s" | "sec" | "secs" | "second" | "seconds" => Some(1e3),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60e3),
        "h" | "hour" | "hours" => Some(3600e3),
        _ => None,
    };
    match number.parse::<f64>().ok().zip(unit_millis).map(|(number, unit)| number * unit) {
        Some(millis) if millis < 1e12 && (millis - millis.round()).abs() < 1e-6 => {
            Ok(Duration::from_millis(millis.round() as u64))
        }
        _ => Err("give a time in whole milliseconds, such as 250ms, 1.5s, 5m or 2h".into()),
    }
}

/// Reads a duration that can be an interval.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    parse_duration(text).and_then(checked_interval)
}

pub(crate) fn checked_interval(interval: Duration) -> Result<Duration, String> {
    let is_whole = interval.subsec_nanos().is_multiple_of(1_000_000);
    if is_whole && (10..=86_400_000).contains(&interval.as_millis()) {
        return Ok(interval);
    }
    Err("an interval is a whole number of milliseconds, from 10ms to 24h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_in_powers_of_1024_however_they_are_spelled() {
        for text in ["524288", "524288B", "512k", "512KB", " 512\tKiB ", "512.K", "0.5m", ".5MiB"] {
            assert_eq!(parse_rotate(text), Ok(512 * 1024), "{text}");
        }
        for text in ["OFF", "99999999T"] {
            assert_eq!(parse_rotate(text), Ok(u64::MAX), "{text}");
        }
        for text in ["", "G", "4095", "-1G", "1,5G", "1.2.3G", "1X"] {
            assert!(parse_rotate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_may_lack_a_unit_or_a_digit_beside_the_point() {
        for text in ["30", "30.s", "30 Seconds", "30000ms", ".5M", "0.5min"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(30)), "{text}");
        }
    }
}
