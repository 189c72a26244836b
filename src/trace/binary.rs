//! What a mapped file's ELF headers say, read while its process still runs.

use std::fs::File;
use std::os::unix::fs::FileExt;

use elf::abi::{EI_NIDENT, PF_X, PT_LOAD, PT_NOTE};
use elf::endian::AnyEndian;
use elf::file::{FileHeader, parse_ident};
use elf::note::{Note, NoteIterator};
use elf::segment::{ProgramHeader, SegmentTable};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::Image;
use crate::observe::locate::{self, Mapped};
use crate::observe::procfs::Procfs;
use crate::types::Mapping;

/// Past these, a file is not what a linker made.
const MAX_SEGMENTS: usize = 64;
const MAX_NOTE_BYTES: u64 = 4096;
const MAX_BUILD_ID: usize = 64;

/// Without readahead, which would spare the program misses that it would have had.
pub(crate) fn open(procfs: Procfs, mapped: &Mapped) -> Option<File> {
    let file = locate::find(procfs, mapped).ok()?.open(procfs, mapped, &<_>::default()).ok()?;
    let _ = posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM);
    Some(file)
}

fn read(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length.try_into().ok()?];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

/// Only what the loader reads too, so that reading it brings no further page into memory.
#[derive(Default)]
pub(crate) struct Binary {
    pub build_id: Vec<u8>,
    loads: Vec<ProgramHeader>,
}

impl Binary {
    pub fn read(file: &File) -> Option<Self> {
        let start = read(file, 0, 64)?;
        let (ident, tail) = start.split_at(EI_NIDENT);
        let header = FileHeader::parse_tail(parse_ident::<AnyEndian>(ident).ok()?, tail).ok()?;
        let length = usize::from(header.e_phnum).min(MAX_SEGMENTS) as u64
            * u64::from(header.e_phentsize.min(64));
        let table = read(file, header.e_phoff, length)?;
        let table = SegmentTable::new(header.endianness, header.class, &table);
        let of_type = |wanted| table.iter().filter(move |segment| segment.p_type == wanted);
        let build_id = of_type(PT_NOTE).find_map(|segment| {
            let notes = read(file, segment.p_offset, segment.p_filesz.min(MAX_NOTE_BYTES))?;
            let align = if segment.p_align == 8 { 8 } else { 4 };
            let mut notes = NoteIterator::new(header.endianness, header.class, align, &notes);
            notes.find_map(|note| match note {
                Note::GnuBuildId(id) if id.0.len() <= MAX_BUILD_ID => Some(id.0.to_vec()),
                _ => None,
            })
        });
        Some(Self { build_id: build_id.unwrap_or_default(), loads: of_type(PT_LOAD).collect() })
    }

    /// Where the file was loaded, given one of its executable mappings.
    pub fn image(&self, mapping: &Mapping) -> Option<Image> {
        let Mapping { addresses, offset, .. } = mapping;
        let end = offset.saturating_add(addresses.end.saturating_sub(addresses.start));
        // Segments can share a page of the file, so the flag decides between them.
        let code = self.loads.iter().find(|load| {
            load.p_flags & PF_X != 0
                && load.p_offset < end
                && *offset < load.p_offset.saturating_add(load.p_filesz)
        })?;
        let base = addresses.start.wrapping_sub(*offset);
        let load_address = base.wrapping_add(code.p_offset).wrapping_sub(code.p_vaddr);
        let start = self.loads.iter().map(|load| load.p_vaddr).min()?;
        let end = self.loads.iter().map(|load| load.p_vaddr.saturating_add(load.p_memsz)).max()?;
        let addresses = start.wrapping_add(load_address)..end.wrapping_add(load_address);
        Some(Image { load_address, addresses })
    }
}
