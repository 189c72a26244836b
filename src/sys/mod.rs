//! Safe wrappers of the kernel interfaces that `nix` lacks, one facility a file.
//!
//! The shim calls some of these from inside its hooks. Those say so, and neither allocate nor lock.

// Wrapping raw system calls is this module's job.
#![allow(unsafe_code)]

pub(crate) mod clock;
pub(crate) mod descriptors;
pub(crate) mod exercise;
pub(crate) mod futex;
pub(crate) mod launch;
pub(crate) mod memory;
pub(crate) mod pagemap;
pub(crate) mod perf;
pub(crate) mod pidfd;
pub(crate) mod preloaded;
pub(crate) mod residency;
pub(crate) mod sandbox;
pub(crate) mod thread;
#[cfg(feature = "trap")]
pub(crate) mod trap;
pub(crate) mod userfault;

/// Turns a raw system call's result into ours.
fn checked(result: libc::c_long) -> nix::Result<libc::c_long> {
    nix::errno::Errno::result(result)
}
