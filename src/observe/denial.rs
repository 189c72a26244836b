//! Why perf could not be opened.

use std::fs;

use nix::errno::Errno;

use crate::sys::sandbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    LockedMemory,
    Descriptors,
    Filter,
    Sysctl,
    NoPerfInKernel,
    /// A security module, for all that can be told.
    Policy,
}

impl Obstacle {
    /// All that is in the way of an event that failed with `error`.
    pub fn find(error: Errno) -> Vec<Self> {
        let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok();
        // Where `/proc/sys` is hidden, only the error hints at it.
        let is_high = paranoid.map_or(error == Errno::EACCES, |text| {
            text.trim().parse::<i32>().is_ok_and(|level| level >= 3)
        });
        // Debian's level 3 yields to this capability alone, and not to `CAP_PERFMON`.
        let is_shut = is_high && !has_capability(CAP_SYS_ADMIN);
        match error {
            Errno::ENOMEM => vec![Self::LockedMemory],
            Errno::EMFILE => vec![Self::Descriptors],
            // A filter answers first, and hides that the sysctl would deny it too.
            _ if sandbox::refuses(libc::SYS_perf_event_open) => {
                [Self::Filter].into_iter().chain(is_shut.then_some(Self::Sysctl)).collect()
            }
            Errno::ENOSYS | Errno::ENODEV => vec![Self::NoPerfInKernel],
            _ if is_shut => vec![Self::Sysctl],
            _ => vec![Self::Policy],
        }
    }

    pub fn explain(obstacles: &[Self]) -> String {
        obstacles.iter().map(|obstacle| obstacle.cause()).collect::<Vec<_>>().join(", and ")
    }

    fn cause(self) -> &'static str {
        match self {
            Self::LockedMemory => "this user's memory for perf is spent",
            Self::Descriptors => "perf needs more descriptors",
            Self::Filter => "perf is denied by a seccomp filter",
            Self::Sysctl => "perf is denied by perf_event_paranoid",
            Self::NoPerfInKernel => "this kernel has no perf events",
            Self::Policy => "perf is denied",
        }
    }
}

const CAP_SYS_ADMIN: u32 = 21;

/// Whether this process has it on the host. One that it has only in a user namespace is of no use.
pub(crate) fn has_capability(number: u32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let held = line.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0);
    let users = fs::read_to_string("/proc/self/uid_map");
    held >> number & 1 == 1 && users.map_or(true, |users| users.contains(&u32::MAX.to_string()))
}
