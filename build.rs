//! Builds `libfaultmap_preload.so`. This is its only recipe: the command carries the result, since
//! `cargo install` installs no shared library, and `cdylib/` and the packages copy it.
//!
//! 1. This package is compiled once more, without the command, into an archive.
//! 2. That is linked twice: as the recorder, a static program, and as an engine to load into a program.
//! 3. `src/library.rs`, which has the hooks, is compiled with both inside it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rustc-check-cfg=cfg(faultmap_carried)");
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }
    for entry in fs::read_dir("src").expect("the package has sources").flatten() {
        if entry.file_name() != "cli" {
            println!("cargo::rerun-if-changed={}", entry.path().display());
        }
    }
    println!("cargo::rerun-if-changed=Cargo.toml");

    let out = PathBuf::from(variable("OUT_DIR"));
    let archive = compile_engine(&out.join("engine"));
    let (recorder, engine) = (link_recorder(&archive, &out), link_engine(&archive, &out));
    let library = compile_library(&out.join("library"), &recorder, &engine);

    let contents = fs::read(&library).expect("the library was built");
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(contents);
    println!("cargo::rustc-env=FAULTMAP_PRELOAD_HASH={hash:016x}");
    println!("cargo::rustc-env=FAULTMAP_PRELOAD_LIBRARY={}", library.display());
    println!("cargo::metadata=library={}", library.display());
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// The inner builds cannot see the configuration of a project that depends on this one.
fn linker() -> String {
    env::var("RUSTC_LINKER").unwrap_or("cc".into())
}

fn succeed(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}

fn cargo_rustc(target_dir: &Path) -> Command {
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["rustc", "--lib", "--target", &variable("TARGET"), "--target-dir"]).arg(target_dir);
    // The outer build holds the lock of a `build.build-dir` that the user has set.
    cargo.env("CARGO_BUILD_BUILD_DIR", target_dir);
    // With the outer build's features this script would call itself without end.
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("CARGO_FEATURE_") {
            cargo.env_remove(name);
        }
    }
    // Under `cargo clippy` this names the linter.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo
}

fn compile_engine(target_dir: &Path) -> PathBuf {
    let profile = variable("PROFILE");
    let mut cargo = cargo_rustc(target_dir);
    cargo.args(["--package=faultmap", "--crate-type=staticlib"]);
    cargo.args(["--no-default-features", "--features=metrics,stacks"]);
    if profile == "release" {
        cargo.arg("--release");
    } else {
        // The recorder has to keep up with real programs.
        cargo.env("CARGO_PROFILE_DEV_OPT_LEVEL", "1").env("CARGO_PROFILE_DEV_DEBUG", "0");
    }
    succeed(cargo.args(["--", "--cfg=faultmap_carried"]));
    target_dir.join(variable("TARGET")).join(profile).join("libfaultmap.a")
}

fn link(archive: &Path, entry: &str, output: &Path) -> Command {
    let mut link = Command::new(linker());
    link.args(["-u", entry]).arg(archive).arg("-o").arg(output);
    // The unwinder is linked in, so that no `libgcc_s` is needed.
    link.args(["-static-libgcc", "-pthread", "-lm", "-ldl"]);
    link.arg("-Wl,--gc-sections,--as-needed,--strip-all,-z,relro,-z,now,-z,noexecstack");
    link
}

fn link_recorder(archive: &Path, out: &Path) -> PathBuf {
    let recorder = out.join("recorder");
    let link_as = |kind| {
        let mut link = link(archive, "faultmap_recorder", &recorder);
        link.args([kind, "-Wl,--defsym=main=faultmap_recorder"]);
        link
    };
    if !link_as("-static-pie").output().is_ok_and(|output| output.status.success()) {
        println!(
            "cargo::warning=nothing can be linked statically here (on Fedora, install glibc-static), \
             so the preloaded library records only where glibc is as new as this host's"
        );
        succeed(&mut link_as("-pie"));
    }
    recorder
}

fn link_engine(archive: &Path, out: &Path) -> PathBuf {
    let (engine, exports) = (out.join("engine.so"), out.join("engine.exports"));
    fs::write(&exports, "{ global: faultmap_engine; local: *; };").expect("OUT_DIR is writable");
    let mut link = link(archive, "faultmap_engine", &engine);
    succeed(
        link.args(["-shared", "-Wl,-z,nodelete", "-Xlinker", "--version-script"])
            .arg("-Xlinker")
            .arg(exports),
    );
    engine
}

/// It is a package of its own, since it must abort on a panic while the rest unwinds.
fn compile_library(folder: &Path, recorder: &Path, engine: &Path) -> PathBuf {
    let root = Path::new(&variable("CARGO_MANIFEST_DIR")).join("src/library.rs");
    let manifest = include_str!("src/preload/library.toml").replace("ROOT", &format!("{root:?}"));
    fs::create_dir_all(folder).expect("OUT_DIR is writable");
    fs::write(folder.join("Cargo.toml"), manifest).expect("OUT_DIR is writable");
    // Written, not copied: the source may be read-only, and cargo is about to prune it.
    let lock = fs::read("Cargo.lock").expect("the package has a lock file");
    fs::write(folder.join("Cargo.lock"), lock).expect("OUT_DIR is writable");

    let mut cargo = cargo_rustc(folder);
    cargo
        .args(["--profile=library", "--offline", "--manifest-path"])
        .arg(folder.join("Cargo.toml"));
    // The user's flags for profiling or sanitizing would have it need a runtime. So would aarch64's
    // choice of atomic instructions at run time, which a constructor makes by asking the C library.
    let is_aarch64 = variable("CARGO_CFG_TARGET_ARCH") == "aarch64";
    let flags = if is_aarch64 { "-Ctarget-feature=-outline-atomics" } else { "" };
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags);
    cargo.env("FAULTMAP_RECORDER_FILE", recorder).env("FAULTMAP_ENGINE_FILE", engine);
    cargo.args(["--", &format!("-Clinker={}", linker())]);
    cargo.arg("-Clink-args=-nostartfiles -Wl,-e,faultmap_entry,-z,nodelete");
    // Two segments and no `mprotect`, since each costs every process time at its start.
    succeed(cargo.arg("-Clink-args=-fuse-ld=bfd -Wl,-z,noseparate-code,-z,norelro"));
    folder.join(variable("TARGET")).join("library/libfaultmap_preload.so")
}
