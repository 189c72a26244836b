//! What runs inside the watched program, and the memory that it shares with the recorder.

// It replaces C functions, and runs before `main`.
#![allow(unsafe_code)]

mod advice_hooks;
pub(crate) mod advise;
mod baseline;
pub(crate) mod desk;
mod detach;
mod environment;
mod exit;
mod exports;
pub mod hooks;
pub(crate) mod invitation;
mod ioctl;
pub(crate) mod message;
pub(crate) mod ring;
mod sandboxed;
mod session;
pub(crate) mod shared;
pub mod start;
mod tags;
#[cfg(test)]
mod tests;
mod touches;

#[doc(hidden)]
pub use ctor;
