//! The observers. Each reads one kernel interface, and yields events or samples.

mod cgroup;
pub(crate) mod cgroup_tree;
mod cpus;
pub(crate) mod denial;
mod file_cache;
pub(crate) mod headroom;
mod held_files;
pub(crate) mod hook_reader;
pub(crate) mod hook_server;
pub(crate) mod kernel;
pub(crate) mod leases;
pub(crate) mod locate;
pub(crate) mod maps;
mod page_cache;
mod page_tables;
pub(crate) mod perf;
mod perf_record;
mod perf_stream;
pub(crate) mod populate_calls;
mod pressure;
pub(crate) mod procfs;
pub(crate) mod readahead;
pub(crate) mod registry;
mod residency;
pub(crate) mod sampler;
pub(crate) mod smaps;
pub(crate) mod stalls;
pub(crate) mod touches;
#[cfg(feature = "stacks")]
pub(crate) mod uncached;
mod wary_lookup;
