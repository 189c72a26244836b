//! The memory curve: how many misses the same work would have taken with more memory.
//!
//! Misses and residency can be seen, but hits cannot. So the misses wait for the samples that follow
//! them, and each such batch then takes three steps, on a sample of the pages:
//!
//! 1. `history` works out when each page came and left.
//! 2. `larger` replays that through larger caches, and puts back the hits that they would miss on.
//! 3. `tally` adds up each file's misses at each size, and gives them a range.

mod choice;
mod files;
mod history;
mod input;
mod larger;
mod rates;
mod recorder;
mod signs;
mod tally;
#[cfg(test)]
mod tests;

pub(super) use input::{CurveMiss, FileView};
pub(super) use recorder::CurveRecorder;
