//! `faultmap_tag` and `faultmap_untag`. Like hooks, they neither allocate nor lock, and keep `errno`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{c_char, c_int, c_void};

use super::hooks::keeping_errno;
use super::message::Message;
use super::session::Session;
use crate::sys::clock;
use crate::types::MAX_NAME;

/// A forked child has its parent's tags, and goes on counting from there.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// # Safety
///
/// `name` is null or a C string, and `id` is null or a place to write.
pub unsafe fn tag(start: *const c_void, length: usize, name: *const c_char, id: *mut u64) -> c_int {
    if name.is_null() || start.addr().checked_add(length).is_none() {
        return libc::EINVAL;
    }
    // SAFETY: `strnlen` stops at the string's end.
    let name =
        unsafe { std::slice::from_raw_parts(name.cast::<u8>(), libc::strnlen(name, MAX_NAME + 1)) };
    match name.len() {
        0 => return libc::EINVAL,
        1..=MAX_NAME => {}
        _ => return libc::ENAMETOOLONG,
    }
    let new = LAST_ID.fetch_add(1, Relaxed) + 1;
    if !id.is_null() {
        // SAFETY: the caller's promise.
        unsafe { id.write_unaligned(new) };
    }
    send(Message::Tagged { id: new, address: start.addr() as u64, length: length as u64 }, name)
}

/// Ends a tag. One that has ended already is no error.
pub fn untag(id: u64) -> c_int {
    if id == 0 || id > LAST_ID.load(Relaxed) {
        return libc::EINVAL;
    }
    send(Message::Untagged { id }, &[])
}

fn send(message: Message, text: &[u8]) -> c_int {
    let Some(session) = Session::current() else { return 0 };
    if keeping_errno(|| session.send_as(session.sender(), clock::now(), message, text)) {
        0
    } else {
        libc::ENOBUFS
    }
}
