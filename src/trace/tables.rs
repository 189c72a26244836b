//! Numbering the paths, modules, threads, areas and stacks that faults refer to, each written once.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Image;
use super::binary::{self, Binary};
use super::format::{ENTRY_WEIGHT, FieldWriter, kind};
use super::stacks::UnwoundStack;
use crate::observe::locate::{self, Mapped};
use crate::observe::procfs::Procfs;
use crate::types::{Backing, Code, FileId, Pid, Place, Text};

/// With these, no one fault's entries can pass the format's limits.
const MAX_TEXT: usize = 4096;
const MAX_MODULES: usize = 4096;

/// A process's code, as it was at its last fault.
struct ProcessCode {
    code: Code,
    id: u64,
    /// Each module's addresses, offset and file.
    modules: Vec<(Range<u64>, u64, u64)>,
    /// Each thread's name and number.
    threads: FxHashMap<Pid, (Text, u64)>,
}

/// Its path, file, base, bits and tag.
type AreaKey = (Text, Option<FileId>, u64, u8, Option<Text>);

pub(super) struct EncodedTables {
    procfs: Procfs,
    /// The entries that the next block has to bring.
    pub new: FieldWriter,
    /// At least what the reader counts, and a measure of our own memory.
    pub weight: usize,
    ids: [FxHashMap<Box<[u8]>, u64>; kind::COUNT],
    /// The key's flag is for a file that is mapped as code. No other is read.
    files: FxHashMap<(FileId, Text, bool), (u64, Rc<Binary>)>,
    processes: FxHashMap<Pid, ProcessCode>,
    areas: FxHashMap<AreaKey, u64>,
    /// The address of each area's last fault. The first is for faults without an area.
    pub last_addresses: Vec<u64>,
}

