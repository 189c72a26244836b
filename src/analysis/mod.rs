//! The one place where rows are added up, notes are parsed, and residency is decided.
//!
//! [`Fold`] reads whole logs into an [`Analysis`], for the report, `diff`, the findings and the page.
//! `top`, the metrics and [`RunningSums`] see a recording that may never end, so each bounds its
//! keys in its own way. What they keep for a key are the same [`Sums`] and the same residency.

mod audit;
mod cgroup_names;
mod clusters;
mod counted;
mod file_history;
mod file_names;
mod files;
mod fold;
mod glob;
mod group;
mod identity;
mod joined;
mod log_status;
mod memory;
mod notes;
mod parts;
mod pressure;
mod ranking;
mod residency;
mod running;
mod series;
mod stalls;
mod sums;
mod times;
mod traced_tags;

pub use self::glob::Glob;
pub use audit::{Audit, AuditCounts, AuditVerdict};
pub use cgroup_names::{cgroup_name, container_of};
pub use file_history::FileHistory;
pub use file_names::FileNames;
pub use files::FileSet;
pub use fold::{Analysis, Fold, FoldedRow, decimals};
pub use group::{By, Group, GroupKey, Groups};
pub use log_status::LogStatus;
pub use memory::{MemoryCurves, MemoryEstimate, NoCurve};
pub use notes::{LogEnd, LogNote, LogNotes};
pub use pressure::{EvictionCause, MemoryLimit, PressureSums};
pub use ranking::Ranking;
pub use residency::{Level, MappedParts, MappedRegions, RegionPart, TagResidency};
pub use running::{MAX_SUMMED_NAMES, NamedSums, RunningSums};
pub use stalls::StallHistogram;
pub use sums::{PartialSum, Sums, combine};
pub use traced_tags::{NamedFault, TracedTags};
