//! `libfaultmap_preload.so`: the hooks of the package `faultmap`, exported.

faultmap::export_preload!();
