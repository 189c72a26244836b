//! Calling the preloaded library, if this program runs under one. It may be of another version, so
//! only its C functions are used.

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;

use crate::types::MAX_NAME;

type TagFunction = unsafe extern "C" fn(*const c_void, usize, *const c_char, *mut u64) -> c_int;
type UntagFunction = unsafe extern "C" fn(u64) -> c_int;

static FUNCTIONS: LazyLock<Option<(TagFunction, UntagFunction)>> = LazyLock::new(|| {
    // SAFETY: functions of these names have the types in `faultmap.h`, and their library is never
    // unloaded. A null pointer becomes `None`.
    unsafe {
        let [tag, untag] = [c"faultmap_tag", c"faultmap_untag"]
            .map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        // So that the program does not find our error.
        libc::dlerror();
        std::mem::transmute::<*mut c_void, Option<TagFunction>>(tag)
            .zip(std::mem::transmute::<*mut c_void, Option<UntagFunction>>(untag))
    }
});

/// Returns the library's id for the tag.
pub(crate) fn tag(start: usize, length: usize, name: &str) -> Option<u64> {
    let (tag, _) = (*FUNCTIONS)?;
    let (mut text, mut id) = ([0u8; MAX_NAME + 1], 0);
    text[..MAX_NAME].get_mut(..name.len())?.copy_from_slice(name.as_bytes());
    // SAFETY: the name ends in NUL, and the memory at `start` is never read.
    let error =
        unsafe { tag(std::ptr::without_provenance(start), length, text.as_ptr().cast(), &mut id) };
    (error == 0).then_some(id)
}

pub(crate) fn untag(id: u64) {
    if let Some((_, untag)) = *FUNCTIONS {
        // SAFETY: it takes any number.
        unsafe { untag(id) };
    }
}
