//! Where no single file leads, files are taken together by folder and extension.

use rustc_hash::{FxHashMap, FxHashSet};

/// So many files can still be told apart in a table.
const FEW_FILES: usize = 10;
const LEAST_MEMBERS: usize = 4;
/// A store may give each of its parts a folder, so a cluster can reach up so many.
const MAX_CLIMB: usize = 3;

/// A file or a cluster leads if it has this part of the weight.
const LEADING_PART: u64 = 4;

/// The globs that files are taken together by.
#[derive(Default)]
pub struct Clusters {
    climb: usize,
    globs: FxHashSet<String>,
}

impl Clusters {
    /// `files` are the paths in which anything happened, with their weights.
    pub(super) fn find(files: &[(&str, u64)]) -> Self {
        let all = files.iter().map(|(_, weight)| *weight).fold(0, u64::saturating_add);
        let leads = |weight: u64| weight >= all / LEADING_PART;
        if files.len() <= FEW_FILES || files.iter().any(|(_, weight)| leads(*weight)) {
            return Self::default();
        }
        let mut nearest = None;
        for climb in 0..=MAX_CLIMB {
            let mut found = FxHashMap::<String, (usize, u64)>::default();
            for (path, weight) in files {
                if let Some(glob) = glob_of(path, climb) {
                    let (members, sum) = found.entry(glob).or_default();
                    (*members, *sum) = (*members + 1, sum.saturating_add(*weight));
                }
            }
            found.retain(|_, (members, _)| *members >= LEAST_MEMBERS);
            let has_leader = found.values().any(|(_, weight)| leads(*weight));
            let clusters = Self { climb, globs: found.into_keys().collect() };
            if has_leader {
                return clusters;
            }
            nearest.get_or_insert(clusters);
        }
        nearest.unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    pub fn of(&self, path: &str) -> Option<&str> {
        if self.is_empty() {
            return None;
        }
        self.globs.get(&glob_of(path, self.climb)?).map(String::as_str)
    }
}

/// Such as `/db/*.sst`, or `/db/**/*.bin` for one that has climbed.
fn glob_of(path: &str, climb: usize) -> Option<String> {
    let (mut folder, name) = path.rsplit_once('/').filter(|(folder, _)| !folder.is_empty())?;
    for _ in 0..climb {
        folder = folder.rsplit_once('/').map(|(up, _)| up).filter(|up| !up.is_empty())?;
    }
    // A number after a dot is a version or a segment, and tells files of one kind apart.
    let extension = name.rsplit_once('.').map(|(_, extension)| extension).filter(|extension| {
        extension.starts_with(char::is_alphabetic) && extension.chars().all(char::is_alphanumeric)
    });
    let (folder, below) = (glob::Pattern::escape(folder), if climb > 0 { "**/" } else { "" });
    Some(match extension {
        Some(extension) => format!("{folder}/{below}*.{extension}"),
        None => format!("{folder}/{below}*"),
    })
}
