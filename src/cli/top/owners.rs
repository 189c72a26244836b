//! The lines of cgroups and of their processes, and the keys by which those and their files are counted.

use crate::analysis::cgroup_name;
use crate::log::Row;

/// A cgroup's path, or that and a process. No text of a log holds a NUL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct OwnerKey<'a>(pub &'a str);

impl<'a> OwnerKey<'a> {
    /// The keys of a row's cgroup and of its process.
    pub fn keys_of(row: &Row) -> Option<[String; 2]> {
        let (cgroup, name) = (row.cgroup.as_ref()?, row.process.as_deref().unwrap_or_default());
        Some([cgroup.clone(), format!("{cgroup}\0{} {name}", row.pid?)])
    }

    pub fn key_of_file(self, path: &str) -> String {
        format!("{}\0\0{path}", self.0)
    }

    pub fn cgroup(self) -> &'a str {
        self.0.split_once('\0').map_or(self.0, |(cgroup, _)| cgroup)
    }

    /// Such as `812 postgres`.
    pub fn process(self) -> Option<&'a str> {
        Some(self.0.split_once('\0')?.1)
    }

    pub fn pid(self) -> Option<u32> {
        self.process()?.split(' ').next()?.parse().ok()
    }

    pub fn name(self) -> String {
        match self.process() {
            Some(process) => process.into(),
            None => cgroup_name(self.0).unwrap_or_else(|| self.0.into()),
        }
    }
}
