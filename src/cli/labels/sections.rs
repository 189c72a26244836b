//! The sections of an ELF file that have bytes in it.

use anyhow::{Context, ensure};
use elf::ElfStream;
use elf::abi::{SHT_NOBITS, SHT_NULL};
use elf::endian::AnyEndian;

use super::Contents;
use crate::observe::uncached::UncachedFile;

pub(super) fn read(file: UncachedFile) -> anyhow::Result<Contents> {
    let size = file.size();
    let damaged = "its headers are damaged or cut off";
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).context(damaged)?;
    let (sections, names) = elf.section_headers_with_strtab().context(damaged)?;
    ensure!(!sections.is_empty(), "its table of sections has been removed");
    let (names, mut contents) = (names.context("its sections have no names")?, Contents::default());
    for section in sections.iter().filter(|it| ![SHT_NULL, SHT_NOBITS].contains(&it.sh_type)) {
        let name = names.get(section.sh_name as usize).context(damaged)?;
        contents.add(name.into(), section.sh_offset, section.sh_size, size)?;
    }
    Ok(contents)
}
