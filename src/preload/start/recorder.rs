//! The library as a program: it loads the recorder that its file carries, and becomes that.
//!
//! The program's own dynamic loader runs the library, which then maps the recorder as the kernel would.
//! So nothing is copied, and it takes no permission that preloading did not take: neither an
//! executable bit on the file, nor the right to execute a file in memory.
//!
//! There may be no C library in the process yet, so none of its functions is called here.

use core::arch::asm;
use core::ffi::{CStr, c_char};

use elf::abi::{PF_R, PF_W, PF_X, PT_INTERP, PT_LOAD};
use libc::Elf64_Phdr;
use rustix::fd::{AsRawFd, BorrowedFd};
use rustix::mm::{MapFlags, ProtFlags, mmap};

use super::carried::{CarriedFile, LibraryFile};
use crate::protocol::start::RECORDER_SECTION;
use crate::sys::memory::Map;
use crate::sys::process::exit_now;
use crate::sys::raw::{pointer, syscall};

/// What the kernel puts on a new program's stack.
struct InitialStack {
    arguments: *const *const c_char,
    environment: *const *const c_char,
    /// Pairs of an `AT_` number and a value.
    auxiliary: &'static mut [[u64; 2]],
}

/// # Safety
///
/// `stack` is the stack pointer with which the dynamic loader entered the library, and the
/// word below it is free.
pub(crate) unsafe extern "C" fn run(stack: *mut usize) -> ! {
    // SAFETY: the caller's promise. The loader has made the library's path the first argument.
    let (stack, initial, path) = unsafe {
        let stack = aligned(stack);
        let initial = InitialStack::at(stack);
        let path = CStr::from_ptr(*initial.arguments);
        (stack, initial, path)
    };
    // Without an answer the program goes on to record itself, and tells the user.
    let Some(entry) = load(path, initial) else { exit_now(1) };
    // SAFETY: the recorder is mapped, and the stack is as its entry expects it. The register that is
    // cleared would name a function for it to call at exit.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov rsp, {}", "jmp {}", in(reg) stack, in(reg) entry, in("rdx") 0, options(noreturn));
        #[cfg(target_arch = "aarch64")]
        asm!("mov sp, {}", "br x16", in(reg) stack, in("x16") entry, in("x0") 0, options(noreturn));
    }
}

/// musl drops its own argument from the stack without aligning the rest, which aarch64 cannot bear.
///
/// # Safety
///
/// As for [`run`].
unsafe fn aligned(stack: *mut usize) -> *mut usize {
    if stack.addr().is_multiple_of(16) {
        return stack;
    }
    // SAFETY: the caller's promise. The pair that ends the auxiliary vector moves too.
    unsafe {
        let end = InitialStack::at(stack).auxiliary.as_ptr_range().end.add(1);
        stack.copy_to(stack.sub(1), end.cast::<usize>().offset_from_unsigned(stack));
        stack.sub(1)
    }
}

impl InitialStack {
    unsafe fn at(stack: *mut usize) -> Self {
        // SAFETY: the stack holds a count, that many arguments, the environment and the auxiliary
        // vector. Each list ends with a 0.
        unsafe {
            let (arguments, environment) = (stack.add(1), stack.add(*stack + 2));
            let variables = (0..).take_while(|at| *environment.add(*at) != 0).count();
            let auxiliary = environment.add(variables + 1).cast::<[u64; 2]>();
            let pairs = (0..).take_while(|at| (*auxiliary.add(*at))[0] != libc::AT_NULL).count();
            Self {
                arguments: arguments.cast(),
                environment: environment.cast(),
                auxiliary: core::slice::from_raw_parts_mut(auxiliary, pairs),
            }
        }
    }
}

/// Returns the recorder's entry point.
fn load(path: &CStr, initial: InitialStack) -> Option<u64> {
    let library = LibraryFile::open(path).ok()?;
    let recorder = library.carried(RECORDER_SECTION).ok()?;
    let (header, segments) = (recorder.header()?, recorder.segments()?);
    if segments.iter().any(|segment| segment.p_type == PT_INTERP) {
        execute_copy(&recorder, &initial);
        return None;
    }
    let [_, page_size] = *initial.auxiliary.iter().find(|[key, _]| *key == libc::AT_PAGESZ)?;
    let loaded = || segments.iter().filter(|segment| segment.p_type == PT_LOAD);
    let length = loaded().map(|segment| segment.p_vaddr + segment.p_memsz).max()?;
    let base = Map::private(length as usize).ok()?.leak();
    for segment in loaded() {
        // SAFETY: all segments lie in the memory that has just been mapped for them.
        unsafe { map_segment(base, segment, library.fd(), recorder.offset, page_size) }?;
    }
    let base = base.expose_provenance() as u64;
    for [key, value] in initial.auxiliary {
        match *key {
            libc::AT_PHDR => *value = base + header.e_phoff,
            libc::AT_PHNUM => *value = header.e_phnum.into(),
            libc::AT_ENTRY => *value = base + header.e_entry,
            _ => {}
        }
    }
    Some(base + header.e_entry)
}

/// # Safety
///
/// The segment's addresses, counted from `base`, are zeroed memory that nothing else uses.
unsafe fn map_segment(
    base: *mut u8,
    segment: &Elf64_Phdr,
    library: BorrowedFd,
    recorder_offset: u64,
    page_size: u64,
) -> Option<()> {
    let mut protection = ProtFlags::empty();
    for (bit, flag) in [(PF_R, ProtFlags::READ), (PF_W, ProtFlags::WRITE), (PF_X, ProtFlags::EXEC)]
    {
        protection.set(flag, segment.p_flags & bit != 0);
    }
    let before = segment.p_vaddr.checked_rem(page_size)?;
    let (start, end) = (segment.p_vaddr - before, segment.p_vaddr + segment.p_filesz);
    let offset = recorder_offset + segment.p_offset - before;
    let flags = MapFlags::PRIVATE | MapFlags::FIXED;
    // SAFETY: the caller's promise. A segment that is longer than its part of the file is writable.
    unsafe {
        let length = (end - start) as usize;
        mmap(base.add(start as usize).cast(), length, protection, flags, library, offset).ok()?;
        if segment.p_memsz > segment.p_filesz {
            let rest_of_page = end.next_multiple_of(page_size) - end;
            base.add(end as usize).write_bytes(0, rest_of_page as usize);
        }
    }
    Some(())
}

/// For a recorder that was built where nothing can be linked statically. It needs a dynamic loader of
/// its own, so the kernel has to start it. Returns only if that fails.
fn execute_copy(recorder: &CarriedFile, initial: &InitialStack) {
    let Ok(copy) = recorder.copy() else { return };
    let (fd, flags) = (copy.as_raw_fd() as usize, libc::AT_EMPTY_PATH as usize);
    let (arguments, environment) = (pointer(initial.arguments), pointer(initial.environment));
    // SAFETY: both lists end in null.
    let _ = unsafe {
        syscall(libc::SYS_execveat, [fd, pointer(c"".as_ptr()), arguments, environment, flags])
    };
}
