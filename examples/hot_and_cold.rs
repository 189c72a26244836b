//! A program to record. It knows nothing of faultmap, and reads three files of its own making:
//!
//! - `hot.dat` is in memory, so it never misses.
//! - `cold.dat` is on disk and read at random, so each page misses once.
//! - `scan.dat` is on disk and read in order, so readahead loads it with few misses.
//!
//! Usage: `hot_and_cold [DIRECTORY]`. By default it tries `/var/tmp`, then the current directory.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};
use std::{env, thread};

use memmap2::{Advice, Mmap};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use nix::unistd::{SysconfVar, sysconf};

const PAGES: usize = 8192;
/// How many pages of `cold.dat` to touch in each second.
const BURSTS: [usize; 5] = [250, 2000, 0, 1000, 250];

fn main() -> ExitCode {
    if let Err(error) = read_files() {
        eprintln!("hot_and_cold: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn read_files() -> io::Result<()> {
    let page = sysconf(SysconfVar::PAGE_SIZE)?.map_or(4096, |bytes| bytes as usize);
    let directory = tempfile::Builder::new().prefix("demo-").tempdir_in(directory_on_disk()?)?;
    let path = |name| directory.path().join(name);
    let hot = map(&create(&path("hot.dat"), page)?)?;
    let cold = map(&evict(create(&path("cold.dat"), page)?)?)?;
    let scan = map(&evict(create(&path("scan.dat"), page)?)?)?;
    cold.advise(Advice::Random)?;

    // An odd stride visits each of a power of two of pages once, in a scattered order.
    let mut scattered = (0..PAGES).map(|index| index * 2731 % PAGES);
    for burst in BURSTS {
        sleep_until_next_second();
        touch(&hot, page, 0..PAGES);
        touch(&cold, page, scattered.by_ref().take(burst));
        if burst == 0 {
            touch(&scan, page, 0..PAGES);
        }
    }
    println!("touched {} cold pages in bursts of {BURSTS:?}", BURSTS.iter().sum::<usize>());
    Ok(())
}

/// A file on tmpfs is always in memory, so it could not miss.
fn directory_on_disk() -> io::Result<PathBuf> {
    let candidates = match env::args_os().nth(1) {
        Some(directory) => vec![PathBuf::from(directory)],
        None => vec!["/var/tmp".into(), ".".into()],
    };
    let on_disk = |path: &&PathBuf| statfs(*path).is_ok_and(|s| s.filesystem_type() != TMPFS_MAGIC);
    candidates.iter().find(on_disk).cloned().ok_or_else(|| {
        io::Error::other(format!("no directory on a disk among {candidates:?}; name one that is"))
    })
}

fn create(path: &Path, page: usize) -> io::Result<File> {
    File::create_new(path)?.write_all(&vec![1; PAGES * page])?;
    File::open(path)
}

fn evict(file: File) -> io::Result<File> {
    // Only clean pages can be dropped.
    file.sync_all()?;
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    Ok(file)
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the file is in a private directory, and nothing writes to it once it is mapped.
    unsafe { Mmap::map(file) }
}

fn touch(map: &Mmap, page: usize, indices: impl Iterator<Item = usize>) {
    for index in indices {
        black_box(map[index * page]);
    }
}

/// The log's intervals start on whole seconds, so this gives each burst an interval of its own.
fn sleep_until_next_second() {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    thread::sleep(Duration::from_millis(1020 - u64::from(now.subsec_millis())));
}
