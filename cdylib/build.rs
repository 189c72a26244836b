//! Has cargo take the finished library as this package's output.
//!
//! Cargo can neither publish a file that a build script has made, nor compile one member of a
//! workspace without `std`. So this package is empty, and its "linker" copies that file into place.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::{env, io};

const LINKER: &str = r#"#!/bin/sh
while [ $# -gt 0 ]; do
    case $1 in
    -o) output=$2 ;;
    --finished-library) library=$2 ;;
    esac
    shift
done
exec cp "$library" "$output"
"#;

fn main() -> io::Result<()> {
    let out = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    let library = env::var("DEP_FAULTMAP_LIBRARY").expect("faultmap's build.rs names the library");
    let linker = format!("{out}/ld.bfd");
    fs::write(&linker, LINKER)?;
    fs::set_permissions(&linker, Permissions::from_mode(0o755))?;
    println!("cargo::rerun-if-changed={library}");
    // A real linker refuses the option, so the build cannot end with an empty library.
    for argument in
        ["-B", &out, "-fuse-ld=bfd", "-Xlinker", "--finished-library", "-Xlinker", &library]
    {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    Ok(())
}
