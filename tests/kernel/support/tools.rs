//! Builds the C programs, finds the library, and puts them where any user can run them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, Once, PoisonError};
use std::{env, fs};

use super::reclaim::hold_code;

const CACHE: &str = env!("CARGO_TARGET_TMPDIR");
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cdylib/include");

/// `FAULTMAP_TEST_COMMAND`, or else the command of this build.
pub(super) static COMMAND: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os("FAULTMAP_TEST_COMMAND").unwrap_or(env!("CARGO_BIN_EXE_faultmap").into()).into()
});

/// `FAULTMAP_TEST_LIBRARY`, or else the copy that the command carries.
pub(super) static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(path) = env::var_os("FAULTMAP_TEST_LIBRARY") {
        return path.into();
    }
    let path = succeed(Command::new(&*COMMAND).arg("preload-path").env("XDG_CACHE_HOME", CACHE));
    path.trim_end().into()
});

/// Where below `XDG_CACHE_HOME` the command looks for [`LIBRARY`], unless that is not its own.
pub(super) fn library_in_cache() -> Option<&'static Path> {
    if env::var_os("FAULTMAP_TEST_LIBRARY").is_some() {
        return None;
    }
    LIBRARY.strip_prefix(CACHE).ok()
}

/// Holds the code of the host's that most recorded programs run: the shell, `cat`, and their libraries.
pub(super) fn hold_system_code() {
    static HELD: Once = Once::new();
    HELD.call_once(|| {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let mapped = maps.lines().filter_map(|line| line.split_whitespace().nth(5));
        let libraries = mapped.filter(|path| path.contains(".so."));
        for path in libraries.chain(["/bin/sh", "/bin/dash", "/bin/cat"]).map(Path::new) {
            if path.is_file() {
                hold_code(path);
            }
        }
    });
}

/// Compiles `tests/programs/NAME.c`, unless the same source, headers and flags were built before.
pub(super) fn compile(name: &str, flags: &[&str]) -> PathBuf {
    static COMPILING: Mutex<()> = Mutex::new(());
    let source = Path::new(SOURCES).join(format!("{name}.c"));
    let mut inputs: Vec<_> = [SOURCES, INCLUDE]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|e| e == "h"))
        .chain([source.clone()])
        .collect();
    inputs.sort();
    let mut hasher = DefaultHasher::new();
    flags.hash(&mut hasher);
    for input in &inputs {
        fs::read(input).unwrap_or_else(|e| panic!("{}: {e}", input.display())).hash(&mut hasher);
    }

    let built = Path::new(CACHE).join(format!("{}-{:016x}", stem(name), hasher.finish()));
    let _turn = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
    if !built.exists() {
        let partial = built.with_extension(std::process::id().to_string());
        succeed(
            Command::new("cc")
                .args(["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"])
                .args(["-I", SOURCES, "-I", INCLUDE, "-o"])
                .args([&partial, &source])
                .args(flags),
        );
        fs::rename(partial, &built).unwrap();
    }
    built
}

/// The file name of a program, which may be in a subfolder of `tests/programs`.
pub(super) fn stem(name: &str) -> &str {
    name.rsplit('/').next().unwrap()
}

/// Makes `from` available at `to` for every user, sharing its pages where it can.
pub(super) fn share(from: &Path, to: &Path) {
    let public = fs::metadata(from).unwrap().permissions().mode() & 0o005 == 0o005;
    if !to.exists() && (!public || fs::hard_link(from, to).is_err()) {
        copy(from, to);
    }
}

/// Copies in a child: a descriptor that another test's fork inherited would cause `ETXTBSY`.
pub(super) fn copy(from: &Path, to: &Path) {
    succeed(Command::new("install").arg("-m755").args([from, to]));
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|e| panic!("{command:?}: {e}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
