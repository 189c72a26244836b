//! An ELF file as it is on disk now: its segments, its bytes, and where its symbols are.
//!
//! Only symbol tables are read, so inlined code counts for the function that it was put into.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use elf::ElfStream;
use elf::abi::{EM_X86_64, PT_LOAD};
use elf::endian::AnyEndian;
use elf::segment::ProgramHeader;

use crate::cli::symbols::access::{Instruction, LONGEST_INSTRUCTION};
use crate::cli::symbols::go::GoFunctions;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

type Elf<'a> = ElfStream<AnyEndian, &'a File>;

pub(super) struct ElfFile {
    /// The file itself, and then its debug file if it has one.
    pub tables: Vec<PathBuf>,
    pub go_functions: Option<GoFunctions>,
    segments: Vec<ProgramHeader>,
    is_x86_64: bool,
}

/// A path in a trace may by now be a pipe or a device, which must not be waited for.
pub(super) fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl ElfFile {
    /// Fails unless the file is the one that was mapped at `time_ns`. `None` if it never was ELF.
    pub fn open(recorded: &crate::trace::File, time_ns: u64) -> io::Result<Option<Self>> {
        let path = Path::new(OsStr::from_bytes(&recorded.path));
        let file = open_regular(path)?;
        let (found, build_id) = (file.metadata()?, build_id(&file));
        let is_older = found.modified()? <= UNIX_EPOCH + Duration::from_nanos(time_ns);
        let doubt = match (&recorded.build_id, recorded.size) {
            (Some(id), _) => (*id != build_id).then_some("it has changed: its build id is another"),
            (None, Some(size)) => (size != found.len() || !is_older)
                .then_some("it has changed: it had no build id, and its size or time is another"),
            (None, None) => Some("the recorder could not open it, so it may be another file"),
        };
        if let Some(doubt) = doubt {
            return Err(io::Error::other(doubt));
        }
        let Ok(mut elf) = Elf::open_stream(&file) else { return Ok(None) };
        let debug = by_build_id(&build_id).or_else(|| by_debug_link(path, &mut elf));
        Ok(Some(Self {
            tables: [path.into()].into_iter().chain(debug).collect(),
            go_functions: go_functions(&mut elf),
            segments: elf.segments().iter().filter(|s| s.p_type == PT_LOAD).copied().collect(),
            is_x86_64: elf.ehdr.e_machine == EM_X86_64,
        }))
    }

    /// The linker's address for a byte of the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment =
            self.segments.iter().find(|s| offset.wrapping_sub(s.p_offset) < s.p_filesz)?;
        Some(segment.p_vaddr.wrapping_add(offset - segment.p_offset))
    }

    /// The inverse of [`Self::address_of`].
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let segment =
            self.segments.iter().find(|s| address.wrapping_sub(s.p_vaddr) < s.p_filesz)?;
        Some(segment.p_offset.wrapping_add(address - segment.p_vaddr))
    }

    pub fn instruction(&self, offset: u64) -> Option<Instruction> {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let file = self.is_x86_64.then(|| open_regular(&self.tables[0]))?.ok()?;
        let length = file.read_at(&mut bytes, offset).ok()?;
        Instruction::decode_x86_64(&bytes[..length])
    }
}

/// Read as the recorder reads it, so that the two cannot disagree about one file.
fn build_id(file: &File) -> Vec<u8> {
    crate::trace::binary::Binary::read(file).unwrap_or_default().build_id
}

fn go_functions(elf: &mut Elf) -> Option<GoFunctions> {
    let mut section = |name| elf.section_header_by_name(name).ok()?.copied();
    // The second is its name in a position-independent program.
    let table = section(".gopclntab").or_else(|| section(".data.rel.ro.gopclntab"))?;
    let text = section(".text")?;
    let bytes = elf.section_data(&table).ok()?.0.to_vec();
    GoFunctions::new(bytes, text.sh_addr..text.sh_addr.checked_add(text.sh_size)?)
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(1)?;
    let path =
        PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{}/{}.debug", hex(first), hex(rest)));
    (build_id(&open_regular(&path).ok()?) == id).then_some(path)
}

/// `.gnu_debuglink` holds a file's name, and ends with that file's CRC.
fn by_debug_link(path: &Path, elf: &mut Elf) -> Option<PathBuf> {
    let (header, endian) =
        (*elf.section_header_by_name(".gnu_debuglink").ok()??, elf.ehdr.endianness);
    let (name, crc) = elf.section_data(&header).ok()?.0.split_last_chunk()?;
    let name = OsStr::from_bytes(name.split(|&byte| byte == 0).next()?);
    let crc = match endian {
        AnyEndian::Little => u32::from_le_bytes(*crc),
        AnyEndian::Big => u32::from_be_bytes(*crc),
    };
    let folder = path.parent()?;
    let global = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?);
    let candidates = [folder.into(), folder.join(".debug"), global].map(|folder| folder.join(name));
    candidates.into_iter().find(|candidate| {
        open_regular(candidate).is_ok_and(|file| {
            let mut reader = flate2::CrcReader::new(file);
            io::copy(&mut reader, &mut io::sink()).is_ok() && reader.crc().sum() == crc
        })
    })
}
