//! Being in a systemd service without changing how systemd runs it.

use std::fs;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, mkdirat};

use crate::observe::procfs::Procfs;
use crate::sys::sandbox;
use crate::types::Pid;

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
    procfs.read(pid, "comm").is_ok_and(|name| name == b"systemd\n")
}

/// Has systemd take `pid` for the service's main process, and so listen to its notifications.
pub(super) fn name_main_process(pid: Pid) -> io::Result<()> {
    let name = std::env::var_os("NOTIFY_SOCKET").ok_or(io::ErrorKind::NotFound)?;
    if !sandbox::survives_sockets() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let address = match name.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(name)?,
    };
    UnixDatagram::unbound()?.send_to_addr(format!("MAINPID={pid}").as_bytes(), &address).map(drop)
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
    ///
    /// Only root can ask systemd without D-Bus, so this reads the unit's files.
    pub fn guesses_main_process(&self) -> bool {
        let settings = self.files().into_iter().filter_map(|path| fs::read_to_string(path).ok());
        let settings: Vec<String> = settings.collect();
        let last = |name: &str| {
            let lines = settings.iter().flat_map(|text| text.lines());
            let pairs = lines.filter_map(|line| line.split_once('='));
            pairs.filter(|(key, _)| key.trim() == name).map(|(_, value)| value.trim()).next_back()
        };
        last("Type") == Some("forking")
            && last("PIDFile").is_none_or(str::is_empty)
            && last("GuessMainPID").and_then(|value| crate::types::switch(value.as_bytes()))
                != Some(false)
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
        let folder = PathBuf::from(format!("/sys/fs/cgroup{}/faultmap", self.cgroup.display()));
        if !sandbox::survives_making_folders() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        match mkdirat(CWD, &folder, Mode::from_raw_mode(0o755)) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => fs::write(folder.join("cgroup.procs"), "0"),
            Err(error) => Err(error.into()),
        }
    }
}
