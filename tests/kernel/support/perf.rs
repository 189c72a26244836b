//! `perf record` as a second opinion: its samples, placed by its own mapping records.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;

use super::{Lab, unsupported};

/// One recording by perf, in a case's folder.
pub struct Perf<'a>(&'a Lab);

impl<'a> Perf<'a> {
    /// Checks that the case's user can use perf, or says that the host cannot support the test.
    pub fn new(lab: &'a Lab) -> Option<Self> {
        let probe = lab.command("perf").args(["stat", "-e", "major-faults", "true"]).output();
        if probe.is_ok_and(|output| output.status.success()) {
            return Some(Self(lab));
        }
        unsupported("perf is not installed, or kernel.perf_event_paranoid is above 2");
        None
    }

    /// The words to put before a command, for [`super::Launch::under`].
    pub fn record(&self) -> impl Iterator<Item = &'static str> + use<> {
        // The flags after `perf.data` only make perf start and stop sooner.
        "perf record -e major-faults -c1 -d -o perf.data -BN --no-bpf-event --".split(' ')
    }

    /// The misses of each file, in all processes. A mapping inherited by `fork` is not followed.
    pub fn misses_by_file(&self) -> BTreeMap<PathBuf, u64> {
        self.offsets_by_file().into_iter().map(|(path, all)| (path, all.len() as u64)).collect()
    }

    /// Where in its file each of those misses was.
    pub fn offsets_by_file(&self) -> BTreeMap<PathBuf, Vec<u64>> {
        let mut script = self.0.command("perf");
        script.args(["script", "-i", "perf.data", "-F", "pid,addr"]);
        script.args(["--show-mmap-events", "--show-lost-events"]);
        let events = self.0.spawn(&mut script).wait().success().stdout;

        let mut mappings = HashMap::<&str, Vec<(Range<u64>, u64, &str)>>::new();
        let mut misses = BTreeMap::<_, Vec<_>>::new();
        for line in events.lines() {
            let (pid, event) = line.trim().split_once(' ').unwrap();
            let mappings = mappings.entry(pid).or_default();
            assert!(!event.contains("PERF_RECORD_LOST"), "perf lost records: {line}");
            if event.contains("PERF_RECORD_MMAP") {
                mappings.push(mapping(event).unwrap_or_else(|| panic!("cannot parse {line}")));
                continue;
            }
            let address = hex(event.trim()).unwrap_or_else(|| panic!("cannot parse {line}"));
            // perf prints in time order, so the newest mapping of an address is the one in force.
            if let Some((range, offset, path)) =
                mappings.iter().rfind(|(range, ..)| range.contains(&address))
            {
                misses
                    .entry(path.into())
                    .or_default()
                    .push(offset.wrapping_add(address - range.start));
            }
        }
        misses
    }
}

/// Parses `… [START(LENGTH) @ OFFSET …]: PROTECTION PATH`.
fn mapping(event: &str) -> Option<(Range<u64>, u64, &str)> {
    let (start, rest) = event.split_once('[')?.1.split_once('(')?;
    let (length, rest) = rest.split_once(')')?;
    let offset = hex(rest.strip_prefix(" @ ")?.split([' ', ']']).next()?)?;
    let (_, path) = rest.split_once("]: ")?.1.split_once(' ')?;
    Some((hex(start)?..hex(start)?.saturating_add(hex(length)?), offset, path))
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}
