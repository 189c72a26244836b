//! Reading and setting a variable from a constructor.

use std::ffi::{CStr, CString};

use libc::c_char;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Each `NAME=VALUE`.
fn entries() -> impl Iterator<Item = &'static CStr> {
    // SAFETY: nothing changes the environment while constructors run.
    let mut next = unsafe { environ };
    std::iter::from_fn(move || {
        // SAFETY: `environ` is null or a null-terminated array of strings.
        unsafe {
            let entry = next.as_ref().filter(|entry| !entry.is_null())?;
            next = next.add(1);
            Some(CStr::from_ptr(*entry))
        }
    })
}

fn value_in<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// Does not allocate: a first `malloc` makes system calls that a sandbox may kill for.
pub(super) fn get(name: &str) -> Option<&'static [u8]> {
    entries().find_map(|entry| value_in(entry, name))
}

/// Replaces `environ` with a copy that has the variable. `setenv` will not do: bash defines its own,
/// which breaks when it is called before `main`.
pub(super) fn set(name: &str, value: &str) {
    let Ok(entry) = CString::new(format!("{name}={value}")) else { return };
    let others = entries().filter(|entry| value_in(entry, name).is_none()).map(CStr::as_ptr);
    let all: Vec<_> = others.chain([entry.into_raw().cast_const(), std::ptr::null()]).collect();
    // SAFETY: the old array stays valid for any reader, and the new one is never freed.
    unsafe { environ = all.leak().as_ptr() };
}
