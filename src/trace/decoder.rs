//! Turning inflated blocks into faults. Everywhere here, `None` means that the block is malformed.

use std::sync::Arc;

use super::format::{
    COLUMNS, ENTRY_WEIGHT, FRESH, FieldReader, LAST, MAX_TABLES, VarintColumn, flag, kind, step_by,
};
use super::{Area, Fault, File, Frame, Header, Image, Losses, Module, Stack, Thread};

/// More notes than any recording opens with.
pub(super) const MAX_NOTES: usize = 32;

#[derive(Default)]
struct DecodedTables {
    texts: Vec<Arc<[u8]>>,
    files: Vec<Arc<File>>,
    modules: Vec<Arc<Module>>,
    codes: Vec<Arc<[Arc<Module>]>>,
    threads: Vec<Arc<Thread>>,
    areas: Vec<Arc<Area>>,
    stacks: Vec<Arc<Stack>>,
    /// The address of each area's last fault, and that of the last fault without one.
    last_addresses: Vec<u64>,
    last_unplaced: u64,
    weight: usize,
}

fn optional<T: Clone>(table: &[T], id: u64) -> Option<Option<T>> {
    let Some(index) = usize::try_from(id).ok()?.checked_sub(1) else { return Some(None) };
    table.get(index).cloned().map(Some)
}

fn required<T: Clone>(table: &[T], id: u64) -> Option<T> {
    optional(table, id).flatten()
}

impl DecodedTables {
    fn add(&mut self, kind: u8, fields: &[u8], stack_count: &mut u64) -> Option<()> {
        self.weight += fields.len() + ENTRY_WEIGHT;
        (self.weight <= MAX_TABLES).then_some(())?;
        let mut at = FieldReader(fields);
        match kind {
            kind::TEXT => self.texts.push(fields.into()),
            kind::FILE => self.files.push(Arc::new(File {
                path: required(&self.texts, at.number()?)?,
                size: at.number()?.checked_sub(1),
                build_id: Some(at.bytes()?).filter(|id| !id.is_empty()).map(Vec::from),
            })),
            kind::MODULE => self.modules.push(Arc::new(Module {
                file: required(&self.files, at.number()?)?,
                addresses: at.number()?..at.number()?,
                offset: at.number()?,
                image: Some(Image {
                    load_address: at.number()?,
                    addresses: at.number()?..at.number()?,
                })
                .filter(|image| !image.addresses.is_empty()),
            })),
            kind::CODE => {
                let mut modules = Vec::new();
                while !at.0.is_empty() {
                    modules.push(required(&self.modules, at.number()?)?);
                }
                self.codes.push(modules.into());
            }
            kind::THREAD => self.threads.push(Arc::new(Thread {
                pid: at.number()?.try_into().ok()?,
                tid: at.number()?.try_into().ok()?,
                name: required(&self.texts, at.number()?)?,
                modules: required(&self.codes, at.number()?)?,
            })),
            kind::AREA => {
                let (path, file) =
                    (required(&self.texts, at.number()?)?, optional(&self.files, at.number()?)?);
                let (base, bits, tag) =
                    (at.number()?, at.number()?, optional(&self.texts, at.number()?)?);
                let (protection, is_random, is_armed) =
                    (bits as u8 & 7, bits >> 4 & 1 == 1, bits >> 5 & 1 == 1);
                let area = Area { path, file, base, protection, is_random, is_armed, tag };
                self.last_addresses.push(area.base);
                self.areas.push(area.into());
            }
            kind::STACK => {
                let (is_cut_short, mut frames) = (at.number()? & 1 == 1, Vec::new());
                while !at.0.is_empty() {
                    let file = optional(&self.files, at.number()?)?;
                    frames.push(Frame { file, offset: at.number()? });
                }
                *stack_count += 1;
                self.stacks.push(Arc::new(Stack { id: *stack_count, frames, is_cut_short }));
            }
            // A later writer may add kinds.
            _ => {}
        }
        Some(())
    }
}

fn header(mut at: FieldReader) -> Option<Header> {
    let text = |at: &mut FieldReader| Some(String::from_utf8_lossy(at.bytes()?).into_owned());
    let (began_ns, page_size, parts) = (at.number()?, at.number()?, at.number()?);
    let architecture = text(&mut at)?;
    let count = at.number().filter(|count| *count <= MAX_NOTES as u64)?;
    let notes = (0..count).map(|_| Some((text(&mut at)?, text(&mut at)?)));
    page_size.is_power_of_two().then_some(Header {
        began_ns,
        page_size,
        architecture,
        has_minor_faults: parts & 1 != 0,
        has_stalls: parts & 2 != 0,
        has_stacks: parts & 4 != 0,
        notes: notes.collect::<Option<_>>()?,
    })
}

#[derive(Default)]
pub(super) struct Decoder {
    pub header: Header,
    pub losses: Losses,
    pub has_ended: bool,
    /// The faults that are left in the current block.
    pub left: u64,
    tables: DecodedTables,
    stack_count: u64,
    columns: [VarintColumn; COLUMNS],
    last_time: u64,
    last_ip: u64,
}

impl Decoder {
    pub fn load(&mut self, block: &[u8]) -> Option<()> {
        let mut at = FieldReader(block);
        let (flags, count) = (at.number()?, at.number()?);
        let losses = Losses { records: at.number()?, faults: at.number()?, stacks: at.number()? };
        let opening = at.bytes()?;
        if flags & FRESH != 0 {
            (self.header, self.tables) = (header(FieldReader(opening))?, DecodedTables::default());
        }
        // The first block has to be fresh.
        (self.header.page_size != 0).then_some(())?;
        let mut entries = FieldReader(at.bytes()?);
        while let Some(&kind) = entries.0.split_off_first() {
            self.tables.add(kind, entries.bytes()?, &mut self.stack_count)?;
        }
        for column in &mut self.columns {
            *column = VarintColumn::read(&mut at)?;
        }
        (self.losses, self.has_ended, self.left) = (losses, flags & LAST != 0, count);
        (self.last_time, self.last_ip) = (self.header.began_ns, 0);
        Some(())
    }

    pub fn fault(&mut self) -> Option<Fault> {
        self.left = self.left.checked_sub(1)?;
        let [flags, time, thread, area, address, ip, duration, stack] = &mut self.columns;
        let (flags, area_id, tables) = (flags.take()?, area.take()?, &mut self.tables);
        let area = optional(&tables.areas, area_id)?;
        let last_address = match area_id {
            0 => &mut tables.last_unplaced,
            id => &mut tables.last_addresses[id as usize - 1],
        };
        Some(Fault {
            time_ns: step_by(&mut self.last_time, time.take()?),
            is_major: flags & flag::MAJOR != 0,
            is_in_kernel: flags & flag::IN_KERNEL != 0,
            has_slept: flags & flag::SLEPT != 0,
            address: step_by(last_address, address.take()?),
            area,
            thread: required(&tables.threads, thread.take()?)?,
            ip: step_by(&mut self.last_ip, ip.take()?),
            duration_ns: if flags & flag::TIMED != 0 { Some(duration.take()?) } else { None },
            stack: optional(&tables.stacks, stack.take()?)?,
        })
    }
}
