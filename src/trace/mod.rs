//! The per-fault trace.

pub(crate) mod writer;
