//! The system call instruction, for the calls that `rustix` lacks.

use core::arch::asm;

use libc::c_long;
use rustix::io::{Errno, Result};

/// Arguments that are left out are 0.
///
/// # Safety
///
/// That of the system call.
pub(crate) unsafe fn syscall<const N: usize>(
    number: c_long,
    arguments: [usize; N],
) -> Result<usize> {
    let [a, b, c, d, e, f] = core::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    let result: isize;
    // SAFETY: the registers are those of the kernel's ABI. The rest is the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack),
        );
    }
    match result {
        -4095..0 => Err(Errno::from_raw_os_error(-result as i32)),
        _ => Ok(result as usize),
    }
}

/// A pointer as an argument of [`syscall`].
pub(crate) fn pointer<T>(to: *const T) -> usize {
    to.expose_provenance()
}
