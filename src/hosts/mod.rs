//! What differs between the ways to start a recording: whom to record, where the engine runs, and
//! when the recording ends. All else is in `engine::start`.

pub(crate) mod attached;
#[cfg_attr(not(faultmap_carried), allow(dead_code, reason = "only the library starts it"))]
pub(crate) mod detached;
pub(crate) mod embedded;
#[cfg_attr(not(faultmap_carried), allow(dead_code, reason = "only the library starts it"))]
pub(crate) mod in_process;
mod inside_program;
pub(crate) mod launched;
mod notify;
mod own_process;
mod starter;
mod supervised;
mod systemd;
