//! `libfaultmap_preload.so`: the hooks of the package `faultmap`, exported.

#[cfg(not(test))]
faultmap::export_preload!();
