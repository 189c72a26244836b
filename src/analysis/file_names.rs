//! One name for each file of a host, on which two containers can have different files under one path,
//! and one file under different paths.

use rustc_hash::FxHashMap;

use super::cgroup_names::cgroup_name;
use crate::log::Row;

/// A file goes by the first path that it was seen under. If another file has that, its cgroup's name
/// is added. Within a cgroup, files that replace each other under one path stay one.
#[derive(Clone, Default)]
pub struct FileNames {
    /// By cgroup and path.
    names: FxHashMap<String, String>,
    /// By device and inode: the generation, or "" if unknown, and the name.
    by_inode: FxHashMap<String, (String, String)>,
    /// By path: the device and inode of the file that has it for a name.
    holders: FxHashMap<String, String>,
    /// Reused, so that a row of a known file allocates nothing.
    key: String,
    pub has_renamed: bool,
}

impl FileNames {
    /// Puts its file's name in the place of a row's path.
    #[inline]
    pub fn rename(&mut self, row: &mut Row) {
        let (Some(id), Some(path)) = (&row.file_id, &mut row.path) else { return };
        let cgroup = row.cgroup.as_deref().unwrap_or_default();
        let (inode, generation) = id.split_once('.').unwrap_or((id, ""));
        self.key.clear();
        self.key.extend([cgroup, "\0", path]);
        if !self.names.contains_key(&self.key) {
            let name = self.choose(cgroup, path, inode, generation);
            self.has_renamed |= name != *path;
            self.by_inode.insert(inode.into(), (generation.into(), name.clone()));
            self.names.insert(self.key.clone(), name);
        }
        path.clone_from(&self.names[&self.key]);
        // Once it is unmapped it may be deleted, and nothing would tell the inode's next file from it.
        if row.ended && self.by_inode.get(inode).is_some_and(|(known, _)| known.is_empty()) {
            self.by_inode.remove(inode);
        }
    }

    fn choose(&mut self, cgroup: &str, path: &str, inode: &str, generation: &str) -> String {
        if let Some((known, name)) = self.by_inode.get(inode)
            && (known == generation || known.is_empty() || generation.is_empty())
        {
            return name.clone();
        }
        if self.holders.entry(path.into()).or_insert_with(|| inode.into()) == inode {
            return path.into();
        }
        format!("{path} (in {})", cgroup_name(cgroup).as_deref().unwrap_or(cgroup))
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }
}
