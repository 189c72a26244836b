//! Taking on the threads and mappings that are there when a recording begins.

use nix::errno::Errno;
use rustc_hash::FxHashSet;

use super::census::Census;
use crate::model::Model;
use crate::observe::perf::{Perf, Reach};
use crate::observe::sampler::scan_now;
use crate::types::{Detail, Pid, TraceEventKind};

/// Threads that are born while their parent is being attached to need another look.
const ATTACH_PASSES: usize = 6;

pub(crate) fn open_perf(
    census: &mut Census,
    reach: Reach,
    detail: Detail,
    ours: &[Pid],
) -> nix::Result<Perf> {
    let mut perf = Perf::new(reach, detail)?;
    let mut followed: FxHashSet<Pid> = ours.iter().copied().collect();
    for _ in 0..ATTACH_PASSES {
        let threads =
            census.tasks.oldest_first().into_iter().flat_map(|pid| census.procfs.threads(pid));
        let new: Vec<Pid> =
            threads.map(|(tid, _)| tid).filter(|tid| followed.insert(*tid)).collect();
        if new.is_empty() {
            break;
        }
        for tid in new {
            match perf.follow(tid) {
                // A descendant that we may not look into still has its totals counted.
                Err(Errno::EACCES | Errno::EPERM) if perf.is_following() => {}
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error),
            }
        }
        census.discover();
    }
    Ok(perf)
}

pub(crate) fn adopt_mappings(model: &mut Model, census: &mut Census, ours: &[Pid]) {
    for pid in census.tasks.oldest_first() {
        let threads: Vec<Pid> = census
            .procfs
            .threads(pid)
            .into_iter()
            .map(|(tid, _)| tid)
            .filter(|tid| !ours.contains(tid))
            .collect();
        if let (Some(stat), Ok(scan)) = (census.stat(pid), scan_now(census.procfs, pid)) {
            model.adopt(pid, stat.name, &threads, &scan);
        }
    }
}

/// Tells the trace what the threads that run already are called.
pub(crate) fn name_threads(model: &mut Model, census: &Census, now: crate::types::Nanos) {
    for pid in census.tasks.oldest_first() {
        for (tid, folder) in census.procfs.threads(pid) {
            if let Ok(line) = census.procfs.read(pid, &format!("task/{folder}/comm")) {
                let name = line.strip_suffix(b"\n").unwrap_or(&line).into();
                model.trace(pid, now, TraceEventKind::Named { tid, name });
            }
        }
    }
}
