//! The pure core: events in; rows, and the ranges to sample, out.
//!
//! Nothing here makes a system call, reads a clock or starts a thread.

mod backlog;
mod claims;
mod closing;
mod dormant;
mod estimate;
mod faults;
mod file;
mod file_rows;
mod files;
mod held_files;
mod hidden;
mod inheritance;
mod inspections;
mod labels;
mod ledger;
mod mappings;
mod memory;
#[expect(clippy::module_inception)]
mod model;
mod parts;
mod populate;
mod process;
mod range_index;
mod read_balance;
mod readers;
mod region;
mod regions;
mod repeats;
mod rows;
mod sampling;
mod selection;
mod shapes;
mod snapshot;
mod space;
mod tags;
mod tasks;
#[cfg(test)]
mod tests;
mod touch_rows;
mod touches;
mod traced;
mod turnover;
mod watch_list;

pub(crate) use backlog::Backlog;
pub(crate) use closing::{EndedInterval, IntervalRows};
pub(crate) use dormant::DormantProcesses;
pub(crate) use held_files::MAX_HELD_FILES;
pub(crate) use inspections::UnreportedAdvice;
pub(crate) use labels::{LabelMap, LabelTable};
pub(crate) use ledger::{Counters, Ledger};
pub(crate) use model::{Model, ModelOptions};
pub(crate) use readers::Readers;
pub(crate) use tags::MAX_TAGS;
pub(crate) use tasks::{TaskGrowth, Tasks};
