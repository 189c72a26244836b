//! The lines of tags, made from single faults in place of a log's rows.

use std::time::Duration;

use super::fold::Analysis;
use super::group::{By, Groups};
use super::series::TimeAxis;
use super::sums::Sums;
use crate::log::{Kind, Method, Row};

/// A fault of a trace, and the name that its page has been given since.
pub struct NamedFault<'a> {
    /// Since the Unix epoch.
    pub time: Duration,
    pub path: &'a str,
    pub tag: Option<&'a str>,
    pub is_miss: bool,
    pub stall_ns: Option<u64>,
}

pub struct TracedTags {
    groups: Groups,
    axis: Option<TimeAxis>,
    has_untagged: bool,
    /// Of all faults so far.
    sums: Sums,
}

impl TracedTags {
    pub fn new(analysis: &Analysis) -> Self {
        let (groups, has_untagged) = (Groups::new(By::Tag), analysis.by == By::Tag);
        Self { groups, axis: analysis.axis, has_untagged, sums: Sums::default() }
    }

    pub fn add(&mut self, fault: &NamedFault) {
        let row = Row {
            kind: Kind::Anon,
            path: Some(fault.path.into()),
            tag: fault.tag.map(Into::into),
            misses: Some(fault.is_miss.into()),
            ..Row::default()
        };
        self.sums.add(&row);
        if let Some(axis) = self.axis.as_mut().filter(|_| fault.tag.is_some() || self.has_untagged)
        {
            let group = self.groups.add(&row, axis.place(fault.time));
            if let Some(stall) = fault.stall_ns {
                group.sums.add_stall(Duration::from_nanos(stall));
                group.stalls.count(stall, 1);
            }
        }
    }

    /// Puts them in place of the tags that the logs had. What the trace lacks stays untagged.
    pub fn replace_in(mut self, analysis: &mut Analysis) {
        let placed = analysis.total.misses.saturating_sub(analysis.unplaced.sums.misses);
        let lacking = placed.saturating_sub(self.sums.misses);
        if lacking > 0 || analysis.has_holes() {
            for sums in self.groups.sums_mut() {
                sums.doubt(Method::LowerBound);
            }
        }
        let populate_us = analysis.total.populate_us().filter(|micros| *micros > 0);
        if let Some((axis, (start, _))) = self.axis.as_mut().zip(analysis.span)
            && self.has_untagged
            && (lacking > 0 || populate_us.is_some())
        {
            let rest =
                Row { kind: Kind::Anon, misses: Some(lacking), populate_us, ..Row::default() };
            let untagged = self.groups.add(&rest, axis.place(start));
            untagged.sums.method = if lacking > 0 { Method::UpperBound } else { Method::Exact };
        }
        analysis.axis = self.axis;
        *(if self.has_untagged { &mut analysis.groups } else { &mut analysis.tags }) = self.groups;
    }
}
