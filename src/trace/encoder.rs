//! Gathering faults into blocks.

use std::io;

use rustc_hash::FxHashMap;

use super::Losses;
use super::decoder::MAX_NOTES;
use super::format::{COLUMNS, FRESH, FieldWriter, LAST, VarintColumn, flag, seal, step_to};
use super::stacks::UnwoundStack;
use super::tables::EncodedTables;
use crate::observe::procfs::Procfs;
use crate::sys::memory::page_size;
use crate::types::{Detail, Nanos, Note, Pid, Text, TraceEvent, TraceEventKind};

/// A block ends at either of these.
const BLOCK_FAULTS: u64 = 1 << 16;
const BLOCK_ENTRY_BYTES: usize = 1 << 20;

/// Past this weight the tables start anew.
const TABLES_WEIGHT: usize = 8 << 20;

const MAX_NOTE: usize = 64 << 10;

/// Threads whose end was lost would add up. Past this many, all names are forgotten.
const MAX_NAMES: usize = 1 << 18;

/// When the recording began, by both clocks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub monotonic: Nanos,
    pub unix: Nanos,
}

/// What a recording's trace begins with.
#[derive(Default)]
pub(super) struct Opening {
    pub origin: Origin,
    pub detail: Detail,
    pub notes: Vec<Note>,
}

impl Opening {
    fn header(&self) -> FieldWriter {
        let Detail { minor_faults, stalls, stacks, .. } = self.detail;
        let parts = u64::from(minor_faults) | u64::from(stalls) << 1 | u64::from(stacks) << 2;
        let notes = &self.notes[..self.notes.len().min(MAX_NOTES)];
        let start = FieldWriter::default()
            .numbers([self.origin.unix, page_size(), parts])
            .bytes(std::env::consts::ARCH.as_bytes())
            .numbers([notes.len() as u64]);
        notes.iter().fold(start, |fields, Note { key, value }| {
            fields.bytes(key.as_str().as_bytes()).bytes(&value[..value.len().min(MAX_NOTE)])
        })
    }
}

#[derive(Default)]
struct Block {
    columns: [VarintColumn; COLUMNS],
    faults: u64,
    lost_stacks: u64,
    /// Since the recording began.
    last_time: u64,
    last_ip: u64,
}

pub(super) struct Encoder {
    pub opening: Opening,
    /// Up to the current block.
    pub losses: Losses,
    written_losses: Losses,
    /// How many faults the file has.
    written_faults: u64,
    names: FxHashMap<Pid, Text>,
    no_name: Text,
    tables: EncodedTables,
    is_fresh: bool,
    block: Block,
}

impl Encoder {
    pub fn new(procfs: Procfs, opening: Opening) -> Self {
        let (losses, written_losses, names, no_name, block) = <_>::default();
        let tables = EncodedTables::new(procfs);
        Self {
            opening,
            losses,
            written_losses,
            written_faults: 0,
            names,
            no_name,
            tables,
            is_fresh: true,
            block,
        }
    }

    pub fn forget_names(&mut self) {
        self.names.clear();
    }

    fn name(&mut self, tid: Pid, name: Option<Text>) {
        if self.names.len() >= MAX_NAMES {
            self.forget_names();
        }
        match name {
            Some(name) => self.names.insert(tid, name),
            None => self.names.remove(&tid),
        };
    }

    pub fn add(
        &mut self,
        TraceEvent { time, pid, code, kind }: TraceEvent,
        calls: Option<&UnwoundStack>,
    ) {
        let (fault, place) = match kind {
            TraceEventKind::Fault { fault, place } => (fault, place),
            TraceEventKind::Named { tid, name } => return self.name(tid, Some(name)),
            TraceEventKind::Born { tid, from } => {
                return self.name(tid, self.names.get(&from).cloned());
            }
            TraceEventKind::Ended { tid } => return self.name(tid, None),
            TraceEventKind::Stack(_) => return,
        };
        let (tables, block) = (&mut self.tables, &mut self.block);
        let [flags, times, threads, areas, addresses, ips, durations, stacks] = &mut block.columns;
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        flags.put(
            bit(!fault.is_minor, flag::MAJOR)
                | bit(fault.is_in_kernel, flag::IN_KERNEL)
                | bit(fault.has_slept, flag::SLEPT)
                | bit(fault.took.get().is_some(), flag::TIMED),
        );
        times.put(step_to(&mut block.last_time, time.wrapping_sub(self.opening.origin.monotonic)));
        let name = self.names.get(&fault.tid).unwrap_or(&self.no_name);
        threads.put(tables.thread(pid, fault.tid, name, &code));
        let area = place.map_or(0, |place| tables.area(pid, &code, fault.address, place));
        areas.put(area);
        addresses.put(step_to(&mut tables.last_addresses[area as usize], fault.address));
        ips.put(step_to(&mut block.last_ip, fault.ip));
        if let Some(took) = fault.took.get() {
            durations.put(took);
        }
        stacks.put(calls.map_or(0, |calls| tables.stack(pid, calls)));
        block.lost_stacks += u64::from(self.opening.detail.stacks && calls.is_none());
        block.faults += 1;
    }

    pub fn is_full(&self) -> bool {
        self.block.faults >= BLOCK_FAULTS
            || self.tables.new.0.len() >= BLOCK_ENTRY_BYTES
            || self.tables.weight >= TABLES_WEIGHT
    }

    pub fn has_unwritten(&self) -> bool {
        self.block.faults > 0 || self.losses != self.written_losses
    }

    /// For a new file. The current block refers to the old one's tables, so its faults are lost too.
    pub fn begin_again(&mut self, why: Note) {
        let block = std::mem::take(&mut self.block);
        self.losses.faults += std::mem::take(&mut self.written_faults) + block.faults;
        self.tables.clear();
        self.is_fresh = true;
        if !self.opening.notes.contains(&why) {
            self.opening.notes.push(why);
        }
    }

    /// Ends the block. If `write` fails, its faults count as dropped, and no later block needs it.
    pub fn flush(
        &mut self,
        is_last: bool,
        write: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (block, entries) =
            (std::mem::take(&mut self.block), std::mem::take(&mut self.tables.new));
        let losses = Losses { stacks: self.losses.stacks + block.lost_stacks, ..self.losses };
        let (fresh, header) =
            if self.is_fresh { (FRESH, self.opening.header()) } else { <_>::default() };
        let flags = fresh | if is_last { LAST } else { 0 };
        let numbers = [flags, block.faults, losses.records, losses.faults, losses.stacks];
        let planes = block.columns.iter().flat_map(|column| &column.planes);
        let parts = [&header.0, &entries.0].into_iter().chain(planes).map(Vec::as_slice);
        let written =
            seal(&FieldWriter::default().numbers(numbers).0, parts).and_then(|block| write(&block));
        match written {
            Ok(()) => {
                (self.losses, self.written_losses) = (losses, losses);
                self.written_faults += block.faults;
            }
            Err(_) => self.losses.faults += block.faults,
        }
        self.is_fresh = written.is_err() || self.tables.weight >= TABLES_WEIGHT;
        if self.is_fresh {
            self.tables.clear();
        }
        written
    }
}
