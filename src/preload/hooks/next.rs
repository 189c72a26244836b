//! Passing a call on to the definition that the program would have reached without this library.
//!
//! Sanitizers, allocators and RDMA libraries keep track of memory by hooks of their own.

use core::ffi::{c_char, c_int, c_long, c_uint, c_ulong, c_void};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::preload::{errno, objects};
use crate::sys::raw;

static IS_FOUND: AtomicBool = AtomicBool::new(false);

/// Where a definition is kept. It is null if there is none.
struct Definition(AtomicPtr<c_void>);

impl Definition {
    #[inline(always)]
    fn get(&self) -> Option<NonNull<c_void>> {
        // The constructors of the program's own libraries run before ours.
        if !IS_FOUND.load(Acquire) {
            find_all();
        }
        NonNull::new(self.0.load(Relaxed))
    }
}

/// Declares a function for each C function. Those that a C library may lack end in a system call.
macro_rules! definitions {
    ($($name:ident $symbol:literal($($argument:ident: $type:ty),*) -> $result:ty
        as $pointer:ty, else $otherwise:expr;)*) => {
        struct Definitions {
            $($name: Definition,)*
        }

        static NEXT: Definitions = Definitions { $($name: Definition(AtomicPtr::new(null_mut())),)* };

        /// The constructor calls this. It only reads the loader's tables, so it neither locks nor
        /// allocates, and threads that race here find the same.
        #[cold]
        pub(in crate::preload) fn find_all() {
            let wanted = [$(($symbol, &NEXT.$name)),*];
            for object in objects::later_objects() {
                for (symbol, Definition(place)) in wanted {
                    if place.load(Relaxed).is_null() && let Some(found) = object.find(symbol) {
                        let _ = place.compare_exchange(null_mut(), found.as_ptr(), Relaxed, Relaxed);
                    }
                }
            }
            IS_FOUND.store(true, Release);
        }

        $(
            #[inline(always)]
            pub(super) unsafe fn $name($($argument: $type),*) -> $result {
                // SAFETY: a function of this name has this type, and the caller keeps its contract.
                unsafe {
                    match NEXT.$name.get() {
                        Some(found) => objects::as_function::<$pointer>(found)($($argument),*),
                        None => $otherwise,
                    }
                }
            }
        )*
    };
}

/// The system call, with its result as a C function gives it.
macro_rules! kernel {
    ($number:expr, $($argument:expr),*) => {
        system_call($number, &[$($argument as usize),*]) as _
    };
}

#[cold]
#[inline(never)]
unsafe fn system_call(number: c_long, given: &[usize]) -> c_long {
    let arguments: [usize; 6] = core::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    // SAFETY: this is the program's own call.
    errno::as_in_c(unsafe { raw::syscall(number, arguments) })
}

type Memory = *mut c_void;
type Mmap = unsafe extern "C" fn(Memory, usize, c_int, c_int, c_int, i64) -> Memory;
type OnRange = unsafe extern "C" fn(Memory, usize) -> c_int;
type Advise = unsafe extern "C" fn(Memory, usize, c_int) -> c_int;
type Fcntl = unsafe extern "C" fn(c_int, c_int, ...) -> c_int;

definitions! {
    mmap c"mmap"(a: Memory, b: usize, c: c_int, d: c_int, e: c_int, f: i64) -> Memory
        as Mmap, else kernel!(libc::SYS_mmap, a, b, c, d, e, f);
    mmap64 c"mmap64"(a: Memory, b: usize, c: c_int, d: c_int, e: c_int, f: i64) -> Memory
        as Mmap, else mmap(a, b, c, d, e, f);
    munmap c"munmap"(a: Memory, b: usize) -> c_int
        as OnRange, else kernel!(libc::SYS_munmap, a, b);
    mremap c"mremap"(a: Memory, b: usize, c: usize, d: c_int, e: Memory) -> Memory
        as unsafe extern "C" fn(Memory, usize, usize, c_int, ...) -> Memory,
        else kernel!(libc::SYS_mremap, a, b, c, d, e);
    madvise c"madvise"(a: Memory, b: usize, c: c_int) -> c_int
        as Advise, else kernel!(libc::SYS_madvise, a, b, c);
    posix_madvise c"posix_madvise"(a: Memory, b: usize, c: c_int) -> c_int
        as Advise, else libc::ENOSYS;
    mlock c"mlock"(a: Memory, b: usize) -> c_int
        as OnRange, else kernel!(libc::SYS_mlock, a, b);
    mlock2 c"mlock2"(a: Memory, b: usize, c: c_uint) -> c_int
        as unsafe extern "C" fn(Memory, usize, c_uint) -> c_int,
        else kernel!(libc::SYS_mlock2, a, b, c);
    munlock c"munlock"(a: Memory, b: usize) -> c_int
        as OnRange, else kernel!(libc::SYS_munlock, a, b);
    mlockall c"mlockall"(a: c_int) -> c_int
        as unsafe extern "C" fn(c_int) -> c_int, else kernel!(libc::SYS_mlockall, a);
    ioctl c"ioctl"(a: c_int, b: c_ulong, c: Memory) -> c_int
        as unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int, else kernel!(libc::SYS_ioctl, a, b, c);
    prctl c"prctl"(a: c_int, b: c_ulong, c: c_ulong, d: c_ulong, e: c_ulong) -> c_int
        as unsafe extern "C" fn(c_int, ...) -> c_int, else kernel!(libc::SYS_prctl, a, b, c, d, e);
    syscall c"syscall"(n: c_long, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong, e: c_ulong, f: c_ulong) -> c_long
        as unsafe extern "C" fn(c_long, ...) -> c_long, else kernel!(n, a, b, c, d, e, f);
    fcntl c"fcntl"(a: c_int, b: c_int, c: c_ulong) -> c_int
        as Fcntl, else kernel!(libc::SYS_fcntl, a, b, c);
    fcntl64 c"fcntl64"(a: c_int, b: c_int, c: c_ulong) -> c_int
        as Fcntl, else fcntl(a, b, c);
    umount c"umount"(a: *const c_char) -> c_int
        as unsafe extern "C" fn(*const c_char) -> c_int, else umount2(a, 0);
    umount2 c"umount2"(a: *const c_char, b: c_int) -> c_int
        as unsafe extern "C" fn(*const c_char, c_int) -> c_int, else kernel!(libc::SYS_umount2, a, b);
    posix_exit c"_exit"(a: c_int) -> !
        as unsafe extern "C" fn(c_int) -> !, else crate::sys::process::exit_now(a);
    c_exit c"_Exit"(a: c_int) -> !
        as unsafe extern "C" fn(c_int) -> !, else crate::sys::process::exit_now(a);
}
