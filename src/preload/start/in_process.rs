//! Loading the carried engine into the program, to record on threads there.
//!
//! That build is linked with glibc, and uses the program's heap.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::NonNull;

use rustix::fd::AsRawFd;
use rustix::io::fcntl_dupfd_cloexec;

use super::NOT_RECORDING;
use super::carried::LibraryFile;
use crate::preload::errno;
use crate::preload::objects::{self, LoadedObject};
use crate::preload::once::SetOnce;
use crate::preload::session::Session;
use crate::protocol::shared::SharedMemory;
use crate::protocol::start::{ENGINE_SECTION, ENGINE_SYMBOL, EngineFunctions, MAX_ANSWER};
use crate::sys::files::DirectCalls;
use crate::sys::memory::is_address_space_limited;
use crate::types::ShortText;

static ENGINE: SetOnce<&EngineFunctions> = SetOnce::new();

/// `is_fallback` says that no recorder process could be started.
pub(super) fn start(is_fallback: bool, warning: &mut ShortText<MAX_ANSWER>) {
    extern "C" fn join(memory: SharedMemory) {
        super::join::begin(memory, None, &DirectCalls);
    }
    // Each thread reserves a stack and an arena of `malloc`, and running out aborts the process.
    if is_fallback && is_address_space_limited() {
        warning
            .push(b"no recorder process could be started; raise `ulimit -v`")
            .push(NOT_RECORDING);
        return;
    }
    match load() {
        Ok(engine) => {
            ENGINE.set(engine);
            (engine.start)(is_fallback, join, warning);
        }
        Err(why) => {
            if is_fallback {
                warning.push(b"no recorder process could be started or may look in, and ");
            }
            warning.push(b"the recorder cannot be loaded into the program: ");
            warning.push(why).push(NOT_RECORDING);
        }
    }
}

/// Ends a recording inside this process, if there is one, and waits until its threads have gone.
pub(in crate::preload) fn end_for_sandbox() {
    extern "C" fn wake_engine() {
        if let Some(session) = Session::current() {
            session.wake_recorder();
        }
    }
    if let Some(engine) = ENGINE.get() {
        errno::keeping(|| (engine.end_for_sandbox)(wake_engine));
    }
}

fn load() -> Result<&'static EngineFunctions, &'static [u8]> {
    if !objects::is_glibc() {
        return Err(b"that takes glibc");
    }
    let copy = || {
        let path = objects::this_library().ok_or("the library's file cannot be found")?.path();
        LibraryFile::open(path)?.carried(ENGINE_SECTION)?.copy()
    };
    let copy = copy().map_err(str::as_bytes)?;
    // The path stays in the loader's list. A debugger opens it as its own descriptor, which must not be
    // one in use, and the loader would take a library that the program loads by the same text for ours.
    let copy = fcntl_dupfd_cloexec(&copy, 999).unwrap_or(copy);
    let mut path = ShortText::<48>::new(b"/proc/self/fd/../fd/");
    path.push_number(copy.as_raw_fd() as u64);
    let functions = dlopen(path.as_c_str())?.find(ENGINE_SYMBOL);
    // SAFETY: the engine comes from the same build as this library, and is never unloaded.
    Ok(unsafe { functions.ok_or(b"it is damaged".as_slice())?.cast().as_ref() })
}

fn dlopen(path: &CStr) -> Result<&'static LoadedObject, &'static [u8]> {
    // glibc's handle is its entry in the list of objects.
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> Option<&'static LoadedObject>;
    type LastError = unsafe extern "C" fn() -> Option<NonNull<c_char>>;
    const TOO_OLD: &[u8] = b"this glibc is older than the one that faultmap was built with";
    // Before glibc 2.34 `dlopen` is in a library that the program need not have.
    let (open, mode) = match objects::in_libc(c"dlopen") {
        Some(open) => (open, libc::RTLD_NOW),
        None => {
            const AS_DLOPEN: c_int = 1 << 31;
            (objects::in_libc(c"__libc_dlopen_mode").ok_or(TOO_OLD)?, libc::RTLD_NOW | AS_DLOPEN)
        }
    };
    // SAFETY: functions of these names have these types. An error's text lasts until the next call.
    unsafe {
        if let Some(object) = objects::as_function::<Open>(open)(path.as_ptr(), mode) {
            return Ok(object);
        }
        let last_error = objects::in_libc(c"dlerror").ok_or(TOO_OLD)?;
        let text = objects::as_function::<LastError>(last_error)().ok_or(TOO_OLD)?;
        Err(CStr::from_ptr(text.as_ptr()).to_bytes())
    }
}
