//! What runs inside the watched program: the hooks and the constructor.
//!
//! `library.rs` makes the library of this. The main crate compiles it only for its tests and lints.

// It replaces C functions, and runs before `main`.
#![allow(unsafe_code)]

mod advise;
mod baseline;
mod errno;
pub(crate) mod hooks;
mod identity;
mod mapping;
mod objects;
mod once;
mod populate;
mod sandboxed;
mod session;
pub(crate) mod start;
mod stderr;
mod touches;
