//! One case of a test: a user, a launcher, and a folder with that user's files.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use memmap2::MmapRaw;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::reclaim::{hold_code, hold_whole};
use super::{HeldPages, Launch, Outcome, Process, host, page, tools, unsupported};

const NOBODY: u32 = 65534;
pub(super) const PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// How a program comes to be recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// `LD_PRELOAD=… prog`
    Preload,
    /// `faultmap run -- prog`
    Run,
    /// `FAULTMAP_IN_PROCESS=1 LD_PRELOAD=… prog`. It records one process, so tests opt in.
    InProcess,
}

/// Who runs faultmap and the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// Only when the tests run as root.
    Root,
    /// User 65534 when the tests run as root, and otherwise whoever runs them.
    Unprivileged,
}

/// Runs `test` through `LD_PRELOAD` and `faultmap run`, as each user.
pub fn every_way(test: impl Fn(&Lab)) {
    each_of(&[Launcher::Preload, Launcher::Run], test);
}

/// Like [`every_way`], and also inside the program. For programs that neither fork nor exec.
pub fn every_host(test: impl Fn(&Lab)) {
    each_of(&[Launcher::Preload, Launcher::Run, Launcher::InProcess], test);
}

/// Runs `test` as each user, with `faultmap run` as the launcher.
pub fn every_user(test: impl Fn(&Lab)) {
    each_of(&[Launcher::Run], test);
}

/// Runs `test` through `LD_PRELOAD` and `faultmap run`, as root alone.
pub fn as_root(test: impl Fn(&Lab)) {
    for launcher in [Launcher::Preload, Launcher::Run] {
        let Some(lab) = Lab::new(launcher, User::Root) else { return };
        test(&lab);
    }
}

/// Runs `test` through each of `launchers`, as each user.
pub fn each_of(launchers: &[Launcher], test: impl Fn(&Lab)) {
    let users = [User::Root, User::Unprivileged];
    for &user in &users[usize::from(!host::is_root())..] {
        for &launcher in launchers {
            let Some(lab) = Lab::new(launcher, user) else { return };
            test(&lab);
        }
    }
}

/// Drops a file's unmapped pages from the page cache.
pub fn evict(path: &Path) {
    let file = File::open(path).unwrap();
    file.sync_data().unwrap();
    // The kernel passes over a page that it is just moving to compact memory. One that is mapped stays.
    for pause in [0, 1, 10, 50].map(Duration::from_millis) {
        std::thread::sleep(pause);
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
        if !has_resident_pages(&file) {
            return;
        }
    }
}

/// By `mincore`, of the file's first gibibyte.
#[allow(unsafe_code)]
fn has_resident_pages(file: &File) -> bool {
    let length = file.metadata().unwrap().len().min(1 << 30);
    let mut states = vec![0u8; length.div_ceil(page()) as usize];
    let Ok(map) = memmap2::MmapOptions::new().len(length as usize).map_raw_read_only(file) else {
        return false;
    };
    // SAFETY: the range is mapped, and `states` has a byte for each of its pages.
    unsafe { libc::mincore(map.as_mut_ptr().cast(), length as usize, states.as_mut_ptr()) };
    states.iter().any(|state| state & 1 == 1)
}

/// A case's folder, which is also its programs' working directory. It outlives only a failure.
pub struct Lab {
    /// What [`Lab::record`] uses.
    pub launcher: Launcher,
    /// Who owns the files and runs the programs.
    pub user: User,
    folder: PathBuf,
    serial: Cell<u32>,
    held: RefCell<Vec<HeldPages>>,
    held_library: Cell<Option<MmapRaw>>,
}

