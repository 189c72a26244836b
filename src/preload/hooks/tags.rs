//! `faultmap_tag` and `faultmap_untag`. Like hooks, they neither allocate nor lock, and keep `errno`.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{c_char, c_int, c_void};

use crate::preload::session::Session;
use crate::preload::touches;
use crate::protocol::message::HookMessage;
use crate::protocol::touch_requests::RequestKind;
use crate::sys::clock;
use crate::types::MAX_NAME;

/// A forked child has its parent's tags, and goes on counting from there.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// # Safety
///
/// `name` is null or a C string, and `id` is null or a place to write.
pub(crate) unsafe fn tag(
    start: *const c_void,
    length: usize,
    name: *const c_char,
    id: *mut u64,
) -> c_int {
    // SAFETY: the caller's promise. Nothing is read past the string's end.
    let name = (!name.is_null()).then(|| unsafe {
        let length = (0..=MAX_NAME).take_while(|at| *name.add(*at) != 0).count();
        core::slice::from_raw_parts(name.cast::<u8>(), length)
    });
    let made = announce(start.addr(), length, name.unwrap_or_default());
    if !id.is_null() {
        // SAFETY: the caller's promise.
        unsafe { id.write_unaligned(made.unwrap_or(0)) };
    }
    made.err().unwrap_or(0)
}

/// Ends a tag. One that has ended already is no error, nor is 0, the id of one that was never made.
pub(crate) fn untag(id: u64) -> c_int {
    match id {
        0 => 0,
        _ if id > LAST_ID.load(Relaxed) => libc::EINVAL,
        _ => {
            touches::request(RequestKind::Untagged, 0, 0, id);
            send(HookMessage::Untagged { id }, &[]).err().unwrap_or(0)
        }
    }
}

fn announce(address: usize, length: usize, name: &[u8]) -> Result<u64, c_int> {
    if name.is_empty() || address.checked_add(length).is_none() {
        return Err(libc::EINVAL);
    }
    if name.len() > MAX_NAME {
        return Err(libc::ENAMETOOLONG);
    }
    let id = LAST_ID.fetch_add(1, Relaxed) + 1;
    let (address, length) = (address as u64, length as u64);
    send(HookMessage::Tagged { id, address, length }, name)?;
    touches::follow(RequestKind::Tagged, address, length, id);
    Ok(id)
}

fn send(message: HookMessage, text: &[u8]) -> Result<(), c_int> {
    let Some(session) = Session::current() else { return Ok(()) };
    let is_sent = session.send_as(session.sender(), clock::now(), message, text);
    is_sent.then_some(()).ok_or(libc::ENOBUFS)
}
