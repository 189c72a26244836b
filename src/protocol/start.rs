//! How the library starts a recording.
//!
//! Its file carries two builds of the engine, each in an ELF section that the dynamic loader does not
//! map. One is the recorder, a program of its own. The other records from inside a program.

use core::ffi::CStr;

use super::shared::SharedMemory;
use crate::types::ShortText;

pub(crate) const RECORDER_SECTION: &str = ".faultmap.recorder";
pub(crate) const ENGINE_SECTION: &str = ".faultmap.engine";

/// Tells the recorder whom to record, and on which descriptor to answer: `PID:FD`.
pub(crate) const TASK_VARIABLE: &str = "FAULTMAP_RECORDER";

/// The recorder answers in one write: its address, or this word and its pid; a space; and a line for the user.
/// The address `none` says that the log is another program's.
/// If it closes the descriptor without an answer, the program records itself.
pub(crate) const FAILED: &str = "failed";

/// A longer write to a pipe may arrive in pieces.
pub(crate) const MAX_ANSWER: usize = libc::PIPE_BUF;

/// What the library may ask of the engine inside a program.
#[repr(C)]
pub(crate) struct EngineFunctions {
    /// If it records, it calls `join` with the memory for the hooks. `is_fallback` says that the user
    /// did not ask for it. `warning` may get a line for the user.
    pub start: extern "C" fn(
        is_fallback: bool,
        join: extern "C" fn(SharedMemory),
        warning: &mut ShortText<MAX_ANSWER>,
    ),
    /// Ends the recording, and returns when its threads have gone.
    pub end_for_sandbox: extern "C" fn(wake_engine: extern "C" fn()),
}

/// The symbol that holds the [`EngineFunctions`].
pub(crate) const ENGINE_SYMBOL: &CStr = c"faultmap_engine";

/// Defines the symbols from which `build.rs` links the two builds.
#[cfg(faultmap_carried)]
macro_rules! export {
    (recorder: $main:expr, engine: $functions:expr $(,)?) => {
        #[allow(unsafe_code)]
        const _: () = {
            // SAFETY: nothing else has this name.
            #[unsafe(no_mangle)]
            extern "C" fn faultmap_recorder() -> ! {
                // SAFETY: this is the program's `main`, so what is open has been inherited.
                $main(unsafe { $crate::sys::descriptors::take_all() }.unwrap_or_default())
            }

            // SAFETY: nor this one.
            #[unsafe(export_name = "faultmap_engine")]
            static ENGINE: $crate::protocol::start::EngineFunctions = $functions;
        };
    };
}
#[cfg(faultmap_carried)]
pub(crate) use export;
