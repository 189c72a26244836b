//! Which processes have read bytes that no mapping explains.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::types::{Nanos, Note, NoteKey, Pid, ProcessReads, RegionKind, RegionRow, SECOND, Text};

/// Less is kept back until there is more.
const LEAST_NOTED: i64 = 1 << 20;
const MAX_KEPT: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Readers {
    /// Each process's name, and its bytes read less those that its mappings have loaded.
    balances: FxHashMap<Pid, (Text, i64)>,
    noted_at: Nanos,
}

impl Readers {
    pub fn add(&mut self, reads: Vec<ProcessReads>, rows: &[RegionRow]) {
        let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
        for ProcessReads { pid, name, bytes } in reads {
            let balance = self.balances.entry(pid).or_default();
            *balance = (name, balance.1.saturating_add(signed(bytes)));
        }
        for row in rows.iter().filter(|row| row.kind != RegionKind::Read) {
            if let Some(loaded @ 1..) = row.loaded.plus(row.read_loaded()).get() {
                let (_, balance) = self.balances.entry(row.pid).or_insert((row.process.clone(), 0));
                *balance = balance.saturating_sub(signed(loaded));
            }
        }
    }

    /// At most once a second, a note for each name whose processes have read enough.
    pub fn take_notes(&mut self, now: Nanos, is_last: bool) -> Vec<Note> {
        if !is_last && now < self.noted_at + SECOND {
            return Vec::new();
        }
        self.noted_at = now;
        // With the process that has read most.
        let mut by_name = BTreeMap::<Text, (i64, (i64, Pid))>::new();
        for (pid, (name, balance)) in &self.balances {
            let (sum, most) = by_name.entry(name.clone()).or_default();
            (*sum, *most) = (sum.saturating_add(*balance), (*balance, *pid).max(*most));
        }
        by_name.retain(|_, (sum, _)| *sum >= LEAST_NOTED);
        let has_room = self.balances.len() < MAX_KEPT;
        self.balances.retain(|_, (name, balance)| {
            // Samples can be ahead of the bytes read, but what others load is not made up for.
            *balance = (*balance).max(*balance / 2);
            has_room && *balance != 0 && !by_name.contains_key(name)
        });
        let note = |(name, (bytes, (_, pid))): (Text, (i64, (i64, Pid)))| Note {
            key: NoteKey::Reader,
            value: [format!("{bytes} {pid} ").as_bytes(), &name].concat(),
        };
        by_name.into_iter().map(note).collect()
    }
}
