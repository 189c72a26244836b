//! What differs between the ways to start a recording: whom to record, where the engine runs, and
//! when the recording ends. All else is in `engine::start`.

pub(crate) mod attached;
pub(crate) mod detached;
pub(crate) mod embedded;
pub(crate) mod in_process;
mod inside_program;
pub(crate) mod launched;
mod own_process;
