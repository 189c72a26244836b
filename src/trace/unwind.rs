//! Unwinding a copy of a stack, by each binary's `.eh_frame`, or by frame pointers without one.
//!
//! JITs and Go rely on frame pointers, and there a function that keeps none hides its caller. Only
//! 64-bit code is unwound.

use std::fs::File;
use std::ops::Range;

use elf::ElfStream;
use elf::endian::AnyEndian;
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use gimli::{BaseAddresses, CieOrFde, EhFrame, NativeEndian, UnwindSection};
use rustc_hash::FxHashMap;

use super::binary::{self, Binary};
use super::stacks::UnwoundStack;
use crate::observe::locate::Mapped;
use crate::observe::procfs::Procfs;
use crate::observe::uncached::UncachedFile;
use crate::types::{Backing, FileId, Mapping, Pid, StackCopy, Text};
use machine::{Registers, UnwindCache, UnwindRules};

const MAX_FRAMES: usize = 256;

/// Past either limit, all binaries are forgotten and read again as needed.
const MAX_TABLE_BYTES: u64 = 128 << 20;
const MAX_BINARIES: usize = 1024;

#[cfg(target_arch = "aarch64")]
mod machine {
    use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};

    pub type UnwindRules = UnwinderAarch64<Vec<u8>>;
    pub type UnwindCache = CacheAarch64;
    pub type Registers = UnwindRegsAarch64;

    pub fn registers(copy: &super::StackCopy) -> Registers {
        // Return addresses may be signed, in the bits above the 48 that a program's addresses have.
        let mask = PtrAuthMask(u64::MAX >> 16);
        Registers::new_with_ptr_auth_mask(mask, copy.link_register, copy.sp, copy.frame_pointer)
    }

    pub fn invalidate_frame_pointer(registers: &mut Registers) {
        registers.set_fp(1);
    }
}

/// Only on x86-64 and aarch64 do settings with stacks get this far.
#[cfg(not(target_arch = "aarch64"))]
mod machine {
    use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};

    pub type UnwindRules = UnwinderX86_64<Vec<u8>>;
    pub type UnwindCache = CacheX86_64;
    pub type Registers = UnwindRegsX86_64;

    pub fn registers(copy: &super::StackCopy) -> Registers {
        Registers::new(copy.ip, copy.sp, copy.frame_pointer)
    }

    pub fn invalidate_frame_pointer(registers: &mut Registers) {
        registers.set_bp(1);
    }
}

/// One binary's rules, at the addresses that it was linked for, so that all processes share them.
#[derive(Default)]
struct UnwindTable {
    binary: Binary,
    rules: UnwindRules,
    /// Where signal handlers return to. framehop cannot follow their rules, and would guess.
    trampolines: Vec<Range<u64>>,
    bytes: u64,
}

impl UnwindTable {
    fn read(file: File) -> Option<Self> {
        let (binary, file) = (Binary::read(&file)?, UncachedFile::new(file).ok()?);
        let size = file.size();
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let mut section = |name| {
            let header = *elf.section_header_by_name(name).ok()??;
            (header.sh_size <= size.min(MAX_TABLE_BYTES)).then_some(())?;
            let bytes = elf.section_data(&header).ok()?.0.to_vec();
            Some((header.sh_addr..header.sh_addr.checked_add(header.sh_size)?, bytes))
        };
        let (addresses, frames) = section(".eh_frame")?;
        let (eh_frame_hdr_svma, eh_frame_hdr) = section(".eh_frame_hdr").unzip();
        let bytes = (frames.len() + eh_frame_hdr.as_ref().map_or(0, Vec::len)) as u64;
        let trampolines = trampolines(&frames, addresses.start);
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: Some(addresses),
            eh_frame: Some(frames),
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..<_>::default()
        };
        let mut rules = UnwindRules::new();
        rules.add_module(Module::new(String::new(), 0..u64::MAX, 0, sections));
        Some(Self { binary, rules, trampolines, bytes })
    }
}

