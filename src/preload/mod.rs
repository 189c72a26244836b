//! What runs inside the watched program.

// It replaces C functions, and runs before `main`.
#![allow(unsafe_code)]

mod advice_hooks;
pub(crate) mod advise;
mod baseline;
mod detach;
mod environment;
mod exit;
mod exports;
pub mod hooks;
mod ioctl;
mod sandboxed;
mod session;
pub mod start;
mod tags;
mod touches;

#[doc(hidden)]
pub use ctor;