impl EncodedTables {
    pub fn new(procfs: Procfs) -> Self {
        let (new, ids, files, processes, areas) = <_>::default();
        Self { procfs, new, weight: 0, ids, files, processes, areas, last_addresses: vec![0] }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.procfs);
    }

    fn id(&mut self, kind: u8, fields: &[u8]) -> u64 {
        let ids = &mut self.ids[usize::from(kind)];
        if let Some(id) = ids.get(fields) {
            return *id;
        }
        ids.insert(fields.into(), ids.len() as u64 + 1);
        self.weight += fields.len() + ENTRY_WEIGHT;
        self.new.0.push(kind);
        self.new = std::mem::take(&mut self.new).bytes(fields);
        ids.len() as u64
    }

    fn id_of(&mut self, kind: u8, numbers: impl IntoIterator<Item = u64>) -> u64 {
        self.id(kind, &FieldWriter::default().numbers(numbers).0)
    }

    fn text(&mut self, text: &[u8]) -> u64 {
        self.id(kind::TEXT, &text[..text.len().min(MAX_TEXT)])
    }

    fn file(&mut self, mapped: &Mapped, is_code: bool) -> (u64, Rc<Binary>) {
        let key = (mapped.id, mapped.path.clone(), is_code);
        if let Some(known) = self.files.get(&key) {
            return known.clone();
        }
        let (size, binary) = if is_code && let Some(file) = binary::open(self.procfs, mapped) {
            (file.metadata().ok().map(|found| found.len()), Binary::read(&file).unwrap_or_default())
        } else {
            let found = locate::find(self.procfs, mapped).ok();
            (found.and_then(|found| found.size(mapped)), Binary::default())
        };
        let numbers = [self.text(&mapped.path), size.map_or(0, |size| size + 1)];
        let fields = FieldWriter::default().numbers(numbers).bytes(&binary.build_id);
        let known = (self.id(kind::FILE, &fields.0), Rc::new(binary));
        self.weight += ENTRY_WEIGHT;
        self.files.insert(key, known.clone());
        known
    }

    fn process(&mut self, pid: Pid, code: &Code) -> ProcessCode {
        let (mut ids, mut modules) = (Vec::new(), Vec::new());
        for mapping in code.iter() {
            let Backing::File { id, path } = &mapping.backing else { continue };
            let addresses = mapping.addresses.clone();
            let mapped = Mapped { id: *id, path: path.clone(), pid, addresses: addresses.clone() };
            let (file, binary) = self.file(&mapped, true);
            let Image { load_address, addresses: whole } =
                binary.image(mapping).unwrap_or(Image { load_address: 0, addresses: 0..0 });
            let place = [file, addresses.start, addresses.end, mapping.offset];
            let image = [load_address, whole.start, whole.end];
            ids.push(self.id_of(kind::MODULE, place.into_iter().chain(image)));
            modules.push((addresses, mapping.offset, file));
            if ids.len() == MAX_MODULES {
                break;
            }
        }
        let id = self.id_of(kind::CODE, ids);
        ProcessCode { code: code.clone(), id, modules, threads: FxHashMap::default() }
    }

    pub fn thread(&mut self, pid: Pid, tid: Pid, name: &Text, code: &Code) -> u64 {
        let known = self.processes.get(&pid).filter(|known| Arc::ptr_eq(&known.code, code));
        if let Some((known_name, id)) = known.and_then(|known| known.threads.get(&tid))
            && known_name == name
        {
            return *id;
        }
        let mut process = match self.processes.remove(&pid) {
            Some(known) if Arc::ptr_eq(&known.code, code) => known,
            known => {
                let added = code.len().saturating_sub(known.map_or(0, |known| known.code.len()));
                self.weight += added * ENTRY_WEIGHT;
                self.process(pid, code)
            }
        };
        let numbers = [pid.into(), tid.into(), self.text(name), process.id];
        let id = self.id_of(kind::THREAD, numbers);
        process.threads.insert(tid, (name.clone(), id));
        self.processes.insert(pid, process);
        id
    }

    pub fn area(&mut self, pid: Pid, code: &Code, address: u64, place: Place) -> u64 {
        let base = place.file.map_or(0, |(_, offset)| address.wrapping_sub(offset));
        let bits =
            place.protection | u8::from(place.is_random) << 4 | u8::from(place.is_armed) << 5;
        let key = (place.path, place.file.map(|(id, _)| id), base, bits, place.tag);
        if let Some(id) = self.areas.get(&key) {
            return *id;
        }
        let file = key.1.map_or(0, |id| {
            let is_code = code.iter().any(
                |mapping| matches!(mapping.backing, Backing::File { id: other, .. } if other == id),
            );
            self.file(&Mapped { id, path: key.0.clone(), pid, addresses: 0..0 }, is_code).0
        });
        let (path, tag) = (self.text(&key.0), key.4.as_ref().map_or(0, |tag| self.text(tag)));
        let id = self.id_of(kind::AREA, [path, file, base, key.3.into(), tag]);
        if id as usize == self.last_addresses.len() {
            self.last_addresses.push(base);
        }
        self.weight += ENTRY_WEIGHT;
        self.areas.insert(key, id);
        id
    }

    /// Comes after [`Self::thread`] for the same fault.
    pub fn stack(&mut self, pid: Pid, calls: &UnwoundStack) -> u64 {
        let modules = self.processes.get(&pid).map_or(&[][..], |process| &process.modules);
        let frames = calls.addresses.iter().flat_map(|&address| {
            let after = modules.partition_point(|(addresses, ..)| addresses.end <= address);
            match modules.get(after).filter(|(addresses, ..)| addresses.contains(&address)) {
                Some((addresses, offset, file)) => {
                    [*file, offset.wrapping_add(address - addresses.start)]
                }
                None => [0, address],
            }
        });
        let fields = FieldWriter::default().numbers([calls.is_cut_short.into()]).numbers(frames);
        self.id(kind::STACK, &fields.0)
    }
}
