//! Builds the copy of the preloaded library that the command carries, since `cargo install`
//! installs no shared library. It is this same package, built as a `cdylib` with the exports on.

use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(faultmap_exports)");
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }
    // A library that was built already saves a second build where none is run, as for a check.
    println!("cargo::rerun-if-env-changed=FAULTMAP_PREBUILT_LIBRARY");
    if let Ok(library) = env::var("FAULTMAP_PREBUILT_LIBRARY") {
        println!("cargo::rustc-env=FAULTMAP_PRELOAD_LIBRARY={library}");
        println!("cargo::rustc-env=FAULTMAP_PRELOAD_HASH=prebuilt");
        return;
    }
    for entry in std::fs::read_dir("src").expect("the package has sources").flatten() {
        if entry.file_name() != "cli" {
            println!("cargo::rerun-if-changed={}", entry.path().display());
        }
    }
    println!("cargo::rerun-if-changed=Cargo.toml");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let target_dir = PathBuf::from(variable("OUT_DIR")).join("preload");
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));

    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([
        "rustc",
        "--package=faultmap",
        "--lib",
        "--crate-type=cdylib",
        "--no-default-features",
        "--features=metrics,stacks",
    ]);
    cargo.args(["--target", &target]).arg("--target-dir").arg(&target_dir);
    // The outer build holds the lock of a `build.build-dir` that the user has set.
    cargo.env("CARGO_BUILD_BUILD_DIR", &target_dir);
    if profile == "release" {
        cargo.arg("--release");
    } else {
        // Hooks run on small signal stacks, and the recorder has to keep up with real programs.
        cargo.env("CARGO_PROFILE_DEV_OPT_LEVEL", "1").env("CARGO_PROFILE_DEV_DEBUG", "0");
    }
    cargo.args(["--", "--cfg=faultmap_exports", "-Clink-arg=-Wl,-e,faultmap_entry,-z,nodelete"]);
    // From here, the configuration of a project that depends on this one is out of sight.
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        cargo.arg(format!("-Clinker={linker}"));
    }
    // With the outer build's features this script would call itself without end.
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_FEATURE_"))
    {
        cargo.env_remove(name);
    }
    // Under `cargo clippy` this names the linter.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(cargo.status().expect("cargo runs").success(), "the preloaded library did not build");

    let library = target_dir.join(target).join(profile).join("libfaultmap.so");
    println!("cargo::rustc-env=FAULTMAP_PRELOAD_LIBRARY={}", library.display());
    let contents = std::fs::read(library).expect("the library was built");
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(contents);
    println!("cargo::rustc-env=FAULTMAP_PRELOAD_HASH={hash:016x}");
}
