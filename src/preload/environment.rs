//! Setting a variable from a constructor.

use std::ffi::{CStr, CString};

use libc::c_char;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Replaces `environ` with a copy that has the variable. `setenv` will not do: bash defines its own,
/// which breaks when it is called before `main`.
pub(super) fn set(name: &str, value: &str) {
    let Ok(entry) = CString::new(format!("{name}={value}")) else { return };
    let prefix = &entry.as_bytes()[..=name.len()];
    let mut entries = Vec::new();
    // SAFETY: `environ` is null or a null-terminated array of strings, and nothing changes it while
    // constructors run. The old array stays valid for any reader, and the new one is never freed.
    unsafe {
        let mut next = environ;
        while !next.is_null() && !(*next).is_null() {
            if !CStr::from_ptr(*next).to_bytes().starts_with(prefix) {
                entries.push(*next);
            }
            next = next.add(1);
        }
        entries.extend([entry.into_raw().cast_const(), std::ptr::null()]);
        environ = entries.leak().as_ptr();
    }
}
