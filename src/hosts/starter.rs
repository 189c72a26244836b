//! Who started a program. A service manager or a container gives the same settings to each of its
//! commands, and only the main one is to have the log.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::unistd::geteuid;

use super::systemd;
use crate::engine::{Config, Error};
use crate::log::file::{LogFile, Occupant};
use crate::log::home::sibling;
use crate::observe::procfs::Procfs;
use crate::sys::clock;
use crate::types::{Pid, SECOND};

type Variables = HashMap<OsString, OsString>;

pub(super) struct Starter {
    procfs: Procfs,
    pid: Pid,
    /// 0 if it is outside the pid namespace.
    parent: Pid,
    variables: Variables,
}

impl Starter {
    pub fn of(procfs: Procfs, pid: Pid) -> Self {
        let parent = procfs.stat(pid).map_or(pid, |stat| stat.reading.parent);
        let variables = match pid == std::process::id() {
            true => std::env::vars_os().collect(),
            false => initial_variables(procfs, pid),
        };
        Self { procfs, pid, parent, variables }
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Whether it is one of a unit's `Exec` lines, and not something that such a command has started.
    pub fn is_unit_command(&self) -> bool {
        match self.get("SYSTEMD_EXEC_PID") {
            Some(pid) => pid == &*self.pid.to_string(),
            // That variable came with version 248.
            None => self.has("INVOCATION_ID") && systemd::is_manager(self.procfs, self.parent),
        }
    }

    /// The unit's command that it is or comes from, whether or not that still runs.
    pub fn unit_command(&self) -> Option<Pid> {
        let named = self.get("SYSTEMD_EXEC_PID").and_then(|pid| pid.to_str()?.parse().ok());
        named.or_else(|| self.is_unit_command().then_some(self.pid))
    }

    /// Whether it is a unit's command that runs beside the main one, or after it.
    fn is_unit_helper(&self) -> bool {
        self.is_unit_command() && (self.has("MAINPID") || self.has("SERVICE_RESULT"))
    }

    /// Whether it has entered a container from outside, as by `podman exec`, and has that one's log.
    fn shares_container_log(&self, config: &Config) -> bool {
        if self.parent != 0 || self.pid == 1 {
            return false;
        }
        // A server may have overwritten its variables with a title, or be another user's.
        let first = initial_variables(self.procfs, 1);
        first.get(OsStr::new("FAULTMAP_LOG")).map(OsString::as_os_str)
            == config.log.as_deref().map(AsRef::as_ref)
            || config.log.as_deref().and_then(LogFile::occupant) == Some(Occupant::Recording)
    }

    /// The settings for a recording that the library starts, and what the user should know of them.
    /// `None` if the log is another command's.
    pub fn settings(&self) -> Result<Option<(Config, Vec<String>)>, Error> {
        let mut config = Config::from_environment()?;
        if self.is_unit_helper() || self.shares_container_log(&config) {
            if !config.log.iter().chain(&config.trace).all(|path| has_pid(path)) {
                return Ok(None);
            }
            config.metrics = None;
        }
        let mut warnings = Vec::new();
        if self.is_unit_command() {
            for path in config.log.iter_mut().chain(&mut config.trace) {
                if let Some(why) = self.why_not(path) {
                    let beside = sibling(path, &format!("uid{}", geteuid()));
                    warnings.push(format!("{path:?} {why}, so {beside:?} is written"));
                    *path = beside;
                }
            }
        }
        Ok(Some((config, warnings)))
    }

    /// Why a unit's command cannot have this file. Nothing marks `ExecStartPre=`, so it may have been first.
    fn why_not(&self, path: &Path) -> Option<&'static str> {
        if has_pid(path) || path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return None;
        }
        // The prefix `+` keeps a command root, and leaves it the variables of the unit's user.
        if geteuid().is_root() && self.get("USER").is_some_and(|user| user != "root") {
            return Some("is left to the unit's own user");
        }
        // An earlier command's recorder may still be writing its end.
        let deadline = clock::now() + SECOND;
        while LogFile::occupant(path) == Some(Occupant::Recording) && clock::now() < deadline {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        LogFile::occupant(path).map(|occupant| match occupant {
            Occupant::OtherUser => "is another user's",
            Occupant::Recording => "is in use",
        })
    }
}

/// Whether each command gets a file of its own.
fn has_pid(path: &Path) -> bool {
    path.to_string_lossy().contains("%p")
}

/// Those that a process was started with.
fn initial_variables(procfs: Procfs, pid: Pid) -> Variables {
    let text = procfs.read(pid, "environ").unwrap_or_default();
    let variable = |entry: &[u8]| {
        let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    text.split(|byte| *byte == 0).filter_map(variable).collect()
}
