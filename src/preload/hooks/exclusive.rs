//! The hooks on `fcntl` and `umount`. A write lease is refused while another process has the file
//! open, and so is unmounting its file system. So the recorder closes its files first.

use libc::{c_char, c_int, c_ulong};

use super::next;
use crate::preload::sandboxed::is_sandboxed;
use crate::preload::session::Session;
use crate::sys::clock;
use crate::types::{MILLISECOND, Nanos};

/// After this long, the call goes ahead and may be refused. A sandboxed process cannot wake the
/// recorder, which may sleep for a second.
const LONGEST_WAIT: Nanos = 1500 * MILLISECOND;

pub(crate) unsafe fn fcntl(fd: c_int, command: c_int, argument: c_ulong) -> c_int {
    let _closed = is_write_lease(command, argument).then(FilesClosed::begin);
    // SAFETY: this is the program's own call.
    unsafe { next::fcntl(fd, command, argument) }
}

pub(crate) unsafe fn fcntl64(fd: c_int, command: c_int, argument: c_ulong) -> c_int {
    let _closed = is_write_lease(command, argument).then(FilesClosed::begin);
    // SAFETY: this is the program's own call.
    unsafe { next::fcntl64(fd, command, argument) }
}

pub(crate) unsafe fn umount(path: *const c_char) -> c_int {
    let _closed = FilesClosed::begin();
    // SAFETY: this is the program's own call.
    unsafe { next::umount(path) }
}

pub(crate) unsafe fn umount2(path: *const c_char, flags: c_int) -> c_int {
    let _closed = FilesClosed::begin();
    // SAFETY: this is the program's own call.
    unsafe { next::umount2(path, flags) }
}

fn is_write_lease(command: c_int, argument: c_ulong) -> bool {
    command == libc::F_SETLEASE && argument as c_int == libc::F_WRLCK
}

/// The recorder opens no file while this lives.
struct FilesClosed(&'static Session);

impl FilesClosed {
    #[cold]
    fn begin() -> Option<Self> {
        let session = Session::current()?;
        let (header, began) = (session.header(), clock::now());
        header.open_files.begin_call(began);
        while header.open_files.any_open()
            && header.has_recorder()
            && clock::now() < began + LONGEST_WAIT
        {
            if is_sandboxed() {
                core::hint::spin_loop();
            } else {
                session.wake_recorder();
                header.open_files.wait(20 * MILLISECOND);
            }
        }
        Some(Self(session))
    }
}

impl Drop for FilesClosed {
    fn drop(&mut self) {
        self.0.header().open_files.end_call();
    }
}
