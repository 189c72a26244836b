//! The per-fault trace.

#[cfg(feature = "cli")]
pub(crate) mod access;
mod binary;
mod decoder;
mod encoder;
mod format;
mod reader;
mod records;
mod stacks;
#[cfg(feature = "cli")]
pub(crate) mod symbols;
mod tables;
#[cfg(test)]
mod tests;
#[cfg(feature = "stacks")]
mod unwind;
pub(crate) mod writer;

pub use reader::{Error, Reader};
pub use records::{Area, Fault, File, Frame, Header, Image, Losses, Module, Stack, Thread};
