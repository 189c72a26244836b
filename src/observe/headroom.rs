//! How much memory the page cache could take without pushing anything else out.

use std::fs::read_to_string;
use std::path::Path;

/// The host's available memory, or the tightest limit of this process's cgroups if that is less.
pub(crate) fn bytes() -> Option<u64> {
    let meminfo = read_to_string("/proc/meminfo").ok()?;
    let line = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let available = line.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10;
    let cgroups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    Some(limits(Path::new("/sys/fs/cgroup"), &cgroups).into_iter().fold(available, u64::min))
}

/// `cgroups` is the text of `/proc/self/cgroup`. A limit of any ancestor applies too.
fn limits(mount: &Path, cgroups: &str) -> Vec<u64> {
    let mut limits = Vec::new();
    for line in cgroups.lines() {
        let (folder, files, group): (_, &[_], _) = match line.splitn(3, ':').collect::<Vec<_>>()[..]
        {
            [_, "", group] => ("", &["memory.max", "memory.high"], group),
            [_, "memory", group] => ("memory", &["memory.limit_in_bytes"], group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let read = |file| read_to_string(mount.join(folder).join(group).join(file)).ok();
            limits.extend(files.iter().filter_map(|file| read(file)?.trim().parse::<u64>().ok()));
        }
    }
    limits
}

#[cfg(test)]
mod tests {
    #[test]
    fn limits_of_ancestors_count_in_both_versions_of_cgroups() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.high", "700\n"),
            ("memory/memory.limit_in_bytes", "900\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(super::limits(mount.path(), "4:memory:/x\n1:cpu:/a\n0::/a/b\n"), [900, 700]);
    }
}
