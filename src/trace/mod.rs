//! The per-fault trace.

mod reader;
mod records;
pub(crate) mod writer;

pub use reader::{Error, Reader};
pub use records::{Area, Fault, File, Frame, Header, Image, Losses, Module, Stack, Thread};
