//! Joining a recording. Until it is known that no new seccomp filter is in the way, this makes only
//! the kinds of system call that the dynamic loader has made.

use rustix::fs::OFlags;

use crate::preload::hooks::exit;
use crate::preload::identity::parent_id;
use crate::preload::sandboxed::{is_sandboxed, set_sandboxed};
use crate::preload::session::Session;
use crate::protocol::address::RecorderAddress;
use crate::protocol::message::HookMessage;
use crate::protocol::shared::SharedMemory;
use crate::sys::clock;
use crate::sys::files::{DirectCalls, FileCalls};
use crate::sys::process::{self, ProcessStatus};

pub(super) fn own_status(calls: &dyn FileCalls) -> Option<ProcessStatus> {
    // Constructors run on the first thread, whose own folder takes the kernel longer to find.
    ProcessStatus::read(calls, c"/proc/self/status")
}

/// `status` shows the filters that were added before the last `exec`. Without it there may be any.
pub(super) fn join(
    address: &RecorderAddress,
    status: Option<ProcessStatus>,
    calls: &dyn FileCalls,
) -> Option<&'static Session> {
    if status.is_none_or(|status| status.filters > address.filters) {
        set_sandboxed();
    }
    let calls = if is_sandboxed() { calls } else { &DirectCalls };
    match address.open_through_proc(calls) {
        // This `/proc` shows the recorder, so the recorder is in its namespace or in one inside that.
        // And its processes are in its own namespace or further inside.
        Some(memory) if status.is_some_and(|status| status.is_in_namespace_of_proc) => {
            let namespace = memory.header().namespace();
            begin(memory, Some(namespace), calls)
        }
        Some(memory) => begin(memory, None, calls),
        None if is_sandboxed() => None,
        None => begin(address.open_through_socket(calls)?, None, calls),
    }
}

/// `namespace` is this process's pid namespace, if that is known without asking.
pub(super) fn begin(
    memory: SharedMemory,
    namespace: Option<u32>,
    calls: &dyn FileCalls,
) -> Option<&'static Session> {
    let namespace = namespace.or_else(|| process::pid_namespace(calls)).unwrap_or(0);
    let session = Session::begin(memory, namespace)?;
    exit::prepare(session);
    Some(session)
}

pub(super) fn join_after_exec(address: &[u8], calls: &dyn FileCalls) {
    let Some(address) = RecorderAddress::parse(address) else { return };
    if let Some(session) = join(&address, own_status(calls), calls)
        && !session.has_perf()
    {
        let mut name = [0; 16];
        let file = calls.open(c"/proc/self/comm", OFlags::RDONLY);
        let length = file.and_then(|file| rustix::io::read(file, &mut name).ok()).unwrap_or(0);
        let name = name.get(..length).unwrap_or_default().trim_ascii_end();
        let message = HookMessage::Execed { parent: parent_id().into() };
        session.send_as(session.sender(), clock::now(), message, name);
    }
}
