//! Being in a systemd service without changing how systemd runs it.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, mkdirat};

use crate::observe::procfs::Procfs;
use crate::sys::sandbox;
use crate::types::{Pid, switch};

/// The variables with which systemd says which process its sockets and its watchdog are meant for.
pub(super) const PID_VARIABLES: [&str; 3] = ["LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"];

/// Where the system's unit files and drop-ins are, the lowest priority first.
const UNIT_FOLDERS: [&str; 8] = [
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/usr/local/lib/systemd/system",
    "/run/systemd/generator",
    "/run/systemd/system",
    "/etc/systemd/system",
    "/run/systemd/transient",
    "/etc/systemd/system.control",
];

pub(super) fn is_manager(procfs: Procfs, pid: Pid) -> bool {
    // `ProtectProc=` hides the first process.
    procfs.read(pid, "comm").map_or(pid == 1, |name| name == b"systemd\n")
}

/// A service, by its cgroup.
pub(super) struct Service {
    /// From the root, such as `/system.slice/db.service`.
    cgroup: PathBuf,
}

impl Service {
    /// The one that a process is in.
    pub fn of(procfs: Procfs, pid: Pid) -> Option<Self> {
        let cgroups = String::from_utf8(procfs.read(pid, "cgroup").ok()?).ok()?;
        let own = cgroups.lines().find_map(|line| {
            line.strip_prefix("0::").or_else(|| Some(line.split_once(":name=systemd:")?.1))
        })?;
        let is_unit = |path: &&Path| {
            path.extension().is_some_and(|kind| kind == "service" || kind == "scope")
        };
        let unit = Path::new(own).ancestors().find(is_unit)?;
        (unit.extension()? == "service").then(|| Self { cgroup: unit.into() })
    }

    pub fn contains(&self, procfs: Procfs, pid: Pid) -> bool {
        Self::of(procfs, pid).is_some_and(|other| other.cgroup == self.cgroup)
    }

    /// Whether systemd will take the one process that is left to it for the daemon. With a second one
    /// it takes neither, and can then neither reload the service nor restart it after a crash.
    pub fn guesses_main_process(&self) -> bool {
        let settings = self.settings();
        let is_turned_off = |value: &String| switch(value.as_bytes()) == Some(false);
        settings.get("Type").is_some_and(|kind| kind == "forking")
            && settings.get("PIDFile").is_none_or(String::is_empty)
            && !settings.get("GuessMainPID").is_some_and(is_turned_off)
    }

    /// Whether systemd takes notifications from other processes than the one that it has started.
    pub fn hears_any_process(&self) -> bool {
        let settings = self.settings();
        settings.get("NotifyAccess").is_some_and(|who| who == "all")
            || settings.get("Type").is_some_and(|kind| kind == "forking")
    }

    /// The last value of each. Only root can ask systemd without D-Bus, so they come from the files.
    fn settings(&self) -> HashMap<String, String> {
        let mut settings = HashMap::new();
        for text in self.files().into_iter().filter_map(|path| fs::read_to_string(path).ok()) {
            for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
                settings.insert(name.trim().into(), value.trim().into());
            }
        }
        settings
    }

    /// The unit's file and then its drop-ins, in the order in which they apply.
    fn files(&self) -> Vec<PathBuf> {
        let name = self.cgroup.file_name().unwrap_or_default().to_string_lossy();
        let template = name.split_once('@').map(|(stem, _)| format!("{stem}@.service"));
        let folders = UNIT_FOLDERS.map(PathBuf::from).into_iter().chain(self.user_folders());
        let (mut unit, mut drop_ins) = (None, Vec::new());
        for folder in folders {
            for name in template.as_deref().into_iter().chain([&*name]) {
                unit = Some(folder.join(name)).filter(|path| path.exists()).or(unit);
                let entries = fs::read_dir(folder.join(format!("{name}.d"))).into_iter().flatten();
                drop_ins.extend(entries.flatten().map(|entry| entry.path()));
            }
        }
        drop_ins.retain(|path| path.extension().is_some_and(|end| end == "conf"));
        drop_ins.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
        unit.into_iter().chain(drop_ins).collect()
    }

    /// Where its files may be if it is a service of a user's own systemd.
    fn user_folders(&self) -> Vec<PathBuf> {
        if !self.cgroup.starts_with("/user.slice") {
            return Vec::new();
        }
        let user = nix::unistd::geteuid();
        let home =
            std::env::var_os("HOME").map(|home| Path::new(&home).join(".config/systemd/user"));
        let transient = format!("/run/user/{user}/systemd/transient");
        let fixed = ["/usr/lib/systemd/user", "/etc/systemd/user", &transient].map(PathBuf::from);
        fixed.into_iter().chain(home).collect()
    }

    /// Moves this process to a cgroup below the service's. It still belongs to the service, and counts
    /// against its limits, but the guess does not look there.
    pub fn step_below(&self) -> io::Result<()> {
        // With cgroups of version 1 beside it, systemd's own tree is one of the others.
        let in_tree =
            |tree| PathBuf::from(format!("/sys/fs/cgroup{tree}{}", self.cgroup.display()));
        let own = ["", "/unified", "/systemd"].map(in_tree).into_iter().find(|own| own.is_dir());
        let folder = own.ok_or(io::ErrorKind::NotFound)?.join("faultmap");
        if !sandbox::survives_making_folders() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        match mkdirat(CWD, &folder, Mode::from_raw_mode(0o755)) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => fs::write(folder.join("cgroup.procs"), "0"),
            Err(error) => Err(error.into()),
        }
    }
}
