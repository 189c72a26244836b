//! What differs between the ways to start a recording.

pub(crate) mod attached;
pub(crate) mod detached;
pub(crate) mod embedded;
pub(crate) mod in_process;
pub(crate) mod launched;
