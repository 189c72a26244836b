//! The per-fault trace.

pub(crate) mod binary;
mod decoder;
mod encoder;
mod format;
mod pairing;
mod reader;
mod records;
mod stacks;
mod tables;
#[cfg(test)]
mod tests;
#[cfg(feature = "stacks")]
mod unwind;
pub(crate) mod writer;

pub use reader::{Error, Reader};
pub use records::{Area, Fault, File, Frame, Header, Image, Losses, Module, Stack, Thread};
