//! The constructor: a process joins the recording that it was born into, or starts one.

mod carried;
mod detach;
mod environment;
pub(super) mod in_process;
pub(crate) mod recorder;

use rustix::fs::OFlags;

use self::environment::Environment;
use super::hooks::{exit, next};
use super::sandboxed::{is_sandboxed, set_sandboxed};
use super::session::{Session, parent_id};
use super::{errno, stderr};
use crate::protocol::address::{self, RecorderAddress};
use crate::protocol::message::HookMessage;
use crate::protocol::shared::SharedMemory;
use crate::protocol::start::{FAILED, MAX_ANSWER};
use crate::sys::process::{self, ProcessStatus};
use crate::sys::{clock, files, seccomp};
use crate::types::{ShortText, switch};

/// # Safety
///
/// Only the dynamic loader may call this, once. It reads and replaces the environment without a lock.
pub(crate) unsafe extern "C" fn constructor() {
    // The loader of glibc 2.17 calls this also when it runs the library as a program.
    if !errno::exists() {
        return;
    }
    next::find_all();
    // SAFETY: nothing else changes the environment while constructors run.
    let environment = unsafe { Environment::borrow() };
    errno::keeping(|| match environment.get(address::VARIABLE) {
        Some(address) => join_after_exec(address),
        None => start_recording(environment),
    });
}

fn own_status() -> Option<ProcessStatus> {
    // Constructors run on the first thread, whose own folder takes the kernel longer to find.
    ProcessStatus::read(c"/proc/self/status")
}

/// `status` shows the filters that were added before the last `exec`. Without it there may be any.
fn join(address: &RecorderAddress, status: Option<ProcessStatus>) -> Option<&'static Session> {
    if status.is_none_or(|status| status.filters > address.filters) {
        set_sandboxed();
    }
    match address.open_through_proc() {
        // This `/proc` shows the recorder, so the recorder is in its namespace or in one inside that.
        // And its processes are in its own namespace or further inside.
        Some(memory) if status.is_some_and(|status| status.is_in_namespace_of_proc) => {
            let namespace = memory.header().namespace();
            begin(memory, Some(namespace))
        }
        Some(memory) => begin(memory, None),
        None if is_sandboxed() => None,
        None => begin(address.open_through_socket()?, None),
    }
}

fn begin(memory: SharedMemory, namespace: Option<u32>) -> Option<&'static Session> {
    let namespace = namespace.or_else(process::pid_namespace).unwrap_or(0);
    let session = Session::begin(memory, namespace)?;
    exit::prepare(session);
    Some(session)
}

fn join_after_exec(address: &[u8]) {
    let Some(address) = RecorderAddress::parse(address) else { return };
    if let Some(session) = join(&address, own_status())
        && !session.has_perf()
    {
        let mut name = [0; 16];
        let file = files::open(c"/proc/self/comm", OFlags::RDONLY);
        let length = file.and_then(|file| rustix::io::read(file, &mut name)).unwrap_or(0);
        let name = name.get(..length).unwrap_or_default().trim_ascii_end();
        let message = HookMessage::Execed { parent: parent_id().into() };
        session.send_as(session.sender(), clock::now(), message, name);
    }
}

/// Not inlined, so that its large frame costs no other process a page of stack.
#[inline(never)]
fn start_recording(environment: Environment) {
    // Each descendant would otherwise fail in the same way, or start a recording of its own.
    let mut for_descendants = address::NOBODY.as_bytes();
    let mut warning = ShortText::<MAX_ANSWER>::new(b"");
    let mut buffer = [0; MAX_ANSWER];
    let status = own_status();
    if let Err(obstacle) = check_host(status) {
        warning.push(obstacle.as_bytes()).push(NOT_RECORDING);
    } else if environment.get("FAULTMAP_IN_PROCESS").and_then(switch) == Some(true) {
        in_process::start(false, &mut warning);
    } else if let Some(answer) = detach::start_recorder(&environment, &mut buffer) {
        let mut parts = answer.splitn(2, |byte| *byte == b' ');
        let (first, text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        warning.push(text);
        if first == FAILED.as_bytes() {
            warning.push(NOT_RECORDING);
        } else if let Some(address) = RecorderAddress::parse(first) {
            for_descendants = first;
            join(&address, status);
        }
    } else {
        in_process::start(true, &mut warning);
    }
    environment.set(address::VARIABLE, for_descendants);
    if !warning.as_bytes().is_empty() {
        stderr::warn(warning.as_bytes());
    }
}

const NOT_RECORDING: &[u8] = b"; not recording";

fn check_host(status: Option<ProcessStatus>) -> Result<(), &'static str> {
    if is_sandboxed() {
        return Err("another library has sandboxed the program; use `faultmap run`");
    }
    let status = status.ok_or("cannot read /proc, which has to be mounted")?;
    // This comes first, since trying a filter takes a child.
    if detach::children_are_foreign() {
        return Err("neither a process nor a thread can be started after `unshare --pid`; \
                    add --fork, or preload `unshare` itself");
    }
    let needed = [seccomp::RECORDER_CALLS, seccomp::LIBRARY_CALLS];
    if status.filters > 0 && !needed.into_iter().all(|calls| seccomp::survives(calls) == Some(true))
    {
        return Err("a seccomp filter kills for system calls that faultmap needs; \
                    start recording outside the sandbox");
    }
    Ok(())
}