fn trampolines(frames: &[u8], address: u64) -> Vec<Range<u64>> {
    let mut found = Vec::new();
    // Few binaries but libc have the augmentation of a signal frame, and the others need no walk.
    if memchr::memmem::find(frames, b"zRS\0").is_some() {
        let section = EhFrame::new(frames, NativeEndian);
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(rule) = partial.parse(EhFrame::cie_from_offset)
                && rule.is_signal_trampoline()
            {
                found.push(rule.initial_address()..rule.end_address());
            }
        }
    }
    found
}

pub(super) struct Unwinder {
    procfs: Procfs,
    tables: FxHashMap<(FileId, Text), UnwindTable>,
    table_bytes: u64,
    /// For code in no file.
    no_table: UnwindTable,
    cache: UnwindCache,
}

fn mapping_at(code: &[Mapping], address: u64) -> Option<&Mapping> {
    let after = code.partition_point(|mapping| mapping.addresses.end <= address);
    code.get(after).filter(|mapping| mapping.addresses.contains(&address))
}

impl Unwinder {
    pub fn new(procfs: Procfs) -> Self {
        let (tables, no_table, cache) = <_>::default();
        Self { procfs, tables, table_bytes: 0, no_table, cache }
    }

    pub fn unwind(&mut self, pid: Pid, code: &[Mapping], copy: &StackCopy) -> UnwoundStack {
        if self.table_bytes > MAX_TABLE_BYTES || self.tables.len() > MAX_BINARIES {
            *self = Self::new(self.procfs);
        }
        let mut addresses = vec![copy.ip];
        let is_cut_short = self.walk(pid, code, copy, &mut addresses).is_none();
        UnwoundStack { addresses, is_cut_short }
    }

    /// `Some` if it came to the outermost frame.
    fn walk(
        &mut self,
        pid: Pid,
        code: &[Mapping],
        copy: &StackCopy,
        addresses: &mut Vec<u64>,
    ) -> Option<()> {
        let mut read = |address: u64| {
            let at = address.checked_sub(copy.sp).and_then(|at| usize::try_from(at).ok());
            let word = at.and_then(|at| copy.bytes.get(at..)?.first_chunk());
            word.map(|word| u64::from_ne_bytes(*word)).ok_or(())
        };
        let mut registers: Registers = machine::registers(copy);
        let (mut address, mut mapping) = (copy.ip, mapping_at(code, copy.ip)?);
        while addresses.len() < MAX_FRAMES {
            let table = match &mapping.backing {
                Backing::File { id, path } => {
                    self.tables.entry((*id, path.clone())).or_insert_with(|| {
                        let addresses = mapping.addresses.clone();
                        let mapped = Mapped { id: *id, path: path.clone(), pid, addresses };
                        let file = binary::open(self.procfs, &mapped);
                        let table = file.and_then(UnwindTable::read).unwrap_or_default();
                        self.table_bytes += table.bytes;
                        table
                    })
                }
                _ => &self.no_table,
            };
            let load_address = table.binary.image(mapping).map_or(0, |image| image.load_address);
            let linked = address.wrapping_sub(load_address);
            if table.trampolines.iter().any(|trampoline| trampoline.contains(&linked)) {
                return None;
            }
            let frame = match addresses.len() {
                1 => FrameAddress::from_instruction_pointer(linked),
                _ => FrameAddress::from_return_address(linked)?,
            };
            let mut step = |registers: &mut Registers| {
                table.rules.unwind_frame(frame, registers, &mut self.cache, &mut read).ok()
            };
            let mut before = registers;
            let Some(caller) = step(&mut registers)? else {
                // A frame pointer that happens to be 0 ends a stack too. A true end does not need one.
                machine::invalidate_frame_pointer(&mut before);
                return step(&mut before)?.is_none().then_some(());
            };
            (address, mapping) = (caller, mapping_at(code, caller.checked_sub(1)?)?);
            addresses.push(caller);
        }
        None
    }
}
