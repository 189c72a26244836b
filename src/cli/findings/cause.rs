//! How a finding tells why pages left memory, and what to change.

use crate::analysis::{EvictionCause, MemoryLimit, container_of};
use crate::cli::text::{bytes, keep_end};

/// A cgroup's path says most at its end.
const CGROUP_WIDTH: usize = 60;

pub(super) struct CauseWords {
    /// The member `cause` in JSON.
    pub name: &'static str,
    /// What memory was too small, to follow "does not fit". `None` if none was seen to be.
    pub room: Option<String>,
    /// Whole sentences, or nothing.
    pub remedy: String,
}

impl CauseWords {
    pub fn new(cause: EvictionCause, limit: Option<&MemoryLimit>) -> Self {
        let (name, room, remedy) = match (cause, limit) {
            (EvictionCause::CgroupLimit, Some(limit @ MemoryLimit { file: Some(file), .. })) => {
                let (room, remedy) = of_limit(limit, file);
                ("cgroup_limit", Some(room), remedy)
            }
            (EvictionCause::CgroupLimit, _) => {
                ("cgroup_limit", Some("under its cgroup's limit".into()), "Raise that limit.".into())
            }
            (EvictionCause::HostPressure, _) => {
                let mut remedy = "No cgroup's limit was reached".to_string();
                if let Some(MemoryLimit { bytes: all, file: None, used: Some(used), .. }) = limit {
                    remedy += &format!(", and its cgroup has {} of {}", bytes(*used), bytes(*all));
                }
                remedy += ". Add memory, or limit the other programs.";
                ("host_pressure", Some("on this host, whose memory is full".into()), remedy)
            }
            (EvictionCause::HiddenLimit, _) => (
                "unknown",
                None,
                "Pages were reclaimed though the host had room and no limit in sight was reached. \
                 Look for a limit outside the container, or for writes to memory.reclaim."
                    .into(),
            ),
            (EvictionCause::OnRequest, _) => (
                "evicted_on_request",
                None,
                "Memory was not short, so more will not help: look for a program that drops pages, \
                 by posix_fadvise, MADV_PAGEOUT, drop_caches or proactive reclaim."
                    .into(),
            ),
            (EvictionCause::NotRecorded, _) => ("unknown", None, String::new()),
        };
        Self { name, room, remedy }
    }
}

fn of_limit(limit: &MemoryLimit, file: &str) -> (String, String) {
    let (cgroup, name) = file.rsplit_once('/').unwrap_or(("", file));
    let owner = match cgroup {
        // Only in a container has the topmost cgroup a limit.
        "" => "its container".into(),
        _ => format!("cgroup {}", keep_end(cgroup, CGROUP_WIDTH)),
    };
    let mut remedy = format!("Raise {}", setting(cgroup, name));
    if let Some(used) = limit.used.filter(|used| *used < limit.bytes / 2) {
        remedy +=
            &format!(", or limit what else is under it: the program's cgroup has {}", bytes(used));
    }
    (format!("under the {} limit of {owner}", bytes(limit.bytes)), remedy + ".")
}

/// What sets a cgroup's file, going by the names that those who make cgroups give them.
fn setting(cgroup: &str, file: &str) -> String {
    let last = cgroup.rsplit('/').next().unwrap_or_default();
    let is_container = cgroup.is_empty() || container_of(last).is_some();
    let is_unit = [".service", ".scope", ".slice"].iter().any(|kind| last.ends_with(kind));
    match file {
        _ if cgroup.contains("/kubepods") => "the pod's resources.limits.memory".into(),
        "memory.max" | "memory.limit_in_bytes" if is_container => "the container's --memory".into(),
        "memory.memsw.limit_in_bytes" if is_container => "the container's --memory-swap".into(),
        "memory.max" | "memory.limit_in_bytes" if is_unit => format!("MemoryMax= of {last}"),
        "memory.high" if is_unit && !is_container => format!("MemoryHigh= of {last}"),
        _ => format!("that cgroup's {file}"),
    }
}
