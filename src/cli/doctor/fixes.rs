//! What would give a recording back what it lacks, and where each fix applies.

use std::fmt;
use std::path::Path;

use crate::observe::denial::{Obstacle, has_capability};

const CAP_PERFMON: u32 = 38;

/// What may have started this process and confined it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervisor {
    Docker,
    Podman,
    Systemd,
}

impl Supervisor {
    /// `None` if that cannot be told for sure.
    pub fn here() -> Option<Self> {
        let is_unit = std::env::var("SYSTEMD_EXEC_PID") == Ok(std::process::id().to_string());
        match (is_unit, Path::new("/run/.containerenv").exists()) {
            (true, false) => Some(Self::Systemd),
            (false, true) => Some(Self::Podman),
            (true, true) | (false, false) => None,
        }
    }

    pub fn fix(self, text: impl Into<String>) -> Fix {
        Fix { only_under: Some(self), text: text.into() }
    }
}

#[derive(Clone, Debug)]
pub struct Fix {
    only_under: Option<Supervisor>,
    text: String,
}

impl Fix {
    pub fn applies_under(&self, supervisor: Option<Supervisor>) -> bool {
        self.only_under.zip(supervisor).is_none_or(|(wanted, found)| wanted == found)
    }
}

impl From<&str> for Fix {
    fn from(text: &str) -> Self {
        Self { only_under: None, text: text.into() }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.only_under {
            Some(Supervisor::Docker) => "Docker: ",
            Some(Supervisor::Podman) => "podman: ",
            Some(Supervisor::Systemd) => "systemd: ",
            None => "",
        };
        write!(f, "{prefix}{}", self.text)
    }
}

/// For a call that a seccomp filter is known to refuse.
pub fn allow_call(call: &str) -> Vec<Fix> {
    let profile = format!("--security-opt seccomp=FILE, with a profile that allows {call}");
    vec![
        Supervisor::Docker.fix(&profile),
        Supervisor::Podman.fix(profile),
        // As a unit's only such line, it would forbid every other call.
        Supervisor::Systemd
            .fix(format!("after the unit's own such lines, SystemCallFilter={call}")),
    ]
}

pub fn remove(obstacle: Obstacle) -> Vec<Fix> {
    match obstacle {
        Obstacle::LockedMemory => vec![
            "end other recordings, or raise `ulimit -l`".into(),
            "sysctl kernel.perf_event_mlock_kb=2048".into(),
            Supervisor::Docker.fix("--ulimit memlock=16777216"),
            Supervisor::Podman.fix("--ulimit memlock=16777216"),
            Supervisor::Systemd.fix("LimitMEMLOCK=16M"),
        ],
        Obstacle::Descriptors => {
            vec!["raise `ulimit -Hn`".into(), Supervisor::Systemd.fix("LimitNOFILE=524288")]
        }
        Obstacle::Filter => {
            let mut fixes = allow_call("perf_event_open");
            // Docker's own profile opens for this capability. podman's does not.
            if !has_capability(CAP_PERFMON) {
                fixes.insert(0, Supervisor::Docker.fix("--cap-add PERFMON"));
            }
            fixes
        }
        Obstacle::Sysctl => {
            vec![
                "on the host, sysctl kernel.perf_event_paranoid=2 (keep it in /etc/sysctl.d/)"
                    .into(),
            ]
        }
        Obstacle::NoPerfInKernel => vec!["use a kernel with CONFIG_PERF_EVENTS".into()],
        Obstacle::Policy => vec!["allow perf_event in the SELinux or AppArmor policy".into()],
    }
}
