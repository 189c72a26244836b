//! Reading and setting variables from a constructor, without the heap.

use core::ffi::{CStr, c_char};

use crate::sys::memory::Map;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// The process's environment, while nothing else changes it.
pub(super) struct Environment {
    /// Null, or a null-terminated array.
    entries: *const *const c_char,
}

impl Environment {
    /// `initial` gives the array that the process began with. That serves where the constructor runs
    /// before glibc's, which sets `environ`.
    ///
    /// # Safety
    ///
    /// Nothing else changes the environment while this lasts.
    pub unsafe fn borrow(initial: impl FnOnce() -> Option<*const *const c_char>) -> Self {
        // SAFETY: the caller's promise.
        let entries = unsafe { environ };
        Self { entries: if entries.is_null() { initial().unwrap_or(entries) } else { entries } }
    }

    /// Each `NAME=VALUE`.
    pub fn entries(&self) -> impl Iterator<Item = *const c_char> + Clone {
        let count = if self.entries.is_null() { 0 } else { usize::MAX };
        // SAFETY: nothing is read past the null at the array's end.
        let entry = |at| unsafe { *self.entries.add(at) };
        (0..count).map(entry).take_while(|entry| !entry.is_null())
    }

    /// The entries that start with `start`, which holds no NUL.
    pub fn starting_with(&self, start: &'static str) -> impl Iterator<Item = &CStr> + Clone {
        // SAFETY: an entry is a C string, and the comparison ends at its NUL at the latest. Not measuring
        // each one first saves every process time.
        let checked = move |entry: *const c_char| unsafe {
            let is_match = start.bytes().enumerate().all(|(at, byte)| *entry.add(at) as u8 == byte);
            is_match.then(|| CStr::from_ptr(entry))
        };
        self.entries().filter_map(checked)
    }

    pub fn get(&self, name: &'static str) -> Option<&[u8]> {
        self.starting_with(name)
            .find_map(|entry| entry.to_bytes().get(name.len()..)?.strip_prefix(b"="))
    }

    /// Replaces `environ` with a copy that has this new variable. `setenv` will not do: it allocates,
    /// and bash defines its own, which breaks when it is called before `main`.
    pub fn set(self, name: &str, value: &[u8]) {
        let pieces = [name.as_bytes(), b"=", value];
        let Ok(text) = Map::private(name.len() + value.len() + 2) else { return };
        let text = text.leak();
        for (at, byte) in pieces.into_iter().flatten().enumerate() {
            // SAFETY: the memory is new, and has room for these bytes and a NUL.
            unsafe { text.add(at).write(*byte) };
        }
        if let Some(array) = pointer_array(self.entries().chain([text.cast_const().cast()])) {
            // SAFETY: the old array stays valid for any reader, and the new one is never freed.
            unsafe { environ = array.leak().cast() };
        }
    }
}

/// Memory that holds these pointers, and a null one after them.
pub(super) fn pointer_array(entries: impl Iterator<Item = *const c_char> + Clone) -> Option<Map> {
    let count = entries.clone().count();
    let array = Map::private((count + 1) * size_of::<usize>()).ok()?;
    for (at, entry) in entries.take(count).enumerate() {
        // SAFETY: the memory is new and aligned, and has room for that many.
        unsafe { array.as_ptr().cast::<*const c_char>().add(at).write(entry) };
    }
    Some(array)
}
