//! What the library's file shows the dynamic loader. Only `library.rs` has this module.

use core::arch::global_asm;
use core::ffi::{c_char, c_int, c_long, c_uint, c_ulong, c_void};

use crate::preload::{hooks, start};

macro_rules! export {
    ($($name:ident => $hook:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller keeps the C function's contract. On the architectures that we
            // support, variadic integer arguments are passed like fixed ones.
            unsafe { hooks::$hook($($argument),*) }
        }
    )+};
}

type Address = *mut c_void;

export! {
    mmap => mmap(a: Address, b: usize, c: c_int, d: c_int, e: c_int, f: i64) -> Address;
    mmap64 => mmap64(a: Address, b: usize, c: c_int, d: c_int, e: c_int, f: i64) -> Address;
    munmap => munmap(a: Address, b: usize) -> c_int;
    mremap => mremap(a: Address, b: usize, c: usize, d: c_int, e: Address) -> Address;
    madvise => madvise(a: Address, b: usize, c: c_int) -> c_int;
    posix_madvise => posix_madvise(a: Address, b: usize, c: c_int) -> c_int;
    mlock => mlock(a: Address, b: usize) -> c_int;
    mlock2 => mlock2(a: Address, b: usize, c: c_uint) -> c_int;
    munlock => munlock(a: Address, b: usize) -> c_int;
    mlockall => mlockall(a: c_int) -> c_int;
    syscall => syscall(n: c_long, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong, e: c_ulong, f: c_ulong) -> c_long;
    prctl => prctl(a: c_int, b: c_ulong, c: c_ulong, d: c_ulong, e: c_ulong) -> c_int;
    ioctl => ioctl(a: c_int, b: c_ulong, c: Address) -> c_int;
    fcntl => fcntl(a: c_int, b: c_int, c: c_ulong) -> c_int;
    fcntl64 => fcntl64(a: c_int, b: c_int, c: c_ulong) -> c_int;
    umount => umount(a: *const c_char) -> c_int;
    umount2 => umount2(a: *const c_char, b: c_int) -> c_int;
    _exit => posix_exit(a: c_int) -> !;
    _Exit => c_exit(a: c_int) -> !;
    faultmap_tag => tag(a: *const c_void, b: usize, c: *const c_char, d: *mut u64) -> c_int;
    faultmap_untag => untag(a: u64) -> c_int;
}

/// AddressSanitizer aborts unless its runtime is the first library, or it is told this.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) =
    start::constructor;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = hooks::destructor;

// All that the library takes from others. A weak symbol needs no library and has no version, and
// there may be no C library when the library is run as a program.
global_asm!(
    ".weak environ, __errno_location, clock_gettime, getauxval, pthread_self",
    ".weak _r_debug, _dl_debug_addr",
);

// Since glibc 2.35 the loader hands a file that needs no library to `execve`, unless it names a loader.
#[used]
#[unsafe(link_section = ".interp")]
#[cfg(target_arch = "x86_64")]
static LOADER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";

#[used]
#[unsafe(link_section = ".interp")]
#[cfg(target_arch = "aarch64")]
static LOADER: [u8; 27] = *b"/lib/ld-linux-aarch64.so.1\0";

// Where the loader jumps when it runs the library as a program. Two words are left free below
// the stack's contents.
global_asm!(
    ".globl faultmap_entry",
    "faultmap_entry:",
    #[cfg(target_arch = "x86_64")]
    "mov rdi, rsp; sub rsp, 16; and rsp, -16; call {run}",
    #[cfg(target_arch = "aarch64")]
    "mov x0, sp; sub x1, x0, 16; and sp, x1, -16; bl {run}",
    run = sym start::recorder::run,
);

// The sections have no flags, so the loader leaves them in the file.
global_asm!(
    ".pushsection .faultmap.recorder, \"\", %progbits",
    ".balign 65536",
    concat!(".incbin \"", env!("FAULTMAP_RECORDER_FILE"), "\""),
    ".popsection",
    ".pushsection .faultmap.engine, \"\", %progbits",
    concat!(".incbin \"", env!("FAULTMAP_ENGINE_FILE"), "\""),
    ".popsection",
    options(raw),
);

// So that cargo compiles this again when either file changes.
const _: &[u8] = include_bytes!(env!("FAULTMAP_RECORDER_FILE"));
const _: &[u8] = include_bytes!(env!("FAULTMAP_ENGINE_FILE"));
