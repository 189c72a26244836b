//! The symbols that make a shared library into the preloaded one.

/// Defines the hooks, the constructor and the entry point in the crate that calls it. It is a macro
/// so that a program that links `faultmap` gets none of them.
#[doc(hidden)]
#[macro_export]
macro_rules! export_preload {
    () => {
        mod preload_exports {
            // Replacing C functions is the library's purpose, and each keeps the C function's contract.
            #![allow(unsafe_code)]

            use ::std::ffi::{c_char, c_int, c_long, c_ulong, c_void};
            use $crate::preload::{hooks, start};

            // Unwinding comes from the static library, so that the program loads no libgcc_s for us.
            #[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
            unsafe extern "C" {}

            $crate::export_preload! {
                mmap => mmap(a: *mut c_void, b: usize, c: c_int, d: c_int, e: c_int, f: i64) -> *mut c_void;
                mmap64 => mmap(a: *mut c_void, b: usize, c: c_int, d: c_int, e: c_int, f: i64) -> *mut c_void;
                munmap => munmap(a: *mut c_void, b: usize) -> c_int;
                mremap => mremap(a: *mut c_void, b: usize, c: usize, d: c_int, e: *mut c_void) -> *mut c_void;
                madvise => madvise(a: *mut c_void, b: usize, c: c_int) -> c_int;
                posix_madvise => posix_madvise(a: *mut c_void, b: usize, c: c_int) -> c_int;
                mlock => mlock(a: *const c_void, b: usize) -> c_int;
                mlock2 => mlock2(a: *const c_void, b: usize, c: c_int) -> c_int;
                munlock => munlock(a: *const c_void, b: usize) -> c_int;
                mlockall => mlockall(a: c_int) -> c_int;
                syscall => syscall(a: c_long, b: c_ulong, c: c_ulong, d: c_ulong, e: c_ulong, f: c_ulong, g: c_ulong) -> c_long;
                prctl => prctl(a: c_int, b: c_ulong, c: c_ulong, d: c_ulong, e: c_ulong) -> c_int;
                ioctl => ioctl(a: c_int, b: c_ulong, c: *mut c_void) -> c_int;
                faultmap_tag => tag(a: *const c_void, b: usize, c: *const c_char, d: *mut u64) -> c_int;
                faultmap_untag => untag(a: u64) -> c_int;
                _exit => exit_at_once(a: c_int) -> !;
                _Exit => exit_at_once(a: c_int) -> !;
            }

            /// AddressSanitizer aborts unless its runtime is the first library, or it is told this.
            #[unsafe(no_mangle)]
            extern "C" fn __asan_default_options() -> *const c_char {
                c"verify_asan_link_order=0".as_ptr()
            }

            $crate::preload::ctor::declarative::ctor! {
                #[ctor]
                unsafe fn constructor() {
                    start::constructor();
                }
            }

            // The loader jumps here with the stack aligned as before a call, not as after one.
            ::std::arch::global_asm!(
                ".pushsection .text.faultmap_entry,\"ax\"",
                ".globl faultmap_entry",
                "faultmap_entry:",
                #[cfg(target_arch = "x86_64")]
                "call {main}",
                #[cfg(target_arch = "aarch64")]
                "bl {main}",
                ".popsection",
                main = sym start::recorder_main,
            );
        }
    };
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
