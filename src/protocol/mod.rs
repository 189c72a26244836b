//! The memory that hooks and recorder share. It knows neither side.

// It lays types over shared memory.
#![allow(unsafe_code)]

pub(crate) mod address;
pub(crate) mod advice;
pub(crate) mod message;
pub(crate) mod ring;
pub(crate) mod rules;
pub(crate) mod shared;
#[cfg(test)]
mod tests;
pub(crate) mod touch_requests;
