//! What a Rust program calls. `lib.rs` exports it under its released paths.

pub(crate) mod recorder;
pub(crate) mod summary;
pub(crate) mod tag;
#[cfg(feature = "trap")]
pub mod trap;
