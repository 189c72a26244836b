//! Settings for a process that does nothing but record. They would disturb a program.

use std::ffi::{c_char, c_int};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Left alone, glibc keeps a pool for each thread and holds on to the large buffers of a burst.
pub(crate) fn keep_heap_small() {
    // SAFETY: these only set thresholds.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Raises the soft limits that were meant for the program which started this process.
pub(crate) fn lift_inherited_limits() {
    for resource in [Resource::RLIMIT_AS, Resource::RLIMIT_DATA, Resource::RLIMIT_CPU] {
        let _ = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, hard, hard));
    }
}

/// Whether this program runs without a dynamic loader. `cfg!` cannot tell, since the archive's command
/// is made static only by its last step.
pub(crate) fn is_statically_linked() -> bool {
    // SAFETY: it takes any number.
    unsafe { libc::getauxval(libc::AT_BASE) == 0 }
}

/// Looks host names up only in the ways that are built into glibc. The others are plug-ins of the
/// host's own glibc, which a statically linked program cannot load safely.
pub(crate) fn use_built_in_name_services() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both are C strings that live for ever.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
