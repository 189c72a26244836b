//! What compiled code expects to find around it. Only `library.rs` has this module.
//!
//! The C library's `memcpy` and its kin will not do: a sanitizer replaces them with versions that must
//! not run inside a hook, and they are absent when the library is run as a program. The accesses here
//! are volatile, or the compiler would turn each loop into a call of the function itself.

use core::arch::{asm, global_asm};
use core::ffi::c_int;

unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    for step in 0..length {
        let at = if to.cast_const() < from { step } else { length - 1 - step };
        // SAFETY: the caller gives two ranges of this length.
        unsafe { to.add(at).write_volatile(from.add(at).read_volatile()) };
    }
    to
}

unsafe extern "C" fn memset(to: *mut u8, byte: c_int, length: usize) -> *mut u8 {
    for at in 0..length {
        // SAFETY: the caller gives a range of this length.
        unsafe { to.add(at).write_volatile(byte as u8) };
    }
    to
}

unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> c_int {
    // SAFETY: the caller gives two ranges of this length.
    let byte = |of: *const u8, at| c_int::from(unsafe { of.add(at).read_volatile() });
    (0..length).map(|at| byte(left, at) - byte(right, at)).find(|by| *by != 0).unwrap_or(0)
}

unsafe extern "C" fn strlen(text: *const u8) -> usize {
    // SAFETY: the caller gives a C string.
    (0..).take_while(|at| unsafe { text.add(*at).read_volatile() } != 0).count()
}

// They get their names here, as hidden symbols. `no_mangle` would export them, in place of the
// program's own.
global_asm!(
    ".globl memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality",
    ".hidden memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality",
    ".set memcpy, {memmove}",
    ".set memmove, {memmove}",
    ".set memset, {memset}",
    ".set memcmp, {memcmp}",
    ".set bcmp, {memcmp}",
    ".set strlen, {strlen}",
    // `core` is compiled to unwind, and names this.
    ".set rust_eh_personality, {trap}",
    memmove = sym memmove,
    memset = sym memset,
    memcmp = sym memcmp,
    strlen = sym strlen,
    trap = sym trap,
);

/// Nothing in the library is meant to panic, and no caller could go on after it.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    trap()
}

extern "C" fn trap() -> ! {
    // SAFETY: the instruction raises `SIGILL`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ud2", options(noreturn));
        #[cfg(target_arch = "aarch64")]
        asm!("udf 0", options(noreturn));
    }
}
