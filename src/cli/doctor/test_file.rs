//! A private folder with a file that the probes can make cold.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use crate::sys::memory::page_size;
use crate::sys::{clock, exercise};

/// The file's length, which is enough for the preloaded library to take its baseline.
pub(super) const PAGES: u64 = 512;

/// The folder is removed when this is dropped.
pub(super) struct TestFile {
    pub folder: PathBuf,
    pub path: PathBuf,
    pub file: File,
    /// Whether reading the file after evicting it misses.
    pub is_on_disk: bool,
}

impl TestFile {
    /// Prefers the working directory, and then any folder on a disk.
    pub fn find() -> Result<Self, String> {
        let home = std::env::var_os("HOME").map(PathBuf::from);
        let parents = [".".into(), "/var/tmp".into(), std::env::temp_dir()].into_iter().chain(home);
        let (mut in_memory, mut failures) = (None, Vec::new());
        for parent in parents {
            match Self::new(&parent) {
                Ok(test_file) if test_file.is_on_disk => return Ok(test_file),
                Ok(test_file) => in_memory = in_memory.or(Some(test_file)),
                Err(error) => failures.push(format!("{parent:?}: {error}")),
            }
        }
        in_memory.ok_or_else(|| failures.join("; "))
    }

    fn new(parent: &Path) -> io::Result<Self> {
        let name = format!(".faultmap-doctor-{}-{}", std::process::id(), clock::now());
        let folder = parent.canonicalize()?.join(name);
        DirBuilder::new().mode(0o700).create(&folder)?;
        let path = folder.join("cold");
        let file = File::create_new(&path).inspect_err(|_| drop(fs::remove_dir(&folder)))?;
        let mut test_file = Self { folder, path, file, is_on_disk: false };
        // A page at a time, since larger writes make large folios. Noise, since a file system that
        // compresses reads many pages at once.
        let mut page = vec![0; page_size() as usize];
        for _ in 0..PAGES {
            fastrand::fill(&mut page);
            test_file.file.write_all(&page)?;
        }
        test_file.evict()?;
        test_file.is_on_disk = test_file.touch()? > 0;
        Ok(test_file)
    }

    pub fn evict(&self) -> io::Result<()> {
        self.file.sync_data()?;
        Ok(posix_fadvise(&self.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
    }

    /// Reads every page, and returns the misses.
    pub fn touch(&self) -> io::Result<u64> {
        exercise::touch_every_page(&self.file)
    }
}

impl Drop for TestFile {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
