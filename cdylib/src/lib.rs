//! `libfaultmap_preload.so`. Its source is `src/library.rs` in the package `faultmap`: see `build.rs`.
