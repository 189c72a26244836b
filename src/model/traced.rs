//! The events that wait to be handed to the trace.

use super::mappings::Mappings;
use crate::types::{Nanos, Pid, TraceEvent, TraceEventKind};

#[derive(Debug, Default)]
pub(super) struct TraceQueue(Vec<TraceEvent>);

impl TraceQueue {
    /// Adds an event, with the code that its process has mapped now.
    pub fn push(&mut self, mappings: &mut Mappings, pid: Pid, time: Nanos, kind: TraceEventKind) {
        let code = mappings.processes.get_mut(&pid).map(|process| process.code(&mappings.regions));
        self.0.push(TraceEvent { time, pid, code: code.unwrap_or_default(), kind });
    }

    pub fn take(&mut self) -> Vec<TraceEvent> {
        std::mem::take(&mut self.0)
    }
}