impl Lab {
    /// Makes a single case, or says why the host cannot.
    pub fn new(launcher: Launcher, user: User) -> Option<Self> {
        if user == User::Root && !host::is_root() {
            unsupported("it needs root");
            return None;
        }
        let disk = host::disk_folder().map_err(|reason| unsupported(&reason)).ok()?;
        let folder = tempfile::Builder::new().prefix("faultmap-").tempdir_in(disk).unwrap().keep();
        let lab = Self {
            launcher,
            user,
            folder,
            serial: Cell::new(0),
            held: RefCell::default(),
            held_library: Cell::new(None),
        };
        for folder in [lab.folder.clone(), lab.path("bin"), lab.path("cache"), lab.path("streams")]
        {
            fs::create_dir_all(&folder).unwrap();
            fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        }
        lab.give(&lab.folder);
        lab.give(&lab.path("cache"));
        tools::hold_system_code();
        println!("case: {launcher:?} as {user:?} in {}", lab.folder.display());
        Some(lab)
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The full path of `name` in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// Makes the case's user the owner of `path`. `mincore` tells the truth only to an owner.
    pub fn give(&self, path: &Path) {
        if self.drops_privilege() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// Makes a file with these contents.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        self.give(&path);
        path
    }

    /// Makes a file without holes whose pages are all in memory.
    ///
    /// They are dirty, which keeps a host from reclaiming them until the file is synced.
    pub fn warm_file(&self, name: impl AsRef<Path>, bytes: u64) -> PathBuf {
        let path = self.path(name);
        // ext4 writes a file back at once that was emptied and filled again.
        let _ = fs::remove_file(&path);
        let mut file = File::create(&path).unwrap();
        // A page at a time, since larger writes make large folios, which are evicted only whole.
        let block = vec![0x5a; page() as usize];
        for start in (0..bytes).step_by(block.len()) {
            file.write_all(&block[..block.len().min((bytes - start) as usize)]).unwrap();
        }
        self.give(&path);
        path
    }

    /// Makes a file without holes that has no page in memory.
    pub fn cold_file(&self, name: impl AsRef<Path>, bytes: u64) -> PathBuf {
        let path = self.warm_file(name, bytes);
        evict(&path);
        path
    }

    /// Makes a cold file whose pages stay in memory once they are loaded, even if no program maps them.
    ///
    /// It is for tests that count on pages which were read, read ahead or unmapped. See [`HeldPages`].
    pub fn held_cold_file(&self, name: impl AsRef<Path>, bytes: u64) -> PathBuf {
        let path = self.cold_file(name, bytes);
        self.held.borrow_mut().push(HeldPages::of(&path));
        path
    }

    /// The program built from `tests/programs/NAME.c`. Other tests share it: do not change it.
    pub fn program(&self, name: &str) -> PathBuf {
        let program = tools::compile(name, &[]);
        hold_code(&program);
        self.share(&program, tools::stem(name))
    }

    /// A private copy of that program, called `output` and built with more flags for `cc`.
    pub fn build(&self, name: &str, output: &str, flags: &[&str]) -> PathBuf {
        let path = self.path("bin").join(output);
        tools::copy(&tools::compile(name, flags), &path);
        path
    }

    /// Makes any executable available to the case's user, as `name`.
    pub fn share(&self, executable: &Path, name: &str) -> PathBuf {
        let path = self.path("bin").join(name);
        tools::share(executable, &path);
        path
    }

    /// The preloaded library, alone in a new place.
    pub fn library(&self) -> PathBuf {
        hold_code(&tools::LIBRARY);
        self.share(&tools::LIBRARY, "libfaultmap_preload.so")
    }

    /// The path of the `faultmap` command.
    pub fn faultmap_path(&self) -> PathBuf {
        self.fill_cache();
        self.share(&tools::COMMAND, "faultmap")
    }

    /// Puts the library where the command would unpack it, and holds it in memory. A host could
    /// reclaim pages of the command's own copy, and the program would then miss in them.
    fn fill_cache(&self) {
        let Some(name) = tools::library_in_cache() else { return };
        let cache = self.path("cache");
        let library = cache.join(name);
        if library.exists() {
            return;
        }
        fs::create_dir_all(library.parent().unwrap()).unwrap();
        fs::write(&library, fs::read(&*tools::LIBRARY).unwrap()).unwrap();
        for path in library.ancestors().take_while(|path| path.starts_with(&cache)) {
            fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
            self.give(path);
        }
        self.held_library.set(Some(hold_whole(&library)));
    }

    /// An unrecorded command that runs in the folder as the case's user, in a clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = if self.drops_privilege() {
            let mut setpriv = Command::new("setpriv");
            setpriv.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]);
            setpriv.arg("--clear-groups").arg(program);
            setpriv
        } else {
            Command::new(program)
        };
        command.current_dir(&self.folder).env_clear();
        command.env("PATH", PATH);
        command.env("HOME", &self.folder).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    /// Starts a command.
    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::spawn(command, &self.path("streams").join(self.next_serial().to_string()))
    }

    /// Runs `faultmap ARGS…` to its end.
    pub fn faultmap<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Outcome {
        self.spawn(self.command(self.faultmap_path()).args(args)).wait()
    }

    /// `faultmap report LOG --format json ARGS…`
    pub fn report(&self, log: impl AsRef<OsStr>, args: &[&str]) -> serde_json::Value {
        let mut command = self.command(self.faultmap_path());
        command.arg("report").arg(log).args(["--format", "json"]).args(args);
        serde_json::from_str(&self.spawn(&mut command).wait().success().stdout).unwrap()
    }

    /// Prepares to record `tests/programs/NAME.c`.
    pub fn record(&self, name: &str) -> Launch<'_> {
        self.record_command(self.program(name))
    }

    /// Prepares to record any program, by path or by its name in `PATH`.
    pub fn record_command(&self, program: impl AsRef<OsStr>) -> Launch<'_> {
        Launch::new(self, program.as_ref(), self.path(format!("log{}.csv", self.next_serial())))
    }

    fn drops_privilege(&self) -> bool {
        self.user == User::Unprivileged && host::is_root()
    }

    fn next_serial(&self) -> u32 {
        self.serial.replace(self.serial.get() + 1)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?} as {:?} failed; see {:?}", self.launcher, self.user, self.folder);
        } else {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}
