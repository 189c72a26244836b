//! The two builds of the engine that the library's file carries.
//!
//! They are read from the file when they are needed. A process that only joins a recording never maps
//! them, so they count against none of its limits.

use core::ffi::CStr;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{MemfdFlags, OFlags, memfd_create};
use rustix::io::{Errno, write};
use rustix::process::{Resource, getrlimit};

use crate::sys::files;
use crate::sys::memory::Map;

pub(super) struct LibraryFile {
    fd: OwnedFd,
    contents: Map,
}

/// An ELF file inside the library's file.
pub(super) struct CarriedFile<'a> {
    /// Where it starts in the library's file. That is a multiple of any page size.
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl LibraryFile {
    pub fn open(path: &CStr) -> Result<Self, &'static str> {
        let open = || {
            let fd = files::open(path, OFlags::RDONLY)?;
            let contents = Map::read_only(fd.as_fd(), files::fstat(fd.as_fd())?.st_size as usize)?;
            Ok(Self { fd, contents })
        };
        open().map_err(|error| match error {
            Errno::NOMEM => "there is too little address space; raise `ulimit -v`",
            _ => "the library's file cannot be read",
        })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn carried(&self, section: &str) -> Result<CarriedFile<'_>, &'static str> {
        // SAFETY: the mapping is readable and lives as long as `self`. Writing to a library that is in
        // use would crash its programs anyway.
        let bytes =
            unsafe { core::slice::from_raw_parts(self.contents.as_ptr(), self.contents.len()) };
        let find = || {
            let file = table::<Elf64_Ehdr>(bytes, 0, 1)?.first()?;
            let sections = table::<Elf64_Shdr>(bytes, file.e_shoff, file.e_shnum)?;
            let names =
                bytes.get(sections.get(usize::from(file.e_shstrndx))?.sh_offset as usize..)?;
            let header = sections.iter().find(|header| {
                let name = names.get(header.sh_name as usize..).unwrap_or_default();
                name.strip_prefix(section.as_bytes()).and_then(<[u8]>::first) == Some(&0)
            })?;
            let rest = bytes.get(header.sh_offset as usize..)?;
            Some(CarriedFile {
                offset: header.sh_offset,
                bytes: rest.get(..header.sh_size as usize)?,
            })
        };
        find().ok_or("the library's file has been stripped of the recorder; install it again")
    }
}

/// One of ELF's headers, which are plain numbers.
trait ElfHeader {}
impl ElfHeader for Elf64_Ehdr {}
impl ElfHeader for Elf64_Shdr {}
impl ElfHeader for Elf64_Phdr {}

/// These files are our own, and in this machine's format. A parser for any would cost every process a page.
fn table<T: ElfHeader>(file: &[u8], offset: u64, count: u16) -> Option<&[T]> {
    // SAFETY: any bytes are a valid header.
    let (unaligned, headers, _) = unsafe { file.get(offset as usize..)?.align_to::<T>() };
    headers.get(..count.into()).filter(|_| unaligned.is_empty())
}

impl CarriedFile<'_> {
    pub fn segments(&self) -> Option<&[Elf64_Phdr]> {
        let file = self.header()?;
        table(self.bytes, file.e_phoff, file.e_phnum)
    }

    pub fn header(&self) -> Option<&Elf64_Ehdr> {
        table(self.bytes, 0, 1)?.first()
    }

    /// A copy in memory, for a loader that takes only whole files.
    pub fn copy(&self) -> Result<OwnedFd, &'static str> {
        // Writing past this limit raises `SIGXFSZ`.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < self.bytes.len() as u64) {
            return Err("the limit on a file's size is too low; raise `ulimit -f`");
        }
        const REFUSED: &str = "no file can be made in memory";
        let copy = memfd_create(c"faultmap", MemfdFlags::CLOEXEC).map_err(|_| REFUSED)?;
        let mut rest = self.bytes;
        while !rest.is_empty() {
            let length = write(&copy, rest).map_err(|_| REFUSED)?;
            rest = rest.get(length..).unwrap_or_default();
        }
        Ok(copy)
    }
}
