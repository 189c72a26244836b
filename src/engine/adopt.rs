//! Taking on the threads and mappings that are there when a recording begins.

use super::process_tree::ProcessTree;
use crate::model::Model;
use crate::observe::maps;
use crate::observe::procfs::Procfs;
use crate::types::{Nanos, Pid, TraceEventKind};

pub(super) fn adopt_mappings(
    model: &mut Model,
    procfs: Procfs,
    tree: &mut ProcessTree,
    own_threads: &[Pid],
) {
    for pid in tree.tasks().oldest_first() {
        let tids = procfs.threads(pid).into_iter().map(|(tid, _)| tid);
        let threads: Vec<Pid> = tids.filter(|tid| !own_threads.contains(tid)).collect();
        if let (Some(stat), Ok(scan)) = (tree.stat(pid), maps::scan(procfs, pid)) {
            model.adopt(pid, stat.name, &threads, &scan);
        }
    }
}

/// Tells the trace what the threads that run already are called.
pub(super) fn name_threads(model: &mut Model, procfs: Procfs, tree: &ProcessTree, now: Nanos) {
    for pid in tree.tasks().oldest_first() {
        for (tid, folder) in procfs.threads(pid) {
            if let Some(name) = procfs.thread_name(pid, folder) {
                model.trace(pid, now, TraceEventKind::Named { tid, name });
            }
        }
    }
}
