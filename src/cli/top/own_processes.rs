//! Without privilege: rows for the user's own processes, from task accounting, which names no file.

use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use rustc_hash::FxHashMap;

use super::live_log::LiveLog;
use super::lock;
use crate::log::format::escape;
use crate::log::{Kind, Method, Row};
use crate::observe::procfs::{ProcessStat, Procfs};
use crate::types::Pid;

const INTERVAL: Duration = Duration::from_secs(1);

/// Adds an interval each second, for ever.
pub(super) fn follow(live: &Mutex<LiveLog>) -> anyhow::Result<()> {
    let procfs = Procfs::new()?;
    let title = Some("command=your own processes".into());
    lock(live).note(&Row { kind: Kind::Note, note: title, ..Row::default() });
    let (began, mut before) = (Instant::now(), read(procfs));
    for tick in 1.. {
        std::thread::sleep((INTERVAL * tick).saturating_sub(began.elapsed()));
        let (time, now) = (INTERVAL * tick, read(procfs));
        let template = Row { time, method: Some(Method::Exact), ..Row::default() };
        let mut rows = Vec::new();
        for (&pid, stat) in &now {
            let earlier = before.get(&pid).filter(|earlier| earlier.start_time == stat.start_time);
            let misses =
                stat.reading.misses.saturating_sub(earlier.map_or(0, |it| it.reading.misses));
            rows.extend((misses > 0).then(|| Row {
                kind: Kind::Anon,
                pid: Some(pid),
                process: Some(escape(&stat.name).into()),
                path: Some("[attach to see files]".into()),
                cgroup: Some(cgroup_of(procfs, pid)),
                misses: Some(misses),
                ..template.clone()
            }));
        }
        rows.push(Row { kind: Kind::Check, ..template });
        lock(live).add(&mut rows, SystemTime::now());
        before = now;
    }
    Ok(())
}

fn read(procfs: Procfs) -> FxHashMap<Pid, ProcessStat> {
    let user = nix::unistd::geteuid().as_raw();
    let is_own =
        |pid: &Pid| std::fs::metadata(procfs.path(*pid, "")).is_ok_and(|it| it.uid() == user);
    let own = procfs.processes().into_iter().filter(is_own);
    own.filter_map(|pid| Some((pid, procfs.stat(pid)?))).collect()
}

fn cgroup_of(procfs: Procfs, pid: Pid) -> String {
    let cgroups = procfs.read(pid, "cgroup").unwrap_or_default();
    let path = cgroups.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"0::"));
    escape(path.unwrap_or(b"/")).into()
}
