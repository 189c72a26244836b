//! The flags that choose a cgroup, a unit or the host in place of one process.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::engine::{Config, Placement, Platform, check_host_access};
use crate::types::Scope;

const UNIT_KINDS: [&str; 6] = [".service", ".scope", ".slice", ".socket", ".mount", ".swap"];

#[derive(clap::Args)]
#[group(id = "scope", multiple = false)]
pub struct ScopeFlags {
    /// Record every process in this cgroup and below it: a folder under /sys/fs/cgroup, or a path
    /// from the root. It needs root
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// The same for a systemd unit, which need not run yet, and may restart
    #[arg(long, value_name = "NAME", value_parser = unit_name)]
    unit: Option<String>,
    /// The same for the whole host
    #[arg(long)]
    all: bool,
}

/// As for `systemctl`, a bare name is a service's.
fn unit_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ":-_.@\\".contains(c);
    if text.is_empty() || !text.chars().all(is_allowed) {
        return Err("give a unit's name, such as db.service; for a path, use --cgroup");
    }
    let has_kind = UNIT_KINDS.iter().any(|kind| text.ends_with(kind));
    Ok(if has_kind { text.into() } else { format!("{text}.service") })
}

impl ScopeFlags {
    pub fn is_given(&self) -> bool {
        self.cgroup.is_some() || self.unit.is_some() || self.all
    }

    /// The host, unless a flag names less. It fails without the privilege.
    pub fn resolve(&self) -> anyhow::Result<Scope> {
        let (mount, is_version_2) = check_host_access(Platform::check(Placement::OwnProcess)?)?;
        match (&self.cgroup, &self.unit) {
            (Some(path), _) => cgroup_scope(path, &mount),
            (_, Some(_)) if !is_version_2 => {
                bail!("--unit needs cgroup v2, since only there does perf see units; use --all")
            }
            (_, Some(unit)) if unit != "-.slice" => Ok(Scope::Unit(unit.clone())),
            _ => Ok(Scope::Host),
        }
    }
}

fn cgroup_scope(given: &Path, mount: &Path) -> anyhow::Result<Scope> {
    let as_folder = given.canonicalize().ok().filter(|it| it.starts_with("/sys/fs/cgroup"));
    let from_root = || mount.join(given.strip_prefix("/").unwrap_or(given)).canonicalize();
    let folder = as_folder.map_or_else(from_root, Ok).with_context(|| {
        format!(
            "there is no cgroup {given:?} in {mount:?}; for a unit that has not started, use --unit"
        )
    })?;
    ensure!(folder.is_dir(), "{folder:?} is a file; name its cgroup's folder");
    let path = folder.strip_prefix(mount).ok().with_context(|| {
        format!("{folder:?} is not in {mount:?}, the hierarchy that perf goes by")
    })?;
    Ok(match path.as_os_str().as_bytes() {
        [] => Scope::Host,
        path => Scope::Cgroup([b"/", path].concat()),
    })
}

/// Why a cgroup or the host cannot be recorded with these settings, if so.
pub fn conflict(config: &Config) -> Option<&'static str> {
    let reasons = [
        (
            !config.perf,
            "--no-perf has only task accounting, which cannot follow a cgroup or the host",
        ),
        (config.touches, "--touches follows one program; use it with run or attach PID"),
        (config.reads, "--reads follows one program; use it with run or attach PID"),
    ];
    reasons.into_iter().find_map(|(is_set, reason)| is_set.then_some(reason))
}
