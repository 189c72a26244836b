//! Units and limits that the hooks share with the recorder.

/// A process or thread id, in the recorder's pid namespace.
pub(crate) type Pid = u32;

/// A moment on `CLOCK_MONOTONIC`, or a duration.
pub(crate) type Nanos = u64;

pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1000 * MILLISECOND;

/// A mapping of at least this many bytes gets its residency baseline before it is first used.
pub(crate) const LARGE_MAPPING: u64 = 256 << 10;

/// The longest name of a tag or a label, in bytes.
pub(crate) const MAX_NAME: usize = 255;
