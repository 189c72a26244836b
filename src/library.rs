//! The root of `libfaultmap_preload.so`, a crate of its own that `build.rs` compiles.
//!
//! It is loaded into any program, so it has no `std` and no heap, and needs no library. It takes from
//! the folders below only the files that can do without those.

#![no_std]

mod preload;

#[path = "preload/builtins.rs"]
mod builtins;
#[path = "preload/exports.rs"]
mod exports;

#[allow(dead_code, reason = "the recorder's side is in the same files")]
mod protocol {
    pub mod address;
    pub mod advice;
    pub mod glob;
    pub mod message;
    pub mod open_files;
    pub mod ring;
    pub mod shared;
    pub mod start;
    pub mod touch_requests;
}

#[allow(dead_code, reason = "the recorder uses the rest")]
mod sys {
    pub mod clock;
    pub mod files;
    pub mod futex;
    pub mod memory;
    pub mod process;
    pub mod raw;
    pub mod residency;
    pub mod seccomp;
    pub mod signals;
    pub mod sockets;
    pub mod userfault;
}

mod types {
    mod advice;
    mod text;
    mod units;
    mod unseen;

    pub(crate) use self::{advice::*, text::*, units::*, unseen::*};
}
