//! A record of each file, whatever the report is by, and the folding of files into groups.

use rustc_hash::FxHashMap;

use super::clusters::Clusters;
use super::file_history::FileHistory;
use super::glob::Glob;
use super::residency::Level;
use super::sums::combine;
use crate::log::{Kind, Method, Row};

struct FileRecord {
    /// The first glob that matches.
    glob: Option<usize>,
    level: Option<Level>,
    history: FileHistory,
}

/// A file, or all files of one glob.
pub struct FileSet<'a> {
    pub name: &'a str,
    pub is_group: bool,
    pub members: Vec<(&'a str, &'a FileHistory)>,
}

pub struct FileTable {
    /// Each with the sum of its files' latest samples.
    globs: Vec<(Glob, Option<Level>)>,
    places: FxHashMap<Box<str>, usize>,
    files: Vec<FileRecord>,
    /// Found once all rows have been added, unless there are globs.
    pub clusters: Clusters,
}

impl FileTable {
    pub fn new(globs: &[Glob]) -> Self {
        let globs = globs.iter().map(|glob| (glob.clone(), None)).collect();
        Self {
            globs,
            places: FxHashMap::default(),
            files: Vec::new(),
            clusters: Clusters::default(),
        }
    }

    /// Takes a row of the log with this number, and gives the glob that its file belongs to.
    pub fn add(&mut self, row: &Row, log: usize) -> Option<usize> {
        if !matches!(row.kind, Kind::File | Kind::Shm | Kind::Read) {
            return None;
        }
        let path = row.path.as_deref()?;
        let place = self.places.get(path).copied().unwrap_or_else(|| {
            let glob = self.globs.iter().position(|(glob, _)| glob.matches(path));
            self.places.insert(path.into(), self.files.len());
            self.files.push(FileRecord { glob, level: None, history: FileHistory::default() });
            self.files.len() - 1
        });
        let file = &mut self.files[place];
        file.history.add(row, log);
        let glob = file.glob?;
        if let Some(new) = Level::of_file(row)
            && file.level.is_none_or(|old| new.time >= old.time)
        {
            let none = Level { mapped: 0, resident: 0, ..new };
            let old = file.level.replace(new).unwrap_or(none);
            let sum = self.globs[glob].1.get_or_insert(none);
            (sum.time, sum.method) = (sum.time.max(new.time), combine(sum.method, new.method));
            sum.mapped = sum.mapped.saturating_sub(old.mapped).saturating_add(new.mapped);
            sum.resident = sum.resident.saturating_sub(old.resident).saturating_add(new.resident);
        }
        Some(glob)
    }

    /// The name of the line in which a path counts: its glob, or itself.
    pub fn line_of<'a>(&'a self, path: &'a str) -> &'a str {
        let glob = self.places.get(path).and_then(|&place| self.files[place].glob);
        glob.map_or(path, |glob| &self.globs[glob].0.text)
    }

    /// Makes a row look as if all files of its glob were one file. Its path moves to `own_path`.
    pub fn fold(&self, row: &mut Row, glob: usize, own_path: &mut String) {
        let (glob, level) = &self.globs[glob];
        let path = row.path.get_or_insert_default();
        std::mem::swap(path, own_path);
        path.clone_from(&glob.text);
        if let Some(level) = level.filter(|_| Level::of_file(row).is_some()) {
            row.file_mapped = Some(level.mapped);
            row.file_resident = Some(level.resident).filter(|_| level.method == Method::Exact);
            row.least_file_resident = Some(level.resident);
        }
    }

    pub(super) fn find_clusters(&mut self, page_size: u64) {
        if self.globs.is_empty() {
            let weighed = self.histories().map(|(path, file)| (path, file.sums.weight(page_size)));
            self.clusters =
                Clusters::find(&Vec::from_iter(weighed.filter(|(_, weight)| *weight > 0)));
        }
    }

    pub fn histories(&self) -> impl Iterator<Item = (&str, &FileHistory)> {
        self.places.iter().map(|(path, &place)| (&**path, &self.files[place].history))
    }

    pub fn group_levels(&self) -> impl Iterator<Item = (&str, Level)> {
        self.globs.iter().filter_map(|(glob, level)| Some((&*glob.text, (*level)?)))
    }

    /// The globs that got no file.
    pub fn unmatched(&self) -> impl Iterator<Item = &str> {
        let is_unused = |place| self.files.iter().all(|file| file.glob != Some(place));
        let globs = self.globs.iter().enumerate();
        globs.filter(move |(place, _)| is_unused(*place)).map(|(_, (glob, _))| &*glob.text)
    }

    /// Those that missed or were populated, by name.
    pub fn file_sets(&self) -> Vec<FileSet<'_>> {
        let mut file_sets = std::collections::BTreeMap::new();
        for (path, &place) in &self.places {
            let FileRecord { glob, history, .. } = &self.files[place];
            if history.sums.misses > 0 || history.sums.populate_us() > Some(0) {
                let group = glob.map(|glob| &*self.globs[glob].0.text).or(self.clusters.of(path));
                let name = group.unwrap_or(path);
                let new = FileSet { name, is_group: group.is_some(), members: Vec::new() };
                file_sets.entry(name).or_insert(new).members.push((&**path, history));
            }
        }
        file_sets.into_values().collect()
    }
}
