//! What the hooks and the recorder share: memory, and the way in which one starts and finds the
//! other. It knows neither side. All but `ring_reader` uses only `core`.

// It lays types over shared memory.
#![allow(unsafe_code)]

pub(crate) mod address;
pub(crate) mod advice;
pub(crate) mod glob;
pub(crate) mod message;
pub(crate) mod open_files;
pub(crate) mod ring;
pub(crate) mod ring_reader;
pub(crate) mod shared;
pub(crate) mod start;
#[cfg(test)]
mod tests;
pub(crate) mod touch_requests;
