//! What a recording of a cgroup or the host needs, and what it gives up once perf is open.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::Error;
use super::platform::Platform;
use crate::observe::cgroup_tree::perf_hierarchy;
use crate::observe::perf;
use crate::sys::capabilities::{self, CapabilitySet};
use crate::types::failed_to;

/// The inodes of the host's own namespaces, which the kernel fixes.
const HOST_NAMESPACES: [(&str, u64); 2] = [("pid", 0xEFFF_FFFC), ("cgroup", 0xEFFF_FFFB)];

const ALTERNATIVE: &str = "without it, record a process of your own: `faultmap top` ranks them, and \
                           `faultmap attach PID` or `faultmap run -- CMD` records one";

/// What is kept, and what the log would lack without it.
const KEPT: [(CapabilitySet, &str); 4] = [
    (CapabilitySet::SYS_PTRACE, "CAP_SYS_PTRACE, to read other users' mappings"),
    (CapabilitySet::DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH, to open their files"),
    (CapabilitySet::FOWNER, "CAP_FOWNER, to see what of those is in memory"),
    (CapabilitySet::CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE, to reach deleted files"),
];

/// Returns the folder of the cgroups that perf goes by, and whether they are of version 2.
pub(crate) fn check_host_access(platform: Platform) -> Result<(PathBuf, bool), Error> {
    let refuse =
        |why: String| Err(failed_to("record a cgroup or the host")(std::io::Error::other(why)));
    match if platform.survivable().perf { perf::try_whole_host() } else { Err(Errno::EPERM) } {
        Ok(()) => {}
        Err(Errno::EACCES | Errno::EPERM) => {
            return refuse(format!(
                "that needs root, or CAP_PERFMON (on Debian, CAP_SYS_ADMIN) and no seccomp filter \
                 against perf; {ALTERNATIVE}"
            ));
        }
        Err(error) => {
            return refuse(format!(
                "that needs Linux 5.7 or later with perf and CONFIG_CGROUP_PERF ({error}); {ALTERNATIVE}"
            ));
        }
    }
    for (kind, inode) in HOST_NAMESPACES {
        if std::fs::metadata(format!("/proc/self/ns/{kind}")).is_ok_and(|own| own.ino() != inode) {
            return refuse(format!(
                "that needs the host's {kind} namespace; in a container, add --pid=host --cgroupns=host"
            ));
        }
    }
    perf_hierarchy().map_or_else(|| refuse("no cgroups are mounted at /sys/fs/cgroup".into()), Ok)
}

/// Comes before any thread starts. Returns a warning if the recorder lacks some that it needs.
pub(super) fn drop_capabilities(log: Option<&Path>) -> Result<Option<String>, Error> {
    let needed: CapabilitySet = KEPT.iter().map(|(capability, _)| *capability).collect();
    // Rotation makes new files, and under sudo the log is often in another user's folder.
    let folder = log.and_then(|log| std::path::absolute(log).ok()?.parent()?.metadata().ok());
    let mut wanted = needed;
    let is_foreign = folder.is_some_and(|it| it.uid() != nix::unistd::geteuid().as_raw());
    wanted.set(CapabilitySet::DAC_OVERRIDE, is_foreign);
    let lacking = capabilities::keep_only(wanted).map_err(failed_to("drop capabilities"))?;
    let reasons = KEPT.iter().filter(|(capability, _)| lacking.contains(*capability));
    let reasons = Vec::from_iter(reasons.map(|(_, reason)| *reason));
    Ok((!reasons.is_empty()).then(|| format!("the recorder lacks {}", reasons.join("; "))))
}
