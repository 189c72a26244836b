//! Why perf could not be opened, and what would let it.

use nix::errno::Errno;

use crate::sys::sandbox;

pub(crate) struct Denial {
    pub cause: &'static str,
    pub fixes: Vec<&'static str>,
}

impl Denial {
    pub fn of(error: Errno) -> Self {
        let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok();
        let paranoid = paranoid.and_then(|text| text.trim().parse().ok());
        Self::given(error, paranoid, sandbox::filter_count().is_some_and(|count| count > 0))
    }

    fn given(error: Errno, paranoid: Option<i32>, is_filtered: bool) -> Self {
        const SYSCTL: &str = "sysctl kernel.perf_event_paranoid=2 (keep it in /etc/sysctl.d/)";
        let (cause, mut fixes) = match (error, paranoid) {
            (Errno::ENOMEM, _) => (
                "this user's memory for perf is spent",
                vec![
                    "end other recordings, or raise `ulimit -l`",
                    "sysctl kernel.perf_event_mlock_kb=2048",
                    "Docker: --ulimit memlock=16777216",
                    "systemd: LimitMEMLOCK=16M",
                ],
            ),
            (Errno::EMFILE, _) => (
                "perf needs more descriptors",
                vec!["raise `ulimit -Hn`", "systemd: LimitNOFILE=524288"],
            ),
            (Errno::EACCES, Some(3..)) => ("perf is denied by perf_event_paranoid", vec![SYSCTL]),
            (Errno::EPERM | Errno::EACCES | Errno::ENOSYS, _) if is_filtered => (
                "perf is denied by a seccomp filter",
                vec![
                    "Docker: --cap-add PERFMON, or allow perf_event_open in the seccomp profile",
                    "Kubernetes: add PERFMON to securityContext.capabilities",
                    "systemd: SystemCallFilter=perf_event_open",
                ],
            ),
            (_, None) => {
                ("this kernel has no perf events", vec!["use a kernel with CONFIG_PERF_EVENTS"])
            }
            _ => (
                "perf is denied",
                vec!["allow perf_event in the SELinux or AppArmor policy, or grant CAP_PERFMON"],
            ),
        };
        // A filter answers first, and hides that the sysctl would deny it too.
        if error != Errno::EACCES && is_filtered && matches!(paranoid, Some(3..)) {
            fixes.push(SYSCTL);
        }
        Self { cause, fixes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_names_each_obstacle_and_no_other() {
        for (error, paranoid, is_filtered, sysctl, docker) in [
            (Errno::EACCES, 4, false, true, false),
            (Errno::EPERM, 2, true, false, true),
            (Errno::EPERM, 3, true, true, true),
            (Errno::EACCES, 2, false, false, false),
        ] {
            let fixes = Denial::given(error, Some(paranoid), is_filtered).fixes.join("\n");
            assert_eq!((fixes.contains("paranoid=2"), fixes.contains("Docker")), (sysctl, docker));
        }
    }
}
