//! Safe wrappers of kernel interfaces, one facility a file.
//!
//! The files that `library.rs` lists also serve the hooks. They use only `core` and `rustix`, which
//! goes straight to the kernel, so they neither allocate, lock, set `errno` nor meet a hook.

// Wrapping raw system calls is this module's job.
#![allow(unsafe_code)]

pub(crate) mod capabilities;
pub(crate) mod clock;
pub(crate) mod descriptors;
pub(crate) mod exercise;
pub(crate) mod files;
pub(crate) mod futex;
pub(crate) mod launch;
pub(crate) mod maps;
pub(crate) mod memory;
pub(crate) mod own_process;
pub(crate) mod pagemap;
pub(crate) mod perf;
pub(crate) mod pidfd;
pub(crate) mod preloaded;
pub(crate) mod process;
pub(crate) mod raw;
pub(crate) mod residency;
pub(crate) mod sandbox;
pub(crate) mod seccomp;
pub(crate) mod signals;
pub(crate) mod sockets;
pub(crate) mod thread;
#[cfg(feature = "trap")]
pub(crate) mod trap;
pub(crate) mod userfault;

/// Turns the result of a call of the C library into ours.
fn checked(result: libc::c_long) -> nix::Result<libc::c_long> {
    nix::errno::Errno::result(result)
}
