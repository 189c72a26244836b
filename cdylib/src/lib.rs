//! `libfaultmap_preload.so`.
