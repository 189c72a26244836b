//! The constructor: a process joins the recording that it was born into, or starts one.

mod carried;
mod detach;
mod environment;
pub(super) mod in_process;
mod join;
mod loader_calls;
pub(crate) mod recorder;

use core::ffi::{c_char, c_int};

use self::environment::Environment;
use self::join::{join, join_after_exec, own_status};
use self::loader_calls::LoaderCalls;
use super::hooks::next;
use super::sandboxed::is_sandboxed;
use super::{errno, objects, stderr};
use crate::protocol::address::{self, RecorderAddress};
use crate::protocol::start::{FAILED, MAX_ANSWER};
use crate::sys::process::ProcessStatus;
use crate::sys::seccomp;
use crate::types::{ShortText, switch};

/// # Safety
///
/// Only the dynamic loader may call this, once. It reads and replaces the environment without a lock.
/// glibc passes the arguments of `main`, and musl none.
pub(crate) unsafe extern "C" fn constructor(
    _: c_int,
    _: *const *const c_char,
    variables: *const *const c_char,
) {
    // Some loaders call this even when they run the library as a program.
    let Some(libc) = objects::c_library() else { return };
    next::find_all();
    // A setuid program, which only `/etc/ld.so.preload` reaches, must not obey its caller's variables.
    // SAFETY: it reads a value that the kernel passed at exec.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 || objects::has_earlier_copy() {
        return;
    }
    // SAFETY: nothing else changes the environment while constructors run.
    let environment = unsafe { Environment::borrow(|| objects::is_glibc().then_some(variables)) };
    let calls = LoaderCalls { libc };
    errno::keeping(|| match environment.get(address::VARIABLE) {
        Some(address) => join_after_exec(address, &calls),
        None => start_recording(environment, &calls),
    });
}

/// Not inlined, so that its large frame costs no other process a page of stack.
#[inline(never)]
fn start_recording(environment: Environment, calls: &LoaderCalls) {
    // Each descendant would otherwise fail in the same way, or start a recording of its own.
    let mut for_descendants = address::NOBODY.as_bytes();
    let mut warning = ShortText::<MAX_ANSWER>::new(b"");
    let mut buffer = [0; MAX_ANSWER];
    let status = own_status(calls);
    if let Err(obstacle) = check_host(status) {
        warning.push(obstacle.as_bytes()).push(NOT_RECORDING);
    } else if environment.get("FAULTMAP_IN_PROCESS").and_then(switch) == Some(true) {
        in_process::start(false, &mut warning);
    } else if let Some(answer) = detach::start_recorder(&environment, &mut buffer) {
        let mut parts = answer.splitn(2, |byte| *byte == b' ');
        let (first, text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        warning.push(text);
        if let Some(recorder) = first.strip_prefix(FAILED.as_bytes()) {
            detach::wait_for_end(recorder);
            warning.push(NOT_RECORDING);
        } else if let Some(address) = RecorderAddress::parse(first) {
            for_descendants = first;
            join(&address, status, calls);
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
